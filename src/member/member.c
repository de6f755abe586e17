#include "member/member.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "member/desk/desk.h"
#include "member/desk/enrol.h"
#include "member/join.h"
#include "member/mesh/mesh.h"

/* With the most ranks, this fills a quarter of a 47-bit address space. */
#define AREA_MAX (32 * KIB * MIB)
/* Only a peer that is stopped or cut off makes a leaving rank wait this long. */
#define DELIVERED_WITHIN (10 * SECOND)

static covey_status check_spec(const struct member_spec *spec)
{
    if (spec->size < 1 || spec->size > MAX_RANKS)
        return error_set(COVEY_ERR_ARGUMENT, "the size is %d, and must be from 1 to %d", spec->size,
                         MAX_RANKS);
    if (spec->rank < 0 || spec->rank >= spec->size)
        return error_set(COVEY_ERR_ARGUMENT, "the rank is %d, and must be from 0 to %d", spec->rank,
                         spec->size - 1);
    if (spec->area_bytes > AREA_MAX)
        return error_set(COVEY_ERR_ARGUMENT,
                         "%zu bytes of shared memory per rank are more than the limit of %zu",
                         spec->area_bytes, AREA_MAX);
    return COVEY_OK;
}

/* ---- Finding the other ranks ---- */

/* What a rank holds while it joins. */
struct join {
    struct member_spec spec; /* its venue becomes that of the rank's host */
    const struct venue *venue;
    struct patience patience;
    struct roster roster;
    struct entrance entrance;
    struct lookout *tree, *given; /* either may be NULL */
    struct lookout both;
};

static covey_status check_both(struct lookout *lookout)
{
    struct join *join = CONTAINER(lookout, struct join, both);
    if (join->tree)
        TRY(join->tree->check(join->tree));
    return join->given && !join->given->until_seated ? join->given->check(join->given) : COVEY_OK;
}

static covey_status visit_desk(struct join *join)
{
    struct entrance *entrance = &join->entrance;
    covey_status status = seek_entrance(&join->spec, &join->patience, &join->roster, entrance);
    if (entrance->socket >= 0)
        status = enrol(&join->spec, &join->patience, entrance, &join->roster, &join->tree);
    else if (join->venue->kind == VENUE_DESK && status == COVEY_ERR_TIMEOUT)
        desk_fail(join->venue->name, status); /* the id is spent, though its desk saw nobody */
    /* The owner may see its parent die before the desk does, whose guests would blame the owner. */
    if (entrance->owns_desk && entrance->socket >= 0 && status == COVEY_ERR_PEER_LOST)
        desk_fail(join->venue->name, status);
    if (entrance->owns_desk && status == COVEY_ERR_TIMEOUT)
        seek_explain_timeout(join->venue, &join->roster);
    return status;
}

/* After a loss. A desk in this process may know that there was none. */
static covey_status consult_desk(const struct join *join)
{
    bool may_have_desk = join->venue->kind == VENUE_DESK || join->entrance.owns_desk;
    covey_status status = may_have_desk ? desk_report_shortage(join->venue->name) : COVEY_OK;
    if (status == COVEY_OK)
        return COVEY_ERR_PEER_LOST;
    return error_set(status, "comm \"%s\": %s", join->spec.name, covey_last_error());
}

static void leave_desk(struct join *join, bool met)
{
    const struct entrance *entrance = &join->entrance;
    if (join->tree)
        enrol_end(join->tree, met);
    if (join->venue->kind == VENUE_DESK || (entrance->socket >= 0 && entrance->owns_desk))
        desk_await(join->venue->name, met);
    if (entrance->owns_desk)
        desk_close(join->venue->name);
    loop_enter();
    if (entrance->holds_loop)
        loop_drop();
    loop_leave();
}

