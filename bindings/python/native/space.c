/* A space: ids from Python's values, and hits. */
#include "native.h"

/* ---- Ids ---- */

static int add_text(const struct space *space, struct id_writer *id, PyObject *text) {
    Py_ssize_t size;
    const char *data = PyUnicode_AsUTF8AndSize(text, &size);
    if (LIKELY(data))
        return tierce__id_add(id, space->binding, PART_TEXT, (struct bytes){data, (size_t)size});
    PyErr_Clear();
    OWNED *encoded = PyUnicode_AsEncodedString(text, "utf-8", "surrogatepass");
    return encoded ? tierce__id_add(id, space->binding, PART_TEXT, bytes_in(encoded))
                   : TIERCE_EINVAL;
}

static int add_integer(const struct space *space, struct id_writer *id, PyObject *integer) {
    int overflow;
    long long number = PyLong_AsLongLongAndOverflow(integer, &overflow);
    if (LIKELY(!overflow))
        return tierce__id_add_integer(id, space->binding, number);
    OWNED *digits = PyNumber_ToBase(integer, 10);
    return digits ? add_text(space, id, digits) : TIERCE_EINVAL;
}

/* What str() gives, which would take many times the rest of a hit. */
static int add_uuid(const struct space *space, struct id_writer *id, PyObject *uuid) {
    OWNED *number = PyObject_GetAttr(uuid, space->cache->module->name_int);
    OWNED *shift = PyLong_FromLong(64);
    OWNED *upper = number && shift ? PyNumber_Rshift(number, shift) : NULL;
    if (!upper)
        return TIERCE_EINVAL;
    uint64_t halves[] = {PyLong_AsUnsignedLongLongMask(upper),
                         PyLong_AsUnsignedLongLongMask(number)};
    if (PyErr_Occurred())
        return TIERCE_EINVAL;
    char text[36], *at = text;
#pragma GCC unroll 32
    for (unsigned digit = 0; digit < 32; digit++) {
        if (digit == 8 || digit == 12 || digit == 16 || digit == 20)
            *at++ = '-';
        *at++ = "0123456789abcdef"[halves[digit / 16] >> (60 - digit % 16 * 4) & 15];
    }
    return tierce__id_add(id, space->binding, PART_TEXT, (struct bytes){text, sizeof text});
}

NOINLINE static int add_unusual(const struct space *space, struct id_writer *id, PyObject *part) {
    const struct module *module = space->cache->module;
    if (part == Py_None || PyBool_Check(part)) {
        enum part_kind kind = part == Py_None   ? PART_NULL
                              : part == Py_True ? PART_TRUE
                                                : PART_FALSE;
        return tierce__id_add(id, space->binding, kind, bytes_of(""));
    }
    if (has_type(part, module->uuid_class))
        return add_uuid(space, id, part);
    PyObject *name = PyTuple_GetItem(space->part_names, (Py_ssize_t)id->count);
    OWNED *form = PyObject_CallFunctionObjArgs(module->part_of, part, name, NULL);
    return !form                 ? TIERCE_EINVAL
           : PyBytes_Check(form) ? tierce__id_add(id, space->binding, PART_OTHER, bytes_in(form))
                                 : add_text(space, id, form);
}

static bool add_part(const struct space *space, struct id_writer *id, PyObject *part) {
    Py_ssize_t index = (Py_ssize_t)id->count;
    int result = has_type(part, &PyLong_Type)      ? add_integer(space, id, part)
                 : has_type(part, &PyUnicode_Type) ? add_text(space, id, part)
                                                   : add_unusual(space, id, part);
    if (UNLIKELY(result < 0) && !PyErr_Occurred()) {
        OWNED *why = text_of(tierce_error());
        if (why)
            PyErr_Format(PyExc_ValueError, "%S cannot be part of a key: %U",
                         PyTuple_GetItem(space->part_names, index), why);
    }
    return result >= 0;
}

static bool write_id(const struct space *space, struct id_writer *id, PyObject *first,
                     PyObject *rest, bool is_prefix) {
    Py_ssize_t more = rest ? Py_SIZE(rest) : 0, count = more + !!first;
    Py_ssize_t total = (Py_ssize_t)space->binding->part_count;
    id_start(id);
    if (UNLIKELY(count != total) && (!is_prefix || count > total))
        return PyErr_Format(PyExc_TypeError, "a key of %s has the parts %R, but %zd were given",
                            space->binding->name, space->part_names, count);
    bool is_good = !first || add_part(space, id, first);
    for (Py_ssize_t i = 0; is_good && i < more; i++)
        is_good = add_part(space, id, PyTuple_GetItem(rest, i));
    return is_good;
}

