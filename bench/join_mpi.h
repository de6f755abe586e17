/* A communicator of MPI_COMM_WORLD's ranks. */
#ifndef BENCH_JOIN_MPI_H
#define BENCH_JOIN_MPI_H

#include <mpi.h>

#include "race.h"

static inline covey_comm *join_mpi(void)
{
    int rank, size;
    covey_id id;
    covey_comm *comm;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank == 0)
        must(covey_id_make(&id));
    MPI_Bcast(&id, sizeof id, MPI_BYTE, 0, MPI_COMM_WORLD);
    must(covey_comm_from_id(&id, rank, size, NULL, &comm));
    return comm;
}

#endif
