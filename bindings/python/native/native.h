/* The extension module tierce._native. _native.pyi describes it from Python's side.
 *
 * The interpreter's lock is held in every call of the library but a close, so it is the lock of the
 * binding and of each queue. Whatever runs Python code, such as a decoder or a finaliser, may let
 * other threads in, so none runs while the library is in a call. */
#ifndef TIERCE_NATIVE_H
#define TIERCE_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdio.h>

#include "binding/binding.h"
#include "binding/lingering.h"

#define MODULE_TYPES(X) X(cache) X(space) X(request) X(queue) X(function) X(bound) X(call)

/* What the module takes from Python: a field, its module and its name there. */
#define MODULE_IMPORTS(X)                                                                          \
    X(error_for, "tierce._errors", "error_for")                                                    \
    X(log, "tierce._errors", "log_line")                                                           \
    X(part_of, "tierce._keys", "part_of")                                                          \
    X(kind_of, "tierce._values", "kind_of")                                                        \
    X(missing, "tierce._values", "MISSING")                                                        \
    X(is_bypassed, "tierce._loading", "is_bypassed")                                               \
    X(bypasses, "tierce._loading", "BYPASSES")                                                     \
    X(uuid_class, "uuid", "UUID")                                                                  \
    X(coroutine_class, "types", "CoroutineType")

#define MODULE_NAMES(X) X(int) X(__sizeof__) X(_miss) X(_attribute_for)

struct module {
#define TYPE_FIELD(name) PyObject *name##_type;
#define IMPORT_FIELD(field, module, name) PyObject *field;
#define NAME_FIELD(text) PyObject *name_##text;
    MODULE_TYPES(TYPE_FIELD)
    MODULE_IMPORTS(IMPORT_FIELD)
    MODULE_NAMES(NAME_FIELD)
};

extern PyType_Spec cache_spec, space_spec, request_spec, queue_spec, function_spec, bound_spec,
    call_spec;

#define SEALED (Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION)
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

struct cache {
    PyObject ob_base;
    struct module *module; /* its type keeps it alive */
    struct binding *binding;
    struct list queues; /* the open ones */
    PyObject *scanned;  /* a list of the spaces that workers may use */
    bool is_enabled;
};

struct space {
    PyObject ob_base;
    struct cache *cache;
    struct binding_space *binding;
    PyObject *part_names, *loads, *scan;
    bool shares;
};

struct request {
    PyObject ob_base;
    struct cache *cache;
    tierce_request *pending;
    struct list node; /* in its queue's list of those that are pending, or ended */
    struct queue *queue;

    /* What is asked. The objects are bytes, and a tuple of bytes. */
    enum operation operation;
    const struct binding_space *space;
    PyObject *name, *data, *tags;
    int64_t duration_ms, amount;

    bool is_started;
    int result;
    tierce_value value;
    tierce_load *load;
    char error[ERROR_SIZE];
};

struct queue {
    PyObject ob_base;
    struct cache *cache;
    tierce_queue *queue; /* NULL once it is closed */
    unsigned forks;
    int fd; /* for an event loop: a duplicate, which stays open as long as this object */
    struct list node, pending, ended;
    struct lingering lingering;
    bool is_sleeping; /* a thread waits on it */
};

static inline PyObject *new_object(PyObject *type) {
    return PyType_GenericAlloc((PyTypeObject *)type, 0);
}

static inline void free_object(void *object) {
    PyTypeObject *type = Py_TYPE((PyObject *)object);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(object);
    Py_DECREF((PyObject *)type);
}

static inline bool has_type(PyObject *object, const void *type) {
    return (const void *)Py_TYPE(object) == type;
}

static inline PyObject *none(void) {
    return Py_NewRef(Py_None);
}

static inline struct bytes bytes_in(PyObject *bytes) {
    return (struct bytes){PyBytes_AsString(bytes), (size_t)PyBytes_Size(bytes)};
}

/* For AT_EXIT. */
static inline void release(PyObject *const *object) {
    Py_XDECREF(*object);
}

#define OWNED AT_EXIT(release) PyObject

/* ---- calls.c ---- */

/* Sets the exception that stands for a result, and returns NULL. */
COLD PyObject *raise_result(const struct module *module, int result, const char *why);
PyObject *text_of(const char *text);

/* Frees released objects, and logs. No exception may be set. */
void do_chores(struct cache *cache);

/* False with an exception. */
bool run_cache(struct cache *cache);

enum { MOST_SETTINGS = 64 };

/* From a tuple of pairs of text, which must outlive them. False with an exception. */
bool read_settings(PyObject *pairs, struct setting room[MOST_SETTINGS], struct settings *settings);

/* ---- objects.c ---- */

/* A kept object is a pointer, plus the way to give it to a caller. */
enum handling { HANDLING_SHARE, HANDLING_COPY_TOP, HANDLING_COPY_ALL, HANDLING_DECODE };

static inline PyObject *object_of_kept(uintptr_t kept) {
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): its low bits are in use. */
    return (PyObject *)(kept & ~(uintptr_t)HANDLING_DECODE);
}

static inline enum handling handling_of_kept(uintptr_t kept) {
    return (enum handling)(kept & HANDLING_DECODE);
}

/* For an object that was just decoded from `size` bytes. It raises nothing. */
enum handling inspect_object(const struct module *module, PyObject *object, size_t size,
                             bool shares, size_t *weight);
PyObject *copy_object(const struct module *module, PyObject *object, enum handling handling);

/* ---- space.c ---- */

PyObject *cache_space(struct cache *cache, PyObject *arguments);
bool is_space(PyObject *object);

/* The value of the key that `first`, unless NULL, and then the tuple `rest` make. NULL if L1 has
 * none to give, and then an exception may be set. */
PyObject *space_hit(struct space *space, PyObject *first, PyObject *rest, bool would_fetch);

/* ---- request.c ---- */

PyObject *cache_request(struct cache *cache, PyObject *arguments);
/* The cache is running. Afterwards the request has its result, or is pending. */
void request_start(struct request *request, struct queue *queue);

/* ---- queue.c ---- */

PyObject *cache_queue(struct cache *cache, PyObject *unused);
/* Ends their requests, and returns once no thread waits on one. */
void close_queues(struct cache *cache);

#endif
