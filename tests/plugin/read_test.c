/* RDMA reads that stall or cannot be had, on the strict fabric. */
#include <stdlib.h>
#include <string.h>

#include "plugin/traffic.h"

/* Each message has a buffer of its own, which is blanked once it is done. */
static void outwait_late_reads(struct rank *self)
{
    enum { MESSAGES = 150, BYTES = 128 * 1024, LATEST_MS = 3100 };
    struct net net = net_start(12);
    struct connection connection = connection_open(self, &net, 0);
    char(*data)[BYTES] = check_alloc(MESSAGES * sizeof *data);
    void *memory = connection_register(&connection, data, MESSAGES * sizeof *data);
    for (uint64_t i = 0; i < MESSAGES; i++) {
        pattern_fill(data[i], connection.sends ? BYTES : 0, i);
        connection_move(&connection, data[i], BYTES, memory);
        CHECK(pattern_holds(data[i], BYTES, i));
        memset(data[i], self->rank, BYTES);
    }
    sleep_ms(LATEST_MS);
    CHECK(all_bytes_are(data, MESSAGES * sizeof *data, self->rank));
    job_meet(self);
    connection_close(&connection);
    net_end(&net);
    free(data);
}

TEST(a_stalled_read_never_lands_late)
{
    PLUGIN_JOB(.size = 2, .body = outwait_late_reads,
               .network = "1+1 rails=2 strict=verbs faults=late=40 hasty fallback");
    job_assert_logged("uses provider verbs", "RDMA on host memory");
    job_assert_logged("WARN", "is dropped");
}

static void run_traffic(struct rank *self)
{
    struct net net = net_start(12);
    struct connection connection = connection_open(self, &net, 0);
    traffic_run(&connection, 12, MIB, 3);
    connection_close(&connection);
    net_end(&net);
}

TEST(memory_that_cannot_be_locked_is_copied)
{
    PLUGIN_JOB(.size = 2, .body = run_traffic, .network = "strict=verbs faults=memlock=4000000");
    job_assert_logged("ulimit -l unlimited", "such memory is copied instead");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stalled_read_never_lands_late),
        cmocka_unit_test(memory_that_cannot_be_locked_is_copied),
    };
    return PLUGIN_MAIN(tests, argc, argv);
}
