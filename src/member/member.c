#include "member/member.h"

#include <unistd.h>

#include "base/error.h"
#include "member/join.h"

/* With the most ranks, this fills a quarter of a 47-bit address space. */
#define AREA_MAX (32 * KIB * MIB)

static covey_status check_spec(const struct member_spec *spec)
{
    if (spec->size < 1 || spec->size > HOST_MAX_RANKS)
        return error_set(COVEY_ERR_ARGUMENT, "the size is %d, and must be from 1 to %d", spec->size,
                         HOST_MAX_RANKS);
    if (spec->rank < 0 || spec->rank >= spec->size)
        return error_set(COVEY_ERR_ARGUMENT, "the rank is %d, and must be from 0 to %d", spec->rank,
                         spec->size - 1);
    if (spec->area_bytes > AREA_MAX)
        return error_set(COVEY_ERR_ARGUMENT,
                         "%zu bytes of shared memory per rank are more than the limit of %zu",
                         spec->area_bytes, AREA_MAX);
    return COVEY_OK;
}

/* Rank 0 arrives only when it has stopped listening, so the venue is free once anyone goes on. */
static covey_status meet(struct member *member, const struct member_spec *spec,
                         struct patience *patience)
{
    bool hosting = spec->rank == 0 && spec->size > 1;
    if ((!hosting || join_admit(member, spec, patience) == COVEY_OK) &&
        meeting_attend(member, patience) == COVEY_OK)
        return COVEY_OK;
    covey_status status = trace_report(&member->trace);
    member_leave(member);
    return status;
}

covey_status member_join(struct member *member, const struct member_spec *spec)
{
    *member = (struct member){0};
    TRY(check_spec(spec));
    struct member_spec own = *spec;
    own.area_bytes = round_up(spec->area_bytes, (size_t)getpagesize());
    own.name = spec->name ? spec->name : "";
    struct patience patience =
        patience_begin(own.name, JOINING, own.size, own.timeout, own.warn_after);
    covey_status status =
        own.rank == 0 ? segment_create(member, &own) : join_call(member, &own, &patience);
    if (status != COVEY_OK)
        return error_set(status, "comm \"%s\": %s", own.name, covey_last_error());
    return meet(member, &own, &patience);
}

void member_leave(struct member *member)
{
    if (!member->segment)
        return;
    if (!segment_is_inherited(member->segment))
        trace_leave(&member->trace);
    segment_release(member->segment);
    member->segment = NULL;
}

/* A rank says that it has left before it lets go of its lock. */
bool member_is_dead(const struct member *member, int rank)
{
    return segment_is_vacated(member->segment, rank) &&
           !atomic_load(&member->trace.records[rank].left);
}

bool member_shares_process(const struct member *member, int rank)
{
    return atomic_load(&member->segment->local[rank]);
}
