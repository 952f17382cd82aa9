/* A cached function, such a method of one object, and a call that is yet to be awaited. A hit runs
 * no Python code. Anything else goes to the `_miss` method of the function's subclass. */
#include "native.h"

struct function {
    PyObject ob_base;
    struct space *space;
    PyObject *parts_of;  /* takes the function's arguments, and gives a tuple */
    Py_ssize_t as_given; /* so many positional arguments are the parts themselves */
    bool is_async;
};

struct arguments {
    PyObject *first; /* `self`, or NULL */
    PyObject *rest, *keywords;
};

struct bound {
    PyObject ob_base;
    struct function *function;
    PyObject *self;
};

struct call {
    PyObject ob_base;
    struct function *function;
    struct arguments arguments;
    PyObject *coroutine; /* once it has missed */
    bool is_spent;
};

static const struct module *module_of(const struct function *function) {
    return function->space->cache->module;
}

static PyObject *positional(struct arguments arguments) {
    if (!arguments.first)
        return Py_NewRef(arguments.rest);
    PyObject *all = PyTuple_New(Py_SIZE(arguments.rest) + 1);
    for (Py_ssize_t i = 0; all && i < Py_SIZE(all); i++)
        PyTuple_SetItem(all, i,
                        Py_NewRef(i ? PyTuple_GetItem(arguments.rest, i - 1) : arguments.first));
    return all;
}

/* As space_hit. */
static PyObject *hit(const struct function *function, struct arguments arguments) {
    if (LIKELY(!arguments.keywords &&
               Py_SIZE(arguments.rest) + !!arguments.first == function->as_given))
        return space_hit(function->space, arguments.first, arguments.rest, true);
    OWNED *all = positional(arguments);
    OWNED *parts = all ? PyObject_Call(function->parts_of, all, arguments.keywords) : NULL;
    if (parts && !has_type(parts, &PyTuple_Type))
        return PyErr_Format(PyExc_TypeError, "the parts of a key must be a tuple");
    return parts ? space_hit(function->space, NULL, parts, true) : NULL;
}

NOINLINE static PyObject *miss(struct function *function, struct arguments arguments) {
    OWNED *all = positional(arguments);
    OWNED *keywords = arguments.keywords ? Py_NewRef(arguments.keywords) : PyDict_New();
    return all && keywords
               ? PyObject_CallMethodObjArgs((PyObject *)function, module_of(function)->name__miss,
                                            all, keywords, NULL)
               : NULL;
}

static PyObject *new_call(struct function *function, struct arguments arguments) {
    OWNED *keywords = arguments.keywords ? PyDict_Copy(arguments.keywords) : NULL;
    struct call *call = arguments.keywords && !keywords
                            ? NULL
                            : (struct call *)new_object(module_of(function)->call_type);
    if (!call)
        return NULL;
    call->function = (struct function *)Py_NewRef(&function->ob_base);
    call->arguments = (struct arguments){Py_XNewRef(arguments.first), Py_NewRef(arguments.rest),
                                         Py_XNewRef(keywords)};
    return (PyObject *)call;
}

static PyObject *invoke(struct function *function, struct arguments arguments) {
    if (arguments.keywords && !PyDict_Size(arguments.keywords))
        arguments.keywords = NULL;
    if (function->is_async)
        return new_call(function, arguments);
    PyObject *value = hit(function, arguments);
    return LIKELY(value) || PyErr_Occurred() ? value : miss(function, arguments);
}

/* ---- Functions ---- */

static PyObject *function_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    (void)keywords;
    PyObject *space, *parts_of;
    Py_ssize_t as_given;
    int is_async;
    if (!PyArg_ParseTuple(arguments, "OOnp", &space, &parts_of, &as_given, &is_async))
        return NULL;
    if (!is_space(space))
        return PyErr_Format(PyExc_TypeError, "a cached function needs a space");
    struct function *function = (struct function *)new_object((PyObject *)type);
    if (!function)
        return NULL;
    function->space = (struct space *)Py_NewRef(space);
    function->parts_of = Py_NewRef(parts_of);
    function->as_given = as_given;
    function->is_async = is_async;
    return (PyObject *)function;
}

