/* Ranks that freeze or give up while a communicator is being made. */
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/job.h"

static covey_status join(struct rank *self, int size)
{
    return covey_comm_from_id(&self->id, self->rank, size, &self->config, &self->comm);
}

static void share_pids(struct rank *self, int *pids)
{
    int pid = getpid();
    CHECK_OK(covey_allgather(self->comm, &pid, pids, 1, COVEY_INT32, NULL));
    job_leave(self);
    job_renew_id(self);
}

/* Rank 1 gives up on the maker, which then thaws and hears from rank 2 for the first time. */
static void outwait_a_frozen_maker(struct rank *self)
{
    enum { FROZEN };
    int pids[3];
    share_pids(self, pids);
    self->config.timeout_ms = 10000;
    if (self->rank == 0) {
        sleep_ms(300);
        job_post(self, FROZEN);
        raise(SIGSTOP);
    } else {
        if (self->rank == 2) {
            job_await(self, FROZEN, 1);
            sleep_ms(100);
        }
        CHECK(join(self, self->size) != COVEY_OK);
        if (!strstr(covey_last_error(), "the id's maker"))
            FAIL("the wrong culprit: %s", covey_last_error());
    }
    if (self->rank == 1)
        CHECK_EQUAL(kill(pids[0], SIGCONT), 0);
    job_meet(self);
}

TEST(a_rank_that_gave_up_on_a_frozen_one_is_not_blamed_when_that_thaws)
{
    JOB(3, outwait_a_frozen_maker, .network = "tcp", .env = "COVEY_SILENCE=1s");
}

static void time_out_before_the_desk(struct rank *self)
{
    CHECK_OK(covey_id_make(&self->id));
    setenv("COVEY_TIMEOUT", "1us", 1);
    CHECK_STATUS(join(self, 2), COVEY_ERR_TIMEOUT);
    setenv("COVEY_TIMEOUT", "5s", 1);
    CHECK_STATUS(join(self, 2), COVEY_ERR_PEER_LOST, "an id makes only one communicator");
}

TEST(an_id_stops_listening_when_its_maker_has_timed_out)
{
    JOB(1, time_out_before_the_desk, .bare = true, .network = "tcp");
}

/* The first to come tells later ranks of its machine that they share it, which it cannot frozen. */
static void come_after_a_frozen_rank(struct rank *self)
{
    enum { COMING, FROZEN };
    int pids[3];
    share_pids(self, pids);
    if (self->rank == 0) {
        job_await(self, COMING, 1);
        sleep_ms(SCALED(700, 2500));
        CHECK_EQUAL(kill(pids[1], SIGSTOP), 0);
        job_post(self, FROZEN);
    }
    if (self->rank == 1) {
        job_post(self, COMING);
        CHECK(join(self, 3) != COVEY_OK);
        return;
    }
    job_await(self, FROZEN, 1);
    CHECK_STATUS(join(self, 3), COVEY_ERR_PEER_LOST, "rank 1 ", "silent");
    job_post(self, FROZEN);
    job_await(self, FROZEN, 3);
    if (self->rank == 0)
        CHECK_EQUAL(kill(pids[1], SIGCONT), 0);
}

TEST(a_frozen_rank_does_not_keep_its_machine_waiting_until_the_deadline)
{
    JOB(3, come_after_a_frozen_rank, .network = "tcp", .env = "COVEY_SILENCE=1500ms",
        .hard_timeout_s = 30);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_rank_that_gave_up_on_a_frozen_one_is_not_blamed_when_that_thaws),
        cmocka_unit_test(an_id_stops_listening_when_its_maker_has_timed_out),
        cmocka_unit_test(a_frozen_rank_does_not_keep_its_machine_waiting_until_the_deadline),
    };
    return JOB_MAIN(tests, argc, argv);
}
