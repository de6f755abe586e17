/* Covey's rank in a trial. The survivors find out by themselves who is lost. */
#include <covey.h>
#include <err.h>

#include "board.h"

static covey_comm *comm;

static const char *text_of(covey_status status)
{
    return status == COVEY_OK ? NULL : covey_last_error();
}

static const char *allreduce(const float *input, float *output)
{
    return text_of(covey_allreduce(comm, input, output, COUNT, COVEY_FLOAT32, COVEY_SUM, NULL));
}

static const char *recover(int victim)
{
    (void)victim;
    covey_comm *failed = comm;
    const char *error = text_of(covey_comm_shrink(failed, NULL, 0, NULL, &comm));
    return error ? error : text_of(covey_comm_destroy(failed));
}

int main(void)
{
    if (covey_comm_from_env(NULL, &comm) != COVEY_OK)
        errx(1, "%s", covey_last_error());
    board_play(&(struct subject){allreduce, recover}, covey_rank(comm), covey_size(comm));
}
