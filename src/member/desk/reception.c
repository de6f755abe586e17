/* Whom the desk lets in: one caller for each rank, all with the same size and version. */
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "member/desk/echo.h"
#include "member/desk/inner.h"
#include "member/desk/seek.h"

static covey_status set_size(struct desk *desk, int size, int giver)
{
    desk->contacts = calloc((size_t)size, sizeof *desk->contacts);
    desk->entries = calloc((size_t)size, sizeof *desk->entries);
    if (!desk->contacts || !desk->entries)
        return error_no_memory();
    desk->size = desk->expected = size;
    desk->size_giver = giver;
    return COVEY_OK;
}

static struct entry *entry_of(const struct desk *desk, const struct hello *hello)
{
    return hello->rank >= 0 && hello->rank < desk->size ? &desk->entries[hello->rank] : NULL;
}

static covey_status check_hello(const struct desk *desk, const struct hello *hello)
{
    const struct entry *entry = entry_of(desk, hello);
    if (hello->size != desk->size || !entry)
        return error_set(COVEY_ERR_MISMATCH,
                         "the world sizes differ: rank %d (pid %d) has size %d, but rank %d has "
                         "size %d",
                         hello->rank, hello->pid, hello->size, desk->size_giver, desk->size);
    if (entry->thread)
        return error_set(COVEY_ERR_MISMATCH,
                         "duplicate rank: both pid %d and pid %d claim to be rank %d", entry->pid,
                         hello->pid, hello->rank);
    return COVEY_OK;
}

static void judge(struct gate *gate, const struct hello *hello, struct verdict *verdict)
{
    struct desk *desk = CONTAINER(gate, struct desk, gate);
    const struct entry *entry = entry_of(desk, hello);
    *verdict = desk->welcome;
    if (hello->version != PROTOCOL_VERSION) {
        verdict->code = VERDICT_REFUSED;
        desk->callers++;
        guests_fail(desk,
                    error_set(COVEY_ERR_MISMATCH,
                              "rank %d speaks protocol version %u, but the others version %d; give "
                              "all ranks the same version of Covey",
                              hello->rank, hello->version, PROTOCOL_VERSION));
    } else if (hello->purpose != PURPOSE_DESK || hello->size < 1 || hello->size > MAX_RANKS) {
        verdict->code = VERDICT_REFUSED;
    } else if (desk->concluded && entry && entry->pid == hello->pid &&
               entry->thread == hello->thread) {
        verdict->code = VERDICT_LATER; /* it knows of the failure, and wants the next desk here */
    }
}

static void take(struct gate *gate, const struct hello *hello, int socket)
{
    struct desk *desk = CONTAINER(gate, struct desk, gate);
    if (!desk->size && !desk->concluded)
        guests_fail_of_own(desk, set_size(desk, hello->size, hello->rank));
    if (desk->callers++ == 0 && !desk->concluded) {
        alarm_set(&desk->alarm, desk->warn_after);
        alarm_set(&desk->tick, echo_period(desk->silence));
    }
    if (check_hello(desk, hello) != COVEY_OK)
        guests_end_excuses(desk); /* the deserter may be back */
    guests_fail(desk, check_hello(desk, hello));
    desk->expected = hello->size > desk->expected ? hello->size : desk->expected;
    struct entry *entry = entry_of(desk, hello);
    if (entry)
        *entry = (struct entry){hello->pid, hello->thread, entry->arrival};

    guests_add(desk, hello, socket);
}

static void starve(struct gate *gate)
{
    struct desk *desk = CONTAINER(gate, struct desk, gate);
    guests_fail(desk, error_set(COVEY_ERR_SYSTEM, "%s %s", seek_desk_owner(&desk->venue),
                                covey_last_error()));
}

void desk_sign_name(const struct venue *venue, char name[VENUE_NAME_MAX + 8])
{
    snprintf(name, VENUE_NAME_MAX + 8, "%s-desk", venue->name);
}

covey_status reception_open(struct desk *desk, int size)
{
    static const struct gatekeeper keeper = {judge, take, starve};
    char name[VENUE_NAME_MAX + 8];
    desk_sign_name(&desk->venue, name);
    TRY(auth_random(desk->welcome.token, sizeof desk->welcome.token));
    if (size)
        TRY(set_size(desk, size, 0));
    if (!sign_put_up(&desk->sign, name, 0))
        return error_system("cannot listen at @%s", name);
    return gate_open(&desk->gate, desk->listener.socket, desk->venue.key, &keeper);
}

void reception_close(struct desk *desk)
{
    sign_take_down(&desk->sign);
    gate_close(&desk->gate);
    if (desk->listener.socket >= 0)
        socket_close(desk->listener.socket);
    desk->listener.socket = -1;
}
