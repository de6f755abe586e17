/* Ids, and communicators that have no parent. */
#include "nccl/create.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nccl/gpu.h"
#include "nccl/settings.h"
#include "nccl/signals.h"

#define FIRST_WITH_NAME 22700
#define SPENDING_MS 5000
#define ADDRESS_ID "meet at NCCL_COMM_ID"

_Static_assert(sizeof(covey_id) == sizeof(ncclUniqueId), "an id is Covey's own");

static bool has_variable(const char *name)
{
    const char *value = getenv(name);
    return value && value[strspn(value, " \t\r\"'")];
}

uint64_t hash_bytes(uint64_t hash, const void *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++)
        hash = (hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
    return hash;
}

/* ---- Creations ---- */

static ncclResult_t read_config(const ncclConfig_t *given, ncclConfig_t *config)
{
    *config = (ncclConfig_t){.blocking = NCCL_UNSET};
    for (size_t i = 0; i < LENGTH(config->hints); i++)
        config->hints[i] = NCCL_UNSET;
    TRY(settings_apply());
    TRY(read_versioned(given, "ncclConfig_t", config, sizeof *config));
    if (config->blocking != NCCL_UNSET && config->blocking != 0 && config->blocking != 1)
        return FAIL(ncclInvalidArgument, "the config's `blocking` is %d; give 0 or 1",
                    config->blocking);
    if (settings()[SETTING_COMM_BLOCKING].flag != NCCL_UNSET)
        config->blocking = settings()[SETTING_COMM_BLOCKING].flag;
    if (settings()[SETTING_RMA_EAGER_INIT].flag != NCCL_UNSET)
        config->hints[HINT_RMA_EAGER_INIT] = settings()[SETTING_RMA_EAGER_INIT].flag;
    if (config->header.version < FIRST_WITH_NAME)
        config->commName = NULL;
    return ncclSuccess;
}

static ncclResult_t read_signals(const ncclConfig_t *config, const struct nccl_comm *parent,
                                 struct signal_config *out)
{
    int contexts = config->hints[HINT_NUM_RMA_CTX], indices = config->hints[HINT_NUM_RMA_SIG];
    int eager = config->hints[HINT_RMA_EAGER_INIT];
    *out = parent ? parent->signals : (struct signal_config){.contexts = 1, .indices = 1};
    out->contexts = contexts > 0 ? contexts : out->contexts;
    out->indices = indices > 0 ? indices : out->indices;
    out->is_eager = eager == NCCL_UNSET ? out->is_eager : eager == 1;
    if (out->contexts > MOST_LANES / out->indices)
        return FAIL(ncclInvalidArgument, "numRmaCtx (%d) times numRmaSig (%d) is more than %d",
                    out->contexts, out->indices, MOST_LANES);
    return ncclSuccess;
}

ncclResult_t creation_new(size_t bytes, ncclResult_t (*run)(struct task *),
                          const ncclConfig_t *given, struct nccl_comm *parent, int device,
                          struct creation **out)
{
    ncclConfig_t config;
    struct task *task = NULL;
    struct signal_config signals;
    TRY(read_config(given, &config));
    TRY(read_signals(&config, parent, &signals));
    bool blocking = config.blocking == NCCL_UNSET ? !parent || parent->blocking : config.blocking;
    struct nccl_comm *made = comm_new(parent ? parent->device : device, blocking);
    if (!made)
        return error_no_memory();
    made->signals = signals;
    TRY(task_new(bytes, run, parent ? parent : made, parent ? NEED_ACTIVE : NEED_OPEN, &task));
    if (parent) {
        task->child = made;
        made->holders = 1;
    }
    *out = (struct creation *)task;
    snprintf((*out)->name, sizeof(*out)->name, "%s", config.commName ? config.commName : "");
    return ncclSuccess;
}

static struct nccl_comm *made_by(const struct creation *creation)
{
    return creation->task.child ? creation->task.child : creation->task.comm;
}

ncclResult_t creation_start(struct creation *creation, ncclComm_t *out)
{
    struct nccl_comm *made = made_by(creation);
    if (out)
        *out = made;
    ncclResult_t result = group_add_task(&creation->task);
    if (out && result != ncclSuccess && result != ncclInProgress)
        *out = NULL;
    return result;
}

/* NCCL's programs may wait for hours on purpose, so only the user sets a deadline. */
covey_config creation_config(const struct creation *creation)
{
    return *COVEY_CONFIG(.name = creation->name[0] ? creation->name : NULL,
                         .timeout_ms = has_variable("COVEY_TIMEOUT") ? 0 : COVEY_NEVER,
                         .device = gpu_in_covey(made_by(creation)->device));
}

void creation_install(struct creation *creation, covey_comm *core)
{
    struct nccl_comm *made = made_by(creation);
    bool has_windows = core && covey_comm_supports(core, COVEY_WINDOWS) == COVEY_OK;
    bool has_pointers = has_windows && covey_comm_supports(core, COVEY_PEER_POINTERS) == COVEY_OK;
    if (has_windows && made->signals.is_eager)
        signals_open(made, core); /* a failure shows in the first call that needs them */
    pthread_mutex_lock(&made->lock);
    made->core = core;
    made->has_windows = has_windows;
    made->has_pointers = has_pointers;
    made->rank = covey_rank(core);
    made->size = covey_size(core);
    made->hash = creation->hash;
    comm_unlock(made);
}

