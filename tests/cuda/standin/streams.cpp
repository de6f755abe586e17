/* Streams, events and graphs. Streams share CUDA_DEVICE_MAX_CONNECTIONS queues, and a wait holds up
 * its whole queue. A graph is a list of the calls that were captured. */
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "standin.h"

using action = std::function<void()>;
using mark = std::shared_ptr<std::atomic<bool>>;

namespace
{

struct queue {
    std::deque<action> actions;
    std::condition_variable_any filled;
    bool started = false;
};

/* One launch's own streams and marks, in place of those that were captured. */
struct replay {
    std::map<CUstream, queue *> queues;
    std::map<mark, mark> marks;
};

using command = std::function<void(queue &, replay *)>;

struct recording {
    cuuint64_t id;
    CUstream origin;
    std::vector<std::pair<CUstream, command>> commands;
    std::vector<std::shared_ptr<void>> objects;
    bool open = true;
};

} // namespace

struct CUgraph_st : std::shared_ptr<recording> {
};

struct CUgraphExec_st : std::shared_ptr<recording> {
};

struct CUuserObject_st : std::shared_ptr<void> {
};

struct CUstream_st {
    queue *lane;
    CUgraph_st capture;
};

struct CUevent_st {
    mark latest;
    std::weak_ptr<recording> capture; /* of that mark, if it was captured */
};

namespace
{

constexpr int MOST_QUEUES = 32;

/* Never destroyed, since the queues' threads never end. */
std::mutex &lock = *new std::mutex;
queue *const queues = new queue[MOST_QUEUES];
CUstream_st &legacy = *new CUstream_st{queues, {}};

void serve(queue *q)
{
    for (;;) {
        std::unique_lock guard(lock);
        q->filled.wait(guard, [q] { return !q->actions.empty(); });
        action next = std::move(q->actions.front());
        q->actions.pop_front();
        guard.unlock();
        next();
    }
}

void push(queue &q, action what)
{
    if (!std::exchange(q.started, true))
        std::thread(serve, &q).detach();
    q.actions.push_back(std::move(what));
    q.filled.notify_one();
}

queue *next_queue()
{
    static unsigned turn;
    const char *connections = getenv("CUDA_DEVICE_MAX_CONNECTIONS");
    return &queues[++turn % (connections ? (unsigned)atoi(connections) : 8)];
}

mark push_mark(queue &q)
{
    mark fresh = std::make_shared<std::atomic<bool>>(false);
    push(q, [fresh] { *fresh = true; });
    return fresh;
}

void await(const mark &reached)
{
    while (reached && !*reached)
        standin::relax();
}

CUstream_st &resolve(CUstream stream)
{
    CUstream_st &found = (uintptr_t)stream <= (uintptr_t)CU_STREAM_LEGACY ? legacy : *stream;
    if (found.capture && !found.capture->open)
        found.capture = {};
    return found;
}

/* Runs the command now, or at each replay. The caller has the lock. */
CUresult issue(CUstream stream, command what)
{
    CUstream_st &s = resolve(stream);
    if (s.capture)
        s.capture->commands.emplace_back(stream, std::move(what));
    else
        what(*s.lane, nullptr);
    return CUDA_SUCCESS;
}

CUresult enqueue(CUstream stream, action what)
{
    std::lock_guard guard(lock);
    return issue(stream, [what](queue &q, replay *) { push(q, what); });
}

void run_memory_op(const CUstreamBatchMemOpParams &op)
{
    auto *word = (uint32_t *)op.waitValue.address;
    if (op.operation == CU_STREAM_MEM_OP_WRITE_VALUE_64)
        __atomic_store_n((uint64_t *)word, op.writeValue.value64, __ATOMIC_RELEASE);
    else if (op.operation == CU_STREAM_MEM_OP_WRITE_VALUE_32)
        __atomic_store_n(word, op.writeValue.value, __ATOMIC_RELEASE);
    else if (op.operation != CU_STREAM_MEM_OP_WAIT_VALUE_32 ||
             op.waitValue.flags != CU_STREAM_WAIT_VALUE_EQ)
        abort();
    else
        while (__atomic_load_n(word, __ATOMIC_ACQUIRE) != op.waitValue.value)
            standin::relax();
}

} // namespace

void standin::relax()
{
    static thread_local unsigned polls;
    if (++polls % 16)
        std::this_thread::yield();
    else
        usleep(20);
}

/* STANDIN_FREE_US is how long a free takes before it looks at the streams. */
void standin::drain_all()
{
    if (const char *delay = getenv("STANDIN_FREE_US"))
        usleep((useconds_t)atoi(delay));
    for (int i = 0; i < MOST_QUEUES; i++) {
        std::unique_lock guard(lock);
        mark reached = queues[i].started ? push_mark(queues[i]) : nullptr;
        guard.unlock();
        await(reached);
    }
}

