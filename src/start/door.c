#include "start/door.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/parse.h"
#include "member/watch.h"
#include "start/launcher.h"

enum { KEEPER, NEWCOMER, PAIR };

/* One pair at each look. It stays at a loss, which door_admit asks about again. */
static covey_status check_pairs(struct lookout *lookout)
{
    struct door *door = CONTAINER(lookout, struct door, lookout);
    if (door->n_pairs == 0)
        return COVEY_OK;
    int place = door->next_look % door->n_pairs;
    const struct member *pair = &door->pairs[place];
    int other = pair->trace.rank == KEEPER ? NEWCOMER : KEEPER;
    if (watch_presence(pair, other) == PRESENT) {
        door->next_look = place + 1;
        return COVEY_OK;
    }
    return error_set(COVEY_ERR_PEER_LOST, JOINING " failed: rank %d has died or given up",
                     door->first_rank + place);
}

covey_status door_prepare(struct door *door, const struct params *params, int most_pairs)
{
    char address[LAUNCHER_TEXT_MAX];
    struct venue *venue = &door->venue;
    if (parse_is_blank(getenv("COVEY_ADDR")))
        return error_set(COVEY_ERR_ARGUMENT,
                         "newcomers that have no id come to COVEY_ADDR, which is not set");
    TRY(parse_text("COVEY_ADDR", getenv("COVEY_ADDR"), address, sizeof address));
    covey_status status = venue_from_address(address, params->secret, venue);
    if (status != COVEY_OK)
        return error_set(status, "COVEY_ADDR: %s", covey_last_error());
    snprintf(venue->name, sizeof venue->name, "covey-door-%u", venue->address.port);
    TRY(auth_derive_subkey(venue->key, venue->name, strlen(venue->name), venue->key));
    door->lookout = (struct lookout){.check = check_pairs};
    door->params = *params;
    door->params.links = LINKS_AUTO;
    door->one_machine = address_is_loopback(&venue->address, &(struct in6_addr){0});
    door->pairs = calloc((size_t)most_pairs + 1, sizeof *door->pairs);
    return door->pairs ? COVEY_OK : error_no_memory();
}

/* It gives up when the next warning is due. The keeper's invitation replaces `invitation`. */
static covey_status pair_up(struct door *door, int role, const struct patience *patience,
                            struct invitation *invitation)
{
    struct member *pair = &door->pairs[door->n_pairs];
    int64_t until = clock_earlier(patience->deadline, patience->warn_at), now = clock_now();
    struct member_spec spec = {.venue = door->venue,
                               .rank = role,
                               .size = PAIR,
                               .params = &door->params,
                               .name = patience->name,
                               .timeout = until == FOREVER ? FOREVER
                                          : until > now    ? until - now
                                                           : 1,
                               .warn_after = FOREVER,
                               .silence = door->params.silence,
                               .lookout = patience->lookout};
    TRY(member_join(pair, &spec));
    struct invitation both[PAIR];
    covey_status status = member_allgather(pair, invitation, sizeof *invitation, both);
    if (status != COVEY_OK) {
        member_leave(pair);
        return status;
    }
    *invitation = both[KEEPER];
    door->n_pairs++;
    return COVEY_OK;
}

/* A newcomer may die in the doorway, two may come at once, or it may be another job's. */
static bool is_worth_another_try(covey_status status)
{
    return status == COVEY_ERR_TIMEOUT || status == COVEY_ERR_PEER_LOST ||
           status == COVEY_ERR_MISMATCH;
}

covey_status door_admit(struct door *door, const struct invitation *first,
                        struct patience *patience)
{
    int wanted = first->size - first->rank;
    door->first_rank = first->rank;
    while (door->n_pairs < wanted) {
        struct invitation invitation = *first;
        invitation.rank += door->n_pairs;
        covey_status status = pair_up(door, KEEPER, patience, &invitation);
        if (status == COVEY_OK)
            continue;
        if (!is_worth_another_try(status))
            return status;
        char whom[LAUNCHER_TEXT_MAX + 100];
        snprintf(whom, sizeof whom, "%d of %d newcomers have come to %s:%u", door->n_pairs, wanted,
                 door->venue.address.host, door->venue.address.port);
        TRY(patience_look_out(patience));
        TRY(patience_check(patience, whom));
    }
    return COVEY_OK;
}

static void leave_pairs(struct door *door)
{
    while (door->n_pairs > 0)
        member_leave(&door->pairs[--door->n_pairs]);
}

covey_status door_knock(struct door *door, struct patience *patience, struct invitation *out)
{
    char refusal[TRACE_CAUSE_MAX / 2] = "", whom[TRACE_CAUSE_MAX];
    leave_pairs(door);
    for (;; patience_pause(patience)) {
        snprintf(whom, sizeof whom,
                 "this rank is a newcomer, and no covey_comm_grow at %s:%u has taken it in%s",
                 door->venue.address.host, door->venue.address.port, refusal);
        TRY(patience_check(patience, whom));
        *out = (struct invitation){0};
        covey_status status = pair_up(door, NEWCOMER, patience, out);
        if (!is_worth_another_try(status))
            return status;
        struct text text = {refusal, sizeof refusal, 0};
        if (status == COVEY_ERR_MISMATCH)
            text_add(&text, "; it was turned away: %s", covey_last_error());
    }
}

void door_close(struct door *door)
{
    leave_pairs(door);
    free(door->pairs);
    door->pairs = NULL;
}
