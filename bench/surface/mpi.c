/* Any MPI as the peer. MPI_BFLOAT16_HANDLE is its own type for bfloat16, if it has one. */
#include <string.h>

#include "bfloat16.h"
#include "join_mpi.h"
#include "surface.h"

const bool peer_is_bare = false;
static MPI_Datatype narrow_type;
static MPI_Op narrow_sum;

/* NOLINTNEXTLINE(readability-non-const-parameter): MPI gives the type */
static void add_narrow(void *from, void *to, int *count, MPI_Datatype *type)
{
    (void)type;
    bfloat16_sum(to, to, from, (size_t)*count);
}

covey_comm *peer_start(int *argc, char ***argv)
{
    MPI_Init(argc, argv);
    narrow_type = MPI_UINT16_T;
    MPI_Op_create(add_narrow, true, &narrow_sum);
#ifdef MPI_BFLOAT16_HANDLE
    narrow_type = (MPI_Datatype)MPI_BFLOAT16_HANDLE;
    MPI_Op_free(&narrow_sum);
    narrow_sum = MPI_SUM;
#endif
    return join_mpi();
}

const char *peer_version(void)
{
    static char version[MPI_MAX_LIBRARY_VERSION_STRING];
    MPI_Get_library_version(version, &(int){0});
    version[strcspn(version, ",\n")] = '\0';
    return version;
}

void peer_call(const struct cell *c)
{
    MPI_Datatype type = c->dtype == COVEY_BFLOAT16 ? narrow_type : MPI_FLOAT;
    MPI_Op sum = c->dtype == COVEY_BFLOAT16 ? narrow_sum : MPI_SUM;
    MPI_Comm world = MPI_COMM_WORLD;
    int count = (int)c->count;
    switch (c->operation) {
    case ALLREDUCE:
        MPI_Allreduce(c->input, c->output, count, type, sum, world);
        break;
    case REDUCE_SCATTER:
        MPI_Reduce_scatter_block(c->input, c->output, count, type, sum, world);
        break;
    case ALLGATHER:
        MPI_Allgather(c->input, count, type, c->output, count, type, world);
        break;
    case ALLTOALL:
        MPI_Alltoall(c->input, count, type, c->output, count, type, world);
        break;
    case BROADCAST:
        MPI_Bcast(c->output, count, type, c->root, world);
        break;
    case BARRIER:
        MPI_Barrier(world);
        break;
    case MESSAGE:
        if (c->root == c->rank)
            MPI_Send(c->input, count, type, c->rank ^ 1, 0, world);
        else
            MPI_Recv(c->output, count, type, c->root, 0, world, MPI_STATUS_IGNORE);
        break;
    }
}

void peer_end(void)
{
    MPI_Finalize();
}
