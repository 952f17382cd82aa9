/* What surrounds each call of the library. */
#include "native.h"

PyObject *text_of(const char *text) {
    return PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "backslashreplace");
}

PyObject *raise_result(const struct module *module, int result, const char *why) {
    OWNED *error =
        PyObject_CallFunction(module->error_for, "sN", tierce_result_name(result), text_of(why));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    return NULL;
}

static void log_lines(const struct module *module, const struct buffer *lines) {
    for (size_t at = 0; at < lines->size; at += strlen(lines->data + at + 1) + 2) {
        OWNED *done = PyObject_CallFunction(module->log, "iN", lines->data[at],
                                            text_of(lines->data + at + 1));
        if (done)
            continue;
        if (!PyErr_ExceptionMatches(PyExc_KeyboardInterrupt)) {
            PyErr_WriteUnraisable(module->log);
        } else { /* it belongs to the caller */
            PyErr_Clear();
            PyErr_SetInterrupt();
        }
    }
}

void do_chores(struct cache *cache) {
    for (struct chores chores; tierce__binding_take_chores(cache->binding, &chores);) {
        for (size_t i = 0; i < chores.released_count; i++)
            Py_DECREF(object_of_kept(chores.released[i]));
        log_lines(cache->module, &chores.lines);
        tierce__buffer_free(&chores.lines);
    }
}

bool run_cache(struct cache *cache) {
    if (binding_has_chores(cache->binding))
        do_chores(cache);
    int result = tierce__binding_run(cache->binding);
    return result >= 0 || raise_result(cache->module, result, tierce_error());
}

bool read_settings(PyObject *pairs, struct setting room[MOST_SETTINGS], struct settings *settings) {
    *settings = (struct settings){room, (size_t)PyTuple_Size(pairs)};
    if (settings->count > MOST_SETTINGS)
        return PyErr_Format(PyExc_ValueError, "there are more than %d options", MOST_SETTINGS);
    for (size_t i = 0; i < settings->count; i++)
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, (Py_ssize_t)i), "ss", &room[i].name,
                              &room[i].text))
            return false;
    return true;
}
