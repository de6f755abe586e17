/* Passing the id through PMIx, as mpirun and `srun --mpi=pmix` serve it: put, fence, get. That is
 * how MPI itself starts, and the only exchange that all servers have.
 *
 * The library is loaded on first need. It counts its users, so an MPI in the same process may start
 * and end before or after us. Its calls have no deadlines, so they run on a
 * thread that can be left behind. A fence cannot be taken back, so after one has failed this
 * process makes no other. */
#ifndef START_PMIX_H
#define START_PMIX_H

#include "start/start.h"

/* One thread at a time. Unless `failure` is COVEY_OK, rank 0 only publishes the last error. */
covey_status pmix_meet(struct start *start, struct patience *patience, covey_status failure);

#endif