CUresult cuStreamCreate(CUstream *out, unsigned)
{
    std::lock_guard guard(lock);
    *out = new CUstream_st{next_queue(), {}};
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    delete stream;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream)
{
    std::unique_lock guard(lock);
    if (resolve(stream).capture)
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    mark reached = push_mark(*resolve(stream).lane);
    guard.unlock();
    await(reached);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *out, unsigned)
{
    *out = new CUevent_st;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    delete event;
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event)
{
    std::lock_guard guard(lock);
    return !event->latest || *event->latest ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY;
}

CUresult cuEventRecordWithFlags(CUevent event, CUstream stream, unsigned flags)
{
    std::lock_guard guard(lock);
    CUgraph_st &capture = resolve(stream).capture;
    if (flags == CU_EVENT_RECORD_EXTERNAL && !capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    if (flags == CU_EVENT_RECORD_EXTERNAL || !capture)
        return issue(stream, [event](queue &q, replay *) { *event = {push_mark(q), {}}; });
    *event = {std::make_shared<std::atomic<bool>>(false), capture};
    return issue(stream,
                 [name = event->latest](queue &q, replay *r) { r->marks[name] = push_mark(q); });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags)
{
    std::lock_guard guard(lock);
    CUgraph_st &capture = resolve(stream).capture;
    std::shared_ptr<recording> source = event->capture.lock();
    if (flags == CU_EVENT_WAIT_EXTERNAL ? !capture : capture && capture != source)
        return CUDA_ERROR_STREAM_CAPTURE_ISOLATION;
    if (!source)
        return issue(stream, [event](queue &q, replay *) {
            push(q, [reached = event->latest] { await(reached); });
        });
    capture = {source};
    return issue(stream, [name = event->latest](queue &q, replay *r) {
        push(q, [reached = r->marks.at(name)] { await(reached); });
    });
}

CUresult cuStreamBatchMemOp(CUstream stream, unsigned count, CUstreamBatchMemOpParams *ops,
                            unsigned)
{
    return enqueue(stream, [batch = std::vector(ops, ops + count)] {
        for (const auto &op : batch)
            run_memory_op(op);
    });
}

/* STANDIN_REFUSED_LAUNCH is the number of the one launch of a process that finds no memory. */
CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned, unsigned, unsigned,
                        unsigned, unsigned, unsigned, CUstream stream, void **arguments, void **)
{
    static std::atomic<int> launches;
    if (const char *refused = getenv("STANDIN_REFUSED_LAUNCH");
        refused && ++launches == atoi(refused))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return enqueue(stream, ((standin::kernel *)function)(blocks, arguments[0]));
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream)
{
    return enqueue(stream, [=] { memcpy((void *)to, (const void *)from, bytes); });
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream)
{
    return enqueue(stream, [=] { memset((void *)to, value, bytes); });
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode)
{
    static cuuint64_t captures;
    std::lock_guard guard(lock);
    stream->capture = {std::make_shared<recording>(recording{++captures, stream, {}, {}})};
    return CUDA_SUCCESS;
}

extern "C" CUresult cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus *status,
                                              cuuint64_t *id, CUgraph *graph, const CUgraphNode **,
                                              size_t *)
{
    std::lock_guard guard(lock);
    CUgraph_st &capture = resolve(stream).capture;
    *status = capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    *id = capture ? capture->id : 0;
    *graph = &capture;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *out)
{
    std::lock_guard guard(lock);
    *out = new CUgraph_st{std::exchange(stream->capture, {})};
    (**out)->open = false;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec *out, CUgraph graph, unsigned long long)
{
    *out = new CUgraphExec_st{{std::make_shared<recording>(**graph)}};
    return CUDA_SUCCESS;
}

/* Streams that joined the capture may still point at it, so its objects go now. */
CUresult cuGraphDestroy(CUgraph graph)
{
    (*graph)->objects.clear();
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec graph)
{
    delete graph;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    std::lock_guard guard(lock);
    queue *lane = resolve(stream).lane;
    replay r = {{{(*graph)->origin, lane}}, {}};
    for (const auto &[captured, what] : (*graph)->commands) {
        while (!r.queues[captured] || (captured != (*graph)->origin && r.queues[captured] == lane))
            r.queues[captured] = next_queue();
        what(*r.queues[captured], &r);
    }
    push(*lane, [objects = (*graph)->objects] {});
    return CUDA_SUCCESS;
}

CUresult cuUserObjectCreate(CUuserObject *out, void *argument, CUhostFn release, unsigned, unsigned)
{
    static std::atomic<int> made;
    if (const char *most = getenv("STANDIN_USER_OBJECTS"); most && made++ >= atoi(most))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *out = new CUuserObject_st{{argument, release}};
    return CUDA_SUCCESS;
}

CUresult cuUserObjectRelease(CUuserObject object, unsigned)
{
    delete object;
    return CUDA_SUCCESS;
}

CUresult cuGraphRetainUserObject(CUgraph graph, CUuserObject object, unsigned, unsigned flags)
{
    std::lock_guard guard(lock);
    (*graph)->objects.push_back(*object);
    if (flags == CU_GRAPH_USER_OBJECT_MOVE)
        delete object;
    return CUDA_SUCCESS;
}
