/* NCCL's binary interface, from its first release with a config struct to 2.32.3. Programs keep
 * using NVIDIA's header; this one is for the adapter and its tests. Enums are ints, and CUDA's
 * streams and events are plain pointers. The build gives every function here its pnccl twin. */
#ifndef NCCL_ABI_H
#define NCCL_ABI_H

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NCCL_VERSION 23203
#define NCCL_MAGIC 0xcafebeefU
#define NCCL_SIMULATION_MAGIC 0x74685283U
#define NCCL_UNSET INT_MIN

enum { NCCL_SPLIT_NOCOLOR = -1, NCCL_SHRINK_ABORT = 1, NCCL_SUSPEND_MEM = 1 };

typedef enum {
    ncclSuccess,
    ncclUnhandledCudaError,
    ncclSystemError,
    ncclInternalError,
    ncclInvalidArgument,
    ncclInvalidUsage,
    ncclRemoteError,
    ncclInProgress,
    ncclTimeout,
    ncclNumResults
} ncclResult_t;

enum {
    ncclInt8,
    ncclUint8,
    ncclInt32,
    ncclUint32,
    ncclInt64,
    ncclUint64,
    ncclFloat16,
    ncclFloat32,
    ncclFloat64,
    ncclBfloat16,
    ncclFloat8e4m3,
    ncclFloat8e5m2,
    ncclNumTypes
};

enum { ncclSum, ncclProd, ncclMax, ncclMin, ncclAvg, ncclNumOps };
enum { ncclScalarDevice, ncclScalarHostImmediate };
enum { ncclStatGpuMemSuspend, ncclStatGpuMemSuspended, ncclStatGpuMemPersist, ncclStatGpuMemTotal };

typedef struct nccl_comm *ncclComm_t;
typedef struct nccl_window *ncclWindow_t;
typedef const struct nccl_setting *ncclParamHandle_t;

typedef struct {
    char internal[128];
} ncclUniqueId;

typedef struct {
    int nRanks, rank, stride;
} ncclTeam_t;

typedef struct {
    int opCnt, peer, sigIdx, ctx;
} ncclWaitSignalDesc_t;

/* What every struct that grows begins with. */
struct nccl_header {
    size_t size;
    unsigned magic, version;
};

/* clang-format off */
#define NCCL_HEADER(type) {sizeof(type), NCCL_MAGIC, NCCL_VERSION}
/* clang-format on */

typedef struct {
    struct nccl_header header;
    int blocking, cgaClusterSize, minCTAs, maxCTAs;
    const char *netName;
    int splitShare, trafficClass;
    const char *commName; /* from 2.27 */
    int hints[15];        /* for NVIDIA's kernels and networks, but for the three below */
} ncclConfig_t;

enum { HINT_NUM_RMA_CTX = 7, HINT_NUM_RMA_SIG = 11, HINT_RMA_EAGER_INIT = 12 };

typedef struct {
    struct nccl_header header;
    void *ext;
    int minCTAs, maxCTAs, nvlsCTAs, cgaClusterSize;
    const char *algSelection;
    int forceAlgSelection, CTAPolicy;
    uint64_t userProfilerTag;
    void *launchCompletionEvent; /* from 2.32 */
} ncclCollConfig_t;

typedef struct {
    struct nccl_header header;
    int rank, nRanks, cudaDev, nvmlDev;
    bool deviceApiSupport, multimemSupport;
    int ginType, nLsaTeams;
    bool hostRmaSupport;
    int railedGinType;
    uint64_t commHash;
    int ginMinStride, ginConnectionType;
    bool ginSupport[64];
    size_t devCommRuntimeVersionSize;
    bool cftSupport, cftMulticastSupport, cftCountedSupport;
} ncclCommProperties_t;

typedef struct {
    struct nccl_header header;
    float estimatedTime;
} ncclSimInfo_t;

typedef struct {
    struct nccl_header header;
    int mode;
    const char *psk;
} ncclEncryptionConfig_t;

#pragma GCC visibility push(default)

/* ---- The library ---- */

ncclResult_t ncclGetVersion(int *version);
const char *ncclGetErrorString(ncclResult_t result);
const char *ncclGetLastError(ncclComm_t comm);
void ncclResetDebugInit(void);
void ncclResetDebugInitInternal(void);
ncclResult_t ncclMemAlloc(void **out, size_t bytes);
ncclResult_t ncclMemFree(void *memory);

/* ---- Communicators ---- */

ncclResult_t ncclGetUniqueId(ncclUniqueId *out);
ncclResult_t ncclCommInitRank(ncclComm_t *out, int size, ncclUniqueId id, int rank);
ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int size, ncclUniqueId id, int rank,
                                    const ncclConfig_t *config);
