/* How traffic spreads over rails that work. rail_loss_test.c cuts them. */
#include "api/rails.h"

#define DROPPED "is dropped"

/* Fills in what each rail of this machine sends during some rounds, in percent of the sum. */
static void measure(struct rank *self, work_fn *work, int rounds, int rails, int *shares)
{
    uint64_t sent[NETWORK_MAX_RAILS], sum = 0;
    job_meet(self);
    for (int rail = 0; rail < rails; rail++)
        sent[rail] = rail_bytes(rail);
    job_meet(self);
    for (int round = 0; round < rounds; round++)
        work(self, round);
    job_meet(self);
    for (int rail = 0; rail < rails; rail++)
        sum += sent[rail] = rail_bytes(rail) - sent[rail];
    for (int rail = 0; rail < rails; rail++)
        shares[rail] = (int)(100 * sent[rail] / sum);
}

static void check_share(const int *shares, int rail, int least, int most)
{
    if (shares[rail] < least || shares[rail] > most)
        FAIL("eth%d carried %d%%, not %d%% to %d%%", rail, shares[rail], least, most);
}

/* The first round lets all rails connect. A rank that loses its core makes a rail look slow for
 * some stripes, and a round has only a few for each rail, so it takes several to outweigh that. */
static void check_spread(struct rank *self, work_fn *work, int rails)
{
    int shares[NETWORK_MAX_RAILS];
    work(self, 100);
    measure(self, work, 8, rails, shares);
    for (int rail = 0; self->rank == 0 && rail < rails; rail++)
        check_share(shares, rail, 40 / rails, 100);
}

static void spread_all_work(struct rank *self)
{
    int rails = *(const int *)self->argument;
    shape_rails(self, rails, 300 / rails);
    check_spread(self, work_allreduce, rails);
    check_spread(self, work_message, rails);
    check_spread(self, work_puts, rails);
}

TEST(every_rail_carries_data)
{
    JOB(2, spread_all_work, &(int){2}, .network = TWO_RAILS);
    JOB(2, spread_all_work, &(int){4}, .network = job_network_with("1+1 rails=4 apart"));
    JOB(2, spread_all_work, &(int){2}, .network = job_network_with("1+1 rails=2 ipv6"));
}

static void bounce_small_messages(struct rank *self, int round)
{
    for (int i = 0; i < 50; i++)
        RUN(self->comm, (i + self->rank) % 2 ? DO_RECV : DO_SEND, .count = 500,
            .peer = 1 - self->rank, .seed = (uint64_t)(round + i));
}

static void reduce_little(struct rank *self, int round)
{
    for (int i = 0; i < 50; i++)
        RUN(self->comm, DO_ALLREDUCE, .count = 500, .seed = (uint64_t)(round + i));
}

static void spread_small_work(struct rank *self)
{
    check_spread(self, bounce_small_messages, 2);
    check_spread(self, reduce_little, 2);
}

TEST(small_messages_take_the_rails_in_turn)
{
    JOB(2, spread_small_work, .network = TWO_RAILS);
}

static void load_unequal_rails(struct rank *self)
{
    int slow = *(const int *)self->argument, shares[2];
    network_shape_rail(slow, 25);
    network_shape_rail(1 - slow, 100);
    measure(self, work_allreduce, 4, 2, shares);
    measure(self, work_allreduce, 3, 2, shares);
    check_share(shares, slow, 5, 35);
}

TEST(a_slower_rail_gets_the_smaller_share)
{
    for (int slow = 0; slow < 2; slow++) {
        JOB(2, load_unequal_rails, &slow, .network = TWO_RAILS);
        job_assert_not_logged(DROPPED);
    }
}

static void stay_on_one_rail(struct rank *self)
{
    int shares[2];
    measure(self, work_all, 1, 2, shares);
    check_share(shares, shares[1] > shares[0], 97, 100);
}

TEST(settings_limit_the_rails)
{
    JOB(2, stay_on_one_rail, .network = TWO_RAILS, .env = "COVEY_RAILS=1");
    JOB(2, stay_on_one_rail, .network = TWO_RAILS, .env = "COVEY_IFNAME==eth1");
}

/* What takes the slow rail comes long after what was sent later on the quick one. */
static void put_over_unequal_rails(struct rank *self)
{
    network_shape_rail(0, 40);
    job_meet(self);
    for (int round = 0; round < SCALED(8, 3); round++)
        work_puts(self, round);
    CHECK(self->rank == 1 || (rail_bytes(0) > WORK_BYTES / 64 && rail_bytes(1) > WORK_BYTES));
}

