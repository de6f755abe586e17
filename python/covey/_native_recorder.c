/* The flight recorder, as lists of tuples. */
#include "_native.h"

/* A failure leaves its exception set, and the rest is skipped. */
static void append(PyObject *list, const char *format, ...)
{
    if (PyErr_Occurred())
        return;
    va_list fields;
    va_start(fields, format);
    PyObject *item = Py_VaBuildValue(format, fields);
    va_end(fields);
    if (item)
        PyList_Append(list, item);
    Py_XDECREF(item);
}

static void add_counter(void *list, const covey_counter *c)
{
    append(list, "sssKKKK", c->operation, c->algorithm, c->link, c->calls, c->bytes, c->nanoseconds,
           c->failures);
}

static void add_record(void *list, const covey_record *r)
{
    append(list, "ssssKKKiiisLLL", r->operation, r->algorithm, r->link, r->origin, r->sequence,
           r->count, r->bytes, r->dtype, r->op, r->peer, covey_status_name(r->status), r->issued_ns,
           r->started_ns, r->ended_ns);
}

static PyObject *end_list(PyObject *list, covey_status status)
{
    if (status == COVEY_OK && !PyErr_Occurred())
        return list;
    Py_DECREF(list);
    return status == COVEY_OK ? NULL : raise_status(status, covey_last_error());
}

/* The list comes first, since making it may run a finalizer that closes the communicator. */
static PyObject *begin_list(const struct handle *handle)
{
    PyObject *list = PyList_New(0);
    if (list && !handle_check(handle))
        Py_CLEAR(list);
    return list;
}

PyObject *handle_counters(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct handle *handle = (struct handle *)self;
    PyObject *list = begin_list(handle);
    return list ? end_list(list, covey_comm_counters(handle->comm, add_counter, list)) : NULL;
}

PyObject *handle_records(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct handle *handle = (struct handle *)self;
    PyObject *list = begin_list(handle);
    return list ? end_list(list, covey_comm_records(handle->comm, add_record, list)) : NULL;
}

/* It is no visit, so that a signal handler may dump a rank that is stuck in one. */
PyObject *dump(PyObject *Py_UNUSED(module), PyObject *folder)
{
    char *path = NULL;
    if (folder != Py_None && PyBytes_AsStringAndSize(folder, &path, NULL) < 0)
        return NULL;
    PyThreadState *state = PyEval_SaveThread();
    covey_status status = covey_dump(path);
    PyEval_RestoreThread(state);
    return status == COVEY_OK ? Py_NewRef(Py_None) : raise_status(status, covey_last_error());
}
