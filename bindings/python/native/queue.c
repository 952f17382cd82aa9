/* A queue holds each of its requests until Python has been told of its end. */
#include "native.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>

#include "base/clock.h"

/* A signal may arrive just before a wait, or at another thread. */
enum { SIGNAL_CHECK_MS = 50 };

static bool is_open(const struct queue *queue) {
    return queue->queue && queue->forks == tierce__forks;
}

static void close_queue(struct queue *queue) {
    tierce_queue *closing = is_open(queue) ? queue->queue : NULL;
    list_remove(&queue->node);
    queue->queue = NULL;
    tierce_queue_close(closing);
    /* What is left was inherited through a fork, and its reply goes to the parent. */
    LIST_EACH (struct request, request, &queue->pending, node) {
        request->pending = NULL;
        request->result = TIERCE_EFORKED;
        strcpy(request->error, "the process forked while the call waited");
    }
    list_splice(&queue->ended, &queue->pending);
}

static void cancel_all(const struct queue *queue) {
    LIST_EACH (struct request, request, &queue->pending, node)
        if (is_open(queue))
            tierce_cancel(request->pending);
}

static bool has_sleeper(const struct cache *cache) {
    LIST_EACH (struct queue, queue, &cache->queues, node)
        if (queue->is_sleeping && is_open(queue))
            return true;
    return false;
}

/* Cancelling a request wakes the thread that waits for it. */
void close_queues(struct cache *cache) {
    LIST_EACH (struct queue, queue, &cache->queues, node)
        cancel_all(queue);
    while (has_sleeper(cache)) {
        PyThreadState *state = PyEval_SaveThread();
        nanosleep(&(struct timespec){.tv_nsec = MILLISECOND / 10}, NULL);
        PyEval_RestoreThread(state);
    }
    LIST_EACH (struct queue, queue, &cache->queues, node)
        close_queue(queue);
}

static void run_callbacks(struct queue *queue) {
    if (is_open(queue) && queue->cache->binding->state == BINDING_RUNNING)
        tierce_poll(queue->queue);
    else if (!queue->is_sleeping)
        close_queue(queue);
}

static PyObject *take_ended(struct queue *queue) {
    struct list *node = list_pop(&queue->ended);
    return node ? (PyObject *)CONTAINER_OF(node, struct request, node) : NULL;
}

static void drop_ended(struct queue *queue) {
    for (PyObject *request; (request = take_ended(queue));)
        Py_DECREF(request);
}

static PyObject *queue_start(struct queue *queue, PyObject *object) {
    struct request *request = (struct request *)object;
    struct cache *cache = queue->cache;
    if (!run_cache(cache))
        return NULL;
    if (!has_type(object, cache->module->request_type) || request->cache != cache ||
        request->is_started || !is_open(queue))
        return PyErr_Format(PyExc_TypeError, "this queue cannot start that request");
    request_start(request, queue);
    return PyBool_FromLong(request->pending != NULL);
}

static void linger(struct queue *queue) {
    if (list_empty(&queue->pending) || !lingering_begin(&queue->lingering))
        return;
    struct pollfd watched = {.fd = tierce_queue_fd(queue->queue), .events = POLLIN};
    while (!list_empty(&queue->pending) && lingering_goes_on(&queue->lingering)) {
        sched_yield();
        if (poll(&watched, 1, 0) > 0)
            run_callbacks(queue);
    }
    lingering_end(&queue->lingering, list_empty(&queue->pending));
}

static PyObject *queue_poll(struct queue *queue, PyObject *lingers) {
    PyObject *ended = PyList_New(0);
    run_callbacks(queue);
    if (lingers == Py_True)
        linger(queue);
    for (PyObject *request; ended && (request = take_ended(queue)); Py_DECREF(request))
        if (PyList_Append(ended, request) < 0)
            Py_CLEAR(ended);
    return ended;
}

static void sleep_on(struct queue *queue) {
    struct pollfd watched = {.fd = tierce_queue_fd(queue->queue), .events = POLLIN};
    queue->is_sleeping = true;
    PyThreadState *state = PyEval_SaveThread();
    poll(&watched, 1, SIGNAL_CHECK_MS);
    PyEval_RestoreThread(state);
    queue->is_sleeping = false;
}

/* Until no request is pending. On an exception they are cancelled, so that none keeps a load. */
static PyObject *queue_wait(struct queue *queue, PyObject *unused) {
    (void)unused;
    if (queue->is_sleeping)
        return PyErr_Format(PyExc_RuntimeError, "another thread waits on this queue");
    bool is_interrupted = false;
    run_callbacks(queue);
    linger(queue);
    for (; !list_empty(&queue->pending); run_callbacks(queue)) {
        sleep_on(queue);
        if (!is_interrupted && (is_interrupted = PyErr_CheckSignals() < 0))
            cancel_all(queue);
    }
    drop_ended(queue);
    return is_interrupted ? NULL : none();
}

static PyObject *queue_fileno(struct queue *queue, PyObject *unused) {
    (void)unused;
    if (queue->fd < 0 && !is_open(queue))
        return raise_result(queue->cache->module, TIERCE_ECLOSED, "the cache is closed");
    if (queue->fd < 0) {
        tierce__queue_of_interpreter(queue->queue, true);
        queue->fd = fcntl(tierce_queue_fd(queue->queue), F_DUPFD_CLOEXEC, 0);
    }
    return queue->fd < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(queue->fd);
}

static PyObject *get_is_open(const struct queue *queue, void *unused) {
    (void)unused;
    return PyBool_FromLong(is_open(queue));
}

PyObject *cache_queue(struct cache *cache, PyObject *unused) {
    (void)unused;
    OWNED *object = new_object(cache->module->queue_type);
    struct queue *queue = (struct queue *)object;
    if (!queue)
        return NULL;
    queue->cache = (struct cache *)Py_NewRef(&cache->ob_base);
    queue->fd = -1;
    list_init(&queue->pending);
    list_init(&queue->ended);
    if (!run_cache(cache))
        return NULL;
    queue->forks = tierce__forks;
    int result = tierce_queue_open(&queue->queue, cache->binding->cache);
    if (result < 0)
        return raise_result(cache->module, result, tierce_error());
    tierce__queue_of_interpreter(queue->queue, false);
    list_append(&cache->queues, &queue->node);
    return Py_NewRef(object);
}

static void queue_dealloc(struct queue *queue) {
    close_queue(queue);
    drop_ended(queue);
    if (queue->fd >= 0)
        close(queue->fd);
    Py_DECREF(&queue->cache->ob_base);
    free_object(queue);
}

static PyMethodDef methods[] = {{"start", METHOD(queue_start), METH_O, NULL},
                                {"poll", METHOD(queue_poll), METH_O, NULL},
                                {"wait", METHOD(queue_wait), METH_NOARGS, NULL},
                                {"fileno", METHOD(queue_fileno), METH_NOARGS, NULL},
                                {0}};

static PyGetSetDef fields[] = {{.name = "is_open", .get = (getter)get_is_open}, {0}};

PyType_Spec queue_spec = {
    "tierce._native.Queue", sizeof(struct queue), 0, SEALED,
    (PyType_Slot[]){
        {Py_tp_dealloc, queue_dealloc}, {Py_tp_methods, methods}, {Py_tp_getset, fields}, {0}}};
