/* A rank that makes communicators in every way, and prints each address that it listens on. At the
 * end rank 0 runs its argument as a command, while all ranks still hold what they made. */
#include <covey.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The library's calls come here, so a socket that listens only for a moment shows too. */
int listen(int fd, int n)
{
    struct sockaddr_storage name = {0};
    socklen_t length = sizeof name;
    char host[NI_MAXHOST] = "unix";
    if (getsockname(fd, (struct sockaddr *)&name, &length) != 0 ||
        (name.ss_family != AF_UNIX && getnameinfo((struct sockaddr *)&name, length, host,
                                                  sizeof host, NULL, 0, NI_NUMERICHOST) != 0))
        abort();
    dprintf(STDOUT_FILENO, "listens on %s\n", host);
    return (int)syscall(SYS_listen, fd, n);
}

static void must(covey_status status)
{
    if (status == COVEY_OK)
        return;
    fprintf(stderr, "%s\n", covey_last_error());
    exit(EXIT_FAILURE);
}

int main(int argc, char **argv)
{
    covey_comm *comms[3];
    covey_id id;
    must(covey_comm_from_env(NULL, &comms[0]));
    int rank = covey_rank(comms[0]), failed = 0;
    must(covey_comm_split(comms[0], rank % 2, 0, NULL, &comms[1]));
    if (rank == 0)
        must(covey_id_make(&id));
    must(covey_broadcast(comms[0], &id, &id, sizeof id, COVEY_UINT8, 0, NULL));
    must(covey_comm_from_id(&id, rank, covey_size(comms[0]), NULL, &comms[2]));
    for (int i = 0; i < 3; i++)
        must(covey_barrier(comms[i], NULL));
    if (rank == 0 && argc > 1)
        failed = system(argv[1]);
    must(covey_barrier(comms[0], NULL));
    for (int i = 0; i < 3; i++)
        must(covey_comm_destroy(comms[i]));
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
