/* Who may ask a running job and how far the question gets; and what only such a job can show. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "why/asking.h"

enum { SEEN };
#define HEALTHY "the job is healthy"
#define NOBODY 65534

static void check_has(const struct answer *answer, const char *phrase)
{
    if (!strstr(answer->text, phrase))
        FAIL("the answer lacks \"%s\":\n%s", phrase, answer->text);
}

/* ---- Who may ask ---- */

static socklen_t find_own_booth(struct sockaddr_un *out)
{
    char wanted[64], line[512], *name = NULL;
    snprintf(wanted, sizeof wanted, "@covey.why.%d.%d.", (int)geteuid(), (int)getpid());
    FILE *sockets = fopen("/proc/net/unix", "re");
    while (sockets && !name && fgets(line, sizeof line, sockets))
        name = strstr(line, wanted);
    CHECK(name && fclose(sockets) == 0);
    size_t length = strcspn(name, "\n");
    *out = (struct sockaddr_un){AF_UNIX};
    memcpy(out->sun_path + 1, name + 1, length - 1);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
}

/* The question is a frame of type 1 with 48 bytes. */
static bool gets_an_answer(uid_t user)
{
    struct sockaddr_un booth;
    socklen_t length = find_own_booth(&booth);
    int status;
    pid_t child = fork();
    if (child == 0) {
        uint32_t question[14] = {1, 48};
        int fd = setuid(user) == 0 ? socket(AF_UNIX, SOCK_STREAM, 0) : -1;
        if (fd < 0 || connect(fd, (struct sockaddr *)&booth, length) != 0)
            _exit(2);
        send(fd, question, sizeof question, MSG_NOSIGNAL);
        _exit(recv(fd, question, 1, 0) == 1);
    }
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    if (WEXITSTATUS(status) == 2)
        check_skip("this process cannot become another user");
    return WEXITSTATUS(status);
}

static void ask_as_two_users(struct rank *self)
{
    CHECK(gets_an_answer(geteuid()));
    CHECK(!gets_an_answer(NOBODY));
    CHECK_OK(covey_barrier(self->comm, NULL));
}

TEST(another_user_gets_no_answer)
{
    JOB(2, ask_as_two_users);
}

static void ask_from_afar(struct rank *self)
{
    const char *question = "why --at " NETWORK_IPV4 "2:29600-29603";
    CHECK_OK(covey_barrier(self->comm, NULL));
    if (self->rank == 0) {
        struct answer answer = covey_says("COVEY_SECRET=sesame", "%s", question);
        CHECK(verdict_is(&answer, HEALTHY, "none of its 4 ranks"));
        answer = covey_says("COVEY_SECRET=wrong", "%s", question);
        CHECK_EQUAL(answer.status, 2);
        check_has(&answer, "its COVEY_SECRET is another");
        answer = covey_says("COVEY_SECRET=", "%s", question);
        check_has(&answer, "needs the job's COVEY_SECRET");
    }
    job_meet(self);
}

TEST(another_machine_needs_the_secret)
{
    JOB(4, ask_from_afar, .network = "2+2",
        .env = "COVEY_SECRET=sesame COVEY_WHY_PORTS=29600-29603");
}

static void open_ports_without_secret(UNUSED struct rank *self)
{
    covey_comm *comm;
    CHECK_STATUS(covey_comm_from_env(NULL, &comm), COVEY_ERR_ARGUMENT,
                 "COVEY_WHY_PORTS needs COVEY_SECRET");
}

TEST(ports_without_a_secret_are_refused)
{
    JOB(1, open_ports_without_secret, .bare = true, .env = "COVEY_WHY_PORTS=29600");
}

/* ---- The network's faults ---- */

static void crawl_on_one_rail(struct rank *self)
{
    enum { BYTES = 2 << 20 };
    char *blocks = check_alloc(3 * BYTES);
    network_shape_rail(0, 800);
    network_shape_rail(1, self->rank == 1 ? 30 : 800);
    for (int i = 0; i < 8; i++)
        CHECK_OK(covey_alltoall(self->comm, blocks, blocks, BYTES, COVEY_INT8, NULL));
    free(blocks);
    if (self->rank == 0)
        await_verdict("rank 1 (pid", "has a bad rail: eth1 to rank");
    job_meet(self);
    CHECK_OK(covey_dump(NULL));
    job_meet(self);
}

TEST(a_slow_rail_is_named)
{
    const char *folder = fresh_folder();
    JOB(3, crawl_on_one_rail, .network = "1+1+1 rails=2", .env = dumping_into(folder, ""));
    assert_verdict(folder, "rank 1 (pid", "is steadily slow, at");
}

