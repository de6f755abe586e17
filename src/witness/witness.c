#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/log.h"
#include "net/loop.h"
#include "witness/inner.h"

#define MOST_PAST 1024
#define MOST_PAST_CALLS (32 * MIB / sizeof(struct dump_call))
#define METRICS_EVERY (5 * SECOND)
/* An error is often its process's last word, so it waits for the dump; but not for a bad disk. */
#define REPORT_PATIENCE (250 * MILLISECOND)
#define END_PATIENCE (2 * SECOND)

/* A rank that is gone, as it was then. */
struct past {
    struct list listed;
    struct dump_member member;
};

/* All of this is under the loop's lock. */
static struct list subjects = LIST_INIT(subjects), pasts = LIST_INIT(pasts);
static size_t past_count, past_calls, holders;
static uint64_t process_id;
static struct alarm next_round;
static int64_t metrics_due;
static bool dumps_at_end, checks_nan;
static _Atomic unsigned errands; /* that the scribe has folders for */

static void forget(struct past *past)
{
    list_remove(&past->listed);
    past_count--;
    past_calls -= past->member.calls.count;
    dump_member_free(&past->member);
    free(past);
}

static void enter_child(void)
{
    list_init(&subjects);
    list_each (struct past, past, &pasts, listed)
        forget(past);
    process_id = holders = 0;
    errands = 0;
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

/* ---- Testifying ---- */

struct dump_process witness_process(void)
{
    struct dump_process process = {.taken_at = clock_wall(), .pid = getpid()};
    gethostname(process.host, sizeof process.host - 1);
    snprintf(process.program, sizeof process.program, "%s", program_invocation_short_name);
    if (!process_id)
        process_id = digest_add(DIGEST_EMPTY, &process, sizeof process);
    process.id = process_id;
    return process;
}

static covey_status add_members(size_t most_calls, bool with_past, struct dump *dump)
{
    size_t count = with_past ? past_count : 0;
    list_each (struct subject, subject, &subjects, listed)
        count++;
    if (count && !(dump->members.at = malloc(count * sizeof *dump->members.at)))
        return error_no_memory();
    list_each (struct subject, subject, &subjects, listed) {
        TRY(portrait_take(subject, most_calls, &dump->members.at[dump->members.count]));
        dump->members.count++;
    }
    list_each (struct past, past, &pasts, listed)
        if (with_past)
            TRY(dump_member_copy(&past->member, &dump->members.at[dump->members.count++]));
    return COVEY_OK;
}

covey_status witness_testify(size_t most_calls, bool with_past, struct dump *out)
{
    struct dump dump = {.process = witness_process(), .is_whole = true};
    covey_status status = add_members(most_calls, with_past, &dump);
    if (status == COVEY_OK)
        *out = dump;
    else
        dump_free(&dump);
    return status;
}

const struct member *witness_member(uint64_t comm)
{
    list_each (struct subject, subject, &subjects, listed)
        if (subject->engine && subject->is.comm == comm)
            return subject->engine->member;
    return NULL;
}

covey_status witness_portray(struct subject *subject, size_t most_calls, struct dump_member *out)
{
    loop_enter();
    covey_status status = portrait_take(subject, most_calls, out);
    loop_leave();
    return status;
}

/* ---- Noticing ---- */

static bool notice_nan(struct subject *subject)
{
    struct dump_nan nan;
    if (subject->nan_seen_at || !portrait_nan(subject, &nan))
        return false;
    subject->nan_seen_at = clock_wall();
    char sentence[300];
    struct text text = TEXT(sentence);
    dump_describe_nan(&text, &nan);
    log_rank(LOG_WARN, &subject->is, "its first NaN %s; `covey why` tells whose came first",
             sentence);
    return true;
}

/* True if there is something new for a dump. A rank that computes hears of nothing by itself. */
static bool notice(struct subject *subject)
{
    if (!subject->engine)
        return false;
    bool was_mourned = subject->is_mourned;
    subject->is_mourned = trace_status(subject->engine->trace) != COVEY_OK;
    return notice_nan(subject) | (subject->is_mourned && !was_mourned && subject->told <= 1);
}

static void make_round(struct alarm *alarm)
{
    unsigned due = 0;
    list_each (struct subject, subject, &subjects, listed)
        due |= notice(subject) ? SCRIBE_DUMP : 0;
    if (clock_now() >= metrics_due) {
        metrics_due = clock_now() + METRICS_EVERY;
        due |= SCRIBE_METRICS;
    }
    scribe_ask(due & errands, 0);
    alarm_set(alarm, PULSE_PERIOD);
}

static void hear(struct confidant *confidant)
{
    struct subject *subject = CONTAINER(confidant, struct subject, confidant);
    int status = (int)trace_status(subject->engine->trace);
    if (status != COVEY_OK)
        atomic_compare_exchange_strong(&subject->noticed_at, &(int64_t){0}, clock_wall());
    if (atomic_exchange(&subject->told, 1 + status) != 1 + status)
        scribe_ask(errands & SCRIBE_DUMP, REPORT_PATIENCE);
}

/* A scheduler may end a stuck job before any call has timed out, and no dump is written then. */
static void worry(void)
{
    scribe_ask(errands & SCRIBE_DUMP, 0);
}

void witness_expect_news(struct subject *subject)
{
    subject->told = 0;
}

/* ---- Coming ---- */

struct pedigree witness_begin_pedigree(void)
{
    static _Atomic uint64_t lineages;
    return (struct pedigree){++lineages, (int32_t)gettid()};
}

covey_status witness_check_params(const struct params *params)
{
    struct port_range ports;
    TRY(port_range_parse("COVEY_WHY_PORTS", params->why_ports, &ports));
    if (ports.first && !params->secret[0])
        return error_set(COVEY_ERR_ARGUMENT, "COVEY_WHY_PORTS needs COVEY_SECRET, which those who "
                                             "ask there must know; set both, or neither");
    return COVEY_OK;
}

/* A rank that is alone cannot be stuck, and is spared the service thread. */
static void keep_watch(struct subject *subject, const struct params *params)
{
    subject->holds_loop = subject->is.size > 1 && loop_hold() == COVEY_OK;
    if (!subject->holds_loop)
        return;
    if (holders++ == 0)
        alarm_init(&next_round, make_round);
    if ((errands || checks_nan) && list_empty(&next_round.node))
        alarm_set(&next_round, PULSE_PERIOD);
    booth_open(params);
}

/* Until it has an id, it goes by the place where its ranks meet. */
void witness_call(struct subject *subject, const struct member_spec *spec, struct pedigree pedigree)
{
    const struct params *params = spec->params;
    bool may_span = spec->lineage || spec->venue.kind != VENUE_LOCAL;
    unsigned char meeting[AUTH_BYTES] = {0};
    *subject = (struct subject){
        .pedigree = pedigree,
        .is = {.lineage = pedigree.lineage,
               .made_at = clock_wall(),
               .rank = spec->rank,
               .size = spec->size,
               .thread = pedigree.thread,
               .flags = MEMBER_JOINING | (may_span ? MEMBER_SPANS : 0)},
        .confidant = {hear, worry},
    };
    snprintf(subject->is.name, sizeof subject->is.name, "%s", spec->name);
    if (spec->size > 1)
        auth_derive_subkey(spec->venue.key, BOOTH_PLACE, sizeof BOOTH_PLACE, meeting);
    memcpy(&subject->is.comm, meeting, sizeof subject->is.comm);
    loop_enter();
    errands = scribe_set_folders(params->dump_dir, params->metrics_dir);
    dumps_at_end = params->dump_at_end;
    checks_nan |= params->check_nan;
    list_append(&subjects, &subject->listed);
    keep_watch(subject, params);
    loop_leave();
}

void witness_swear_in(struct subject *subject, uint64_t id, struct engine *engine,
                      struct seat *_Atomic *seat)
{
    struct mesh *mesh = engine->member->mesh;
    loop_enter();
    subject->is.comm = id;
    subject->is.made_at = clock_wall();
    subject->is.flags = mesh ? MEMBER_SPANS : 0;
    subject->engine = engine;
    subject->seat = seat;
    engine->trace->confidant = &subject->confidant;
    if (mesh && subject->holds_loop)
        mesh_set_receptionist(mesh, booth_receive);
    loop_leave();
}

/* ---- Going ---- */

static bool is_troubled(const struct dump_member *member)
{
    return member->failure.status != COVEY_OK || member->nan.found_at;
}

static void make_room(void)
{
    for (int spares_troubled = 1; spares_troubled >= 0; spares_troubled--)
        list_each (struct past, past, &pasts, listed)
            if ((past_count >= MOST_PAST || past_calls > MOST_PAST_CALLS) &&
                !(spares_troubled && is_troubled(&past->member)))
                forget(past);
}

/* A process has one dump, which must not lose what an earlier one told. Gives the errands that are
 * due. */
static unsigned remember(struct subject *subject, const struct dump_failure *miscarriage)
{
    struct past *past = errands ? malloc(sizeof *past) : NULL;
    struct dump_member member;
    if (!past || portrait_take(subject, SIZE_MAX, &member) != COVEY_OK) {
        free(past);
        return 0;
    }
    member.failure = miscarriage ? *miscarriage : member.failure;
    member.is.flags |= MEMBER_DESTROYED;
    bool is_due = dumps_at_end || is_troubled(&member);
    member.calls.count = is_due ? member.calls.count : min_size(member.calls.count, 4);
    make_room();
    if (dump_member_copy(&member, &past->member) == COVEY_OK) { /* with no room to spare */
        list_append(&pasts, &past->listed);
        past_count++;
        past_calls += member.calls.count;
    } else {
        free(past);
    }
    dump_member_free(&member);
    return errands & (SCRIBE_METRICS | (is_due ? SCRIBE_DUMP : 0));
}

static void let_go(struct subject *subject, const struct dump_failure *miscarriage)
{
    loop_enter();
    notice(subject);
    unsigned due = remember(subject, miscarriage);
    list_remove(&subject->listed);
    free(subject->first_peers.at);
    if (subject->engine && subject->engine->member->mesh)
        mesh_set_receptionist(subject->engine->member->mesh, NULL);
    if (subject->holds_loop && --holders == 0) {
        alarm_clear(&next_round);
        booth_close();
    }
    if (subject->holds_loop)
        loop_drop();
    bool may_end = list_empty(&subjects) || due & SCRIBE_DUMP;
    loop_leave();
    scribe_ask(due, may_end ? END_PATIENCE : 0);
}

void witness_hear_of_miscarriage(struct subject *subject, covey_status status)
{
    char sentence[ERROR_MAX];
    struct dump_failure failure = {clock_wall(), status, subject->is.rank, -1, -1, ""};
    snprintf(sentence, sizeof sentence, "%s", covey_last_error());
    struct text text = TEXT(failure.cause);
    text_add(&text, "%s", sentence);
    let_go(subject, &failure);
    error_describe("%s", sentence);
}

void witness_dismiss(struct subject *subject)
{
    let_go(subject, NULL);
}

void witness_note_exit(void)
{
    unsigned due = 0;
    if (mesh_is_interrupted())
        return;
    loop_enter();
    list_each (struct subject, subject, &subjects, listed)
        due |= SCRIBE_METRICS | (notice(subject) || dumps_at_end ? SCRIBE_DUMP : 0);
    loop_leave();
    scribe_ask(due & errands, END_PATIENCE);
}
