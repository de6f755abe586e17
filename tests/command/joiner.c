/* Makes a communicator from the environment, waits for the other ranks and leaves, so that a shell
 * script can play a rank that has joined its job. */
#include <covey.h>
#include <stdio.h>

int main(void)
{
    covey_comm *comm;
    if (covey_comm_from_env(NULL, &comm) != COVEY_OK || covey_barrier(comm, NULL) != COVEY_OK) {
        fprintf(stderr, "%s\n", covey_last_error());
        return 1;
    }
    return covey_comm_destroy(comm) != COVEY_OK;
}
