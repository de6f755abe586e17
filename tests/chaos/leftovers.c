#include "chaos/leftovers.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/tcp.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "support/check.h"

#define THREADS_END_WITHIN_MS 5000
#define MOST_DESCRIPTORS 1024

static int count_lines(const char *path, const char *phrase)
{
    int count = 0;
    FILE *file = fopen(path, "r");
    for (char line[512]; file && fgets(line, sizeof line, file);)
        count += strstr(line, phrase) != NULL;
    if (file)
        fclose(file);
    return count;
}

/* With a phrase, it counts the files' lines that have it. */
static int count_files(const char *pattern, const char *phrase)
{
    glob_t found;
    int count = 0;
    if (glob(pattern, GLOB_NOSORT, NULL, &found) != 0)
        return 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += phrase ? count_lines(found.gl_pathv[i], phrase) : 1;
    globfree(&found);
    return count;
}

/* A cut between the handshake and the caller's first words leaves such a socket. */
static bool is_connected_and_unused(int fd)
{
    enum { ESTABLISHED = 1 };
    struct tcp_info info = {0};
    return getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0 &&
           info.tcpi_state == ESTABLISHED && !info.tcpi_data_segs_in && !info.tcpi_data_segs_out;
}

/* When its endpoint closes, the provider `net` of libfabric 1.17 forgets a socket that it has
 * accepted but not yet read. Covey's own are all closed on exec. */
static int count_forgotten_calls(void)
{
    int count = 0;
    for (int fd = 3; getenv("COVEY_OFI_PROVIDER") && fd < MOST_DESCRIPTORS; fd++)
        count +=
            fcntl(fd, F_GETFD) == 0 &&
            (recv(fd, &(char){0}, 1, MSG_PEEK | MSG_DONTWAIT) >= 0 || is_connected_and_unused(fd));
    return count;
}

struct holdings holdings_count(void)
{
    return (struct holdings){count_files("/proc/self/fdinfo/*", NULL),
                             count_files("/proc/self/task/*/comm", "covey"),
                             count_lines("/proc/self/maps", "memfd:")};
}

void holdings_check(const struct holdings *before)
{
    for (int64_t deadline = now_ms() + THREADS_END_WITHIN_MS;; sleep_ms(5)) {
        struct holdings now = holdings_count();
        if (now.descriptors > before->descriptors)
            now.descriptors -= count_forgotten_calls();
        if (memcmp(&now, before, sizeof now) == 0)
            return;
        if (now_ms() > deadline)
            FAIL("left behind: %d descriptors, %d threads and %d mappings of a memfd",
                 now.descriptors - before->descriptors, now.threads - before->threads,
                 now.memfds - before->memfds);
    }
}

void leftovers_check_machine(void)
{
    static const char listening[] = ":0000 0A ";
    CHECK_EQUAL(count_lines("/proc/self/net/unix", " @"), 0);
    CHECK_EQUAL(count_lines("/proc/self/net/tcp", listening), 0);
    CHECK_EQUAL(count_lines("/proc/self/net/tcp6", listening), 0);
    CHECK_EQUAL(count_files("/dev/shm/*", NULL), 0);
}
