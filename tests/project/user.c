/* A user's program, in what C11 and C++17 have in common. */
#include <covey.h>

#include <stdio.h>

/* The library has a function of this name too. */
int text_add(int a, int b);
int text_add(int a, int b)
{
    return a + b;
}

int main(void)
{
    covey_config config = COVEY_CONFIG_INIT;
    covey_opts opts = COVEY_OPTS_INIT;
    covey_comm *comm = NULL;
    int sum = text_add(20, 1);
    if (covey_comm_from_env(&config, &comm) != COVEY_OK ||
        covey_allreduce(comm, &sum, &sum, 1, COVEY_INT32, COVEY_SUM, &opts) != COVEY_OK) {
        puts(covey_last_error());
        return 1;
    }
    printf("%d\n", sum);
    return covey_comm_destroy(comm) != COVEY_OK;
}
