/* A cache: its life, its mode and its figures. */
#include "native.h"

static PyObject *fail(const struct cache *cache, int result) {
    return raise_result(cache->module, result, tierce_error());
}

static PyObject *cache_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    struct setting room[MOST_SETTINGS];
    struct settings settings;
    PyObject *pairs;
    if (!PyArg_ParseTuple(arguments, "O!", &PyTuple_Type, &pairs) ||
        !read_settings(pairs, room, &settings))
        return NULL;
    OWNED *object = new_object((PyObject *)type);
    struct cache *cache = (struct cache *)object;
    if (!cache || !(cache->scanned = PyList_New(0)))
        return NULL;
    cache->module = PyType_GetModuleState(type);
    cache->is_enabled = true;
    list_init(&cache->queues);
    int result = tierce__binding_open(&cache->binding, settings);
    return result < 0 ? fail(cache, result) : Py_NewRef(object);
}

/* Returns as tierce_close does. Queues close only while the binding does, so none opens later. */
static int shut(struct cache *cache, char why[ERROR_SIZE]) {
    int result = tierce__binding_refuse(cache->binding);
    if (result == TIERCE_OK) {
        close_queues(cache);
        PyThreadState *state = PyEval_SaveThread();
        result = tierce__binding_close(cache->binding);
        PyEval_RestoreThread(state);
    }
    snprintf(why, ERROR_SIZE, "%s", tierce_error());
    if (result < 0)
        return result;
    do_chores(cache);
    PyList_SetSlice(cache->scanned, 0, PY_SSIZE_T_MAX, NULL);
    return result;
}

static PyObject *cache_close(struct cache *cache, PyObject *unused) {
    (void)unused;
    char why[ERROR_SIZE];
    int result = shut(cache, why);
    if (result < 0 && result != TIERCE_ECLOSED)
        return raise_result(cache->module, result, why);
    return result == TIERCE_QUEUED ? text_of(why) : none();
}

static void cache_dealloc(struct cache *cache) {
    if (cache->binding) {
        PyObject *type, *value, *traceback;
        char why[ERROR_SIZE];
        PyErr_Fetch(&type, &value, &traceback);
        if (cache->binding->state < BINDING_CLOSING)
            shut(cache, why);
        tierce__binding_free(cache->binding);
        PyErr_Restore(type, value, traceback);
    }
    Py_XDECREF(cache->scanned);
    free_object(cache);
}

static PyObject *cache_origin(struct cache *cache, PyObject *arguments) {
    struct setting room[MOST_SETTINGS];
    struct settings settings;
    const char *name;
    PyObject *pairs;
    if (!PyArg_ParseTuple(arguments, "sO!", &name, &PyTuple_Type, &pairs) ||
        !read_settings(pairs, room, &settings))
        return NULL;
    int result = tierce__binding_origin(cache->binding, name, settings);
    return result < 0 ? fail(cache, result) : none();
}

static PyObject *cache_set_mode(struct cache *cache, PyObject *arguments) {
    const char *name;
    long long for_ms;
    if (!PyArg_ParseTuple(arguments, "sL", &name, &for_ms) || !run_cache(cache))
        return NULL;
    int result = tierce__binding_set_mode(cache->binding, name, for_ms);
    return result < 0 ? fail(cache, result) : none();
}

static PyObject *cache_stats(struct cache *cache, PyObject *object) {
    const struct space *space = is_space(object) ? (struct space *)object : NULL;
    tierce_snapshot snapshot = TIERCE_INIT(tierce_snapshot);
    if (space && space->cache != cache)
        return PyErr_Format(PyExc_TypeError, "the space belongs to another cache");
    if (!run_cache(cache))
        return NULL;
    int result = space ? tierce_space_stats(space->binding->space, &snapshot)
                       : tierce_stats(cache->binding->cache, &snapshot);
    PyObject *figures = result < 0 ? fail(cache, result) : PyDict_New();
    const tierce_metric_info *metric;
    for (size_t i = 0; figures && (metric = tierce_metric_at(i)); i++) {
        if (metric->type == TIERCE_HISTOGRAM || (space && metric->scope != TIERCE_SCOPE_SPACE))
            continue;
        OWNED *figure =
            PyLong_FromUnsignedLongLong(*(uint64_t *)((char *)&snapshot + metric->offset));
        if (!figure || PyDict_SetItemString(figures, metric->name, figure) < 0)
            Py_CLEAR(figures);
    }
    return figures;
}

static PyObject *cache_prometheus(struct cache *cache, PyObject *unused) {
    (void)unused;
    if (!run_cache(cache))
        return NULL;
    AT_EXIT(tierce_value_free) tierce_value text = {0};
    int result = tierce_prometheus(cache->binding->cache, &text);
    return result < 0 ? fail(cache, result) : text_of(text.data);
}

static PyObject *get_enabled(const struct cache *cache, void *unused) {
    (void)unused;
    return PyBool_FromLong(cache->is_enabled);
}

static PyObject *get_has_run(const struct cache *cache, void *unused) {
    (void)unused;
    return PyBool_FromLong(cache->binding->state != BINDING_IDLE);
}

static int set_enabled(struct cache *cache, PyObject *value, void *unused) {
    (void)unused;
    cache->is_enabled = value == Py_True;
    return 0;
}

static PyMethodDef methods[] = {{"origin", METHOD(cache_origin), METH_VARARGS, NULL},
                                {"space", METHOD(cache_space), METH_VARARGS, NULL},
                                {"request", METHOD(cache_request), METH_VARARGS, NULL},
                                {"queue", METHOD(cache_queue), METH_NOARGS, NULL},
                                {"set_mode", METHOD(cache_set_mode), METH_VARARGS, NULL},
                                {"stats", METHOD(cache_stats), METH_O, NULL},
                                {"prometheus", METHOD(cache_prometheus), METH_NOARGS, NULL},
                                {"close", METHOD(cache_close), METH_NOARGS, NULL},
                                {0}};

static PyGetSetDef fields[] = {
    {.name = "enabled", .get = (getter)get_enabled, .set = (setter)set_enabled},
    {.name = "has_run", .get = (getter)get_has_run},
    {0}};

PyType_Spec cache_spec = {"tierce._native.Cache", sizeof(struct cache), 0,
                          Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
                          (PyType_Slot[]){{Py_tp_new, cache_new},
                                          {Py_tp_dealloc, cache_dealloc},
                                          {Py_tp_methods, methods},
                                          {Py_tp_getset, fields},
                                          {0}}};
