/* One call of the async API, its reply, and the load that may come with it. */
#include "native.h"

#include "base/value.h"

/* ---- Asking ---- */

static bool are_bytes(PyObject *tuple) {
    for (Py_ssize_t i = 0; i < PyTuple_Size(tuple); i++)
        if (!PyBytes_Check(PyTuple_GetItem(tuple, i)))
            return PyErr_Format(PyExc_TypeError, "a tag must be bytes");
    return true;
}

PyObject *cache_request(struct cache *cache, PyObject *arguments) {
    unsigned operation;
    PyObject *space, *name, *data = NULL, *tags = NULL;
    long long duration_ms = 0, amount = 0;
    if (!PyArg_ParseTuple(arguments, "IOS|LSO!L", &operation, &space, &name, &duration_ms, &data,
                          &PyTuple_Type, &tags, &amount) ||
        (tags && !are_bytes(tags)))
        return NULL;
    bool has_space = is_space(space) && ((struct space *)space)->cache == cache;
    if (operation > OP_SYNC || has_space != (operation <= OP_CLEAR))
        return PyErr_Format(PyExc_TypeError, "this is no request of that cache");
    struct request *request = (struct request *)new_object(cache->module->request_type);
    if (!request)
        return NULL;
    request->cache = (struct cache *)Py_NewRef(&cache->ob_base);
    request->operation = operation;
    request->space = has_space ? ((struct space *)space)->binding : NULL;
    request->name = Py_NewRef(name);
    request->data = Py_XNewRef(data);
    request->tags = Py_XNewRef(tags);
    request->duration_ms = duration_ms;
    request->amount = amount;
    request->result = TIERCE_PENDING;
    return (PyObject *)request;
}

static void note_result(struct request *request, int result, const char *why) {
    request->result = result;
    if (result < 0 || result == TIERCE_QUEUED)
        snprintf(request->error, sizeof request->error, "%s", why);
}

/* Inside a poll, so it must not run Python code. */
static void on_reply(const tierce_reply *reply, void *user) {
    struct request *request = user;
    request->pending = NULL;
    request->load = reply->load;
    note_result(request, reply->result, reply->error ? reply->error : tierce_error());
    if (request->operation == OP_INCREMENT)
        request->amount = reply->sum;
    if (reply->result == TIERCE_ECANCELED && !request->queue->queue)
        note_result(request, TIERCE_ECLOSED, "the cache was closed while the call waited");
    if (reply->result == TIERCE_OK && reply->value.data &&
        !tierce__value_assign(&request->value,
                              (struct bytes){reply->value.data, reply->value.size}))
        note_result(request, TIERCE_ENOMEM, "out of memory for the value");
    request->value.source = reply->value.source;
    request->value.stale = reply->value.stale;
    request->value.age_ms = reply->value.age_ms;
    list_remove(&request->node);
    list_append(&request->queue->ended, &request->node);
}

static void read_tags(PyObject *tags, struct binding_call *call) {
    call->tag_count = tags ? (size_t)PyTuple_Size(tags) : 0;
    for (size_t i = 0; i < call->tag_count && i < TIERCE_MAX_TAGS; i++)
        call->tags[i] = PyBytes_AsString(PyTuple_GetItem(tags, (Py_ssize_t)i));
}

void request_start(struct request *request, struct queue *queue) {
    tierce_async async = {.queue = queue->queue, .callback = on_reply, .user = request};
    const char *room[TIERCE_MAX_TAGS];
    struct binding_call call = {.operation = request->operation,
                                .space = request->space,
                                .name = bytes_in(request->name),
                                .data = request->data ? bytes_in(request->data) : bytes_of(""),
                                .duration_ms = request->duration_ms,
                                .amount = &request->amount,
                                .value = &request->value,
                                .tags = room};
    read_tags(request->tags, &call);
    request->is_started = true;
    int result = tierce__binding_start(request->cache->binding, &call, &async);
    note_result(request, result, tierce_error());
    if (result != TIERCE_PENDING)
        return;
    request->pending = async.request;
    request->queue = queue;
    list_append(&queue->pending, &request->node);
    Py_INCREF(&request->ob_base);
}

/* ---- Its load ---- */

static tierce_load *take_load(struct request *request) {
    tierce_load *load = request->load;
    request->load = NULL;
    return load;
}

