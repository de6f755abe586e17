/* What a rank does in a trial. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "chaos/leftovers.h"
#include "faults/calls.h"
#include "faults/trial.h"

#define UNHARMED_TIMEOUT_MS 60000
#define FAREWELL_MS 10000 /* beyond its deadline, for a rank to hear and tell why it has failed */
#define GIVES_BACK_WITHIN_MS 10000
#define LONG_COUNT ((size_t)256 * 1024) /* enough for helpers */

static void set_number(const char *variable, int number)
{
    char digits[16];
    snprintf(digits, sizeof digits, "%d", number);
    CHECK_EQUAL(setenv(variable, digits, 1), 0);
}

static void set_environment(const struct way *way, int rank)
{
    static char settings[512];
    snprintf(settings, sizeof settings, "COVEY_SPIN=0 %s", way->settings);
    for (char *each = strtok(settings, " "); each; each = strtok(NULL, " "))
        CHECK_EQUAL(putenv(each), 0);
    set_number("RANK", rank);
    set_number("WORLD_SIZE", way->size);
}

static covey_status add_up(covey_comm *comm, size_t count, bool by_request)
{
    static int32_t numbers[LONG_COUNT];
    int size = covey_size(comm), rank = covey_rank(comm);
    covey_request *request = NULL;
    for (size_t i = 0; i < count; i++)
        numbers[i] = (int32_t)i + rank;
    covey_status status = covey_allreduce(comm, numbers, numbers, count, COVEY_INT32, COVEY_SUM,
                                          COVEY_OPTS(.request = by_request ? &request : NULL));
    if (status == COVEY_OK && by_request)
        status = covey_wait(request);
    for (size_t i = 0; status == COVEY_OK && i < count; i++)
        if (numbers[i] != (int32_t)i * size + size * (size - 1) / 2)
            FAIL("element %zu of the sum is %d", i, numbers[i]);
    return status;
}

static covey_status send_to_rank_0(covey_comm *comm)
{
    int32_t word = covey_rank(comm);
    if (word == 1)
        return covey_send(comm, &word, 1, COVEY_INT32, 0, 0, NULL);
    if (word != 0 || covey_size(comm) == 1)
        return COVEY_OK;
    covey_status status = covey_recv(comm, &word, 1, COVEY_INT32, 1, 0, NULL);
    CHECK(status != COVEY_OK || word == 1);
    return status;
}

/* Each is the first to need something: a connection, the progress thread, the mailbox, helpers. */
static covey_status make_first_calls(covey_comm *comm, const struct way *way)
{
    covey_status status = add_up(comm, 4, false);
    if (!(way->flags & FIRST_CALLS))
        return status;
    if (status == COVEY_OK)
        status = add_up(comm, 4, true);
    if (status == COVEY_OK)
        status = send_to_rank_0(comm);
    if (status == COVEY_OK)
        status = add_up(comm, getenv("COVEY_THREADS") ? LONG_COUNT : 4, false);
    return status;
}

static void attempt(const struct way *way, const struct entry *entry, struct outcome *outcome)
{
    covey_comm *comm = NULL;
    int64_t start = now_ms();
    outcome->status = way->start(entry, &comm);
    CHECK((outcome->status == COVEY_OK) == (comm != NULL));
    trap_arm(way->flags & FIRST_CALLS);
    if (outcome->status == COVEY_OK)
        outcome->status = make_first_calls(comm, way);
    trap_arm(false);
    snprintf(outcome->sentence, sizeof outcome->sentence, "%s",
             outcome->status > COVEY_PENDING ? covey_last_error() : "");
    CHECK_OK(covey_comm_destroy(comm));
    CHECK(now_ms() - start < entry->config->timeout_ms + FAREWELL_MS);
}

/* A desk stays for a moment after a failure. */
static void check_tally(const struct tally *allowed)
{
    struct tally kept;
    for (int64_t deadline = now_ms() + GIVES_BACK_WITHIN_MS;; sleep_ms(20)) {
        tally_read(&kept);
        void *site = tally_excess(&kept, allowed);
        if (!site)
            return;
        if (now_ms() > deadline)
            FAIL("what was taken at %#lx has not been given back", code_offset(site));
    }
}

static bool lacks_library(const struct trial *trial)
{
    return trial->fault.occurrence && strcmp(trial->fault.call.name, "dlopen") == 0;
}

void rank_live(const struct trial *trial, struct stage *stage, int rank)
{
    struct outcome *outcome = &stage->outcomes[rank], second;
    struct holdings before = holdings_count();
    check_bind(rank, NULL);
    set_environment(trial->way, rank);
    if (trial->way->flags & AT_HOME)
        calls_keep_at_home();
    tally_begin();
    for (int turn = HARMED; turn < ATTEMPTS; turn++) {
        check_note(turn == HARMED ? "first start" : "second start");
        trap_lay(turn == HARMED && rank == trial->victim ? &stage->trap : NULL);
        int64_t timeout_ms = turn == HARMED ? stage->timeout_ms : UNHARMED_TIMEOUT_MS;
        struct entry entry = {rank, trial->way->size, COVEY_CONFIG(.timeout_ms = timeout_ms),
                              &stage->handovers[turn], &stage->store};
        pthread_barrier_wait(&stage->barrier);
        attempt(trial->way, &entry, turn == HARMED ? outcome : &second);
        if (turn == UNHARMED && second.status != COVEY_OK &&
            !(second.status == COVEY_ERR_UNSUPPORTED && lacks_library(trial)))
            FAIL("%s: %s", covey_status_name(second.status), second.sentence);
        pthread_barrier_wait(&stage->barrier);
        if (trial->allowed)
            check_tally(&trial->allowed[turn]);
        holdings_check(&before);
        tally_read(&outcome->kept[turn]);
    }
}