static PyObject *id_of_key(const struct space *space, PyObject *key, bool is_prefix) {
    struct id_writer id;
    bool has_parts = PyTuple_Check(key);
    return write_id(space, &id, has_parts ? NULL : key, has_parts ? key : NULL, is_prefix)
               ? PyBytes_FromStringAndSize(id.data, (Py_ssize_t)id.size)
               : NULL;
}

static PyObject *space_id(struct space *space, PyObject *key) {
    return id_of_key(space, key, false);
}

static PyObject *space_prefix(struct space *space, PyObject *key) {
    return id_of_key(space, key, true);
}

static PyObject *space_parts(struct space *space, PyObject *id) {
    tierce_id whole, parts[TIERCE_MAX_PARTS];
    char text[TIERCE_MAX_ID];
    if (!PyArg_Parse(id, "y#", &whole.data, &whole.size))
        return NULL;
    int count = tierce_id_split(whole, space->binding->part_count, parts, text);
    if (count < 0)
        return raise_result(space->cache->module, count, tierce_error());
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *part = PyUnicode_DecodeUTF8(parts[i].data, (Py_ssize_t)parts[i].size, "replace");
        if (!part || PyTuple_SetItem(tuple, i, part) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* ---- Hits ---- */

/* A value that cannot be decoded is a miss here, and the long way deals with it. */
NOINLINE static PyObject *decode_and_keep(struct space *space, struct bytes id, tierce_value *given,
                                          bool may_keep) {
    AT_EXIT(tierce_value_free) tierce_value value = *given;
    const struct module *module = space->cache->module;
    OWNED *data = PyBytes_FromStringAndSize(value.data, (Py_ssize_t)value.size);
    PyObject *object = data ? PyObject_CallFunctionObjArgs(space->loads, data, NULL) : NULL;
    if (!object && PyErr_ExceptionMatches(PyExc_Exception))
        PyErr_Clear();
    if (!object || !may_keep)
        return object;
    size_t weight;
    enum handling handling = inspect_object(module, object, value.size, space->shares, &weight);
    uintptr_t kept = handling == HANDLING_DECODE ? KEPT_NOTHING : (uintptr_t)object | handling;
    if (!tierce__binding_keep(space->binding, id, (struct bytes){value.data, value.size}, kept,
                              weight))
        return object;
    return handling == HANDLING_SHARE ? Py_NewRef(object) : copy_object(module, object, handling);
}

/* Negative with an exception. */
COLD static int is_bypassed(const struct module *module) {
    OWNED *answer = PyObject_CallNoArgs(module->is_bypassed);
    return answer ? answer == Py_True : -1;
}

PyObject *space_hit(struct space *space, PyObject *first, PyObject *rest, bool would_fetch) {
    struct cache *cache = space->cache;
    struct id_writer id;
    if (UNLIKELY(!write_id(space, &id, first, rest, false)))
        return NULL;
    if (UNLIKELY(!cache->is_enabled) ||
        (UNLIKELY(Py_SIZE(cache->module->bypasses)) && is_bypassed(cache->module)))
        return NULL;
    if (UNLIKELY(binding_has_chores(cache->binding)))
        do_chores(cache);
    tierce_value value = {0};
    uintptr_t kept = 0;
    int result = binding_hit(space->binding, id_bytes(&id), would_fetch, &value, &kept);
    if (UNLIKELY(result != TIERCE_OK))
        return result == TIERCE_ABSENT ? none() : NULL;
    if (UNLIKELY(kept <= KEPT_NOTHING))
        return decode_and_keep(space, id_bytes(&id), &value, !kept);
    return handling_of_kept(kept) == HANDLING_SHARE
               ? Py_NewRef(object_of_kept(kept))
               : copy_object(cache->module, object_of_kept(kept), handling_of_kept(kept));
}

static PyObject *hit_or_missing(struct space *space, PyObject *key, bool would_fetch) {
    bool has_parts = !has_type(key, &PyUnicode_Type) && PyTuple_Check(key);
    PyObject *value = space_hit(space, has_parts ? NULL : key, has_parts ? key : NULL, would_fetch);
    return value || PyErr_Occurred() ? value : Py_NewRef(space->cache->module->missing);
}

static PyObject *space_hit_to_load(struct space *space, PyObject *key) {
    return hit_or_missing(space, key, true);
}

static PyObject *space_hit_to_peek(struct space *space, PyObject *key) {
    return hit_or_missing(space, key, false);
}

/* ---- The key filter ---- */

static int scan_ids(tierce_scan *scan, const struct space *space) {
    OWNED *ids = PyObject_CallFunctionObjArgs(space->scan, space, NULL);
    OWNED *iterator = ids ? PyObject_GetIter(ids) : NULL;
    int result = TIERCE_OK;
    while (iterator && result == TIERCE_OK) {
        OWNED *id = PyIter_Next(iterator);
        tierce_id text;
        if (!id || !PyArg_Parse(id, "y#", &text.data, &text.size))
            break;
        result = tierce_scan_id(scan, text.data, text.size);
    }
    return result;
}

COLD static int fail_scan(tierce_scan *scan) {
    OWNED *type = NULL;
    OWNED *value = NULL;
    OWNED *traceback = NULL;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    OWNED *text = PyObject_Repr(value);
    const char *why = text ? PyUnicode_AsUTF8AndSize(text, NULL) : NULL;
    PyErr_Clear();
    return tierce_scan_fail(scan, why);
}

/* On a worker. */
static int scan_space(tierce_scan *scan, void *space) {
    PyGILState_STATE state = PyGILState_Ensure();
    int result = scan_ids(scan, space);
    if (PyErr_Occurred())
        result = fail_scan(scan);
    PyGILState_Release(state);
    return result;
}

/* ---- The type ---- */

PyObject *cache_space(struct cache *cache, PyObject *arguments) {
    struct space_plan plan = {0};
    struct setting room[MOST_SETTINGS];
    PyObject *settings, *names, *types, *loads, *scan;
    int shares;
    if (!PyArg_ParseTuple(arguments, "szO!O!O!z#OpO", &plan.name, &plan.origin, &PyTuple_Type,
                          &settings, &PyTuple_Type, &names, &PyTuple_Type, &types,
                          &plan.fallback.data, &plan.fallback.size, &loads, &shares, &scan) ||
        !read_settings(settings, room, &plan.settings))
        return NULL;
    plan.part_count = (size_t)PyTuple_Size(names);
    for (Py_ssize_t i = 0; i < PyTuple_Size(types) && i < TIERCE_MAX_PARTS; i++)
        if (!PyArg_Parse(PyTuple_GetItem(types, i), "z", &plan.types[i]))
            return NULL;
    OWNED *object = new_object(cache->module->space_type);
    struct space *space = (struct space *)object;
    if (!space)
        return NULL;
    space->cache = (struct cache *)Py_NewRef(&cache->ob_base);
    space->part_names = Py_NewRef(names);
    space->loads = Py_NewRef(loads);
    space->scan = Py_NewRef(scan);
    space->shares = shares;
    plan.scan = scan == Py_None ? NULL : scan_space;
    plan.user = space;
    if (plan.scan && PyList_Append(cache->scanned, object) < 0)
        return NULL;
    int result = tierce__binding_space(&space->binding, cache->binding, &plan);
    return result < 0 ? raise_result(cache->module, result, tierce_error()) : Py_NewRef(object);
}

static PyObject *get_max_batch(const struct space *space, void *unused) {
    (void)unused;
    return PyLong_FromLongLong(space->binding->max_batch);
}

static PyObject *get_load_timeout_ms(const struct space *space, void *unused) {
    (void)unused;
    return PyLong_FromLongLong(space->binding->load_timeout_ms);
}

static void space_dealloc(struct space *space) {
    Py_DECREF(space->part_names);
    Py_DECREF(space->loads);
    Py_DECREF(space->scan);
    Py_DECREF(&space->cache->ob_base);
    free_object(space);
}

bool is_space(PyObject *object) {
    return PyType_GetSlot(Py_TYPE(object), Py_tp_dealloc) == (void *)space_dealloc;
}

static PyMethodDef methods[] = {{"id", METHOD(space_id), METH_O, NULL},
                                {"prefix", METHOD(space_prefix), METH_O, NULL},
                                {"parts", METHOD(space_parts), METH_O, NULL},
                                {"hit", METHOD(space_hit_to_load), METH_O, NULL},
                                {"look", METHOD(space_hit_to_peek), METH_O, NULL},
                                {0}};

static PyGetSetDef fields[] = {{.name = "max_batch", .get = (getter)get_max_batch},
                               {.name = "load_timeout_ms", .get = (getter)get_load_timeout_ms},
                               {0}};

PyType_Spec space_spec = {
    "tierce._native.Space", sizeof(struct space), 0, SEALED,
    (PyType_Slot[]){
        {Py_tp_dealloc, space_dealloc}, {Py_tp_methods, methods}, {Py_tp_getset, fields}, {0}}};
