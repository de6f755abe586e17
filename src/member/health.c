#include "member/health.h"

#include "member/watch.h"
#include "net/socket.h"

#define LEAST_WAIT (2 * PULSE_PERIOD) /* a rank that was long silent may have just thawed */
#define LONGEST_PAUSE (2 * MILLISECOND)
#define MOST_POLLS 5000 /* only a service thread that gets no time makes it come to that */

covey_health health_sound(struct member *member, int rank)
{
    int seat = mates_seat(&member->trace.mates, rank);
    int64_t start = clock_now(), awake = pulse_now();
    int64_t limit = clock_earlier(SILENT_AFTER, member->silence) + PULSE_PERIOD;
    uint32_t count = seat >= 0 ? pulse_call_roll(member, seat) : 0;
    for (int polls = 0; polls < MOST_POLLS && !atomic_load(&member->trace.mine->left); polls++) {
        if (watch_presence(member, rank) != PRESENT ||
            (seat < 0 && mesh_is_parting(member->mesh, rank)))
            return COVEY_DEAD;
        if (seat >= 0 ? member_shares_process(member, rank) || pulse_count(member, seat) != count
                      : mesh_has_answered(member->mesh, rank, start))
            break;
        if (watch_silence(member, rank) >= limit && pulse_now() - awake >= LEAST_WAIT)
            return COVEY_SILENT;
        socket_poll(NULL, 0,
                    clock_now() + clock_earlier(50 * MICROSECOND * (polls + 1), LONGEST_PAUSE));
    }
    return COVEY_ALIVE;
}

bool health_is_absent(const struct member *member, int rank, bool has_message)
{
    const struct trace *trace = &member->trace;
    const struct failure *failure = trace_failure(trace);
    if (failure && failure->status != COVEY_ERR_TIMEOUT)
        return false;
    if (failure && failure->absent == 1 + rank)
        return true;
    const struct trace_record *mine = trace->mine, *theirs = trace_record_of(trace, rank);
    uint64_t call = atomic_load(&mine->history.entered);
    if (call > atomic_load(&mine->history.finished) &&
        call > atomic_load(&theirs->history.entered) && !blame_holdup(theirs, true).kind)
        return true;
    struct blame own = blame_holdup(mine, true);
    return (own.kind == BLAME_ABSENT && (int)own.rank == rank) ||
           (has_message && !blame_holdup(theirs, false).kind);
}
