/* A program for NCCL, on host memory. One thread drives two ranks, and prints their sums. */
#include <stdio.h>

#include "nccl/abi.h"

int main(void)
{
    ncclUniqueId id;
    ncclComm_t comms[2];
    int sums[2] = {20, 22};

    bool failed = ncclGetUniqueId(&id) || ncclGroupStart();
    for (int rank = 0; rank < 2; rank++)
        failed = failed || ncclCommInitRank(&comms[rank], 2, id, rank);
    failed = failed || ncclGroupEnd() || ncclGroupStart();
    for (int rank = 0; rank < 2; rank++)
        failed = failed ||
                 ncclAllReduce(&sums[rank], &sums[rank], 1, ncclInt32, ncclSum, comms[rank], NULL);
    failed = failed || ncclGroupEnd() || ncclCommDestroy(comms[0]) || ncclCommDestroy(comms[1]);

    printf("%d %d\n", sums[0], sums[1]);
    return failed;
}