/* ---- Ids ---- */

/* With NCCL_COMM_ID each rank makes an id of its own, and they meet at that address instead. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *out)
{
    NEED(out);
    TRY(settings_apply());
    const char *address = settings()[SETTING_COMM_ID].text;
    if (!address)
        return error_from(covey_id_make((covey_id *)out));
    if (!has_variable("COVEY_SECRET"))
        return FAIL(ncclInvalidUsage,
                    "NCCL_COMM_ID is set, so all ranks also need the same COVEY_SECRET");
    *out = (ncclUniqueId){ADDRESS_ID};
    return ncclSuccess;
}

static bool is_address_id(const ncclUniqueId *id)
{
    return strncmp(id->internal, ADDRESS_ID, sizeof id->internal) == 0;
}

/* An id's maker listens until it is used, so one that is not needed gets a job of one rank. */
static void spend(const ncclUniqueId *id)
{
    covey_comm *core = NULL;
    covey_comm_from_id((const covey_id *)id, 0, 1,
                       COVEY_CONFIG(.timeout_ms = SPENDING_MS, .device = COVEY_HOST), &core);
    covey_comm_destroy(core);
}

/* ---- Init ---- */

struct init {
    struct creation creation;
    bool has_surplus;
    ncclUniqueId surplus;
};

static ncclResult_t run_init(struct task *task)
{
    struct init *init = (struct init *)task;
    struct creation *c = &init->creation;
    covey_config config = creation_config(c);
    covey_comm *core = NULL;
    if (init->has_surplus)
        spend(&init->surplus);
    TRY(error_from(
        is_address_id(&c->id)
            ? covey_comm_from_address(settings()[SETTING_COMM_ID].text, getenv("COVEY_SECRET"),
                                      c->rank, c->size, &config, &core)
            : covey_comm_from_id((const covey_id *)&c->id, c->rank, c->size, &config, &core)));
    creation_install(c, core);
    return ncclSuccess;
}

/* The ranks meet at the first id. */
static ncclResult_t init_rank(ncclComm_t *out, int size, int rank, int n_ids,
                              const ncclUniqueId *ids, const ncclConfig_t *config, int device)
{
    struct creation *creation = NULL;
    NEED(out);
    NEED(ids);
    if (size < 1 || rank < 0 || rank >= size)
        return FAIL(ncclInvalidArgument, "there is no rank %d among %d", rank, size);
    if (n_ids < 1 || n_ids > size)
        return FAIL(ncclInvalidArgument, "there are %d ids; %d ranks take 1 to %d", n_ids, size,
                    size);
    TRY(creation_new(sizeof(struct init), run_init, config, NULL, device, &creation));
    creation->id = ids[0];
    creation->rank = rank;
    creation->size = size;
    creation->hash = hash_bytes(1, ids, sizeof *ids);
    struct init *init = (struct init *)creation;
    init->has_surplus = rank < n_ids && memcmp(&ids[rank], ids, sizeof *ids) != 0;
    if (init->has_surplus)
        init->surplus = ids[rank];
    return creation_start(creation, out);
}

ncclResult_t ncclCommInitRankScalable(ncclComm_t *out, int size, int rank, int n_ids,
                                      const ncclUniqueId *ids, const ncclConfig_t *config)
{
    return init_rank(out, size, rank, n_ids, ids, config, gpu_current());
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t *out, int size, ncclUniqueId id, int rank,
                                    const ncclConfig_t *config)
{
    return init_rank(out, size, rank, 1, &id, config, gpu_current());
}

ncclResult_t ncclCommInitRank(ncclComm_t *out, int size, ncclUniqueId id, int rank)
{
    return init_rank(out, size, rank, 1, &id, NULL, gpu_current());
}

/* NO_GPU for every rank of a machine that has none. */
static int device_of(int rank, const int *devices)
{
    return !gpu_count() ? NO_GPU : devices ? devices[rank] : rank;
}

ncclResult_t ncclCommInitAll(ncclComm_t *out, int size, const int *devices)
{
    ncclUniqueId id;
    NEED(out);
    if (size < 1)
        return FAIL(ncclInvalidArgument, "a communicator cannot have %d ranks", size);
    for (int rank = 0; gpu_count() && rank < size; rank++) {
        int device = device_of(rank, devices);
        if (device < 0 || device >= gpu_count())
            return FAIL(ncclInvalidArgument,
                        "there is no device %d, since this process sees %d; to put several ranks "
                        "on a GPU, repeat it in the list",
                        device, gpu_count());
    }
    TRY(ncclGetUniqueId(&id));
    ncclResult_t result = ncclGroupStart();
    for (int rank = 0; result == ncclSuccess && rank < size; rank++)
        result = init_rank(&out[rank], size, rank, 1, &id, NULL, device_of(rank, devices));
    if (result != ncclSuccess)
        return group_discard(result);
    return ncclGroupEnd();
}
