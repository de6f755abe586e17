#include "member/desk/enrol.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "member/desk/tree.h"

#define LAST_WORD_WITHIN (100 * MILLISECOND)
#define ELECTION (-1)

/* ---- Until the roster ---- */

static bool is_hopeful(const struct enrolment *e)
{
    return !e->failed && e->failure.status == COVEY_OK;
}

/* Without the loop's lock, since a check for interrupts may take long, and the loop gives this
 * rank's signs of life. */
static bool look_out(void *enrolment)
{
    struct enrolment *e = enrolment;
    covey_status status = patience_look_out(e->patience);
    loop_enter();
    tree_complain(e, status);
    bool waits_on = is_hopeful(e) && clock_now() < e->patience->deadline;
    loop_leave();
    return waits_on;
}

/* The first rank to put up the sign gives the machine its number. Whoever can read the sign can
 * also be handed shared memory, whatever its hostname is. */
static covey_status find_machine(struct enrolment *e)
{
    struct venue place;
    TRY(venue_from_key(e->roster->key, ELECTION, &place));
    e->mine.machine = e->mine.rank;
    while (is_hopeful(e) && !sign_put_up(&e->machine_sign, place.name, e->mine.rank)) {
        if (errno != EADDRINUSE)
            return error_system("cannot listen at @%s", place.name);
        int32_t number;
        loop_leave();
        bool read = sign_read(place.name, look_out, e, &number);
        if (!read && look_out(e))
            patience_pause(e->patience);
        loop_enter();
        if (read && number >= 0 && number < e->spec->size) {
            e->mine.machine = number;
            break;
        }
        if (clock_now() >= e->patience->deadline)
            return error_set(COVEY_ERR_TIMEOUT, "the first rank of this machine does not answer");
    }
    return COVEY_OK;
}

static covey_status introduce(struct enrolment *e, const struct entrance *entrance)
{
    const struct member_spec *spec = e->spec;
    struct roster *roster = e->roster;
    unsigned char key[AUTH_BYTES];
    roster->listen_ip = entrance->welcome.ip;
    if (ip_is_any(&roster->listen_ip)) /* afresh, since one may have come up during the search */
        TRY(interfaces_find(spec->params->ifname, &roster->interfaces));
    struct in6_addr working = tcp_own_ip(entrance->socket);
    interfaces_include(&roster->interfaces, &working);
    if (!roster->interfaces.offered.count && ip_is_any(&roster->listen_ip))
        roster->listen_ip = endpoint_loopback(0).ips[0];

    TRY(auth_derive_subkey(spec->venue.key, entrance->welcome.token, AUTH_BYTES, roster->key));
    TRY(roster_gate_key(roster, spec->rank, key));
    TRY(roster_listen(&roster->listen_ip, spec->params->ports, &roster->listener));
    TRY(gate_open(&e->gate, roster->listener.socket, key, &tree_gatekeeper));
    TRY(find_machine(e));
    if (!is_hopeful(e))
        return COVEY_OK;
    e->mine.endpoint = roster->interfaces.offered;
    e->mine.endpoint.port = roster->listener.port;
    tree_tell_above(e, FRAME_ENROL, &e->mine, sizeof e->mine);
    return COVEY_OK;
}

static void time_out(struct enrolment *e)
{
    const struct patience *patience = e->patience;
    int64_t timeout = patience->deadline - patience->start;
    char whom[100], cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    snprintf(whom, sizeof whom, "%s, or a rank that passes on its word, does not answer",
             e->desk_owner);
    patience_describe_timeout(&text, patience, whom);
    if (e->dialing)
        tree_complain_of_parent(e);
    else if (tree_await_verdict(e, error_set(COVEY_ERR_TIMEOUT, "%s", cause)))
        tree_tell_above(e, FRAME_OVERDUE, &timeout, sizeof timeout);
}

static covey_status report(const struct enrolment *e)
{
    return e->failed ? error_set((covey_status)e->failure.status, "%s", e->failure.cause)
                     : COVEY_OK;
}

static void wait_and_look_out(struct enrolment *e)
{
    const struct patience *patience = e->patience;
    int64_t until = clock_earlier(patience->deadline, clock_now() + patience->probe_every);
    if (loop_wait(&e->changed, until))
        return;
    loop_leave();
    look_out(e);
    loop_enter();
}

