/* Collectives and messages, from the one description that covey._calls.Call gives of them all. */
#include "_native.h"

/* Each kind with the library's call, on `comm`, the description `c` and `opts`. */
#define KINDS(X)                                                                                  \
    X(ALLREDUCE, covey_allreduce(comm, c->send, c->recv, c->count, c->dtype, c->op, opts))        \
    X(REDUCE, covey_reduce(comm, c->send, c->recv, c->count, c->dtype, c->op, c->rank, opts))     \
    X(BROADCAST, covey_broadcast(comm, c->send, c->recv, c->count, c->dtype, c->rank, opts))      \
    X(REDUCE_SCATTER,                                                                             \
      covey_reduce_scatter(comm, c->send, c->recv, c->count, c->dtype, c->op, opts))              \
    X(ALLGATHER, covey_allgather(comm, c->send, c->recv, c->count, c->dtype, opts))               \
    X(GATHER, covey_gather(comm, c->send, c->recv, c->count, c->dtype, c->rank, opts))            \
    X(SCATTER, covey_scatter(comm, c->send, c->recv, c->count, c->dtype, c->rank, opts))          \
    X(ALLTOALL, covey_alltoall(comm, c->send, c->recv, c->count, c->dtype, opts))                 \
    X(BARRIER, covey_barrier(comm, opts))                                                         \
    X(REDUCE_SCATTERV, covey_reduce_scatterv(comm, c->send, c->recv, c->sent.counts,              \
                                             c->sent.offsets, c->dtype, c->op, opts))             \
    X(ALLGATHERV, covey_allgatherv(comm, c->send, c->recv, c->received.counts,                    \
                                   c->received.offsets, c->dtype, opts))                          \
    X(GATHERV, covey_gatherv(comm, c->send, c->count, c->recv, c->received.counts,                \
                             c->received.offsets, c->dtype, c->rank, opts))                       \
    X(SCATTERV, covey_scatterv(comm, c->send, c->sent.counts, c->sent.offsets, c->recv, c->count, \
                               c->dtype, c->rank, opts))                                          \
    X(ALLTOALLV, covey_alltoallv(comm, c->send, c->sent.counts, c->sent.offsets, c->recv,         \
                                 c->received.counts, c->received.offsets, c->dtype, opts))        \
    X(SEND, covey_send(comm, c->send, c->count, c->dtype, c->rank, c->tag, opts))                 \
    X(RECV, covey_recv(comm, c->recv, c->count, c->dtype, c->rank, c->tag, opts))                 \
    X(RECV_ANY, covey_recv_any(comm, c->recv, c->count, c->dtype, c->source, c->tag, opts))

#define ENUMERATE(name, call) name,
enum kind { KINDS(ENUMERATE) };

struct blocks {
    const size_t *counts, *offsets;
};

struct call {
    int kind, dtype, op, rank, tag, wait, wire;
    void *send, *recv, *stream, *seed_offset;
    Py_ssize_t count;
    struct blocks sent, received;
    long long timeout_ms;
    unsigned long long seed;
    const char *scale; /* the factor's bytes */
    const char *origin;
    int *source;
};

int add_kinds(PyObject *module)
{
#define ADD(name, call) PyModule_AddIntConstant(module, #name, name) ||
    return KINDS(ADD) false;
}

static covey_status dispatch(covey_comm *comm, const struct call *c, const covey_opts *opts)
{
#define DISPATCH(name, call) \
    case name:               \
        return call;
    switch (c->kind) {
        KINDS(DISPATCH)
    }
    return COVEY_ERR_ARGUMENT;
}

static int read_address(PyObject *number, void *out)
{
    *(void **)out = PyLong_AsVoidPtr(number);
    return !PyErr_Occurred();
}

static int read_bytes(PyObject *bytes, void *out)
{
    return (*(const char **)out = PyBytes_AsString(bytes)) != NULL;
}

