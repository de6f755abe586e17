/* Communicators: making, closing and recovering them. */
#include "_native.h"

/* ---- Arguments ---- */

static int read_config(PyObject *fields, void *out)
{
    const char *name;
    long long timeout_ms;
    int device, reproducible;
    if (!PyArg_ParseTuple(fields, "zLii", &name, &timeout_ms, &device, &reproducible))
        return false;
    *(covey_config *)out = *COVEY_CONFIG(.name = name, .timeout_ms = timeout_ms, .device = device,
                                         .reproducible = reproducible);
    return true;
}

static int read_id(PyObject *bytes, void *out)
{
    const covey_id **id = out;
    if (bytes == Py_None)
        *id = NULL;
    else if (PyBytes_Check(bytes) && PyBytes_Size(bytes) == sizeof(covey_id))
        *id = (const covey_id *)PyBytes_AsString(bytes);
    else
        return raise_status(COVEY_ERR_ARGUMENT, "an id is the 128 bytes that make_id() gave") != 0;
    return true;
}

/* ---- Making ---- */

PyObject *make_id(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    covey_id id;
    if (!visit_allowed())
        return NULL;
    visit_begin();
    if (!visit_end(covey_id_make(&id)))
        return NULL;
    return PyBytes_FromStringAndSize((const char *)id.bytes, sizeof id.bytes);
}

/* Begins the visit that makes a communicator. In a group the library fills the handle in later. */
static struct handle *begin_making(struct handle *parent, enum purpose purpose, PyObject *args)
{
    struct handle *made = (struct handle *)PyType_GenericAlloc(handle_type, 0);
    if (!made || (parent && !hold(parent, purpose, NULL)) || !hold(made, TO_MAKE, args)) {
        Py_XDECREF((PyObject *)made);
        return NULL;
    }
    visit_begin();
    return made;
}

static PyObject *end_making(struct handle *made, covey_status status)
{
    if (visit_end(status))
        return (PyObject *)made;
    Py_DECREF((PyObject *)made);
    return NULL;
}

PyObject *from_env(PyObject *Py_UNUSED(module), PyObject *args)
{
    covey_config config;
    if (!PyArg_ParseTuple(args, "O&", read_config, &config))
        return NULL;
    struct handle *made = begin_making(NULL, TO_MAKE, args);
    return made ? end_making(made, covey_comm_from_env(&config, &made->comm)) : NULL;
}

PyObject *from_address(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *address, *secret;
    int rank, size;
    covey_config config;
    if (!PyArg_ParseTuple(args, "ssiiO&", &address, &secret, &rank, &size, read_config, &config))
        return NULL;
    struct handle *made = begin_making(NULL, TO_MAKE, args);
    if (!made)
        return NULL;
    return end_making(made,
                      covey_comm_from_address(address, secret, rank, size, &config, &made->comm));
}

PyObject *from_id(PyObject *Py_UNUSED(module), PyObject *args)
{
    const covey_id *id;
    int rank, size;
    covey_config config;
    if (!PyArg_ParseTuple(args, "O&iiO&", read_id, &id, &rank, &size, read_config, &config))
        return NULL;
    struct handle *made = begin_making(NULL, TO_MAKE, args);
    return made ? end_making(made, covey_comm_from_id(id, rank, size, &config, &made->comm)) : NULL;
}

static PyObject *handle_split(PyObject *self, PyObject *args)
{
    struct handle *handle = (struct handle *)self;
    int color, key;
    covey_config config;
    if (!PyArg_ParseTuple(args, "iiO&", &color, &key, read_config, &config))
        return NULL;
    struct handle *made = begin_making(handle, TO_ISSUE, args);
    if (!made)
        return NULL;
    return end_making(made, covey_comm_split(handle->comm, color, key, &config, &made->comm));
}

static PyObject *handle_shrink(PyObject *self, PyObject *args)
{
    struct handle *handle = (struct handle *)self;
    const void *excluded;
    Py_ssize_t bytes;
    covey_config config;
    if (!PyArg_ParseTuple(args, "y#O&", &excluded, &bytes, read_config, &config))
        return NULL;
    struct handle *made = begin_making(handle, TO_USE, args);
    if (!made)
        return NULL;
    int count = (int)((size_t)bytes / sizeof(int));
    return end_making(made, covey_comm_shrink(handle->comm, excluded, count, &config, &made->comm));
}

static PyObject *handle_grow(PyObject *self, PyObject *args)
{
    struct handle *handle = (struct handle *)self;
    const covey_id *id;
    int newcomers;
    covey_config config;
    if (!PyArg_ParseTuple(args, "O&iO&", read_id, &id, &newcomers, read_config, &config))
        return NULL;
    struct handle *made = begin_making(handle, TO_ISSUE, args);
    if (!made)
        return NULL;
    return end_making(made, covey_comm_grow(handle->comm, id, newcomers, &config, &made->comm));
}