ncclResult_t ncclCommInitRankScalable(ncclComm_t *out, int size, int rank, int n_ids,
                                      const ncclUniqueId *ids, const ncclConfig_t *config);
ncclResult_t ncclCommInitAll(ncclComm_t *out, int size, const int *devices);
ncclResult_t ncclCommSplit(ncclComm_t comm, int color, int key, ncclComm_t *out,
                           const ncclConfig_t *config);
ncclResult_t ncclCommShrink(ncclComm_t comm, const int *excluded, int n_excluded, ncclComm_t *out,
                            const ncclConfig_t *config, int flags);
ncclResult_t ncclCommGetUniqueId(ncclComm_t comm, ncclUniqueId *out);
ncclResult_t ncclCommGrow(ncclComm_t comm, int size, const ncclUniqueId *id, int rank,
                          ncclComm_t *out, const ncclConfig_t *config);
ncclResult_t ncclCommFinalize(ncclComm_t comm);
ncclResult_t ncclCommDestroy(ncclComm_t comm);
ncclResult_t ncclCommAbort(ncclComm_t comm);
ncclResult_t ncclCommRevoke(ncclComm_t comm, int flags);
ncclResult_t ncclCommSuspend(ncclComm_t comm, int flags);
ncclResult_t ncclCommResume(ncclComm_t comm);
ncclResult_t ncclCommMemStats(ncclComm_t comm, int statistic, uint64_t *out);
ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t *out);
ncclResult_t ncclCommCount(ncclComm_t comm, int *out);
ncclResult_t ncclCommCuDevice(ncclComm_t comm, int *out);
ncclResult_t ncclCommUserRank(ncclComm_t comm, int *out);
ncclResult_t ncclCommQueryProperties(ncclComm_t comm, ncclCommProperties_t *out);
ncclResult_t ncclCommRegister(ncclComm_t comm, void *buffer, size_t bytes, void **out);
ncclResult_t ncclCommDeregister(ncclComm_t comm, void *handle);
ncclResult_t ncclRedOpCreatePreMulSum(int *out, const void *scalar, int type, int residence,
                                      ncclComm_t comm);
ncclResult_t ncclRedOpDestroy(int op, ncclComm_t comm);

/* ---- Collectives, messages and groups ---- */

ncclResult_t ncclAllReduce(const void *send, void *recv, size_t count, int type, int op,
                           ncclComm_t comm, void *stream);