/* Bytes that hold a size_t count for each rank, and then an offset for each; or none at all. */
static int read_blocks(PyObject *bytes, void *out)
{
    char *table;
    Py_ssize_t length;
    if (PyBytes_AsStringAndSize(bytes, &table, &length) < 0)
        return false;
    *(struct blocks *)out =
        length ? (struct blocks){(const size_t *)table, (const size_t *)(table + length / 2)}
               : (struct blocks){NULL, NULL};
    return true;
}

static bool start(struct handle *handle, struct call *call, struct flight *flight)
{
    covey_opts opts = COVEY_OPTS_INIT;
    opts.stream = call->stream;
    opts.timeout_ms = call->timeout_ms;
    opts.origin = call->origin;
    opts.wire = call->wire;
    opts.seed = call->seed;
    opts.seed_offset = call->seed_offset;
    if (call->op == COVEY_PREMUL_SUM)
        opts.scale = call->scale;
    /* Whatever outlasts this frame gets a request, whose end frees the buffers. */
    if (!call->wait || call->stream || group_is_open())
        opts.request = &flight->request;
    call->source = &flight->source;
    if (!hold(handle, call->kind < SEND ? TO_ISSUE : TO_USE, NULL))
        return false;
    visit_begin();
    return visit_end(dispatch(handle->comm, call, &opts));
}

static bool finish(struct request *request, bool wait)
{
    if (!request->flight->request)
        request_land(request);
    if (!wait || !request->flight)
        return true;
    if (group_is_open())
        return group_await((PyObject *)request);
    PyObject *none = request_wait((PyObject *)request, NULL);
    Py_XDECREF(none);
    return none != NULL;
}

PyObject *handle_issue(PyObject *self, PyObject *args)
{
    struct call c;
    PyObject *keep;
    if (!PyArg_ParseTuple(args, "iO&O&niiO&iiO&O&iKO&O&LpO&O", &c.kind, read_address, &c.send,
                          read_address, &c.recv, &c.count, &c.dtype, &c.op, read_bytes, &c.scale,
                          &c.rank, &c.tag, read_blocks, &c.sent, read_blocks, &c.received, &c.wire,
                          &c.seed, read_address, &c.seed_offset, read_address, &c.stream,
                          &c.timeout_ms, &c.wait, read_bytes, &c.origin, &keep))
        return NULL;
    release_orphans();
    struct request *request = request_new(keep);
    if (request && start((struct handle *)self, &c, request->flight) && finish(request, c.wait))
        return (PyObject *)request;
    Py_XDECREF((PyObject *)request);
    return NULL;
}

/* Takes a sequence number, by a call that the library must refuse: 0 is no type. */
PyObject *handle_refuse(PyObject *self, PyObject *Py_UNUSED(unused))
{
    struct handle *handle = (struct handle *)self;
    if (!hold(handle, TO_ISSUE, NULL))
        return NULL;
    visit_begin();
    covey_allreduce(handle->comm, NULL, NULL, 0, 0, COVEY_SUM, NULL);
    return visit_end(COVEY_OK) ? Py_NewRef(Py_None) : NULL;
}

/* If the driver was loaded after the communicator was made, the library takes device memory for the
 * host's until it has been given a stream. This gives it one, in a send that never starts. */
PyObject *handle_notice_cuda(PyObject *self, PyObject *address)
{
    struct handle *handle = (struct handle *)self;
    void *const legacy_stream = (void *)1;
    void *memory;
    covey_request *request = NULL;
    if (!read_address(address, &memory) || !hold(handle, TO_USE, NULL))
        return NULL;
    visit_begin();
    covey_status status =
        covey_send(handle->comm, memory, 1, COVEY_UINT8, covey_rank(handle->comm), 0,
                   COVEY_OPTS(.request = &request, .stream = legacy_stream, .persistent = true));
    covey_request_free(request);
    return visit_end(status) ? Py_NewRef(Py_None) : NULL;
}