static PyObject *function_call(struct function *function, PyObject *rest, PyObject *keywords) {
    return invoke(function, (struct arguments){NULL, rest, keywords});
}

static PyObject *function_get(struct function *function, PyObject *self, PyObject *owner) {
    (void)owner;
    if (!self || self == Py_None)
        return Py_NewRef(&function->ob_base);
    struct bound *bound = (struct bound *)new_object(module_of(function)->bound_type);
    if (!bound)
        return NULL;
    bound->function = (struct function *)Py_NewRef(&function->ob_base);
    bound->self = Py_NewRef(self);
    return (PyObject *)bound;
}

static int function_traverse(struct function *function, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)function));
    Py_VISIT(function->parts_of);
    return 0;
}

static void function_dealloc(struct function *function) {
    PyObject_GC_UnTrack(function);
    Py_DECREF(function->parts_of);
    Py_DECREF(&function->space->ob_base);
    free_object(function);
}

PyType_Spec function_spec = {"tierce._native.Function", sizeof(struct function), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_BASETYPE |
                                 Py_TPFLAGS_HAVE_GC,
                             (PyType_Slot[]){{Py_tp_new, function_new},
                                             {Py_tp_call, function_call},
                                             {Py_tp_descr_get, function_get},
                                             {Py_tp_traverse, function_traverse},
                                             {Py_tp_dealloc, function_dealloc},
                                             {0}}};

/* ---- Methods ---- */

static PyObject *bound_call(struct bound *bound, PyObject *rest, PyObject *keywords) {
    return invoke(bound->function, (struct arguments){bound->self, rest, keywords});
}

static PyObject *bound_getattr(struct bound *bound, PyObject *name) {
    return PyObject_CallMethodObjArgs((PyObject *)bound->function,
                                      module_of(bound->function)->name__attribute_for, bound->self,
                                      name, NULL);
}

static PyObject *bound_compare(struct bound *bound, PyObject *object, int comparison) {
    if ((comparison != Py_EQ && comparison != Py_NE) ||
        !has_type(object, Py_TYPE((PyObject *)bound)))
        return Py_NewRef(Py_NotImplemented);
    const struct bound *other = (struct bound *)object;
    return PyBool_FromLong((bound->function == other->function && bound->self == other->self) ==
                           (comparison == Py_EQ));
}

static Py_hash_t bound_hash(const struct bound *bound) {
    return (Py_hash_t)(((uintptr_t)bound->function ^ (uintptr_t)bound->self) >> 4);
}

static int bound_traverse(struct bound *bound, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)bound));
    Py_VISIT(bound->function);
    Py_VISIT(bound->self);
    return 0;
}

static void bound_dealloc(struct bound *bound) {
    PyObject_GC_UnTrack(bound);
    Py_DECREF(bound->self);
    Py_DECREF(&bound->function->ob_base);
    free_object(bound);
}

PyType_Spec bound_spec = {"tierce._native.Method", sizeof(struct bound), 0,
                          SEALED | Py_TPFLAGS_HAVE_GC,
                          (PyType_Slot[]){{Py_tp_call, bound_call},
                                          {Py_tp_getattro, bound_getattr},
                                          {Py_tp_richcompare, bound_compare},
                                          {Py_tp_hash, bound_hash},
                                          {Py_tp_traverse, bound_traverse},
                                          {Py_tp_dealloc, bound_dealloc},
                                          {0}}};

/* ---- Calls: each stands for the coroutine of its miss, which it makes only if it must ---- */

static PyObject *coroutine_of(struct call *call) {
    if (call->is_spent)
        return PyErr_Format(PyExc_RuntimeError, "cannot reuse already awaited coroutine");
    if (call->coroutine)
        return call->coroutine;
    PyObject *made = miss(call->function, call->arguments);
    if (call->coroutine) /* another thread came first */
        Py_XDECREF(made);
    else
        call->coroutine = made;
    return made ? call->coroutine : NULL;
}

