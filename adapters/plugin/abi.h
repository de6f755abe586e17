/* The tables that NVIDIA's NCCL looks for in a plugin, for the plugin and its tests. NCCL takes the
 * newest version that it knows. Enums are ints, and what the plugin never looks into is void. */
#ifndef PLUGIN_ABI_H
#define PLUGIN_ABI_H

#include "nccl/abi.h"

#define NCCL_HANDLE_BYTES 128
#define NCCL_GROUPED_MOST 8 /* buffers of one receive */

enum { NCCL_LOG_WARN = 2, NCCL_LOG_INFO = 3 };
enum { NCCL_ABOUT_INIT = 0x1, NCCL_ABOUT_NET = 0x10, NCCL_ABOUT_TUNING = 0x40 };
enum { NCCL_PTR_HOST = 1, NCCL_PTR_CUDA = 2, NCCL_PTR_DMABUF = 4 };
enum { NCCL_DEVICE_HOST = 0, NCCL_DEVICE_GIN_PROXY = 2 };
enum { NCCL_SIGNAL_INCREMENT = 1, NCCL_SIGNAL_ADD = 2 };

typedef void nccl_logger(int level, unsigned long about, const char *file, int line,
                         const char *format, ...);

/* ---- The network ---- */

/* The devices that one is fused from. */
struct nccl_parts_v10 {
    int count, devices[4];
};

struct nccl_parts_v12 {
    int count, devices[8];
};

#define NCCL_PROPERTIES(parts_type)                                   \
    const char *name, *pci_path;                                      \
    uint64_t guid;                                                    \
    int pointers, registrations_are_global, forces_flush, mbit, port; \
    float latency_us;                                                 \
    int most_connections, most_grouped, device_type, device_version;  \
    struct parts_type parts;                                          \
    size_t most_message_bytes, most_collective_bytes

struct nccl_properties_v10 {
    NCCL_PROPERTIES(nccl_parts_v10);
};

struct nccl_properties_v11 {
    NCCL_PROPERTIES(nccl_parts_v10);
    int most_multi_requests;
};

struct nccl_properties_v12 {
    NCCL_PROPERTIES(nccl_parts_v12);
    int most_multi_requests;
    int16_t rail, plane; /* -1 if unknown */
};

/* What all versions have alike, after `connect`. */
struct nccl_net_calls {
    ncclResult_t (*accept)(void *listener, void **receiver, void **offload);
    ncclResult_t (*regMr)(void *comm, void *data, size_t bytes, int type, void **memory);
    ncclResult_t (*regMrDmaBuf)(void *comm, void *data, size_t bytes, int type, uint64_t offset,
                                int fd, void **memory);
    ncclResult_t (*deregMr)(void *comm, void *memory);
    ncclResult_t (*isend)(void *sender, void *data, size_t bytes, int tag, void *memory,
                          void *profile, void **request);
    ncclResult_t (*irecv)(void *receiver, int count, void **data, size_t *bytes, int *tags,
                          void **memories, void **profiles, void **request);
    ncclResult_t (*iflush)(void *receiver, int count, void **data, int *bytes, void **memories,
                           void **request);
    ncclResult_t (*test)(void *request, int *done, int *bytes);
    ncclResult_t (*closeSend)(void *sender);
    ncclResult_t (*closeRecv)(void *receiver);
    ncclResult_t (*closeListen)(void *listener);
    ncclResult_t (*getDeviceMr)(void *comm, void *memory, void **out);
    ncclResult_t (*irecvConsumed)(void *receiver, int count, void *request);
};

struct nccl_net_v10 {
    const char *name;
    ncclResult_t (*init)(nccl_logger *logger, void *profiler);
    ncclResult_t (*devices)(int *count);
    ncclResult_t (*getProperties)(int device, struct nccl_properties_v10 *out);
    ncclResult_t (*listen)(int device, void *handle, void **listener);
    ncclResult_t (*connect)(int device, void *config, void *handle, void **sender, void **offload);
    struct nccl_net_calls calls;
    ncclResult_t (*makeVDevice)(int *device, struct nccl_parts_v10 *parts);
};

#define NCCL_NET(properties_type, parts_type)                                                 \
    const char *name;                                                                         \
    ncclResult_t (*init)(void **context, uint64_t comm_id, void *config, nccl_logger *logger, \
                         void *profiler);                                                     \
    ncclResult_t (*devices)(int *count);                                                      \
    ncclResult_t (*getProperties)(int device, struct properties_type *out);                   \
    ncclResult_t (*listen)(void *context, int device, void *handle, void **listener);         \
    ncclResult_t (*connect)(void *context, int device, void *handle, void **sender,           \
                            void **offload);                                                  \
    struct nccl_net_calls calls;                                                              \
    ncclResult_t (*makeVDevice)(int *device, struct parts_type *parts);                       \
    ncclResult_t (*finalize)(void *context);                                                  \
    ncclResult_t (*setNetAttr)(void *context, void *attributes)

