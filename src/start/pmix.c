#include "start/pmix.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/thread.h"
#include "net/forks.h"
#include "start/ancestry.h"
#include "start/offer.h"
#include "start/pmix_abi.h"

#define ROLL_CALL_TIME SECOND
#define ROLL_CALL_RANKS 64 /* that a rank other than 0 asks after */

/* Whatever a step or a callback touches is static, since either may outlive its caller. */
static struct {
#define PX_FIELD(name, result, parameters) result(*name) parameters;
    PX_CALLS(PX_FIELD)
#undef PX_FIELD
} px;

static struct {
    bool begun, connected, spoilt;
    unsigned generation;
    struct px_proc me, job;
    uint32_t size, local_size;

    uint64_t turn;
    char key[32];
    struct notice notice;
    struct px_info collect;
    atomic_bool fenced;
    int fence_code;
    atomic_bool *arrived; /* by rank, for the roll call */
    struct px_proc *asked;
    uint32_t n_asked;

    covey_status (*step)(void);
    atomic_bool stepping;
    covey_status status;
    char error[ERROR_MAX];
} client;

/* ---- Steps, which may block ---- */

static covey_status check(int code, const char *call)
{
    if (code == PX_SUCCESS)
        return COVEY_OK;
    return error_set(COVEY_ERR_SYSTEM, "PMIx_%s failed with %s", call, px.Error_string(code));
}

/* A process has one library of this name, which an MPI that is loaded later must share. So the
 * launcher's own comes before the system's. Its plugins need its symbols to be global. */
static covey_status load(void)
{
    char path[PATH_MAX];
    void *library = dlopen(PX_LIBRARY, RTLD_NOW | RTLD_GLOBAL | RTLD_NOLOAD);
    if (!library && ancestry_find_library(PX_LIBRARY, path))
        library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        library = dlopen(PX_LIBRARY, RTLD_NOW | RTLD_GLOBAL);
    if (!library)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "the launcher serves PMIx, whose library cannot be loaded (%s)",
                         dlerror());