static void lose_a_machine(struct rank *self)
{
    CHECK_OK(covey_barrier(self->comm, NULL));
    job_meet(self);
    for (int rail = 0; self->rank == 0 && rail < 2; rail++)
        network_cut_rail(2, rail);
    job_meet(self);
    CHECK(covey_barrier(self->comm, NULL) != COVEY_OK);
    if (self->rank == 0)
        await_verdict("rank 3 (pid", "is frozen or cut off");
    job_meet(self);
}

/* That rank's own dump blames another. */
TEST(the_larger_side_of_a_cut_is_believed)
{
    const char *folder = fresh_folder();
    JOB(4, lose_a_machine, .network = "2+1+1 rails=2 fallback",
        .env = dumping_into(folder, "COVEY_SILENCE=1s"));
    assert_verdict(folder, "rank 3 (pid", "is frozen or cut off");
}

/* ---- Before and after ---- */

static void *join(void *argument)
{
    struct rank *self = argument;
    CHECK_OK(covey_comm_from_id(&self->id, self->rank, self->size, NULL, &self->comm));
    return NULL;
}

static void come_late(struct rank *self)
{
    pthread_t joiner;
    job_await(self, SEEN, self->rank == 1);
    CHECK_EQUAL(pthread_create(&joiner, NULL, join, self), 0);
    if (self->rank == 0) {
        await_verdict("rank 1 has not come to make comm \"world\"", "for which 2 of 3 have waited");
        job_post(self, SEEN);
    }
    pthread_join(joiner, NULL);
}

TEST(a_rank_that_does_not_come_to_the_start_is_named)
{
    JOB(3, come_late, .bare = true, .threads = ALL_THREADS);
}

static void recover(struct rank *self)
{
    covey_comm *successor;
    job_meet(self);
    if (self->rank == 1)
        raise(SIGKILL);
    CHECK_STATUS(covey_barrier(self->comm, NULL), COVEY_ERR_PEER_LOST);
    CHECK_OK(covey_comm_shrink(self->comm, NULL, 0, NULL, &successor));
    CHECK_OK(covey_barrier(successor, NULL));
    if (self->rank == 0)
        await_verdict(HEALTHY, "none of its 3 ranks");
    CHECK_OK(covey_barrier(successor, NULL));
    job_leave(self);
    CHECK_OK(covey_comm_destroy(successor));
}

TEST(a_job_that_has_recovered_is_healthy_and_its_dumps_keep_the_story)
{
    const char *folder = fresh_folder();
    JOB(4, recover, .killed = 2, .env = dumping_into(folder, ""));
    assert_verdict(folder, "rank 1 (pid",
                   "has died, which failed barrier #1 on comm \"world\"; the job has gone on");
}

/* ---- The other commands ---- */

static void *look(void *argument)
{
    struct rank *self = argument;
    await_verdict("rank 1 (pid", "is absent");
    struct answer answer = covey_says("", "top --pid %d --interval 200ms", (int)getpid());
    check_has(&answer, "RANK  HOST");
    check_has(&answer, " 0%         -  after barrier #1 on comm \"world\"\n");
    check_has(&answer, " 100% ");
    check_has(&answer, "s  barrier #2 on comm \"world\"\n");
    answer = covey_says("", "trace --pid %d -o -", (int)getpid());
    check_has(&answer, "\"name\":\"barrier\",\"cat\":\"running\"");
    covey_says("", "why --pid %d --save %s", (int)getpid(), (const char *)self->argument);
    job_post(self, SEEN);
    return NULL;
}

static void be_looked_at(struct rank *self)
{
    pthread_t looker = {0};
    CHECK_OK(covey_barrier(self->comm, NULL));
    if (self->rank == 0)
        CHECK_EQUAL(pthread_create(&looker, NULL, look, self), 0);
    job_await(self, SEEN, self->rank == 1);
    CHECK_OK(covey_barrier(self->comm, NULL));
    if (self->rank == 0)
        pthread_join(looker, NULL);
}

TEST(top_trace_and_save_show_a_running_job)
{
    const char *folder = fresh_folder();
    JOB(3, be_looked_at, folder);
    assert_verdict(folder, "rank 1 (pid", "is absent");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(another_user_gets_no_answer),
        cmocka_unit_test(another_machine_needs_the_secret),
        cmocka_unit_test(ports_without_a_secret_are_refused),
        cmocka_unit_test(a_slow_rail_is_named),
        cmocka_unit_test(the_larger_side_of_a_cut_is_believed),
        cmocka_unit_test(a_rank_that_does_not_come_to_the_start_is_named),
        cmocka_unit_test(a_job_that_has_recovered_is_healthy_and_its_dumps_keep_the_story),
        cmocka_unit_test(top_trace_and_save_show_a_running_job),
    };
    return JOB_MAIN(tests, argc, argv);
}