struct nccl_net_v11 {
    NCCL_NET(nccl_properties_v11, nccl_parts_v10);
};

struct nccl_net_v12 {
    NCCL_NET(nccl_properties_v12, nccl_parts_v12);
};

extern const struct nccl_net_v10 ncclNetPlugin_v10;
extern const struct nccl_net_v11 ncclNetPlugin_v11;
extern const struct nccl_net_v12 ncclNetPlugin_v12;

/* ---- One-sided calls. NCCL's GIN proxy runs on these too. ---- */

struct nccl_rma_setup {
    const char *name;
    ncclResult_t (*init)(void **context, uint64_t comm_id, nccl_logger *logger);
    ncclResult_t (*devices)(int *count);
    ncclResult_t (*getProperties)(int device, struct nccl_properties_v12 *out);
    ncclResult_t (*listen)(void *context, int device, void *handle, void **listener);
    ncclResult_t (*connect)(void *context, void *handles[], int size, int rank, void *listener,
                            void **team);
    ncclResult_t (*createContext)(void *team, void *config, void **queues);
    ncclResult_t (*regMrSym)(void *team, void *data, size_t bytes, int type, uint64_t flags,
                             void **window);
    ncclResult_t (*regMrSymDmaBuf)(void *team, void *data, size_t bytes, int type, uint64_t offset,
                                   int fd, uint64_t flags, void **window);
    ncclResult_t (*deregMrSym)(void *team, void *window);
    ncclResult_t (*destroyContext)(void *queues);
    ncclResult_t (*closeColl)(void *team);
    ncclResult_t (*closeListen)(void *listener);
};

struct nccl_rma_ending {
    ncclResult_t (*iflush)(void *queues, int queue, void *window, uint32_t rank, void **request);
    ncclResult_t (*test)(void *team, void *request, int *done);
    ncclResult_t (*rmaProgress)(void *queues);
    ncclResult_t (*queryLastError)(void *queues, bool *has_failed);
    ncclResult_t (*finalize)(void *context);
};

#define NCCL_RMA_MOVE                                                                            \
    void *queues, int queue, uint64_t from_offset, void *from, size_t bytes, uint64_t to_offset, \
        void *to, uint32_t rank
#define NCCL_RMA_SIGNAL \
    uint64_t signal_offset, void *signals, uint64_t value, uint32_t op, bool is_strong

struct nccl_rma_v14 {
    struct nccl_rma_setup setup;
    ncclResult_t (*iput)(NCCL_RMA_MOVE, void **request);
    ncclResult_t (*iputSignal)(NCCL_RMA_MOVE, NCCL_RMA_SIGNAL, void **request);
    ncclResult_t (*iget)(NCCL_RMA_MOVE, void **request);
    struct nccl_rma_ending ending;
};

struct nccl_rma_v15 {
    struct nccl_rma_setup setup;
    ncclResult_t (*iput)(NCCL_RMA_MOVE, uint32_t hints, void **request);
    ncclResult_t (*iputSignal)(NCCL_RMA_MOVE, NCCL_RMA_SIGNAL, uint32_t hints, void **request);
    ncclResult_t (*iget)(NCCL_RMA_MOVE, uint32_t hints, void **request);
    struct nccl_rma_ending ending;
};

extern const struct nccl_rma_v14 ncclRmaPlugin_v14;
extern const struct nccl_rma_v15 ncclRmaPlugin_v15;

/* ---- The tuner ---- */

enum { NCCL_BROADCAST, NCCL_REDUCE, NCCL_ALLGATHER, NCCL_REDUCE_SCATTER, NCCL_ALLREDUCE };
enum { NCCL_TREE, NCCL_RING, NCCL_PAT = 6, NCCL_ALGORITHMS };
enum { NCCL_LL, NCCL_LL128, NCCL_SIMPLE, NCCL_PROTOCOLS };

/* `costs` has a row of microseconds for each algorithm. NCCL takes the least that is not negative.
 */
typedef ncclResult_t nccl_advise(void *context, int collective, size_t bytes, int operations,
                                 float *costs, int rows, int protocols, int is_registered,
                                 int *channels);

struct nccl_tuner_v4 {
    const char *name;
    ncclResult_t (*init)(size_t ranks, size_t nodes, nccl_logger *logger, void **context);
    nccl_advise *getCollInfo;
    ncclResult_t (*destroy)(void *context);
};

struct nccl_tuner_v5 {
    const char *name;
    ncclResult_t (*init)(void **context, uint64_t comm_id, size_t ranks, size_t nodes,
                         nccl_logger *logger, void *domains, void *constants);
    nccl_advise *getCollInfo;
    ncclResult_t (*finalize)(void *context);
};

extern const struct nccl_tuner_v4 ncclTunerPlugin_v4;
extern const struct nccl_tuner_v5 ncclTunerPlugin_v5;

#endif
