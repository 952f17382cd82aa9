/* Decoded objects: what memory they hold, whether a caller could change them, and copies. */
#include "native.h"

/* As in _values.py. */
enum kind {
    KIND_OPAQUE,
    KIND_ATOM,    /* immutable */
    KIND_FROZEN,  /* immutable if its members are */
    KIND_INSTANCE /* nothing but its __dict__ */
};

enum {
    DEEPEST = 64,
    GRANULE = 16,
    COLLECTOR_HEAD = 16,
    SMALL_NUMBER = 32,
    OPAQUE_FACTOR = 8, /* what cannot be walked weighs this many times its encoding */
    VISITS_PER_BYTE = 32
};

static bool is_usual_atom(PyObject *object) {
    const PyTypeObject *type = Py_TYPE(object);
    return type == &PyUnicode_Type || type == &PyLong_Type || type == &PyFloat_Type ||
           object == Py_None || type == &PyBool_Type || type == &PyBytes_Type;
}

/* Negative with an exception. */
static int kind_of(const struct module *module, PyObject *object) {
    OWNED *kind = PyObject_CallFunctionObjArgs(module->kind_of, Py_TYPE(object), NULL);
    return kind ? (int)PyLong_AsLong(kind) : -1;
}

/* ---- Inspecting ---- */

struct walk {
    const struct module *module;
    size_t weight, visits_left;
    bool goes_on; /* past what cannot be copied */
};

static enum handling visit(struct walk *walk, PyObject *object, unsigned depth);

static size_t size_of(const struct walk *walk, PyObject *object) {
    if (has_type(object, &PyFloat_Type))
        return SMALL_NUMBER;
    OWNED *size = PyObject_CallMethodObjArgs(object, walk->module->name___sizeof__, NULL);
    size_t bytes = size ? PyLong_AsSize_t(size) : 0;
    if (PyErr_Occurred())
        return 0;
    bytes += PyType_IS_GC(Py_TYPE(object)) ? COLLECTOR_HEAD : 0;
    return bytes + -bytes % GRANULE;
}

static enum handling worse(enum handling a, enum handling b) {
    return a > b ? a : b;
}

static enum handling must_be_immutable(enum handling handling) {
    return handling == HANDLING_SHARE ? handling : HANDLING_DECODE;
}

static bool is_over(const struct walk *walk, enum handling handling) {
    return handling == HANDLING_DECODE && (!walk->goes_on || PyErr_Occurred());
}

static enum handling visit_dict(struct walk *walk, PyObject *dict, unsigned depth) {
    enum handling worst = HANDLING_SHARE;
    PyObject *key, *value;
    for (Py_ssize_t at = 0; !is_over(walk, worst) && PyDict_Next(dict, &at, &key, &value);)
        worst = worse(worst, visit(walk, value, depth));
    for (Py_ssize_t at = 0; !is_over(walk, worst) && PyDict_Next(dict, &at, &key, &value);)
        worst = worse(worst, must_be_immutable(visit(walk, key, depth)));
    return worst;
}

static enum handling visit_items(struct walk *walk, PyObject *items, unsigned depth) {
    bool is_list = has_type(items, &PyList_Type);
    enum handling worst = HANDLING_SHARE;
    for (Py_ssize_t i = 0; !is_over(walk, worst) && i < Py_SIZE(items); i++)
        worst =
            worse(worst, visit(walk, is_list ? PyList_GetItem(items, i) : PyTuple_GetItem(items, i),
                               depth));
    return worst;
}

static int collect(PyObject *member, void *list) {
    return PyType_Check(member) ? 0 : PyList_Append(list, member);
}

static enum handling visit_held(struct walk *walk, PyObject *object, Py_ssize_t holders,
                                unsigned depth);

/* Of any object, as the garbage collector knows them. */
static enum handling visit_members(struct walk *walk, PyObject *object, unsigned depth) {
    traverseproc traverse = PyType_GetSlot(Py_TYPE(object), Py_tp_traverse);
    if (!PyType_IS_GC(Py_TYPE(object)) || !traverse)
        return HANDLING_SHARE;
    OWNED *members = PyList_New(0);
    if (!members || traverse(object, collect, members))
        return HANDLING_DECODE;
    enum handling worst = HANDLING_SHARE;
    for (Py_ssize_t i = 0; !is_over(walk, worst) && i < PyList_Size(members); i++) {
        PyObject *member = PyList_GetItem(members, i);
        worst = worse(worst, visit_held(walk, member, Py_REFCNT(member) - 1, depth));
    }
    return worst;
}

static enum handling copied_with(enum handling members) {
    return members == HANDLING_SHARE ? HANDLING_COPY_TOP : worse(members, HANDLING_COPY_ALL);
}

/* What is mutable and has a second holder is no tree, and a copy would not be faithful. */
static enum handling judge(struct walk *walk, PyObject *object, bool is_alone, unsigned depth) {
    if (has_type(object, &PyTuple_Type)) {
        enum handling members = visit_items(walk, object, depth);
        return members == HANDLING_SHARE ? members
               : is_alone                ? copied_with(members)
                                         : HANDLING_DECODE;
    }
    if (has_type(object, &PyDict_Type))
        return is_alone ? copied_with(visit_dict(walk, object, depth)) : HANDLING_DECODE;
    if (has_type(object, &PyList_Type))
        return is_alone ? copied_with(visit_items(walk, object, depth)) : HANDLING_DECODE;
    int kind = kind_of(walk->module, object);
    if (kind == KIND_ATOM)
        return HANDLING_SHARE;
    if (kind == KIND_FROZEN)
        return must_be_immutable(visit_members(walk, object, depth));
    if (kind < 0 || !is_alone)
        return HANDLING_DECODE;
    if (has_type(object, &PySet_Type) || has_type(object, &PyByteArray_Type))
        return copied_with(must_be_immutable(visit_members(walk, object, depth)));
    if (kind == KIND_INSTANCE) {
        OWNED *dict = PyObject_GenericGetDict(object, NULL);
        enum handling members =
            dict ? visit_held(walk, dict, Py_REFCNT(dict) - 1, depth) : HANDLING_DECODE;
        return worse(members, HANDLING_COPY_ALL);
    }
    if (walk->goes_on)
        visit_members(walk, object, depth);
    return HANDLING_DECODE;
}

