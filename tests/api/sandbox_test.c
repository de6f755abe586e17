/* What containers take away. Each test first proves that the thing is really gone. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/sweep.h"

/* Newer than some C libraries, and numbered alike on every architecture. */
enum { PIDFD_SEND_SIGNAL = 424, PIDFD_OPEN = 434, PIDFD_GETFD = 438, FUTEX_WAITV = 449 };

static void cover(const char *directory)
{
    network_unshare(CLONE_NEWNS);
    if (mount("tmpfs", directory, "tmpfs", 0, "size=64m") != 0)
        check_skip("cannot mount over %s: %s", directory, strerror(errno));
}

/* Rank 0 dawdles, so that the others sleep on requests of two communicators at once. */
static void sleep_on_two(struct rank *self)
{
    covey_comm *comms[2] = {self->comm};
    struct trial trials[2];
    CHECK_OK(covey_comm_split(self->comm, 0, 0, NULL, &comms[1]));
    for (enum manner manner = BLOCKING; manner <= NONBLOCKING; manner++) {
        sleep_ms(self->rank == 0 ? 30 : 0);
        CHECK_OK(covey_group_begin());
        for (int i = 0; i < 2; i++)
            BEGIN(&trials[i], comms[i], DO_ALLREDUCE, manner, .count = 100000);
        CHECK_OK(covey_group_end());
        for (int i = 0; i < 2; i++)
            trial_conclude(&trials[i]);
    }
    CHECK_OK(covey_comm_destroy(comms[1]));
}

/* The last rank ends without a word, which the others must notice. So do they all, since a leak
 * checker cannot work in here. */
static void workout(struct rank *self)
{
    const size_t counts[] = {3, 20000};
    sweep_counts(self->comm, counts, COUNT_OF(counts));
    sweep_ring(self->comm, 300000);
    RUN(self->comm, DO_ALLREDUCE, .count = SCALED(72 << 20, 8 << 20) / sizeof(float) / 4);
    sleep_on_two(self);
    job_meet(self);
    if (self->rank < self->size - 1)
        CHECK_STATUS(TRY(self->comm, DO_BARRIER), COVEY_ERR_PEER_LOST, "died");
    _exit(EXIT_SUCCESS);
}

static void shrink_shm(UNUSED struct rank *self)
{
    struct statvfs shm;
    cover("/dev/shm");
    CHECK(statvfs("/dev/shm", &shm) == 0 && shm.f_blocks * shm.f_frsize == 64 << 20);
}

TEST(with_64_mb_of_dev_shm)
{
    JOB(4, workout, .prepare = shrink_shm);
}

static void remove_shm(UNUSED struct rank *self)
{
    cover("/dev");
    CHECK(access("/dev/shm", F_OK) != 0);
}

TEST(without_dev_shm)
{
    JOB(3, workout, .prepare = remove_shm);
}

/* Only a child enters the new PID namespace; it takes over as the rank. */
static void isolate(UNUSED struct rank *self)
{
    int status;
    network_unshare(CLONE_NEWPID | CLONE_NEWIPC);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child > 0) {
        CHECK_EQUAL(waitpid(child, &status, 0), child);
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE);
    }
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    CHECK_EQUAL(getpid(), 1);
}

TEST(with_every_rank_as_pid_1_of_its_own_namespaces)
{
    JOB(3, workout, .prepare = isolate);
}

static void deny(unsigned call, unsigned error)
{
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(code), code}) != 0)
        check_skip("seccomp filters are not allowed here: %s", strerror(errno));
    CHECK(syscall(call, 0, 0, 0, 0, 0, 0) == -1 && errno == (int)error);
}

static void deny_all(struct rank *self)
{
    const unsigned calls[] = {SYS_process_vm_readv, SYS_process_vm_writev, PIDFD_OPEN,
                              PIDFD_GETFD,          PIDFD_SEND_SIGNAL,     FUTEX_WAITV};
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        deny(calls[i], self->rank % 2 ? ENOSYS : EPERM);
}

TEST(with_newer_system_calls_denied)
{
    JOB(3, workout, .prepare = deny_all);
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_64_mb_of_dev_shm),
        cmocka_unit_test(without_dev_shm),
        cmocka_unit_test(with_every_rank_as_pid_1_of_its_own_namespaces),
        cmocka_unit_test(with_newer_system_calls_denied),
    };
    return JOB_MAIN(tests, argc, argv);
}
