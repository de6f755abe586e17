/* An allreduce between two machines, beside a bare TCP exchange of as many bytes each way.
 * network.sh starts the ranks, and shapes the link between their eth0.
 *
 *     line_rate LABEL BITS_PER_SECOND BYTES ADDRESS FAR_RANK
 *
 * ADDRESS is rank 0's, and FAR_RANK is any rank of the other machine.
 */
#include <arpa/inet.h>
#include <err.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "gauge.h"
#include "race.h"

#define ROUNDS 7
#define BARE_PORT 29400

static covey_comm *comm;
static float *input, *output;
static size_t bytes;
static int bare = -1; /* between rank 0 and the far rank */

static void connect_bare(const char *address, int far_rank)
{
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons(BARE_PORT)};
    int rank = covey_rank(comm), own = socket(AF_INET, SOCK_STREAM, 0);
    if (inet_pton(AF_INET, address, &name.sin_addr) != 1)
        errx(2, "\"%s\" is no IPv4 address", address);
    setsockopt(own, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (rank == 0 && (bind(own, (struct sockaddr *)&name, sizeof name) || listen(own, 1)))
        err(1, "cannot listen at %s", address);
    must(covey_barrier(comm, NULL));
    if (rank == 0 && (bare = accept(own, NULL, NULL)) < 0)
        err(1, "accept");
    if (rank == far_rank && connect(bare = dup(own), (struct sockaddr *)&name, sizeof name))
        err(1, "cannot connect to %s", address);
    close(own);
}

static size_t moved(ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        err(1, "the bare connection broke");
    return result < 0 ? 0 : (size_t)result;
}

static void exchange(void)
{
    for (size_t sent = 0, got = 0; bare >= 0 && (sent < bytes || got < bytes);) {
        struct pollfd ready = {bare, (sent < bytes ? POLLOUT : 0) | (got < bytes ? POLLIN : 0), 0};
        poll(&ready, 1, -1);
        if (sent < bytes)
            sent += moved(send(bare, (char *)input + sent, bytes - sent, MSG_DONTWAIT));
        if (got < bytes)
            got += moved(recv(bare, (char *)output + got, bytes - got, MSG_DONTWAIT));
    }
}

static void allreduce(void)
{
    must(covey_allreduce(comm, input, output, bytes / sizeof *input, COVEY_FLOAT32, COVEY_SUM,
                         NULL));
}

/* Small whole numbers, whose sum is exact in any order. */
static void rewrite(int round)
{
    for (size_t i = 0, first = (size_t)covey_rank(comm) + (size_t)round; i < bytes / 4; i++)
        input[i] = (float)(first + i % 1021);
}

static void check(int round)
{
    size_t ranks = (size_t)covey_size(comm);
    for (size_t i = 0; i < bytes / 4; i++) {
        size_t sum = ranks * ((size_t)round + i % 1021) + ranks * (ranks - 1) / 2;
        if (output[i] != (float)sum)
            errx(1, "element %zu is %g, not %zu", i, output[i], sum);
    }
}

struct lap {
    double seconds, bytes; /* of the slowest rank, and of the machine that sent most */
};

/* The second barrier keeps a rank's next work off the cores of those that have not finished. */
static struct lap measure(void (*work)(void))
{
    double sent = gauge_bytes_sent("eth0");
    must(covey_barrier(comm, NULL));
    double start = seconds_of(CLOCK_MONOTONIC);
    work();
    double figures[2] = {seconds_of(CLOCK_MONOTONIC) - start};
    must(covey_barrier(comm, NULL));
    figures[1] = gauge_bytes_sent("eth0") - sent;
    must(covey_allreduce(comm, figures, figures, 2, COVEY_FLOAT64, COVEY_MAX, NULL));
    return (struct lap){figures[0], figures[1]};
}

static void compare(const char *label, double rate)
{
    double times[ROUNDS], bare_times[ROUNDS], crossed[ROUNDS];
    for (int round = 0; round <= ROUNDS; round++) { /* the last overwrites the first, a warm-up */
        rewrite(round);
        bare_times[round % ROUNDS] = measure(exchange).seconds;
        struct lap lap = measure(allreduce);
        check(round);
        times[round % ROUNDS] = lap.seconds;
        crossed[round % ROUNDS] = lap.bytes;
    }
    double ideal = 100 * 8 * (double)bytes / rate, time = quantile(times, ROUNDS, 0.5);
    if (covey_rank(comm) == 0)
        printf("%-8s %8.1f %9.1f%% (%4.1f to %4.1f) %9.1f%% %14.3f\n", label, time * 1e3,
               ideal / time, ideal / quantile(times, ROUNDS, 1), ideal / quantile(times, ROUNDS, 0),
               ideal / quantile(bare_times, ROUNDS, 0.5),
               quantile(crossed, ROUNDS, 0.5) / (double)bytes);
}

int main(int argc, char **argv)
{
    if (argc != 6)
        errx(2, "give a label, bits per second, bytes, rank 0's address and a far rank");
    bytes = bytes_from(argv[3]);
    input = malloc(bytes);
    output = malloc(bytes);
    if (!input || !output)
        errx(1, "no memory for two buffers of %zu bytes", bytes);
    must(covey_comm_from_env(NULL, &comm));
    connect_bare(argv[4], (int)strtol(argv[5], NULL, 10));
    compare(argv[1], strtod(argv[2], NULL));
    must(covey_comm_destroy(comm));
    return 0;
}