#define PX_FIND(name, result, parameters)                      \
    if (!(*(void **)&px.name = dlsym(library, "PMIx_" #name))) \
        return error_set(COVEY_ERR_UNSUPPORTED, PX_LIBRARY " has no PMIx_" #name);
    PX_CALLS(PX_FIND)
#undef PX_FIND
    return COVEY_OK;
}

static void value_free(struct px_value *value)
{
    if (value && value->type == PX_BYTE_OBJECT)
        free(value->data.bo.bytes);
    free(value);
}

/* 0 if the launcher does not say. */
static uint32_t get_count(const char *key)
{
    struct px_value *value = NULL;
    bool found = px.Get(&client.job, key, NULL, 0, &value) == PX_SUCCESS && value;
    uint32_t count = found && value->type == PX_UINT32 ? value->data.uint32 : 0;
    value_free(value);
    return count;
}

/* A launcher takes a client that ends without this for one that crashed. */
static void disconnect_at_exit(void)
{
    if (client.generation == forks_generation() && !atomic_load(&client.stepping) &&
        client.connected)
        px.Finalize(NULL, 0);
}

static covey_status connect_step(void)
{
    if (!px.Init) {
        TRY(load());
        atexit(disconnect_at_exit);
    }
    TRY(check(px.Init(&client.me, NULL, 0), "Init"));
    client.connected = true;
    client.job = client.me;
    client.job.rank = PX_RANK_WILDCARD;
    client.size = get_count(PX_JOB_SIZE);
    client.local_size = get_count(PX_LOCAL_SIZE);
    if (client.size > MAX_RANKS || client.me.rank >= client.size)
        return error_set(COVEY_ERR_ARGUMENT,
                         "PMIx makes this rank %" PRIu32 " of %" PRIu32
                         ", and a communicator has 1 to %d ranks",
                         client.me.rank, client.size, MAX_RANKS);
    return COVEY_OK;
}

/* A later MPI_Init fails in Open MPI 4 if PMIx has been started and ended before it, and in Open
 * MPI 5.0.11 if PMIx is still running. So from PMIx 5 on, whose client can start again, ours ends
 * with each exchange. The ranks' meeting then keeps the next one apart from it. */
static covey_status release_step(void)
{
    const char *version = px.Get_version();
    if (strtol(version + strcspn(version, "0123456789"), NULL, 10) < 5)
        return COVEY_OK;
    client.connected = false;
    return check(px.Finalize(NULL, 0), "Finalize");
}

static void end_fence(int code, void *context)
{
    (void)context;
    client.fence_code = code;
    atomic_store(&client.fenced, true);
}

/* The other ranks put a flag under the same key, for the roll call. */
static covey_status fence_step(void)
{
    struct px_value value = {.type = PX_BOOL, .data.flag = true};
    client.collect = (struct px_info){.key = PX_COLLECT_DATA, .value = value};
    if (client.me.rank == 0)
        value = (struct px_value){.type = PX_BYTE_OBJECT,
                                  .data.bo = {(char *)&client.notice, sizeof client.notice}};
    TRY(check(px.Put(PX_GLOBAL, client.key, &value), "Put"));
    TRY(check(px.Commit(), "Commit"));
    atomic_store(&client.fenced, false);
    int code = px.Fence_nb(&client.job, 1, &client.collect, 1, end_fence, NULL);
    if (code != PX_SUCCESS)
        end_fence(code == PX_OPERATION_SUCCEEDED ? PX_SUCCESS : code, NULL);
    return COVEY_OK;
}

static covey_status fetch_step(void)
{
    struct px_proc first = client.me;
    struct px_value *value = NULL;
    first.rank = 0;
    TRY(check(px.Get(&first, client.key, NULL, 0, &value), "Get"));
    covey_status status =
        value && value->type == PX_BYTE_OBJECT
            ? notice_read(value->data.bo.bytes, value->data.bo.size, &client.notice)
            : notice_read(NULL, 0, &client.notice);
    value_free(value);
    return status;
}

static void hear_rank(int code, struct px_value *value, void *arrived)
{
    (void)value;
    atomic_store((atomic_bool *)arrived, code == PX_SUCCESS);
}

static covey_status roll_call_step(void)
{
    for (uint32_t rank = 0; rank < client.n_asked; rank++) {
        client.asked[rank] = client.me;
        client.asked[rank].rank = rank;
        if (rank != client.me.rank)
            px.Get_nb(&client.asked[rank], client.key, NULL, 0, hear_rank, &client.arrived[rank]);
    }
    return COVEY_OK;
}

/* ---- Under the deadline ---- */

static void *run_step(void *argument)
{
    client.status = client.step();
    snprintf(client.error, sizeof client.error, "%s", covey_last_error());
    atomic_store(&client.stepping, false);
    return argument;
}

static covey_status take_step(covey_status (*step)(void), struct patience *patience)
{
    pthread_t thread;
    client.step = step;
    atomic_store(&client.stepping, true);
    covey_status status = thread_start("covey-pmix", run_step, NULL, &thread);
    if (status != COVEY_OK) {
        atomic_store(&client.stepping, false);
        return status;
    }
    struct patience pace = patience_begin("", "", 1, FOREVER, FOREVER);
    while (atomic_load(&client.stepping) && status == COVEY_OK) {
        status = offer_check_clock(patience, "the launcher's PMIx server does not answer");
        patience_pause(&pace);
    }
    if (status != COVEY_OK) {
        pthread_detach(thread);
        return status;
    }
    pthread_join(thread, NULL);
    if (client.status != COVEY_OK)
        return error_set(client.status, "comm \"%s\": %s; to meet without PMIx, " LAUNCHER_ADVICE,
                         patience->name, client.error);
    return COVEY_OK;
}

static void name_absent(struct text *text)
{
    struct rank_list absent = {.text = text, .lead = "; PMIx has no word from "};
    for (uint32_t rank = 0; rank < client.n_asked; rank++)
        if (rank != client.me.rank && !atomic_load(&client.arrived[rank]))
            rank_list_add(&absent, (int)rank);
    rank_list_end(&absent, "and");
}

/* A fence does not say whom it lacks, so this asks for each rank's key. It happens once at most,
 * and answers may come at any later time, so its memory stays. */
static covey_status call_roll(covey_status status)
{
    char error[ERROR_MAX];
    struct text text = TEXT(error);
    text_add(&text, "%s", covey_last_error());
    client.n_asked =
        client.me.rank ? (uint32_t)min_size(client.size, ROLL_CALL_RANKS) : client.size;
    client.arrived = calloc(client.n_asked, sizeof *client.arrived);
    client.asked = calloc(client.n_asked, sizeof *client.asked);
    struct patience patience = patience_begin("", "", 1, ROLL_CALL_TIME, FOREVER);
    if (client.arrived && client.asked && take_step(roll_call_step, &patience) == COVEY_OK) {
        while (clock_now() < patience.deadline)
            patience_pause(&patience);
        name_absent(&text);
    }
    return error_set(status, "%s", error);
}

static covey_status exchange(struct patience *patience)
{
    snprintf(client.key, sizeof client.key, "covey.turn-%" PRIu64, ++client.turn);
    TRY(take_step(fence_step, patience));
    struct patience pace = patience_begin("", "", 1, FOREVER, FOREVER);
    while (!atomic_load(&client.fenced)) {
        covey_status status = offer_check_clock(patience, "not all ranks have arrived");
        if (status != COVEY_OK)
            return call_roll(status);
        patience_pause(&pace);
    }
    if (client.fence_code != PX_SUCCESS)
        return call_roll(
            error_set(COVEY_ERR_PEER_LOST,
                      "comm \"%s\": not all ranks have arrived: PMIx_Fence failed with %s",
                      patience->name, px.Error_string(client.fence_code)));
    return client.me.rank == 0 ? COVEY_OK : take_step(fetch_step, patience);
}

static covey_status connect_once(struct start *start, struct patience *patience)
{
    if (client.begun && client.generation != forks_generation())
        return error_set(COVEY_ERR_STALE,
                         "the launcher's rank is the parent process; a forked child makes its "
                         "communicators from an id, an address or a store");
    if (client.spoilt)
        return error_set(COVEY_ERR_STALE,
                         "an earlier meeting through PMIx failed, which leaves the ranks out of "
                         "step; start the job again");
    if (!client.connected) {
        client.begun = client.spoilt = true;
        client.generation = forks_generation();
        TRY(take_step(connect_step, patience));
        client.spoilt = false;
    }
    start->launcher.rank = (int)client.me.rank;
    start->launcher.size = (int)client.size;
    start->launcher.one_machine = client.local_size == client.size;
    return COVEY_OK;
}

covey_status pmix_meet(struct start *start, struct patience *patience, covey_status failure)
{
    struct notice mine = notice_blank();
    notice_close(&mine, NOTICE_FAILURE, failure);
    TRY(connect_once(start, patience));
    if (client.size == 1) {
        TRY(take_step(release_step, patience));
        return failure ? failure : start->join(start, &(struct venue){0}, NULL);
    }
    if (client.me.rank == 0 && failure == COVEY_OK)
        failure = offer_make(start, &mine);
    client.notice = mine;
    covey_status status = exchange(patience);
    if (status == COVEY_OK)
        status = take_step(release_step, patience);
    client.spoilt = status != COVEY_OK;
    if (failure != COVEY_OK)
        return error_set(failure, "%s", mine.cause);
    if (status == COVEY_OK)
        status = offer_take(start, &client.notice, NULL);
    if (status != COVEY_OK && mine.kind == NOTICE_OFFER)
        venue_withdraw(&mine.id);
    return status;
}