/* Each holder of an object bears its share of the weight. */
static enum handling visit_held(struct walk *walk, PyObject *object, Py_ssize_t holders,
                                unsigned depth) {
    enum { NEGLIGIBLE = 4096 };
    if (!walk->visits_left || depth == DEEPEST)
        return HANDLING_DECODE;
    walk->visits_left--;
    OWNED *held = Py_NewRef(object);
    if (holders > 0 && holders < NEGLIGIBLE && !PyType_Check(held))
        walk->weight += size_of(walk, held) / (size_t)holders;
    return PyErr_Occurred()      ? HANDLING_DECODE
           : is_usual_atom(held) ? HANDLING_SHARE
                                 : judge(walk, held, holders == 1, depth + 1);
}

static enum handling visit(struct walk *walk, PyObject *object, unsigned depth) {
    return visit_held(walk, object, Py_REFCNT(object), depth);
}

enum handling inspect_object(const struct module *module, PyObject *object, size_t size,
                             bool shares, size_t *weight) {
    struct walk walk = {module, 0, (size + 1) * VISITS_PER_BYTE, shares};
    enum handling handling = visit(&walk, object, 0);
    if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_KeyboardInterrupt))
        PyErr_SetInterrupt();
    PyErr_Clear();
    size_t least = handling == HANDLING_DECODE ? size * OPAQUE_FACTOR : 0;
    *weight = walk.weight > least ? walk.weight : least;
    return shares ? HANDLING_SHARE : handling;
}

/* ---- Copying ---- */

static PyObject *copy_all(const struct module *module, PyObject *object);

static PyObject *copy_dict(const struct module *module, PyObject *dict) {
    PyObject *copy = PyDict_Copy(dict), *key, *value;
    for (Py_ssize_t at = 0; copy && PyDict_Next(dict, &at, &key, &value);) {
        if (is_usual_atom(value))
            continue;
        OWNED *own = copy_all(module, value);
        if (!own || (own != value && PyDict_SetItem(copy, key, own) < 0))
            Py_CLEAR(copy);
    }
    return copy;
}

static PyObject *copy_list(const struct module *module, PyObject *list) {
    PyObject *copy = PyList_GetSlice(list, 0, PY_SSIZE_T_MAX);
    for (Py_ssize_t i = 0; copy && i < Py_SIZE(copy); i++) {
        PyObject *item = PyList_GetItem(copy, i);
        if (!is_usual_atom(item) &&
            (!(item = copy_all(module, item)) || PyList_SetItem(copy, i, item) < 0))
            Py_CLEAR(copy);
    }
    return copy;
}

/* The tuple itself, if none of its items needs a copy. */
static PyObject *copy_tuple(const struct module *module, PyObject *tuple) {
    OWNED *items = NULL;
    for (Py_ssize_t i = 0; i < Py_SIZE(tuple); i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (is_usual_atom(item))
            continue;
        OWNED *own = copy_all(module, item);
        if (own == item)
            continue;
        if (!own || (!items && !(items = PySequence_List(tuple))) ||
            PyList_SetItem(items, i, Py_NewRef(own)) < 0)
            return NULL;
    }
    return items ? PyList_AsTuple(items) : Py_NewRef(tuple);
}

static PyObject *copy_instance(const struct module *module, PyObject *object) {
    OWNED *dict = PyObject_GenericGetDict(object, NULL);
    OWNED *own_dict = dict ? copy_dict(module, dict) : NULL;
    OWNED *no_arguments = own_dict ? PyTuple_New(0) : NULL;
    newfunc make = PyType_GetSlot(&PyBaseObject_Type, Py_tp_new);
    PyObject *copy = no_arguments ? make(Py_TYPE(object), no_arguments, NULL) : NULL;
    if (copy && PyObject_GenericSetDict(copy, own_dict, NULL) < 0)
        Py_CLEAR(copy);
    return copy;
}

static PyObject *copy_all(const struct module *module, PyObject *object) {
    if (has_type(object, &PyDict_Type))
        return copy_dict(module, object);
    if (has_type(object, &PyList_Type))
        return copy_list(module, object);
    if (has_type(object, &PyTuple_Type))
        return copy_tuple(module, object);
    if (has_type(object, &PySet_Type))
        return PySet_New(object);
    if (has_type(object, &PyByteArray_Type))
        return PyByteArray_FromObject(object);
    int kind = kind_of(module, object);
    return kind < 0                ? NULL
           : kind == KIND_INSTANCE ? copy_instance(module, object)
                                   : Py_NewRef(object);
}

/* The object is held meanwhile, since an allocation may let another thread release it. */
PyObject *copy_object(const struct module *module, PyObject *object, enum handling handling) {
    OWNED *held = Py_NewRef(object);
    if (handling == HANDLING_COPY_TOP && has_type(held, &PyDict_Type))
        return PyDict_Copy(held);
    if (handling == HANDLING_COPY_TOP && has_type(held, &PyList_Type))
        return PyList_GetSlice(held, 0, PY_SSIZE_T_MAX);
    return copy_all(module, held);
}