/* With a roster, each host's ranks go on to meet at a venue of their own. */
static covey_status find_place(struct join *join, struct place *out)
{
    struct member_spec *spec = &join->spec;
    struct roster *roster = &join->roster;
    if (spec->lineage && spec->size > 1)
        TRY(roster_inherit(roster, spec));
    else if (spec->venue.kind != VENUE_LOCAL && spec->size > 1)
        TRY(visit_desk(join));
    else if (spec->venue.kind == VENUE_DESK)
        desk_close(spec->venue.name);
    if (roster->contacts) {
        TRY(roster_place(roster, spec, out));
        return venue_from_key(roster->key, mates_rank(&out->mates, 0), &spec->venue);
    }
    if (spec->size > HOST_MAX_RANKS)
        return error_set(COVEY_ERR_ARGUMENT,
                         "the size is %d, and must be from 1 to %d on one machine", spec->size,
                         HOST_MAX_RANKS);
    *out = (struct place){.mates = {.seat = spec->rank, .count = spec->size}};
    return COVEY_OK;
}

/* ---- Meeting them ---- */

static covey_status take_seat(struct member *member, struct member_spec *spec,
                              struct patience *patience)
{
    size_t bytes = spec->area_for ? spec->area_for(spec->mates.count) : spec->area_bytes;
    spec->area_bytes = round_up(bytes, (size_t)getpagesize());
    return spec->mates.seat == 0 ? segment_create(member, spec) : join_call(member, spec, patience);
}

static covey_status fail_with_last_error(struct member *member, covey_status status)
{
    trace_fail(&member->trace, status, covey_last_error());
    return trace_report(&member->trace);
}

/* The first seat arrives only when it has stopped listening, so the venue is free once anyone goes
 * on. */
static covey_status meet(struct member *member, const struct member_spec *spec,
                         struct patience *patience, struct roster *roster)
{
    covey_status status = spec->size > 1 ? pulse_start(member) : COVEY_OK;
    if (status != COVEY_OK)
        return fail_with_last_error(member, status);
    bool hosting = spec->mates.seat == 0 && spec->mates.count > 1;
    if ((hosting && join_admit(member, spec, patience) != COVEY_OK) ||
        meeting_attend(member, patience) != COVEY_OK)
        return trace_report(&member->trace);
    if (spec->mates.count == spec->size)
        return COVEY_OK;
    status = mesh_open(&member->trace, roster, spec, &member->mesh);
    if (status != COVEY_OK)
        return fail_with_last_error(member, status);
    pulse_tell_deaths(member);
    return COVEY_OK;
}

/* Until all ranks have a mesh, a failure may not reach them by it, and one that gave up looks just
 * like the cause. So the join, with its lookouts, lasts until each has heard from all. */
static covey_status await_meshes(struct member *member, struct patience *patience)
{
    TRY(mesh_agree_on_rails(member->mesh, patience));
    uint32_t mbit = rails_mbit(mesh_rails(member->mesh));
    if (mbit)
        member->place.link_mbit = mbit;
    member->place.link_latency = (uint32_t)rails_latency(mesh_rails(member->mesh));
    return COVEY_OK;
}

static covey_status explain(const struct member *member, struct join *join, covey_status status,
                            const char *cause)
{
    struct lookout *lookouts[] = {join->tree, join->given};
    char sentence[ERROR_MAX];
    struct text text = TEXT(sentence);
    text_add(&text, "%s", covey_last_error());
    struct failure own = member->segment && trace_failure(&member->trace)
                             ? *trace_failure(&member->trace)
                             : failure_make(status, join->spec.rank, cause);
    for (size_t i = 0; i < LENGTH(lookouts); i++)
        if (lookouts[i] && lookouts[i]->explain)
            TRY(lookouts[i]->explain(lookouts[i], &own));
    return error_set(status, "%s", sentence);
}

