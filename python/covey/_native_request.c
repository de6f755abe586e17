/* Requests. Each keeps its call's buffers until the call has ended, whether or not it is dropped.
 */
#include "_native.h"

#include <stdatomic.h>

/* Flights of dropped requests that have ended. Any thread adds to it, with no GIL. */
static _Atomic(struct flight *) landed_orphans;

static void free_flight(struct flight *flight)
{
    PyObject *keep = flight->keep;
    free(flight);
    Py_DECREF(keep);
}

static void land_orphan(void *argument, covey_status Py_UNUSED(status))
{
    struct flight *flight = argument;
    covey_request_free(flight->request);
    flight->next = atomic_load(&landed_orphans);
    while (!atomic_compare_exchange_weak(&landed_orphans, &flight->next, flight))
        continue;
}

void release_orphans(void)
{
    if (!atomic_load_explicit(&landed_orphans, memory_order_relaxed))
        return;
    for (struct flight *flight = atomic_exchange(&landed_orphans, NULL), *next; flight;
         flight = next) {
        next = flight->next;
        free_flight(flight);
    }
}

struct request *request_new(PyObject *keep)
{
    struct flight *flight = malloc(sizeof *flight);
    if (!flight)
        return (struct request *)PyErr_NoMemory();
    *flight = (struct flight){.keep = Py_NewRef(keep), .source = -1};
    struct request *request = (struct request *)PyType_GenericAlloc(request_type, 0);
    if (!request) {
        free_flight(flight);
        return NULL;
    }
    request->flight = flight;
    request->source = -1;
    return request;
}

void request_land(struct request *request)
{
    struct flight *flight = request->flight;
    request->source = flight->source;
    request->flight = NULL;
    free_flight(flight);
}

static void request_dealloc(PyObject *self)
{
    struct request *request = (struct request *)self;
    struct flight *flight = request->flight;
    /* A notice is refused only in a forked child, where nothing uses the buffers. */
    if (flight && (!flight->request ||
                   covey_request_notify(flight->request, land_orphan, flight) != COVEY_OK))
        free_flight(flight);
    free(request->sentence);
    free_object(self);
}

/* The library frees a request as it reports the end, so only one thread at a time may ask it. */
static bool is_tended(const struct request *request)
{
    return request->tended_in && request->tended_in == getpid();
}

static bool tend(struct request *request, covey_status (*test_or_wait)(covey_request *))
{
    request->tended_in = getpid();
    visit_begin();
    covey_status status = test_or_wait(request->flight->request);
    if (status > COVEY_PENDING)
        request->sentence = strdup(covey_last_error());
    bool undisturbed = visit_end(COVEY_OK);
    request->tended_in = 0;
    request->status = status;
    if (status != COVEY_PENDING)
        request_land(request);
    return undisturbed;
}

static bool doze(void)
{
    PyThreadState *state = PyEval_SaveThread();
    usleep(1000);
    PyEval_RestoreThread(state);
    return PyErr_CheckSignals() == 0;
}

static PyObject *outcome(const struct request *request, PyObject *on_success)
{
    if (request->status == COVEY_OK)
        return Py_NewRef(on_success);
    return raise_status(request->status, request->sentence ? request->sentence : "out of memory");
}

PyObject *request_wait(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct request *request = (struct request *)self;
    if (request->flight && group_is_open())
        return raise_status(COVEY_ERR_ARGUMENT,
                            "calls in a group start only at its end; wait after that");
    while (request->flight)
        if (!visit_allowed() || !(is_tended(request) ? doze() : tend(request, covey_wait)))
            return NULL;
    return outcome(request, Py_None);
}

static PyObject *request_test(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct request *request = (struct request *)self;
    if (request->flight && !is_tended(request) && !(visit_allowed() && tend(request, covey_test)))
        return NULL;
    return request->flight ? Py_NewRef(Py_False) : outcome(request, Py_True);
}

static PyObject *request_source(PyObject *self, void *Py_UNUSED(unused))
{
    int source = ((struct request *)self)->source;
    return source < 0 ? Py_NewRef(Py_None) : PyLong_FromLong(source);
}

static PyMethodDef methods[] = {
    {"wait", request_wait, METH_NOARGS,
     "wait($self)\n--\n\nWaits for the call's end, and raises its error."},
    {"test", request_test, METH_NOARGS,
     "test($self)\n--\n\nWhether the call has ended. Raises its error."},
    {NULL, NULL, 0, NULL},
};

static PyGetSetDef properties[] = {
    {"source", request_source, NULL, "Who sent, once a receive from any rank has ended.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "A call that was made. It goes on, and keeps its arrays, even if this is dropped."},
    {Py_tp_methods, methods},
    {Py_tp_getset, properties},
    {Py_tp_dealloc, request_dealloc},
    {0, NULL},
};

PyType_Spec request_spec = {.name = "covey.Request",
                            .basicsize = sizeof(struct request),
                            .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION,
                            .slots = slots};
