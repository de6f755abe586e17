#include "plugin/driver.h"

#include <dlfcn.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/dice.h"

/* The sizes that NVIDIA's headers give. */
_Static_assert(sizeof(struct nccl_properties_v10) == 104 &&
                   sizeof(struct nccl_properties_v11) == 112 &&
                   sizeof(struct nccl_properties_v12) == 128,
               "properties");
_Static_assert(sizeof(struct nccl_net_v10) == 160 && sizeof(struct nccl_net_v11) == 176 &&
                   sizeof(struct nccl_net_v12) == 176,
               "networks");
_Static_assert(sizeof(struct nccl_rma_v14) == 168 && sizeof(struct nccl_rma_v15) == 168,
               "one-sided calls");

void *plugin_symbol(const char *kind, int version)
{
    char name[64];
    void *library = dlopen(PLUGIN_FILE, RTLD_NOW | RTLD_LOCAL);
    snprintf(name, sizeof name, "nccl%sPlugin_v%d", kind, version);
    void *table = library ? dlsym(library, name) : NULL;
    if (!table)
        FAIL("%s", dlerror());
    return table;
}

void plugin_log(int level, UNUSED unsigned long about, UNUSED const char *file, UNUSED int line,
                const char *format, ...)
{
    char words[2000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(words, sizeof words, format, arguments);
    va_end(arguments);
    fprintf(stderr, "NCCL %s %s\n", level == NCCL_LOG_WARN ? "WARN" : "INFO", words);
}

#define V(number) ((const struct nccl_net_v##number *)plugin_symbol("Net", number))
#define NEWER(net, call) ((net)->version == 11 ? V(11)->call : V(12)->call)

ncclResult_t net_try(int version, uint64_t comm_id, struct net *out)
{
    *out = (struct net){version};
    out->calls = version == 10 ? V(10)->calls : NEWER(out, calls);
    CHECK(strcmp(version == 10 ? V(10)->name : NEWER(out, name), "Covey") == 0);
    return version == 10 ? V(10)->init(plugin_log, NULL)
                         : NEWER(out, init(&out->context, comm_id, &(int){-1}, plugin_log, NULL));
}

struct net net_start(int version)
{
    struct net net;
    check_note("version %d", version);
    NCCL(net_try(version, COMM_ID, &net));
    return net;
}

void net_end(const struct net *net)
{
    if (net->version > 10)
        NCCL(NEWER(net, finalize(net->context)));
}

int net_count(const struct net *net)
{
    int count = -1;
    NCCL(net->version == 10 ? V(10)->devices(&count) : NEWER(net, devices(&count)));
    return count;
}

struct nccl_properties_v12 net_describe(const struct net *net, int device)
{
    struct nccl_properties_v12 full = {0};
    struct nccl_properties_v11 old = {0};
    if (net->version == 12) {
        NCCL(V(12)->getProperties(device, &full));
        return full;
    }
    NCCL(net->version == 11 ? V(11)->getProperties(device, &old)
                            : V(10)->getProperties(device, (void *)&old));
    memcpy(&full, &old, offsetof(struct nccl_properties_v11, parts) + sizeof old.parts);
    full.most_message_bytes = old.most_message_bytes;
    full.most_collective_bytes = old.most_collective_bytes;
    full.most_multi_requests = old.most_multi_requests;
    return full;
}

ncclResult_t net_fuse(const struct net *net, int count, const int *parts, int *out)
{
    struct nccl_parts_v10 few = {count};
    struct nccl_parts_v12 many = {count};
    for (int i = 0; i < count; i++)
        few.devices[i] = many.devices[i] = parts[i];
    if (net->version == 12)
        return V(12)->makeVDevice(out, &many);
    return net->version == 11 ? V(11)->makeVDevice(out, &few) : V(10)->makeVDevice(out, &few);
}

ncclResult_t net_listen(const struct net *net, int device, void *handle, void **out)
{
    return net->version == 10 ? V(10)->listen(device, handle, out)
                              : NEWER(net, listen(net->context, device, handle, out));
}

ncclResult_t net_connect(const struct net *net, int device, void *handle, void **out)
{
    void *offload = NULL;
    return net->version == 10 ? V(10)->connect(device, &(int){-1}, handle, out, &offload)
                              : NEWER(net, connect(net->context, device, handle, out, &offload));
}

ncclResult_t net_insist(const struct net *net, int device, void *handle, void **out)
{
    ncclResult_t result;
    while ((result = net_connect(net, device, handle, out)) == ncclSuccess && !*out)
        sched_yield();
    return result;
}

/* ---- Connections ---- */

static handle_t *board;

void handles_share(void)
{
    board = mmap(NULL, JOB_MAX_RANKS * sizeof *board, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

void handles_swap(struct rank *self, const handle_t own, handle_t *all)
{
    memcpy(board[self->rank], own, sizeof *board);
    job_meet(self);
    memcpy(all, board, (size_t)self->size * sizeof *board);
    job_meet(self);
}

pid_t peer_pid(struct rank *self)
{
    handle_t own = "", all[2];
    pid_t pid = getpid();
    memcpy(own, &pid, sizeof pid);
    handles_swap(self, own, all);
    memcpy(&pid, all[!self->rank], sizeof pid);
    return pid;
}

void await_stop(pid_t pid)
{
    char path[64], state = 'R';
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    for (; state != 'T' && state != 'Z'; sleep_ms(1)) {
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%*d (%*[^)]) %c", &state) != 1)
            state = 'Z';
        if (file)
            fclose(file);
    }
    sleep_ms(20); /* for its other threads */
}

struct connection connection_open(struct rank *self, const struct net *net, int device)
{
    struct connection connection = {net, self->rank % 2 == 0};
    handle_t own = "", all[JOB_MAX_RANKS];
    void *listener = NULL, *offload = NULL;
    if (!connection.sends)
        NCCL(net_listen(net, device, own, &listener));
    handles_swap(self, own, all);
    if (connection.sends)
        NCCL(net_insist(net, device, all[self->rank + 1], &connection.comm));
    for (; !connection.comm; sched_yield())
        NCCL(net->calls.accept(listener, &connection.comm, &offload));
    if (listener)
        NCCL(net->calls.closeListen(listener));
    return connection;
}

void connection_close(const struct connection *connection)
{
    const struct nccl_net_calls *calls = &connection->net->calls;
    NCCL((connection->sends ? calls->closeSend : calls->closeRecv)(connection->comm));
}

void *connection_register(const struct connection *connection, void *data, size_t bytes)
{
    void *memory;
    NCCL(connection->net->calls.regMr(connection->comm, data, bytes, NCCL_PTR_HOST, &memory));
    return memory;
}

ncclResult_t connection_post(const struct connection *connection, void *data, size_t bytes, int tag,
                             void *memory, void **request)
{
    const struct nccl_net_calls *calls = &connection->net->calls;
    for (;; sched_yield()) {
        *request = (void *)1; /* NCCL's hint that it may not wait for the end */
        ncclResult_t result =
            connection->sends
                ? calls->isend(connection->comm, data, bytes, tag, memory, NULL, request)
                : calls->irecv(connection->comm, 1, &data, &bytes, &tag, &memory, NULL, request);
        if (result != ncclSuccess || *request)
            return result;
    }
}

ncclResult_t connection_await(const struct connection *connection, void *request, int *bytes)
{
    ncclResult_t result;
    for (int done = 0;
         (result = connection->net->calls.test(request, &done, bytes)) == ncclSuccess && !done;)
        sched_yield();
    return result;
}

ncclResult_t connection_try(const struct connection *connection, void *data, size_t bytes,
                            void *memory)
{
    void *request;
    ncclResult_t result = connection_post(connection, data, bytes, 0, memory, &request);
    return result == ncclSuccess ? connection_await(connection, request, NULL) : result;
}

size_t connection_move(const struct connection *connection, void *data, size_t bytes, void *memory)
{
    void *request;
    int moved = -1;
    NCCL(connection_post(connection, data, bytes, 0, memory, &request));
    NCCL(connection_await(connection, request, &moved));
    return (size_t)moved;
}

/* ---- Data ---- */

void pattern_fill(void *data, size_t bytes, uint64_t seed)
{
    for (size_t at = 0; at < bytes; at += 8)
        memcpy((char *)data + at, &(uint64_t){dice_mix(seed, at)}, bytes - at < 8 ? bytes - at : 8);
}

bool pattern_holds(const void *data, size_t bytes, uint64_t seed)
{
    char *due = check_alloc(bytes + 1);
    pattern_fill(due, bytes, seed);
    bool holds = memcmp(data, due, bytes) == 0;
    free(due);
    return holds;
}

bool all_bytes_are(const void *data, size_t bytes, int value)
{
    const unsigned char *first = data;
    return !bytes || (*first == value && memcmp(first, first + 1, bytes - 1) == 0);
}

void assert_link_logged(void)
{
    job_assert_logged("NCCL INFO NET/Covey", job_network_has_ofi() ? "uses provider" : "uses TCP");
}