static covey_status await_roster(struct enrolment *e)
{
    int64_t deadline = e->patience->deadline;
    while (!e->failed && !tree_is_complete(e)) {
        if (e->failure.status == COVEY_OK && clock_now() >= deadline)
            time_out(e);
        else if (e->failure.status == COVEY_OK)
            wait_and_look_out(e);
        else if (clock_now() >= e->verdict_due)
            tree_fail_by(e, &e->failure);
        else
            loop_wait(&e->changed, e->verdict_due);
    }
    return report(e);
}

/* ---- From the roster on ---- */

static covey_status check_tree(struct lookout *lookout)
{
    struct enrolment *e = CONTAINER(lookout, struct enrolment, lookout);
    loop_enter();
    if (e->failure.status != COVEY_OK && clock_now() >= e->verdict_due)
        tree_fail_by(e, &e->failure);
    covey_status status = report(e);
    loop_leave();
    return status;
}

static void await_outcome(struct enrolment *e, int64_t within)
{
    int64_t until = clock_now() + within;
    while (!e->failed && !e->dissolved && loop_wait(&e->changed, until))
        continue;
}

/* A rank that seems lost may only have given up. The tree sees every real loss for itself. */
static covey_status explain(struct lookout *lookout, const struct failure *own)
{
    struct enrolment *e = CONTAINER(lookout, struct enrolment, lookout);
    covey_status status = (covey_status)own->status, better = COVEY_OK;
    bool is_local = error_is_shortage(status);
    loop_enter();
    if (status == COVEY_ERR_PEER_LOST)
        await_outcome(e, VERDICT_WITHIN);
    if (status == COVEY_ERR_PEER_LOST && (e->failed || error_is_shortage(e->failure.status)))
        better = error_set((covey_status)e->failure.status, "comm \"%s\": %s", e->spec->name,
                           e->failure.cause);
    else if (is_local && own->finder == e->mine.rank)
        tree_complain_of_own(e, error_set(status, "%s", own->cause));
    else
        tree_complain(e, error_set(status, "%s", own->cause));
    await_outcome(e, is_local ? VERDICT_WITHIN : LAST_WORD_WITHIN);
    tree_fail_by(e, &e->failure);
    loop_leave();
    return better;
}

/* To hang up first could lose the last frame, and the neighbour would take that for a death. */
void enrol_end(struct lookout *tree, bool met)
{
    struct enrolment *e = CONTAINER(tree, struct enrolment, lookout);
    int64_t until = clock_now() + clock_earlier(VERDICT_WITHIN, e->spec->silence);
    loop_enter();
    if (met)
        tree_dissolve(e);
    while (e->dissolved && tree_has_neighbours(e) && loop_wait(&e->changed, until))
        continue;
    tree_leave(e);
    loop_leave();
    free(e);
}

covey_status enrol(const struct member_spec *spec, struct patience *patience,
                   const struct entrance *entrance, struct roster *roster, struct lookout **out)
{
    struct enrolment *e = malloc(sizeof *e);
    roster->contacts = malloc((size_t)spec->size * sizeof *roster->contacts);
    if (!e || !roster->contacts) {
        free(e);
        socket_close(entrance->socket);
        return error_no_memory();
    }
    *e = (struct enrolment){
        .lookout = {.check = check_tree, .explain = explain},
        .spec = spec,
        .desk_owner = seek_desk_owner(&spec->venue),
        .patience = patience,
        .roster = roster,
        .mine = {.rank = spec->rank, .pid = getpid(), .links = (uint32_t)spec->params->links},
        .changed = PTHREAD_COND_INITIALIZER,
    };
    gethostname(e->mine.host, sizeof e->mine.host - 1);
    loop_enter();
    covey_status status = COVEY_ERR_SYSTEM;
    if (tree_enter(e, entrance->socket)) {
        tree_complain_of_own(e, introduce(e, entrance));
        status = await_roster(e);
    }
    tree_stop_admitting(e);
    loop_leave();
    if (status == COVEY_OK)
        *out = &e->lookout;
    else
        enrol_end(&e->lookout, false);
    return status;
}
