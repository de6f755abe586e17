/* A rank dies or freezes just before one of the frames that it sends over TCP. */
#include <stdatomic.h>
#include <sys/socket.h>

#include "api/recovery.h"

enum { MEMBERS = 3, NEWCOMER = 3 };
enum { DONE };
/* Of the newcomer's sends: the first after it has enrolled, and one that the join does not reach.
 */
enum { FIRST_SEND = 3, LAST_SEND = 24 };

static atomic_int sends_left; /* 0 in a process that is spared */
static int blow = SIGKILL;

/* Takes the place of the C library's, for Covey too. */
ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    if (sends_left && --sends_left == 0)
        raise(blow);
    return sendto(fd, buf, n, flags, NULL, 0);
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

#define GIVEN_UP "has left, since its shrink failed with COVEY_ERR_NO_QUORUM"

/* Rank 0 is frozen until rank 1's call has ended. */
static void freezes_at_a_send(struct rank *self)
{
    covey_comm *shrunk = NULL;
    pid_t frozen = pid_of(self, 0);
    job_meet(self);
    blow = SIGSTOP;
    sends_left = self->rank == 0 ? *(const int *)self->argument : 0;
    covey_status status = covey_comm_shrink(self->comm, NULL, 0, NULL, &shrunk);
    sends_left = 0;
    job_leave(self); /* or the other would wait for this rank to call again */
    for (job_post(self, DONE); job_posts(self, DONE) < 2; sleep_ms(1))
        kill(frozen, SIGCONT);
    if (status != COVEY_OK) {
        CHECK_STATUS(status, COVEY_ERR_NO_QUORUM);
    } else if ((status = covey_barrier(shrunk, NULL)) != COVEY_OK) {
        CHECK_STATUS(status, COVEY_ERR_PEER_LOST, NAMED(1 - self->rank), GIVEN_UP);
        fprintf(stderr, "%s\n", covey_last_error());
    }
    CHECK_OK(covey_comm_destroy(shrunk));
}

/* That takes a freeze at one of the last sends, so the search goes backwards. */
TEST(a_rank_that_gives_up_a_shrink_after_its_last_vote_is_lost_to_the_successor)
{
    int tries = 0;
    do {
        int sends = 20 - tries % 10;
        assert_true(tries++ < 40);
        JOB(2, freezes_at_a_send, &sends, .network = "tcp", .env = IMPATIENT);
    } while (!strstr(job_log(), GIVEN_UP));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_member_names_a_newcomer_that_dies_while_it_joins),
        cmocka_unit_test(
            a_rank_that_gives_up_a_shrink_after_its_last_vote_is_lost_to_the_successor),
    };
    return JOB_MAIN(tests, argc, argv);
}
