#include "run/children.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool child_exists(idtype_t kind, pid_t pid)
{
    siginfo_t unused;
    return waitid(kind, (id_t)pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool children_exist(void)
{
    return child_exists(P_ALL, 0);
}

static bool is_among(pid_t pid, const pid_t *pids, int count)
{
    for (int i = 0; i < count; i++)
        if (pids[i] == pid)
            return true;
    return false;
}

/* /proc only suggests ids, since it may show another PID namespace. waitid decides. */
int children_signal(int number, const pid_t *spared, int spared_count)
{
    DIR *processes = opendir("/proc");
    if (!processes)
        return 0;
    int count = 0;
    for (struct dirent *entry; (entry = readdir(processes));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && child_exists(P_PID, pid) && !is_among(pid, spared, spared_count))
            count += kill(pid, number) == 0;
    }
    closedir(processes);
    return count;
}

pid_t children_fork(void)
{
    pid_t parent = getpid(), child = fork();
    if (child != 0)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent)
        _exit(EXIT_FAILURE);
    return 0;
}
