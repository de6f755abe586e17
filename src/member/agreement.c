#include "member/agreement.h"

#include <sched.h>

#include "base/error.h"
#include "base/interrupt.h"
#include "member/segment.h"
#include "member/watch.h"

#define LEAST_PATIENCE SECOND
/* The deadline does not cut short the wait for silent ranks, of which a few may come in a row. */
#define PATIENCES_OF_GRACE 4
#define YIELDS 64

int64_t agreement_patience(const struct member *member, int64_t timeout)
{
    return clock_earlier(member->silence,
                         timeout / 3 > LEAST_PATIENCE ? timeout / 3 : LEAST_PATIENCE);
}

int64_t agreement_patience_with(const struct trace *trace, int rank, int64_t patience)
{
    const struct failure *failure = trace_failure(trace);
    return failure && failure->silent == 1 + rank ? clock_earlier(patience, LEAST_PATIENCE)
                                                  : patience;
}

void agreement_describe_loss(struct text *text, const struct member *member,
                             const struct roll *decree, int rank)
{
    enum stance stance = decree->votes[rank].stance;
    enum presence presence = watch_presence(member, rank);
    trace_describe_rank(text, &member->trace, rank);
    text_add(text, " %s",
             stance == STANCE_SILENT     ? "is silent, so it is stopped or cut off"
             : stance == STANCE_EXCLUDED ? "has been excluded"
             : presence == DEAD          ? "has died"
             : presence == LEFT          ? "has left the communicator"
                                         : "has died or left");
}

/* ---- At the table, or in the council ---- */

void agreement_exclude(struct member *member, struct rankset *ranks)
{
    if (!member->mesh) {
        table_exclude(member, ranks);
        return;
    }
    council_exclude(mesh_council_enter(member->mesh), ranks);
    mesh_council_leave(member->mesh);
}

void agreement_object(struct member *member)
{
    if (!member->mesh) {
        table_object(member);
        return;
    }
    council_object(mesh_council_enter(member->mesh));
    mesh_council_leave(member->mesh);
}

/* Of the council, as it stands. */
static struct heading state_of(const struct member *member)
{
    struct heading state = mesh_council_enter(member->mesh)->state;
    mesh_council_leave(member->mesh);
    return state;
}

/* A decree that comes while the rank does not vote has left it behind. */
bool agreement_is_opposed(const struct member *member)
{
    if (!member->mesh)
        return table_is_opposed(member);
    struct heading state = state_of(member);
    return state.objected >= state.round || state.out;
}

/* At a table, a rank that thaws reads what has become of it. */
bool agreement_has_strays(const struct member *member)
{
    return member->mesh && state_of(member).strays;
}

covey_status agreement_key(const struct member *member, unsigned char key[AUTH_BYTES])
{
    unsigned char base[AUTH_BYTES] = {0};
    uint64_t use[] = {member->table.decided, 0, 0};
    if (member->mesh) {
        const struct council *council = mesh_council_enter(member->mesh);
        use[1] = council->decree_round;
        use[2] = council->decree_id;
        mesh_council_leave(member->mesh);
        memcpy(base, mesh_roster(member->mesh)->key, AUTH_BYTES);
    } else {
        memcpy(base, &member->segment->id, sizeof member->segment->id);
    }
    return auth_derive_subkey(base, use, sizeof use, key);
}

/* One step of a vote: what the rank does, and what it finds. */
struct turn {
    enum { TURN_LOOK, TURN_CAST, TURN_WITHDRAW, TURN_RESIGN } move;
    bool probes;

    enum upshot upshot;
    struct roll *decree; /* a hold, if it is decided */
    int blocker, missed;
};

static void turn_at_table(struct member *member, const struct vote *vote, int64_t patience,
                          struct turn *turn)
{
    const struct table *table = &member->table;
    if (turn->move == TURN_CAST && !table->out)
        table_cast(member, vote);
    if (turn->move == TURN_WITHDRAW)
        table_withdraw(member);
    member->table.out |= turn->move == TURN_RESIGN;
    turn->upshot = table_take(member, turn->probes ? patience : 0);
    turn->decree = turn->upshot == UPSHOT_DECIDED ? roll_hold(table->decree) : NULL;
    turn->blocker = table->blocker;
    turn->missed = table->missed;
}

static void turn_in_council(struct member *member, const struct vote *vote, int64_t patience,
                            struct turn *turn)
{
    struct council *council = mesh_council_enter(member->mesh);
    if (turn->move == TURN_CAST)
        council_cast(council, vote, patience);
    turn->blocker = council_blocker(council);
    if (turn->move == TURN_WITHDRAW)
        council_withdraw(council);
    if (turn->move == TURN_RESIGN)
        council_resign(council);
    turn->upshot = council_take(council);
    turn->decree = turn->upshot == UPSHOT_DECIDED ? roll_hold(council->decree) : NULL;
    turn->missed = council->state.missed;
    mesh_council_leave(member->mesh);
}

/* ---- One vote ---- */

struct sitting {
    struct member *member;
    const struct division *division;
    struct patience clock;
    int64_t patience;
    struct turn turn;
};

static void take_turn(struct sitting *sitting, struct turn turn)
{
    struct member *member = sitting->member;
    struct vote vote = sitting->division->vote;
    vote.lapsed = member->lapsed;
    (member->mesh ? turn_in_council : turn_at_table)(member, &vote, sitting->patience, &turn);
    sitting->turn = turn;
}

