/* Rails that are cut while data is on them, and that heal. */
#include "api/rails.h"
#include "support/transcript.h"

#define SILENCE_MS SCALED(3000, 5000)
#define SHORT_SILENCE SCALED("COVEY_SILENCE=3s", "COVEY_SILENCE=5s")
#define PATIENCE_MS 30000

enum { CUT, DROPPED, BACK }; /* events */

struct mishap {
    work_fn *work;
    int rail;
    bool by_link; /* rank 0's interface goes down; otherwise the bridge drops its packets */
};

static void set_cut(const struct mishap *mishap, bool cut)
{
    if (mishap->by_link)
        network_set_rail(mishap->rail, !cut);
    else
        (cut ? network_cut_rail : network_heal_rail)(0, mishap->rail);
}

/* The rails are so slow that the round has hardly begun by then. */
static void *cut_under_load(void *argument)
{
    struct rank *self = argument;
    const struct mishap *mishap = self->argument;
    for (uint64_t start = rail_bytes(mishap->rail);
         rail_bytes(mishap->rail) < start + WORK_BYTES / 16;)
        sleep_ms(1);
    set_cut(mishap, true);
    job_post(self, CUT);
    return NULL;
}

static bool has_logged(const struct mishap *mishap, const char *news)
{
    char rail[32];
    snprintf(rail, sizeof rail, "rail eth%d to rank", mishap->rail);
    return transcript_has(rail, news);
}

/* Rank 0 judges for both. */
static bool is_over(struct rank *self, int event, bool verdict, int64_t deadline)
{
    if (self->rank == 0 && verdict)
        job_post(self, event);
    else if (self->rank == 0 && now_ms() > deadline)
        FAIL("the rail is still not %s", event == DROPPED ? "dropped" : "carrying data again");
    job_meet(self);
    bool over = job_posts(self, event);
    job_meet(self);
    return over;
}

static void lose_a_rail(struct rank *self)
{
    const struct mishap *mishap = self->argument;
    shape_rails(self, 2, 50);
    mishap->work(self, 0);
    pthread_t cutter = self->rank == 0 ? start_thread(cut_under_load, self) : pthread_self();
    int64_t deadline = now_ms() + PATIENCE_MS;
    int round = 1;
    do
        mishap->work(self, round++);
    while (!is_over(self, DROPPED, job_posts(self, CUT) && has_logged(mishap, "is dropped"),
                    deadline));
    if (self->rank == 0)
        pthread_join(cutter, NULL);
}

static void regain_the_rail(struct rank *self)
{
    const struct mishap *mishap = self->argument;
    if (self->rank == 0)
        set_cut(mishap, false);
    int64_t deadline = now_ms() + PATIENCE_MS;
    for (int round = 1000;; round++) {
        bool is_back = has_logged(mishap, "is taken back");
        uint64_t before = rail_bytes(mishap->rail);
        mishap->work(self, round);
        if (is_over(self, BACK, is_back && rail_bytes(mishap->rail) > before + WORK_BYTES / 8,
                    deadline))
            return;
    }
}

static void lose_and_regain(struct rank *self)
{
    lose_a_rail(self);
    regain_the_rail(self);
}

#define MISHAP(...) JOB(2, lose_and_regain, &(struct mishap){__VA_ARGS__}, .network = TWO_RAILS)

TEST(an_allreduce_outlives_a_rail)
{
    MISHAP(work_allreduce, 1);
    MISHAP(work_allreduce, 0, .by_link = true);
}

TEST(a_long_message_outlives_a_rail)
{
    MISHAP(work_message, 0);
}

TEST(a_stream_of_puts_and_signals_outlives_a_rail)
{
    MISHAP(work_puts, 1);
}

/* While rank 1 is late, only the control connection says that it lives. A vote, and a communicator
 * that is born with the rail gone, need new traffic of that kind. */
static void go_on_without_a_rail(struct rank *self)
{
    covey_comm *child;
    lose_a_rail(self);
    sleep_ms(self->rank * (SILENCE_MS + 300));
    CHECK_OK(covey_barrier(self->comm, NULL));
    CHECK_EQUAL(agreed(self->comm, 1 | 2U << self->rank), 1);
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    succeed(self, child, FIRST(2));
}

TEST(the_rail_of_the_control_connections_may_be_the_one)
{
    for (int rail = 0; rail < SCALED(2, 1); rail++)
        JOB(2, go_on_without_a_rail, &(struct mishap){work_allreduce, rail}, .network = TWO_RAILS,
            .env = SHORT_SILENCE);
}

/* The first rail has the control connection. */
static void cut_while_idle(struct rank *self)
{
    work_message(self, 0);
    job_meet(self);
    sleep_ms(100);
    if (self->rank == 0)
        network_cut_rail(0, 0);
    job_meet(self);
}

static void split_after_a_cut(struct rank *self)
{
    covey_comm *child;
    cut_while_idle(self);
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &child));
    succeed(self, child, FIRST(2));
}

static void leave_after_a_cut(struct rank *self)
{
    cut_while_idle(self);
    if (self->rank == 0)
        job_leave(self);
    job_meet(self);
    if (self->rank == 1)
        CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_PEER_LOST, "rank 0", "has left");
}

TEST(a_cut_that_nobody_has_noticed_spoils_no_set_up_and_no_leave)
{
    JOB(2, split_after_a_cut, .network = TWO_RAILS);
    JOB(2, leave_after_a_cut, .network = TWO_RAILS);
}

static void lose_both_rails(struct rank *self)
{
    bool heals = self->argument;
    struct trial trial;
    work_allreduce(self, 0);
    job_meet(self);
    if (self->rank == 0)
        network_cut(0);
    job_meet(self);
    BEGIN(&trial, self->comm, DO_ALLREDUCE, NONBLOCKING, .count = 200000);
    if (!heals) {
        CHECK_STATUS(trial_finish(&trial), COVEY_ERR_PEER_LOST, NAMED(1 - self->rank),
                     "has been silent");
        trial_check_bounds(&trial);
        trial_close(&trial);
        return;
    }
    sleep_ms(1500);
    if (self->rank == 0)
        network_heal(0);
    trial_conclude(&trial);
    work_all(self, 1);
}

TEST(the_loss_of_all_rails_is_an_ordinary_silence)
{
    JOB(2, lose_both_rails, .network = TWO_RAILS, .env = SHORT_SILENCE);
    JOB(2, lose_both_rails, "heals", .network = job_network_with("1+1 rails=2 fallback"));
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_allreduce_outlives_a_rail),
        cmocka_unit_test(a_long_message_outlives_a_rail),
        cmocka_unit_test(a_stream_of_puts_and_signals_outlives_a_rail),
        cmocka_unit_test(the_rail_of_the_control_connections_may_be_the_one),
        cmocka_unit_test(a_cut_that_nobody_has_noticed_spoils_no_set_up_and_no_leave),
        cmocka_unit_test(the_loss_of_all_rails_is_an_ordinary_silence),
    };
    return JOB_MAIN(tests, argc, argv);
}
