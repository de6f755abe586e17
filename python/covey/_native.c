/* The module itself, and its errors. */
#include "_native.h"

PyTypeObject *handle_type, *request_type;
static PyObject *error_classes;

PyObject *raise_status(covey_status status, const char *sentence)
{
    PyObject *kind = PyDict_GetItemString(error_classes, covey_status_name(status));
    /* %s replaces what is not UTF-8, such as a name that was cut short. */
    return PyErr_Format(kind ? kind : PyExc_RuntimeError, "%s", sentence);
}

void free_object(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    PyObject_Free(object);
    Py_DECREF(type);
}

static PyObject *version(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    unsigned number = covey_version();
    return PyUnicode_FromFormat("%u.%u.%u", number / 10000, number / 100 % 100, number % 100);
}

static PyMethodDef functions[] = {
    {"version", version, METH_NOARGS, NULL},
    {"make_id", make_id, METH_NOARGS, NULL},
    {"from_env", from_env, METH_VARARGS, NULL},
    {"from_address", from_address, METH_VARARGS, NULL},
    {"from_id", from_id, METH_VARARGS, NULL},
    {"group_begin", group_begin, METH_NOARGS, NULL},
    {"group_end", group_end, METH_NOARGS, NULL},
    {"in_group", in_group, METH_NOARGS, NULL},
    {"buffer_address", buffer_address, METH_O, NULL},
    {"read_dlpack", read_dlpack, METH_O, NULL},
    {"dump", dump, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "covey._native", .m_size = -1,
                                 .m_methods = functions};

static bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject **out)
{
    *out = (PyTypeObject *)PyType_FromSpec(spec);
    return *out && PyModule_AddType(module, *out) == 0;
}

static bool find_errors(void)
{
    PyObject *errors = PyImport_ImportModule("covey._errors");
    error_classes = errors ? PyObject_GetAttrString(errors, "BY_STATUS") : NULL;
    Py_XDECREF(errors);
    return error_classes;
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = PyModule_Create(&definition);
    if (module && find_errors() && add_type(module, &handle_spec, &handle_type) &&
        add_type(module, &request_spec, &request_type) && add_kinds(module) == 0)
        return module;
    Py_XDECREF(module);
    return NULL;
}