static void describe_blocker(struct text *text, const struct sitting *sitting)
{
    if (sitting->turn.blocker < 0) {
        text_add(text, "some rank is slow to answer, or keeps losing its connections");
        return;
    }
    trace_describe_rank(text, &sitting->member->trace, sitting->turn.blocker);
    trace_describe_absence(text, NULL);
}

/* The others take a rank that has left for gone, so it must not vote, and their answer says nothing
 * of its quorum. */
static covey_status check_still_here(const struct sitting *sitting)
{
    if (!atomic_load(&sitting->member->trace.mine->left))
        return COVEY_OK;
    return error_set(COVEY_ERR_STALE, "%s was cut short, since the communicator was destroyed",
                     sitting->division->call);
}

/* COVEY_PENDING while the rank is to wait on. */
static covey_status mind_clock(struct sitting *sitting, int64_t now)
{
    struct member *member = sitting->member;
    TRY(check_still_here(sitting));
    if (interrupt_requested(now)) {
        trace_revoke(&member->trace, TRACE_INTERRUPTED);
        return interrupt_check(sitting->division->call);
    }
    const struct failure *failure = trace_failure(&member->trace);
    if (sitting->division->yields && failure && agreement_is_opposed(member))
        return trace_retell(&member->trace);
    int64_t late = now - sitting->clock.deadline;
    bool overdue = late >= 0 && sitting->turn.probes &&
                   (sitting->turn.blocker >= 0 || late / PATIENCES_OF_GRACE >= sitting->patience);
    if (!overdue && !(sitting->turn.probes && patience_should_warn(&sitting->clock, now)))
        return COVEY_PENDING;
    char whom[TRACE_CAUSE_MAX / 2], cause[TRACE_CAUSE_MAX];
    struct text whom_text = TEXT(whom), text = TEXT(cause);
    describe_blocker(&whom_text, sitting);
    if (!overdue) {
        patience_warn(&sitting->clock, whom);
        return COVEY_PENDING;
    }
    patience_describe_timeout(&text, &sitting->clock, whom);
    return error_set(COVEY_ERR_TIMEOUT, "%s", cause);
}

/* Gives COVEY_OK once the turn has an upshot. */
static covey_status cast_and_wait(struct sitting *sitting)
{
    const struct vote *vote = &sitting->division->vote;
    struct bell *own = &sitting->member->trace.mine->bell;
    take_turn(sitting,
              (struct turn){TURN_CAST, .probes = vote->ailing || vote->motion != MOTION_AGREE});
    for (int round = 0; !sitting->turn.upshot; round++) {
        int64_t now = clock_now();
        bool sleeps = round >= YIELDS || sitting->member->mesh;
        struct armed_bell bell = sleeps ? bell_arm(own) : (struct armed_bell){0};
        take_turn(sitting, (struct turn){.probes = patience_should_probe(&sitting->clock, now)});
        covey_status status = sitting->turn.upshot ? COVEY_OK : mind_clock(sitting, now);
        if (status == COVEY_PENDING && sleeps) {
            bell_sleep(&bell, 1, sitting->clock.probe_at - now);
        } else if (status == COVEY_PENDING) {
            sched_yield();
        } else if (status != COVEY_OK) {
            take_turn(sitting, (struct turn){.move = TURN_WITHDRAW});
            return sitting->turn.upshot ? COVEY_OK : status;
        }
    }
    return COVEY_OK;
}

static covey_status report_denial(const struct sitting *sitting)
{
    char who[TRACE_CAUSE_MAX / 2] = "a rank";
    struct text text = {who, sizeof who, 0};
    if (sitting->turn.missed >= 0)
        trace_describe_rank(&text, &sitting->member->trace, sitting->turn.missed);
    return error_set(COVEY_ERR_NO_QUORUM,
                     "%s has no quorum: %s is silent, and those who answer are not the majority; "
                     "call it again, or exclude the ranks that you know will not go on",
                     sitting->division->call, who);
}

covey_status agreement_reach(struct member *member, const struct division *division,
                             struct roll **out)
{
    const struct trace *trace = &member->trace;
    struct sitting sitting = {
        .member = member,
        .division = division,
        .clock = patience_begin(trace->name, division->call, trace->mates.count, division->timeout,
                                member->warn_after),
        .patience = agreement_patience(member, division->timeout),
    };
    for (;;) {
        TRY(check_still_here(&sitting));
        TRY(cast_and_wait(&sitting));
        if (sitting.turn.upshot != UPSHOT_DECIDED)
            TRY(check_still_here(&sitting));
        if (sitting.turn.upshot == UPSHOT_DENIED)
            return report_denial(&sitting);
        if (sitting.turn.upshot == UPSHOT_OUT)
            return error_set(COVEY_ERR_NO_QUORUM,
                             "%s has no quorum: the others have gone on without rank %d, which "
                             "was silent or excluded",
                             division->call, trace->rank);
        struct roll *decree = sitting.turn.decree;
        assert(decree);
        enum bearing bearing = roll_bearing(decree, trace->rank, &division->vote);
        member->lapsed = bearing == BEARING_LAPSED;
        if (bearing == BEARING_ANSWER) {
            *out = decree;
            return COVEY_OK;
        }
        if (decree->gist.ruling == RULING_BUILD &&
            decree->votes[trace->rank].stance == STANCE_VOTED)
            agreement_object(member);
        if (bearing == BEARING_MISSED)
            take_turn(&sitting, (struct turn){.move = TURN_RESIGN});
        roll_drop(decree);
    }
}