static PySendResult call_step(struct call *call, PyObject *sent, PyObject **result) {
    if (LIKELY(!call->coroutine && !call->is_spent && sent == Py_None) &&
        ((*result = hit(call->function, call->arguments)) || PyErr_Occurred())) {
        call->is_spent = true;
        return *result ? PYGEN_RETURN : PYGEN_ERROR;
    }
    *result = NULL;
    return coroutine_of(call) ? PyIter_Send(call->coroutine, sent, result) : PYGEN_ERROR;
}

static PyObject *call_send(struct call *call, PyObject *sent) {
    PyObject *result;
    if (call_step(call, sent, &result) != PYGEN_RETURN)
        return result;
    OWNED *stop = PyObject_CallFunctionObjArgs(PyExc_StopIteration, result, NULL);
    Py_DECREF(result);
    if (stop)
        PyErr_SetObject(PyExc_StopIteration, stop);
    return NULL;
}

static PyObject *call_next(struct call *call) {
    return call_send(call, Py_None);
}

static PyObject *call_throw(struct call *call, PyObject *arguments) {
    OWNED *method = coroutine_of(call) ? PyObject_GetAttrString(call->coroutine, "throw") : NULL;
    return method ? PyObject_Call(method, arguments, NULL) : NULL;
}

static PyObject *call_close(struct call *call, PyObject *unused) {
    (void)unused;
    if (call->coroutine)
        return PyObject_CallMethod(call->coroutine, "close", NULL);
    call->is_spent = true;
    return none();
}

/* For cr_frame and the like, which task groups and debuggers look at. */
static PyObject *call_getattr(struct call *call, PyObject *name) {
    PyObject *value = PyObject_GenericGetAttr((PyObject *)call, name);
    if (value || !PyErr_ExceptionMatches(PyExc_AttributeError))
        return value;
    PyErr_Clear();
    if (!call->coroutine && call->is_spent) {
        OWNED *ended = miss(call->function, call->arguments);
        OWNED *closed = ended ? PyObject_CallMethod(ended, "close", NULL) : NULL;
        return closed ? PyObject_GetAttr(ended, name) : NULL;
    }
    return call->coroutine || coroutine_of(call) ? PyObject_GetAttr(call->coroutine, name) : NULL;
}

/* So that inspect.iscoroutine agrees. */
static PyObject *get_class(const struct call *call, void *unused) {
    (void)unused;
    return Py_NewRef(module_of(call->function)->coroutine_class);
}

static int call_traverse(struct call *call, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)call));
    Py_VISIT(call->function);
    Py_VISIT(call->arguments.first);
    Py_VISIT(call->arguments.rest);
    Py_VISIT(call->arguments.keywords);
    Py_VISIT(call->coroutine);
    return 0;
}

static void call_dealloc(struct call *call) {
    PyObject_GC_UnTrack(call);
    Py_XDECREF(call->coroutine);
    Py_XDECREF(call->arguments.first);
    Py_DECREF(call->arguments.rest);
    Py_XDECREF(call->arguments.keywords);
    Py_DECREF(&call->function->ob_base);
    free_object(call);
}

static PyMethodDef call_methods[] = {{"send", METHOD(call_send), METH_O, NULL},
                                     {"throw", METHOD(call_throw), METH_VARARGS, NULL},
                                     {"close", METHOD(call_close), METH_NOARGS, NULL},
                                     {0}};

static PyGetSetDef call_fields[] = {{.name = "__class__", .get = (getter)get_class}, {0}};

PyType_Spec call_spec = {"tierce._native.Call", sizeof(struct call), 0, SEALED | Py_TPFLAGS_HAVE_GC,
                         (PyType_Slot[]){{Py_am_await, PyObject_SelfIter},
                                         {Py_am_send, call_step},
                                         {Py_tp_iter, PyObject_SelfIter},
                                         {Py_tp_iternext, call_next},
                                         {Py_tp_getattro, call_getattr},
                                         {Py_tp_methods, call_methods},
                                         {Py_tp_getset, call_fields},
                                         {Py_tp_traverse, call_traverse},
                                         {Py_tp_dealloc, call_dealloc},
                                         {0}}};
