/* MPI's rank in a trial. It can go on only where the library has the ULFM extension. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "board.h"

#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

static MPI_Comm comm;

static const char *text_of(int code)
{
    static char text[MPI_MAX_ERROR_STRING];
    if (code == MPI_SUCCESS)
        return NULL;
    MPI_Error_string(code, text, &(int){0});
    return text;
}

static const char *allreduce(const float *input, float *output)
{
    return text_of(MPI_Allreduce(input, output, COUNT, MPI_FLOAT, MPI_SUM, comm));
}

#ifdef OMPI_HAVE_MPI_EXT_FTMPI
static const char *recover(int victim)
{
    (void)victim;
    MPIX_Comm_revoke(comm);
    return text_of(MPIX_Comm_shrink(comm, &comm));
}

static const struct subject subject = {allreduce, recover};
#else
static const struct subject subject = {allreduce, NULL};
#endif

int main(int argc, char **argv)
{
    if (argc > 1 && strcmp(argv[1], "--can-shrink") == 0)
        return !subject.recover;
    int rank, size;
    signal(SIGPIPE, SIG_IGN); /* or a write to the victim can kill a survivor */
    MPI_Init(&argc, &argv);
    comm = MPI_COMM_WORLD;
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_size(comm, &size);
    board_play(&subject, rank, size);
}
