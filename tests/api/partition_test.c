/* Recovery on both sides of a cut. Routes make the cuts, one direction at a time. */
#include "api/recovery.h"

enum { ANSWERED, ENDED, HEALED };

static void set_cut(const struct rank *self, const char *verb)
{
    network_ip("route %s unreachable " NETWORK_IPV4 "%d", verb, 2 - self->machine);
}

static void be_slow_then_go_on(struct rank *self)
{
    raise(SIGSTOP);
    sleep_ms(SCALED(200, 600)); /* for its answer to leave */
    job_post(self, ANSWERED);
    job_await(self, ANSWERED, 2);
    if (self->rank == 0)
        set_cut(self, "add");
    shrink_to(self, FIRST(2));
    job_leave(self);
    job_post(self, ENDED);
    job_await(self, ENDED, 2);
    if (self->rank == 0)
        set_cut(self, "delete");
    job_post(self, HEALED);
    job_meet(self);
}

/* The answers are the last that rank 2 hears. A reset then takes the news of the shrink. */
static void late_answers(struct rank *self)
{
    pid_t others[] = {pid_of(self, 0), pid_of(self, 1)};
    job_meet(self);
    if (self->rank < 2) {
        be_slow_then_go_on(self);
        return;
    }
    for (int rank = 0; rank < 2; rank++)
        for (covey_health health = COVEY_ALIVE; health != COVEY_SILENT;)
            CHECK_OK(covey_rank_health(self->comm, rank, &health));
    set_cut(self, "add");
    thaw(others[0]);
    thaw(others[1]);
    job_await(self, HEALED, 2);
    set_cut(self, "delete");
    covey_comm *successor;
    CHECK_STATUS(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor), COVEY_ERR_NO_QUORUM);
    job_meet(self);
}

TEST(late_answers_do_not_let_a_minority_take_the_others_for_killed)
{
    JOB(3, late_answers, .network = "2+1", .env = IMPATIENT);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(late_answers_do_not_let_a_minority_take_the_others_for_killed),
    };
    return JOB_MAIN(tests, argc, argv);
}
