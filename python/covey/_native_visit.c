/* A thread's stay in the library: what it holds meanwhile, what interrupts it, and its group. */
#include "_native.h"

#include <sys/syscall.h>

struct hold {
    struct handle *handle;
    enum purpose purpose;
    PyObject *keep;
    struct hold *next;
};

static _Thread_local struct visitor {
    PyThreadState *state; /* while it does without the GIL */
    struct hold *holds;
    bool in_handler, raised, cut_short;
    int group_depth;
    PyObject *awaited;
} visitor;

/* ---- Holds ---- */

static void drop_holds(void)
{
    if (group_is_open())
        return;
    struct hold *next = visitor.holds;
    visitor.holds = NULL;
    for (struct hold *held; (held = next); free(held)) {
        next = held->next;
        held->handle->holds--;
        held->handle->issuing -= held->purpose == TO_ISSUE;
        handle_settle(held->handle);
        Py_DECREF((PyObject *)held->handle);
        Py_XDECREF(held->keep);
    }
}

static bool may_issue(struct handle *handle)
{
    if (!handle->issuing || handle->issuer == PyThread_get_thread_ident())
        return true;
    /* In a forked child that other thread is gone, and the status says so. */
    covey_status status = covey_comm_status(handle->comm);
    if (status != COVEY_OK)
        return raise_status(status, covey_last_error());
    return raise_status(COVEY_ERR_ARGUMENT,
                        "another thread is in a collective of this communicator; let one thread "
                        "at a time issue them, or give each a communicator from split()");
}

static struct hold *new_hold(struct handle *handle, enum purpose purpose)
{
    if ((purpose != TO_MAKE && !handle_check(handle)) ||
        (purpose == TO_ISSUE && !may_issue(handle)))
        return NULL;
    struct hold *held = malloc(sizeof *held);
    if (!held)
        PyErr_NoMemory();
    return held;
}

bool hold(struct handle *handle, enum purpose purpose, PyObject *keep)
{
    if (!visit_allowed())
        return false;
    struct hold *held = new_hold(handle, purpose);
    if (!held) {
        drop_holds();
        return false;
    }
    Py_INCREF((PyObject *)handle);
    Py_XINCREF(keep);
    *held = (struct hold){handle, purpose, keep, visitor.holds};
    visitor.holds = held;
    handle->holds++;
    if (purpose == TO_ISSUE) {
        handle->issuing++;
        handle->issuer = PyThread_get_thread_ident();
    }
    return true;
}

/* ---- Visits ---- */

static bool handlers_raise(void)
{
    PyEval_RestoreThread(visitor.state);
    visitor.in_handler = true;
    bool raised = PyErr_CheckSignals() < 0;
    visitor.in_handler = false;
    visitor.state = PyEval_SaveThread();
    return raised;
}

static int is_interrupted(void *Py_UNUSED(unused))
{
    if (visitor.in_handler)
        return false;
    for (const struct hold *held = visitor.holds; held; held = held->next)
        visitor.cut_short |= held->handle->closed;
    /* Only the main thread runs handlers. Any other that asked for the GIL while Python exits would
     * be ended on the spot, in the middle of the library's call. */
    if (!visitor.raised && syscall(SYS_gettid) == getpid())
        visitor.raised = handlers_raise();
    return visitor.raised || visitor.cut_short;
}

bool visit_allowed(void)
{
    return !visitor.in_handler ||
           raise_status(COVEY_ERR_ARGUMENT,
                        "a signal handler that has interrupted a call of Covey cannot make "
                        "another; it may revoke, close, raise or set a flag");
}

void visit_begin(void)
{
    visitor.raised = visitor.cut_short = false;
    visitor.state = PyEval_SaveThread();
    covey_set_interrupt(is_interrupted, NULL);
}

bool visit_end(covey_status status)
{
    covey_set_interrupt(NULL, NULL);
    PyEval_RestoreThread(visitor.state);
    bool succeeded = !visitor.raised && status == COVEY_OK;
    if (!succeeded && !visitor.raised && visitor.cut_short)
        raise_status(COVEY_ERR_STALE, "the communicator was closed during this call");
    else if (!succeeded && !visitor.raised)
        raise_status(status, covey_last_error());
    drop_holds();
    return succeeded;
}

/* ---- Groups ---- */

bool group_is_open(void)
{
    return visitor.group_depth > 0;
}

PyObject *in_group(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    return PyBool_FromLong(group_is_open());
}

bool group_await(PyObject *request)
{
    return PyList_Append(visitor.awaited, request) == 0;
}

PyObject *group_begin(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!visit_allowed())
        return NULL;
    if (!group_is_open()) {
        if (!(visitor.awaited = PyList_New(0)))
            return NULL;
        covey_group_begin();
    }
    visitor.group_depth++;
    Py_RETURN_NONE;
}

PyObject *group_end(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(unused))
{
    if (!visit_allowed())
        return NULL;
    if (!group_is_open())
        return raise_status(COVEY_ERR_ARGUMENT, "this thread has no open group");
    if (--visitor.group_depth > 0)
        return PyList_New(0);
    PyObject *awaited = visitor.awaited;
    visitor.awaited = NULL;
    visit_begin();
    if (!visit_end(covey_group_end()))
        Py_CLEAR(awaited);
    return awaited;
}
