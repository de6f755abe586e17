/* What a communicator costs while it is not moving data: the host memory that each rank holds after
 * calls of every size, and the share of a core that a waiting rank uses.
 *
 *     covey run -n 8 -- footprint
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "gauge.h"
#include "race.h"

#define BUFFER_BYTES ((size_t)128 << 20)
#define WAIT_SECONDS 3

static covey_comm *comm;

static void exchange_messages(const char *input, char *output, size_t bytes)
{
    int rank = covey_rank(comm), size = covey_size(comm);
    must(covey_group_begin());
    for (int peer = 0; peer < size; peer++) {
        must(covey_send(comm, input, bytes, COVEY_UINT8, (rank + peer) % size, 0, NULL));
        must(covey_recv(comm, output + (size_t)peer * bytes, bytes, COVEY_UINT8, peer, 0, NULL));
    }
    must(covey_group_end());
}

/* Often enough to go round every ring and pool. */
static void exercise(const char *input, char *output)
{
    size_t ranks = (size_t)covey_size(comm);
    for (size_t bytes = 8; bytes <= BUFFER_BYTES; bytes *= 4)
        for (int repeat = 0; repeat < (bytes <= 65536 ? 130 : 1); repeat++) {
            covey_request *request;
            must(covey_allreduce(comm, input, output, bytes / 4, COVEY_FLOAT32, COVEY_SUM,
                                 COVEY_OPTS(.request = &request)));
            must(covey_wait(request));
            must(covey_allreduce(comm, input, output, bytes / 2, COVEY_BFLOAT16, COVEY_AVG, NULL));
            must(covey_allgather(comm, input, output, bytes / ranks, COVEY_UINT8, NULL));
            must(covey_alltoall(comm, input, output, bytes / ranks, COVEY_UINT8, NULL));
            exchange_messages(input, output, bytes / ranks);
        }
}

/* Percent of a core, for all threads of a rank that waits for rank 0. */
static double load_while_waiting(void)
{
    must(covey_barrier(comm, NULL));
    double used = seconds_of(CLOCK_PROCESS_CPUTIME_ID), start = seconds_of(CLOCK_MONOTONIC);
    if (covey_rank(comm) == 0)
        sleep(WAIT_SECONDS);
    must(covey_barrier(comm, NULL));
    return 100 * (seconds_of(CLOCK_PROCESS_CPUTIME_ID) - used) /
           (seconds_of(CLOCK_MONOTONIC) - start);
}

int main(void)
{
    char *buffers = malloc(2 * BUFFER_BYTES);
    if (!buffers) {
        fprintf(stderr, "no memory for the buffers\n");
        return 1;
    }
    memset(buffers, 1, 2 * BUFFER_BYTES);
    double before = gauge_resident_mib();
    must(covey_comm_from_env(NULL, &comm));
    exercise(buffers, buffers + BUFFER_BYTES);
    must(covey_barrier(comm, NULL));
    double worst[2];
    worst[0] = gauge_resident_mib() - before;
    worst[1] = load_while_waiting();
    must(covey_allreduce(comm, worst, worst, 2, COVEY_FLOAT64, COVEY_MAX, NULL));
    if (covey_rank(comm) == 0)
        printf("a rank holds at most %.1f MiB, and uses %.2f%% of a core in a wait of %d s\n",
               worst[0], worst[1], WAIT_SECONDS);
    must(covey_comm_destroy(comm));
    free(buffers);
    return 0;
}
