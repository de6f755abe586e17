/* Waits that the thread's own check ends. */
#include "api/recovery.h"

#define UNHURRIED "COVEY_TIMEOUT=never"

/* Asks for the end at its third call. */
static int count_down(void *calls)
{
    return ++*(int *)calls >= 3;
}

static void wait_for_a_request(struct rank *self)
{
    int32_t sum = 1;
    int calls = 0;
    covey_request *request = NULL;
    if (self->rank == 1)
        job_await(self, 0, 1);
    CHECK_OK(covey_allreduce(self->comm, &sum, &sum, 1, COVEY_INT32, COVEY_SUM,
                             COVEY_OPTS(.request = &request)));
    if (self->rank == 0) {
        CHECK_OK(covey_set_interrupt(count_down, &calls));
        CHECK_STATUS(covey_wait(request), COVEY_PENDING);
        CHECK_STATUS(covey_wait(request), COVEY_PENDING);
        CHECK_EQUAL(calls, 3);
        CHECK_OK(covey_set_interrupt(NULL, NULL));
        job_post(self, 0);
    }
    CHECK_OK(covey_wait(request));
    CHECK_EQUAL(sum, 2);
}

TEST(an_interrupted_wait_leaves_its_request_running)
{
    JOB(2, wait_for_a_request, .env = UNHURRIED);
}

enum call { BARRIER, RECEIVE, SPLIT, AGREE, SHRINK, CALLS };

static covey_status make(enum call call, covey_comm *comm)
{
    uint64_t word;
    covey_comm *child;
    switch (call) {
    case BARRIER:
        return covey_barrier(comm, NULL);
    case RECEIVE:
        return covey_recv(comm, &word, 1, COVEY_UINT64, 1, 0, NULL);
    case SPLIT:
        return covey_comm_split(comm, 0, 0, NULL, &child);
    case AGREE:
        return covey_comm_agree(comm, 1, &word);
    default:
        return covey_comm_shrink(comm, NULL, 0, NULL, &child);
    }
}

static void call_alone(struct rank *self)
{
    int calls = 0;
    job_meet(self);
    if (self->rank == 0) {
        CHECK_OK(covey_set_interrupt(count_down, &calls));
        CHECK_STATUS(make(*(const enum call *)self->argument, self->comm), COVEY_ERR_REVOKED,
                     "interrupted");
        CHECK_EQUAL(calls, 3);
    }
    await_failure(self->comm);
    CHECK_STATUS(covey_comm_status(self->comm), COVEY_ERR_REVOKED, NAMED(0), "interrupted");
    CHECK_OK(covey_set_interrupt(NULL, NULL));
    job_meet(self);
    shrink_to(self, FIRST(2));
}

TEST(an_interrupted_call_revokes_and_the_ranks_can_go_on)
{
    for (enum call call = 0; call < CALLS; call++)
        JOB(2, call_alone, &call, .env = UNHURRIED);
}

static void join_alone(struct rank *self)
{
    int calls = 0;
    covey_comm *comm = UNCHANGED;
    if (self->rank == *(const int *)self->argument) {
        CHECK_OK(covey_set_interrupt(count_down, &calls));
        CHECK_STATUS(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &comm),
                     COVEY_ERR_REVOKED, "interrupted");
        CHECK(comm == UNCHANGED);
    }
    job_meet(self);
}

TEST(a_rank_gives_up_joining)
{
    for (int rank = 0; rank < 2; rank++)
        JOB(2, join_alone, &rank, .env = UNHURRIED, .bare = true);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_interrupted_wait_leaves_its_request_running),
        cmocka_unit_test(an_interrupted_call_revokes_and_the_ranks_can_go_on),
        cmocka_unit_test(a_rank_gives_up_joining),
    };
    return JOB_MAIN(tests, argc, argv);
}
