/* A newcomer dies before each in turn of the frames that it sends over TCP. */
#include <stdatomic.h>
#include <sys/socket.h>

#include "api/recovery.h"

enum { MEMBERS = 3, NEWCOMER = 3 };
/* Of the newcomer's sends: the first after it has enrolled, and one that the join does not reach.
 */
enum { FIRST_SEND = 3, LAST_SEND = 24 };

static atomic_int sends_left; /* 0 in a process that is to live */

/* Takes the place of the C library's, for Covey too. */
ssize_t send(int socket, const void *data, size_t bytes, int flags)
{
    if (sends_left && --sends_left == 0)
        raise(SIGKILL);
    return sendto(socket, data, bytes, flags, NULL, 0);
}

static void dies_at_a_send(struct rank *self)
{
    covey_comm *grown;
    if (self->rank != NEWCOMER)
        CHECK_OK(covey_comm_from_id(&self->id, self->rank, MEMBERS, NULL, &self->comm));
    job_renew_id(self);
    if (self->rank == NEWCOMER) {
        sends_left = *(const int *)self->argument;
        CHECK_OK(covey_comm_from_id(&self->id, NEWCOMER, self->size, NULL, &grown));
        raise(SIGKILL);
    }
    covey_status status = covey_comm_grow(self->comm, &self->id, 1, NULL, &grown);
    if (status == COVEY_OK)
        CHECK_OK(covey_comm_destroy(grown));
    else
        CHECK_STATUS(status, COVEY_ERR_PEER_LOST, NAMED(NEWCOMER), "has died");
    check_members(self, self->comm, FIRST(MEMBERS));
}

/* Before the very last send, the death holds up one member only. Which send that is varies. */
TEST(every_member_names_a_newcomer_that_dies_while_it_joins)
{
    for (int pass = 0; pass < SCALED(3, 1); pass++)
        for (int sends = FIRST_SEND; sends <= LAST_SEND; sends++)
            JOB(4, dies_at_a_send, &sends, .bare = true, .network = "tcp", .killed = BIT(NEWCOMER));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_names_a_newcomer_that_dies_while_it_joins),
    };
    return JOB_MAIN(tests, argc, argv);
}