static bool has_load(const struct request *request) {
    return request->load || PyErr_Format(PyExc_RuntimeError, "the request has no load");
}

static PyObject *request_complete(struct request *request, PyObject *arguments) {
    const char *room[TIERCE_MAX_TAGS];
    int64_t version;
    struct binding_call call = {.amount = &version, .tags = room};
    PyObject *tags;
    if (!PyArg_ParseTuple(arguments, "z#LO!L", &call.data.data, &call.data.size, &call.duration_ms,
                          &PyTuple_Type, &tags, &version) ||
        !are_bytes(tags) || !has_load(request))
        return NULL;
    read_tags(tags, &call);
    int result = tierce__binding_complete(&request->load, &call);
    return result < 0 ? raise_result(request->cache->module, result, tierce_error())
                      : PyBool_FromLong(result == TIERCE_OK);
}

static PyObject *request_fall_back(struct request *request, PyObject *why) {
    const char *text = PyBytes_AsString(why);
    if (!text || !has_load(request))
        return NULL;
    int result = tierce_load_fall_back(take_load(request), text, &request->value);
    note_result(request, result, tierce_error());
    return PyBool_FromLong(result >= 0);
}

static void give_up(struct request *request) {
    if (request->pending && request->queue->forks == tierce__forks)
        tierce_cancel(request->pending);
    if (request->load)
        tierce__load_abandon(take_load(request));
}

static PyObject *request_close(struct request *request, PyObject *unused) {
    (void)unused;
    give_up(request);
    return none();
}

static PyObject *request_enter(PyObject *request, PyObject *unused) {
    (void)unused;
    return Py_NewRef(request);
}

/* ---- Its reply ---- */

static PyObject *request_check(struct request *request, PyObject *unused) {
    (void)unused;
    return request->result < 0
               ? raise_result(request->cache->module, request->result, request->error)
               : PyLong_FromLong(request->result);
}

static PyObject *get_result(const struct request *request, void *unused) {
    (void)unused;
    return PyLong_FromLong(request->result);
}

static PyObject *get_has_load(const struct request *request, void *unused) {
    (void)unused;
    return PyBool_FromLong(request->load != NULL);
}

static PyObject *get_data(const struct request *request, void *unused) {
    (void)unused;
    return PyBytes_FromStringAndSize(request->value.data, (Py_ssize_t)request->value.size);
}

static PyObject *get_amount(const struct request *request, void *unused) {
    (void)unused;
    return PyLong_FromLongLong(request->amount);
}

static PyObject *get_error(const struct request *request, void *unused) {
    (void)unused;
    return text_of(request->error);
}

static PyObject *get_state(const struct request *request, void *unused) {
    (void)unused;
    const tierce_value *value = &request->value;
    return Py_BuildValue("sNd", tierce_source_name(value->source), PyBool_FromLong(value->stale),
                         (double)value->age_ms / 1000);
}

static void request_dealloc(struct request *request) {
    give_up(request);
    tierce_value_free(&request->value);
    Py_DECREF(request->name);
    Py_XDECREF(request->data);
    Py_XDECREF(request->tags);
    Py_DECREF(&request->cache->ob_base);
    free_object(request);
}

static PyMethodDef methods[] = {{"check", METHOD(request_check), METH_NOARGS, NULL},
                                {"complete", METHOD(request_complete), METH_VARARGS, NULL},
                                {"fall_back", METHOD(request_fall_back), METH_O, NULL},
                                {"close", METHOD(request_close), METH_NOARGS, NULL},
                                {"__enter__", request_enter, METH_NOARGS, NULL},
                                {"__exit__", METHOD(request_close), METH_VARARGS, NULL},
                                {0}};

static PyGetSetDef fields[] = {{.name = "result", .get = (getter)get_result},
                               {.name = "has_load", .get = (getter)get_has_load},
                               {.name = "data", .get = (getter)get_data},
                               {.name = "amount", .get = (getter)get_amount},
                               {.name = "error", .get = (getter)get_error},
                               {.name = "state", .get = (getter)get_state},
                               {0}};

PyType_Spec request_spec = {
    "tierce._native.Request", sizeof(struct request), 0, SEALED,
    (PyType_Slot[]){
        {Py_tp_dealloc, request_dealloc}, {Py_tp_methods, methods}, {Py_tp_getset, fields}, {0}}};
