/* An allreduce between two machines, beside a bare TCP exchange of as many bytes each way, which
 * gives each rail a connection and its due share. network.sh starts the ranks, and shapes the
 * rails.
 *
 *     line_rate LABEL BYTES FAR_RANK BITS_PER_SECOND...
 *
 * FAR_RANK is any rank of the machine that rank 0 is not on. There is a rate for each rail.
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
#include "sums.h"

#define ROUNDS 7
#define BARE_PORT 29400
#define MOST_RAILS 8

struct rail {
    double rate;
    int bare;            /* between rank 0 and the far rank, and otherwise -1 */
    size_t start, bytes; /* its share of the bare exchange */
    size_t sent, got;
};

static covey_comm *comm;
static struct sums sums;
static size_t bytes;
static struct rail rails[MOST_RAILS];
static int rail_count;

static int connect_bare(int rail, int far_rank)
{
    char address[32];
    struct sockaddr_in name = {.sin_family = AF_INET, .sin_port = htons(BARE_PORT)};
    int rank = covey_rank(comm), own = socket(AF_INET, SOCK_STREAM, 0), bare = -1;
    snprintf(address, sizeof address, "10.77.%d.1", rail);
    inet_pton(AF_INET, address, &name.sin_addr);
    setsockopt(own, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (rank == 0 && (bind(own, (struct sockaddr *)&name, sizeof name) || listen(own, 1)))
        err(1, "cannot listen at %s", address);
    must(covey_barrier(comm, NULL));
    if (rank == 0 && (bare = accept(own, NULL, NULL)) < 0)
        err(1, "accept");
    if (rank == far_rank && connect(bare = dup(own), (struct sockaddr *)&name, sizeof name))
        err(1, "cannot connect to %s", address);
    close(own);
    return bare;
}

/* Gives the sum of the rates. */
static double lay_rails(char **rates, int far_rank)
{
    double sum = 0;
    for (int i = 0; i < rail_count; i++)
        sum += rails[i].rate = strtod(rates[i], NULL);
    for (int i = 0; i < rail_count; i++) {
        rails[i].start = i ? rails[i - 1].start + rails[i - 1].bytes : 0;
        rails[i].bytes = (size_t)((double)bytes * (rails[i].rate / sum));
        rails[i].bare = connect_bare(i, far_rank);
    }
    return sum;
}

static size_t moved(ssize_t result)
{
    if (result == 0 || (result < 0 && errno != EAGAIN))
        err(1, "the bare connection broke");
    return result < 0 ? 0 : (size_t)result;
}

/* Gives the events that the rail then waits for. */
static short advance(struct rail *rail)
{
    char *input = (char *)sums.input + rail->start, *output = (char *)sums.output + rail->start;
    if (rail->sent < rail->bytes)
        rail->sent +=
            moved(send(rail->bare, input + rail->sent, rail->bytes - rail->sent, MSG_DONTWAIT));
    if (rail->got < rail->bytes)
        rail->got +=
            moved(recv(rail->bare, output + rail->got, rail->bytes - rail->got, MSG_DONTWAIT));
    return (rail->sent < rail->bytes ? POLLOUT : 0) | (rail->got < rail->bytes ? POLLIN : 0);
}

static void exchange(void)
{
    for (int i = 0; i < rail_count; i++)
        rails[i].sent = rails[i].got = 0;
    for (int awaited = rails[0].bare >= 0; awaited;) {
        struct pollfd ready[MOST_RAILS];
        awaited = 0;
        for (int i = 0; i < rail_count; i++) {
            ready[i] = (struct pollfd){rails[i].bare, advance(&rails[i])};
            awaited |= ready[i].events;
        }
        poll(ready, (nfds_t)rail_count, awaited ? -1 : 0);
    }
}

static void allreduce(void)
{
    sums_reduce(&sums);
}

static double bytes_sent(void)
{
    double sum = 0;
    for (int i = 0; i < rail_count; i++)
        sum += gauge_rail_bytes(i);
    return sum;
}

struct lap {
    double seconds, bytes; /* of the slowest rank, and of the machine that sent most */
};

/* The second barrier keeps a rank's next work off the cores of those that have not finished. */
static struct lap measure(void (*work)(void))
{
    double sent = bytes_sent();
    must(covey_barrier(comm, NULL));
    double start = seconds_of(CLOCK_MONOTONIC);
    work();
    double figures[2] = {seconds_of(CLOCK_MONOTONIC) - start};
    must(covey_barrier(comm, NULL));
    figures[1] = bytes_sent() - sent;
    must(covey_allreduce(comm, figures, figures, 2, COVEY_FLOAT64, COVEY_MAX, NULL));
    return (struct lap){figures[0], figures[1]};
}

static void compare(const char *label, double rate)
{
    double times[ROUNDS], bare_times[ROUNDS], crossed[ROUNDS];
    for (int round = 0; round <= ROUNDS; round++) { /* the last overwrites the first, a warm-up */
        sums_rewrite(&sums);
        bare_times[round % ROUNDS] = measure(exchange).seconds;
        struct lap lap = measure(allreduce);
        sums_check(&sums);
        times[round % ROUNDS] = lap.seconds;
        crossed[round % ROUNDS] = lap.bytes;
    }
    double ideal = 100 * 8 * (double)bytes / rate, time = quantile(times, ROUNDS, 0.5);
    if (covey_rank(comm) == 0)
        printf("%-12s %8.1f %9.1f%% (%4.1f to %4.1f) %9.1f%% %14.3f\n", label, time * 1e3,
               ideal / time, ideal / quantile(times, ROUNDS, 1), ideal / quantile(times, ROUNDS, 0),
               ideal / quantile(bare_times, ROUNDS, 0.5),
               quantile(crossed, ROUNDS, 0.5) / (double)bytes);
}

int main(int argc, char **argv)
{
    rail_count = argc - 4;
    if (rail_count < 1 || rail_count > MOST_RAILS)
        errx(2, "give a label, bytes, a far rank, and the bits per second of 1 to 8 rails");
    bytes = bytes_from(argv[2]);
    must(covey_comm_from_env(NULL, &comm));
    sums = sums_make(comm, bytes);
    compare(argv[1], lay_rails(argv + 4, (int)strtol(argv[3], NULL, 10)));
    must(covey_comm_destroy(comm));
    return 0;
}
