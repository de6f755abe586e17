/* A rank for the launchers' tests. It does what its arguments say, in order, or else `join`.
 *
 *   join       makes a communicator from the environment, and prints "rank R of N"
 *   pair       makes two in one group
 *   fork       has a child exit, and another try to join, whose error it prints
 *   init, reduce, finalize    MPI's, if built with it */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "covey.h"

#ifdef WITH_MPI
#include <mpi.h>
#endif

static void must(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s: %s\n", covey_status_name(status), covey_last_error());
    exit(1);
}

static void use(covey_comm *comm)
{
    int64_t rank = covey_rank(comm), size = covey_size(comm), sum = -1;
    must(covey_allreduce(comm, &rank, &sum, 1, COVEY_INT64, COVEY_SUM, NULL));
    if (sum != size * (size - 1) / 2)
        exit(2);
    printf("rank %d of %d\n", (int)rank, (int)size);
    must(covey_comm_destroy(comm));
}

static void join(void)
{
    covey_comm *comm;
    must(covey_comm_from_env(NULL, &comm));
    use(comm);
}

static void pair(void)
{
    covey_comm *first, *second;
    must(covey_group_begin());
    must(covey_comm_from_env(NULL, &first));
    must(covey_comm_from_env(NULL, &second));
    must(covey_group_end());
    use(first);
    use(second);
}

static void fork_twice(void)
{
    for (int joins = 0; joins < 2; joins++) {
        int status = -1;
        pid_t child = fork();
        if (child == 0 && joins)
            join();
        if (child == 0)
            exit(0);
        if (waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
            WEXITSTATUS(status) != joins)
            exit(2);
    }
}

#ifdef WITH_MPI
static void reduce(void)
{
    int one = 1, sum = 0;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("MPI counts %d\n", sum);
}
#endif

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 1; i < argc || i == 1; i++) {
        if (argc == 1 || strcmp(argv[i], "join") == 0)
            join();
        else if (strcmp(argv[i], "pair") == 0)
            pair();
        else if (strcmp(argv[i], "fork") == 0)
            fork_twice();
#ifdef WITH_MPI
        else if (strcmp(argv[i], "init") == 0)
            MPI_Init(NULL, NULL);
        else if (strcmp(argv[i], "reduce") == 0)
            reduce();
        else if (strcmp(argv[i], "finalize") == 0)
            MPI_Finalize();
#endif
        else
            return 2;
    }
    return 0;
}
