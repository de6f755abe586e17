/* Covey beside MPI, in the same processes and on the same buffers.
 *
 *     mpirun -n 8 versus_mpi [--through INTERFACE] [bytes ...]
 *
 * With an interface, it fails unless the data of both goes through it.
 */
#include <err.h>
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "gauge.h"
#include "join_mpi.h"

static covey_comm *comm;

static void through_covey(const float *input, float *output, size_t count)
{
    must(covey_allreduce(comm, input, output, count, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static void through_mpi(const float *input, float *output, size_t count)
{
    MPI_Allreduce(input, output, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void print_heading(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    printf("%d ranks, against %.*s\n", covey_size(comm), (int)strcspn(version, ",\n"), version);
    race_heading("Covey, us", "MPI, us");
}

/* Every rank must get a whole buffer's worth from the others, or it could not know the sum. */
static void check_passage(const struct contender *contender, size_t bytes, const char *interface)
{
    float *buffers = calloc(2, bytes);
    if (!buffers)
        errx(1, "no memory for two buffers of %zu bytes", bytes);
    must(covey_barrier(comm, NULL));
    double sent = gauge_bytes_sent(interface);
    must(covey_barrier(comm, NULL));
    int calls = bytes < 65536 ? 1000 : 1; /* which dwarf the barriers */
    for (int i = 0; i < calls; i++)
        contender->allreduce(buffers, buffers + bytes / sizeof(float), bytes / sizeof(float));
    must(covey_barrier(comm, NULL));
    sent = (gauge_bytes_sent(interface) - sent) / calls;
    if (covey_size(comm) > 1 && sent < (double)bytes * covey_size(comm))
        errx(1, "%s sent only %.0f bytes through %s for a call of %zu", contender->name, sent,
             interface, bytes);
    free(buffers);
}

int main(int argc, char **argv)
{
    static char *usual[] = {"8", "1024", "65536", "1048576", "16777216", "134217728"};
    static const struct contender contenders[] = {{"Covey", through_covey}, {"MPI", through_mpi}};
    MPI_Init(&argc, &argv);
    comm = join_mpi();
    const char *interface = argc > 2 && strcmp(argv[1], "--through") == 0 ? argv[2] : NULL;
    if (interface) {
        argc -= 2;
        argv += 2;
    }
    char **sizes = argc > 1 ? argv + 1 : usual;
    int n_sizes = argc > 1 ? argc - 1 : (int)(sizeof usual / sizeof *usual);
    int first = covey_rank(comm) == 0;
    if (first)
        print_heading();
    double logs = 0;
    for (int i = 0; i < n_sizes; i++) {
        size_t bytes = bytes_from(sizes[i]);
        for (int c = 0; interface && c < RACE_CONTENDERS; c++)
            check_passage(&contenders[c], bytes, interface);
        struct race_result result = race(comm, contenders, bytes);
        logs += log(result.ratio);
        if (first)
            race_row(sizes[i], result);
    }
    if (first)
        printf("%38s %8.2f\n", "geometric mean", exp(logs / n_sizes));
    must(covey_comm_destroy(comm));
    MPI_Finalize();
    return 0;
}
