/* The module: its types, its constants, and what it takes from Python. */
#include "native.h"

static PyObject *import_name(const char *module_name, const char *name) {
    OWNED *module = PyImport_ImportModule(module_name);
    return module ? PyObject_GetAttrString(module, name) : NULL;
}

static bool add_type(PyObject *module, PyType_Spec *spec, PyObject **type) {
    *type = PyType_FromModuleAndSpec(module, spec, NULL);
    return *type && PyModule_AddType(module, (PyTypeObject *)*type) == 0;
}

static int add_constants(PyObject *module) {
#define RESULT(name, number, text) {#name, number},
#define OPERATION(name) {"OP_" #name, OP_##name},
    static const struct {
        const char *name;
        long value;
    } constants[] = {TIERCE_RESULTS(RESULT) OPERATIONS(OPERATION){"MAX_ID", TIERCE_MAX_ID},
                     {"MAX_TTL_MS", TIERCE_MAX_TTL_MS},
                     {"FOREVER", TIERCE_FOREVER}};
    for (size_t i = 0; i < COUNT_OF(constants); i++)
        if (PyModule_AddIntConstant(module, constants[i].name, constants[i].value) < 0)
            return -1;
    return PyModule_AddStringConstant(module, "VERSION", TIERCE_VERSION);
}

static int module_exec(PyObject *object) {
    struct module *module = PyModule_GetState(object);
#define ADD_TYPE(name) add_type(object, &name##_spec, &module->name##_type) &&
#define IMPORT(field, from, name) (module->field = import_name(from, name)) &&
#define INTERN(text) (module->name_##text = PyUnicode_InternFromString(#text)) &&
    bool is_ready = MODULE_TYPES(ADD_TYPE) MODULE_IMPORTS(IMPORT) MODULE_NAMES(INTERN) true;
    return is_ready ? add_constants(object) : -1;
}

/* Each option's name, with its field in C, whose end gives its unit, and whether it is a cache's.
 */
static PyObject *list_options(PyObject *module, PyObject *unused) {
    (void)module, (void)unused;
    PyObject *fields = PyDict_New();
    const tierce_option_info *option;
    for (size_t i = 0; fields && (option = tierce_option_at(i)); i++) {
        OWNED *field = Py_BuildValue("sN", option->field,
                                     PyBool_FromLong(option->scope == TIERCE_SCOPE_CACHE));
        if (!field || PyDict_SetItemString(fields, option->name, field) < 0)
            Py_CLEAR(fields);
    }
    return fields;
}

static PyObject *parse_duration(PyObject *module, PyObject *argument) {
    const char *text;
    int64_t ms;
    if (!PyArg_Parse(argument, "s", &text))
        return NULL;
    int result = tierce_parse_duration(text, &ms);
    return result < 0 ? raise_result(PyModule_GetState(module), result, tierce_error())
                      : PyLong_FromLongLong(ms);
}

static PyMethodDef functions[] = {{"options", list_options, METH_NOARGS, NULL},
                                  {"parse_duration", parse_duration, METH_O, NULL},
                                  {0}};

/* Its state is never freed: a cache may use it as late as the interpreter's last collection. */
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tierce._native",
                                 .m_size = sizeof(struct module), .m_methods = functions,
                                 .m_slots = (PyModuleDef_Slot[]){{Py_mod_exec, module_exec}, {0}}};

PyMODINIT_FUNC PyInit__native(void);
PyMODINIT_FUNC PyInit__native(void) {
    return PyModuleDef_Init(&definition);
}