/* ---- Asking ---- */

bool handle_check(const struct handle *handle)
{
    if (handle->closed)
        return raise_status(COVEY_ERR_STALE, "the communicator is closed");
    return handle->comm ||
           raise_status(COVEY_ERR_ARGUMENT, "a communicator that is made in a group exists only "
                                            "once that group has ended without an error");
}

static PyObject *handle_place(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct handle *handle = (struct handle *)self;
    if (!handle_check(handle))
        return NULL;
    return Py_BuildValue("iii", covey_rank(handle->comm), covey_size(handle->comm),
                         covey_is_newcomer(handle->comm));
}

/* For calls that never wait. Keeping the GIL keeps the communicator. */
static PyObject *at_once(PyObject *self, covey_status (*call)(covey_comm *))
{
    struct handle *handle = (struct handle *)self;
    if (!handle_check(handle))
        return NULL;
    covey_status status = call(handle->comm);
    return status == COVEY_OK ? Py_NewRef(Py_None) : raise_status(status, covey_last_error());
}

static PyObject *handle_status(PyObject *self, PyObject *Py_UNUSED(unused))
{
    release_orphans();
    return at_once(self, covey_comm_status);
}

static PyObject *handle_revoke(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return at_once(self, covey_comm_revoke);
}

static PyObject *handle_health(PyObject *self, PyObject *args)
{
    struct handle *handle = (struct handle *)self;
    int rank;
    covey_health health;
    if (!PyArg_ParseTuple(args, "i", &rank) || !hold(handle, TO_USE, NULL))
        return NULL;
    visit_begin();
    return visit_end(covey_rank_health(handle->comm, rank, &health)) ? PyLong_FromLong(health)
                                                                     : NULL;
}

/* Never in a group, where the answer would come after this frame is gone. */
static PyObject *handle_agree(PyObject *self, PyObject *args)
{
    struct handle *handle = (struct handle *)self;
    unsigned long long flags;
    uint64_t agreed;
    if (!PyArg_ParseTuple(args, "K", &flags) || !hold(handle, TO_ISSUE, NULL))
        return NULL;
    visit_begin();
    if (!visit_end(covey_comm_agree(handle->comm, flags, &agreed)))
        return NULL;
    return PyLong_FromUnsignedLongLong(agreed);
}

static PyObject *handle_busy(PyObject *self, PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(((struct handle *)self)->holds);
}

/* ---- Closing ---- */

void handle_settle(struct handle *handle)
{
    if (!handle->closed || handle->holds || !handle->comm)
        return;
    covey_comm *comm = handle->comm;
    handle->comm = NULL;
    PyThreadState *state = PyEval_SaveThread();
    covey_comm_destroy(comm);
    PyEval_RestoreThread(state);
}

/* It does not wait for calls in progress, since one of them may be under this very frame. */
static PyObject *handle_close(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct handle *handle = (struct handle *)self;
    handle->closed = true;
    handle_settle(handle);
    release_orphans();
    Py_RETURN_NONE;
}

static void handle_dealloc(PyObject *self)
{
    struct handle *handle = (struct handle *)self;
    handle->closed = true;
    handle_settle(handle);
    free_object(self);
}

static PyMethodDef methods[] = {
    {"place", handle_place, METH_NOARGS, NULL},
    {"issue", handle_issue, METH_VARARGS, NULL},
    {"refuse", handle_refuse, METH_NOARGS, NULL},
    {"notice_cuda", handle_notice_cuda, METH_O, NULL},
    {"split", handle_split, METH_VARARGS, NULL},
    {"shrink", handle_shrink, METH_VARARGS, NULL},
    {"grow", handle_grow, METH_VARARGS, NULL},
    {"status", handle_status, METH_NOARGS, NULL},
    {"revoke", handle_revoke, METH_NOARGS, NULL},
    {"health", handle_health, METH_VARARGS, NULL},
    {"agree", handle_agree, METH_VARARGS, NULL},
    {"busy", handle_busy, METH_NOARGS, NULL},
    {"counters", handle_counters, METH_NOARGS, NULL},
    {"records", handle_records, METH_NOARGS, NULL},
    {"close", handle_close, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyType_Slot slots[] = {{Py_tp_methods, methods}, {Py_tp_dealloc, handle_dealloc}, {0, NULL}};

PyType_Spec handle_spec = {.name = "covey._native.Handle",
                           .basicsize = sizeof(struct handle),
                           .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                           .slots = slots};
