/* Allreduce on a window beside the same on private buffers.
 *
 *     covey run -n 8 --bind -- window_allreduce [bytes ...]
 */
#include <stdio.h>

#include "race.h"

static covey_comm *comm;
static covey_window *window;

static void on_window(const float *input, float *output, size_t count)
{
    must(covey_allreduce(comm, input, output, count, COVEY_FLOAT32, COVEY_SUM,
                         COVEY_OPTS(.window = window)));
}

static void in_private(const float *input, float *output, size_t count)
{
    must(covey_allreduce(comm, input, output, count, COVEY_FLOAT32, COVEY_SUM, NULL));
}

int main(int argc, char **argv)
{
    static char *usual[] = {"65536", "1048576", "4194304", "16777216", "134217728", NULL};
    must(covey_comm_from_env(NULL, &comm));
    must(covey_comm_supports(comm, COVEY_WINDOW_COLLECTIVES));
    if (covey_rank(comm) == 0)
        race_heading("window, us", "private, us");
    for (char **size = argc > 1 ? argv + 1 : usual; *size; size++) {
        size_t bytes = bytes_from(*size);
        void *part;
        must(covey_window_alloc(comm, 2 * bytes, &window));
        must(covey_window_pointer(window, covey_rank(comm), &part));
        struct race_result result =
            race(comm, (struct contender[]){{"window", on_window, part}, {"private", in_private}},
                 bytes);
        must(covey_window_free(window));
        if (covey_rank(comm) == 0)
            race_row(*size, result);
    }
    must(covey_comm_destroy(comm));
    return 0;
}
