/* Covey beside MPI, in the same processes and on the same buffers.
 *
 *     mpirun -n 8 versus_mpi [bytes ...]
 */
#include <math.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "race.h"

static covey_comm *comm;

static void through_covey(const float *input, float *output, size_t count)
{
    must(covey_allreduce(comm, input, output, count, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static void through_mpi(const float *input, float *output, size_t count)
{
    MPI_Allreduce(input, output, (int)count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static void join(void)
{
    int rank, size;
    covey_id id;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    must(covey_id_make(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    must(covey_comm_from_id(&id, rank, size, NULL, &comm));
}

static void print_heading(void)
{
    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Get_library_version(version, &length);
    printf("%d ranks, against %.*s\n", covey_size(comm), (int)strcspn(version, ",\n"), version);
    printf("%12s %12s %12s %8s %s\n", "bytes", "Covey, us", "MPI, us", "speed-up", "(quartiles)");
}

static size_t bytes_from(const char *text)
{
    char *end;
    size_t bytes = strtoul(text, &end, 10);
    if (*end || bytes == 0 || bytes % sizeof(float) || bytes > 1U << 30) {
        fprintf(stderr, "\"%s\" is no size: give bytes, a multiple of 4 up to 2^30\n", text);
        exit(2);
    }
    return bytes;
}

int main(int argc, char **argv)
{
    static char *usual[] = {"8", "1024", "65536", "1048576", "16777216", "134217728"};
    static const struct contender contenders[] = {{"Covey", through_covey}, {"MPI", through_mpi}};
    MPI_Init(&argc, &argv);
    join();
    char **sizes = argc > 1 ? argv + 1 : usual;
    int n_sizes = argc > 1 ? argc - 1 : (int)(sizeof usual / sizeof *usual);
    int first = covey_rank(comm) == 0;
    if (first)
        print_heading();
    double logs = 0;
    for (int i = 0; i < n_sizes; i++) {
        struct race_result result = race(comm, contenders, bytes_from(sizes[i]));
        logs += log(result.ratio);
        if (first)
            printf("%12s %12.3f %12.3f %8.2f (%.2f to %.2f)\n", sizes[i], result.time[0],
                   result.time[1], result.ratio, result.ratio_low, result.ratio_high);
    }
    if (first)
        printf("%38s %8.2f\n", "geometric mean", exp(logs / n_sizes));
    must(covey_comm_destroy(comm));
    MPI_Finalize();
    return 0;
}