TEST(puts_and_signals_keep_their_order_across_rails)
{
    JOB(2, put_over_unequal_rails, .network = TWO_RAILS);
}

/* The argument is the number of rails that rank 0 shares with some peer. */
static void work_with_everyone(struct rank *self)
{
    for (int round = 0; round < 3; round++)
        work_allreduce(self, round);
    RUN(self->comm, DO_ALLTOALL, .count = 100000);
    job_meet(self);
    for (int rail = 0; self->rank == 0 && rail < *(const int *)self->argument; rail++)
        CHECK(rail_bytes(rail) > WORK_BYTES / 32);
}

TEST(machines_may_have_unequal_numbers_of_rails)
{
    JOB(2, work_with_everyone, &(int){1}, .network = job_network_with("1+1 rails=2+1"));
    JOB(2, work_with_everyone, &(int){1}, .network = job_network_with("1+1 rails=1+3"));
    JOB(3, work_with_everyone, &(int){2}, .network = job_network_with("1+1+1 rails=3+1+2"));
}

TEST(several_ranks_share_rails_that_do_not_cross)
{
    JOB(4, work_with_everyone, &(int){2}, .network = job_network_with("2+2 rails=2 apart"));
    JOB(5, work_with_everyone, &(int){2}, .network = job_network_with("ABBAB rails=2 apart"),
        .env = "COVEY_RAILS_CROSS=off");
}

struct parting {
    bool exits, cuts;
};

/* The slow rails still hold the last of the broadcast and the messages when rank 0 goes. */
static void send_and_go(struct rank *self)
{
    const struct parting *parting = self->argument;
    work_all(self, 0);
    shape_rails(self, 2, 20);
    if (self->rank == 0 && parting->cuts)
        network_cut_rail(0, 1);
    job_meet(self);
    sleep_ms(self->rank * 200);
    RUN(self->comm, DO_BROADCAST, .count = 150000);
    for (int tag = 0; tag < 8; tag++)
        RUN(self->comm, DO_SEND + self->rank, .count = 1000, .peer = 1 - self->rank, .tag = tag);
    if (self->rank == 1)
        CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_PEER_LOST, "rank 0", "has left");
    else if (parting->exits)
        exit(EXIT_SUCCESS);
}

TEST(what_a_rank_has_sent_outlasts_it)
{
    JOB(2, send_and_go, &(struct parting){.exits = false}, .network = TWO_RAILS);
    JOB(2, send_and_go, &(struct parting){.exits = true}, .network = TWO_RAILS);
    JOB(2, send_and_go, &(struct parting){.cuts = true}, .network = TWO_RAILS);
}

/* Rank 1 takes nothing for well over COVEY_RAIL_TIMEOUT, while rank 0 has data under way. */
static void keep_the_peer_waiting(struct rank *self)
{
    enum { PAUSE_MS = 2200 };
    pid_t late = pid_of(self, 1);
    struct trial trial;
    work_allreduce(self, 0);
    if (self->rank == 1 && self->argument)
        raise(SIGSTOP);
    else if (self->rank == 1)
        sleep_ms(PAUSE_MS);
    else if (self->argument)
        await_freezing(late);
    BEGIN(&trial, self->comm, DO_BROADCAST, NONBLOCKING, .count = 4000000, .dtype = COVEY_UINT8);
    if (self->rank == 0 && self->argument) {
        sleep_ms(PAUSE_MS);
        thaw(late);
    }
    trial_conclude(&trial);
    work_allreduce(self, 1);
}

TEST(a_peer_that_is_frozen_or_late_costs_no_rail)
{
    JOB(2, keep_the_peer_waiting, "freezes", .network = TWO_RAILS);
    job_assert_not_logged(DROPPED);
    JOB(2, keep_the_peer_waiting, .network = TWO_RAILS);
    job_assert_not_logged(DROPPED);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_rail_carries_data),
        cmocka_unit_test(small_messages_take_the_rails_in_turn),
        cmocka_unit_test(a_slower_rail_gets_the_smaller_share),
        cmocka_unit_test(settings_limit_the_rails),
        cmocka_unit_test(puts_and_signals_keep_their_order_across_rails),
        cmocka_unit_test(machines_may_have_unequal_numbers_of_rails),
        cmocka_unit_test(several_ranks_share_rails_that_do_not_cross),
        cmocka_unit_test(what_a_rank_has_sent_outlasts_it),
        cmocka_unit_test(a_peer_that_is_frozen_or_late_costs_no_rail),
    };
    return JOB_MAIN(tests, argc, argv);
}