static covey_status run_join(struct member *member, struct join *join)
{
    struct member_spec *spec = &join->spec;
    struct place place = {0};
    char cause[TRACE_CAUSE_MAX] = "";
    struct text text = TEXT(cause);
    covey_status status = find_place(join, &place);
    struct port_lookout ports =
        roster_lookout(&join->roster, &place.mates, &join->both, join->given);
    spec->mates = place.mates;
    if (join->roster.contacts)
        spec->lookout = &ports.lookout;
    if (status == COVEY_OK)
        status = take_seat(member, spec, &join->patience);
    member->place = place;
    if (status == COVEY_OK) {
        status = meet(member, spec, &join->patience, &join->roster);
    } else {
        text_add(&text, "%s", covey_last_error());
        error_describe("comm \"%s\": %s", spec->name, covey_last_error());
    }
    spec->lookout = NULL;
    if (status == COVEY_OK && member->mesh)
        status = await_meshes(member, &join->patience);
    return status == COVEY_OK ? status : explain(member, join, status, cause);
}

covey_status member_join(struct member *member, const struct member_spec *spec)
{
    *member = (struct member){0};
    TRY(check_spec(spec));
    struct join join = {.spec = *spec,
                        .venue = &spec->venue,
                        .roster = ROSTER_INIT,
                        .entrance.socket = -1,
                        .given = spec->lookout,
                        .both.check = check_both};
    join.spec.name = spec->name ? spec->name : "";
    join.spec.silence = spec->silence ? spec->silence : FOREVER;
    join.patience =
        patience_begin(join.spec.name, JOINING, spec->size, spec->timeout, spec->warn_after);
    join.patience.lookout = &join.both;
    covey_status status = run_join(member, &join);
    if (status == COVEY_ERR_PEER_LOST)
        status = consult_desk(&join);
    leave_desk(&join, status == COVEY_OK);
    roster_free(&join.roster);
    if (status != COVEY_OK)
        member_leave(member);
    return status;
}

covey_status member_listen_for_child(const struct member *parent, const struct params *params,
                                     struct listener *out)
{
    *out = (struct listener){.socket = -1};
    return parent->mesh ? roster_listen(&mesh_roster(parent->mesh)->listen_ip, params->ports, out)
                        : COVEY_OK;
}

/* ---- Leaving ---- */

void member_depart(struct member *member)
{
    trace_leave(&member->trace);
    if (member->mesh)
        mesh_leave(member->mesh, clock_earlier(member->timeout, DELIVERED_WITHIN));
    pulse_stop(member);
}

void member_note_exit(struct member *member)
{
    atomic_store(&member->trace.mine->exiting, 1);
    if (member->mesh)
        mesh_note_exit(member->mesh, clock_earlier(member->timeout, DELIVERED_WITHIN));
}

void member_leave(struct member *member)
{
    if (member->segment && !segment_is_inherited(member->segment)) {
        member_depart(member);
        epitaphs_close(&member->epitaphs);
    }
    roll_drop(member->table.decree);
    member->table.decree = NULL;
    mesh_free(member->mesh);
    pulse_free(member);
    if (member->segment)
        segment_release(member->segment);
    free((void *)member->place.mates.seat_of);
    member->place = (struct place){0};
    member->mesh = NULL;
    member->segment = NULL;
}

/* A rank says that it has left before it lets go of its lock. */
bool member_is_dead(const struct member *member, int rank)
{
    int seat = mates_seat(&member->trace.mates, rank);
    if (seat < 0)
        return mesh_is_dead(member->mesh, rank);
    return segment_is_vacated(member->segment, seat) &&
           !atomic_load(&member->trace.records[seat].left);
}

bool member_shares_process(const struct member *member, int rank)
{
    int seat = mates_seat(&member->trace.mates, rank);
    if (seat >= 0)
        return atomic_load(&member->segment->local[seat]);
    const struct contact *contacts = mesh_roster(member->mesh)->contacts;
    const struct contact *mine = &contacts[member->trace.rank], *theirs = &contacts[rank];
    return theirs->machine == mine->machine && theirs->pid == mine->pid;
}