ncclResult_t ncclAllReduceConfig(const void *send, void *recv, size_t count, int type, int op,
                                 ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclReduce(const void *send, void *recv, size_t count, int type, int op, int root,
                        ncclComm_t comm, void *stream);
ncclResult_t ncclReduceConfig(const void *send, void *recv, size_t count, int type, int op,
                              int root, ncclComm_t comm, void *stream,
                              const ncclCollConfig_t *config);
ncclResult_t ncclBroadcast(const void *send, void *recv, size_t count, int type, int root,
                           ncclComm_t comm, void *stream);
ncclResult_t ncclBroadcastConfig(const void *send, void *recv, size_t count, int type, int root,
                                 ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclReduceScatter(const void *send, void *recv, size_t count, int type, int op,
                               ncclComm_t comm, void *stream);
ncclResult_t ncclReduceScatterConfig(const void *send, void *recv, size_t count, int type, int op,
                                     ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclAllGather(const void *send, void *recv, size_t count, int type, ncclComm_t comm,
                           void *stream);
ncclResult_t ncclAllGatherConfig(const void *send, void *recv, size_t count, int type,
                                 ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclAlltoAll(const void *send, void *recv, size_t count, int type, ncclComm_t comm,
                          void *stream);
ncclResult_t ncclAlltoAllConfig(const void *send, void *recv, size_t count, int type,
                                ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclGather(const void *send, void *recv, size_t count, int type, int root,
                        ncclComm_t comm, void *stream);
ncclResult_t ncclGatherConfig(const void *send, void *recv, size_t count, int type, int root,
                              ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclScatter(const void *send, void *recv, size_t count, int type, int root,
                         ncclComm_t comm, void *stream);
ncclResult_t ncclScatterConfig(const void *send, void *recv, size_t count, int type, int root,
                               ncclComm_t comm, void *stream, const ncclCollConfig_t *config);
ncclResult_t ncclBcast(void *buffer, size_t count, int type, int root, ncclComm_t comm,
                       void *stream);
ncclResult_t ncclSend(const void *send, size_t count, int type, int peer, ncclComm_t comm,
                      void *stream);
ncclResult_t ncclRecv(void *recv, size_t count, int type, int peer, ncclComm_t comm, void *stream);
ncclResult_t ncclGroupStart(void);
ncclResult_t ncclGroupEnd(void);
ncclResult_t ncclGroupSimulateEnd(ncclSimInfo_t *out);

/* ---- Windows and one-sided calls ---- */

ncclResult_t ncclCommWindowRegister(ncclComm_t comm, void *buffer, size_t bytes, ncclWindow_t *out,
                                    int flags);
ncclResult_t ncclCommWindowDeregister(ncclComm_t comm, ncclWindow_t window);
ncclResult_t ncclWinGetUserPtr(ncclComm_t comm, ncclWindow_t window, void **out);
ncclResult_t ncclGetPeerDevicePointer(ncclWindow_t window, size_t offset, int peer, void **out);
ncclResult_t ncclGetLsaDevicePointer(ncclWindow_t window, size_t offset, int rank, void **out);
ncclResult_t ncclGetLsaMultimemDevicePointer(ncclWindow_t window, size_t offset, void **out);
ncclResult_t ncclPutSignal(const void *send, size_t count, int type, int peer, ncclWindow_t window,
                           size_t offset, int index, int context, unsigned flags, ncclComm_t comm,
                           void *stream);
ncclResult_t ncclSignal(int peer, int index, int context, unsigned flags, ncclComm_t comm,
                        void *stream);
ncclResult_t ncclWaitSignal(int count, const ncclWaitSignalDesc_t *waits, ncclComm_t comm,
                            void *stream);

/* ---- Parameters ---- */

ncclResult_t ncclParamBind(ncclParamHandle_t *out, const char *key);
ncclResult_t ncclParamGetI8(ncclParamHandle_t handle, int8_t *out);
ncclResult_t ncclParamGetI16(ncclParamHandle_t handle, int16_t *out);
ncclResult_t ncclParamGetI32(ncclParamHandle_t handle, int32_t *out);
ncclResult_t ncclParamGetI64(ncclParamHandle_t handle, int64_t *out);
ncclResult_t ncclParamGetU8(ncclParamHandle_t handle, uint8_t *out);
ncclResult_t ncclParamGetU16(ncclParamHandle_t handle, uint16_t *out);
ncclResult_t ncclParamGetU32(ncclParamHandle_t handle, uint32_t *out);
ncclResult_t ncclParamGetU64(ncclParamHandle_t handle, uint64_t *out);
ncclResult_t ncclParamGetStr(ncclParamHandle_t handle, const char **out);
ncclResult_t ncclParamGet(ncclParamHandle_t handle, void *out, int room, int *length);
ncclResult_t ncclParamGetParameter(const char *key, const char **out, int *length);
ncclResult_t ncclParamGetAllParameterKeys(const char ***out, int *count);
void ncclParamDumpAll(void);

/* ---- Teams ---- */

ncclTeam_t ncclTeamWorld(ncclComm_t comm);
ncclTeam_t ncclTeamLsa(ncclComm_t comm);
ncclTeam_t ncclTeamRail(ncclComm_t comm);
ncclTeam_t ncclTeamCft(ncclComm_t comm, int mode);
ncclTeam_t ncclTeamCftMultimem(ncclComm_t comm);
int ncclTeamRankToWorld(ncclComm_t comm, ncclTeam_t team, int rank);
int ncclTeamRankToLsa(ncclComm_t comm, ncclTeam_t team, int rank);
int ncclLLA2ACalcSlots(int elements, int element_bytes);

/* ---- What Covey lacks ---- */

ncclResult_t ncclSetEncryption(const ncclEncryptionConfig_t *config);

/* These read no argument, so their parameters are left out. X(name after nccl, what it needs) */
#define NCCL_REFUSED(X)                                 \
    X(GetMultimemDevicePointer, "NVLink multicast")     \
    X(GetMultimemDeviceLeInfo, "NVLink multicast")      \
    X(GetPeerDeviceLeInfo, "NCCL's device API")         \
    X(GetCftDeviceLeInfo, "NCCL's device API")          \
    X(DevCommCreate, "NCCL's device API")               \
    X(DevCommDestroy, "NCCL's device API")              \
    X(LsaBarrierCreateRequirement, "NCCL's device API") \
    X(LLA2ACreateRequirement, "NCCL's device API")      \
    X(GinBarrierCreateRequirement, "NCCL's device API") \
    X(GinOutboxCreateRequirement, "NCCL's device API")  \
    X(GinInboxA2ACreateRequirement, "NCCL's device API")

#define NCCL_DECLARE_REFUSED(name, need) ncclResult_t nccl##name(void);
NCCL_REFUSED(NCCL_DECLARE_REFUSED)

#pragma GCC visibility pop

#endif
