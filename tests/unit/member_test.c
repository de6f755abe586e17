/* Ranks that have met: their memory, the allgather, death and forks. */
#include "cast.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>

#include "member/segment.h"

static void share_areas(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    size_t bytes = member.area_bytes, page = (size_t)getpagesize();
    char *mine = member.areas + (size_t)spec.rank * bytes;
    unsigned char resident;
    REQUIRE(bytes == round_up(spec.area_bytes, page) && (uintptr_t)mine % page == 0);
    REQUIRE(mincore(mine, page, &resident) == 0 && !(resident & 1));
    REQUIRE(mine[0] == 0 && mine[bytes - 1] == 0);
    memset(mine, spec.rank + 1, bytes);
    gather_ranks(&member);
    for (int rank = 0; rank < spec.size; rank++) {
        REQUIRE(member.areas[(size_t)(rank + 1) * bytes - 1] == rank + 1);
        REQUIRE(member_shares_process(&member, rank) == (rank == spec.rank));
        REQUIRE(!member_is_dead(&member, rank));
    }
    member_leave(&member);
}

static void processes_share_untouched_areas(void **state)
{
    (void)state;
    const int sizes[] = {1, 2, 3, 33};
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        stage(sizes[i]);
        run_processes(share_areas);
    }
}

static void gather_many_lengths(struct member_spec spec)
{
    const size_t lengths[] = {0, 1, MAILBOX_BYTES, MAILBOX_BYTES + 1, 3, 100000};
    static _Thread_local unsigned char mine[100000];
    unsigned char *all = malloc(sizeof mine * (size_t)spec.size);
    struct member member;
    join(&member, &spec);
    for (size_t k = 0; k < LENGTH(lengths); k++) {
        size_t bytes = lengths[k];
        for (size_t i = 0; i < bytes; i++)
            mine[i] = (unsigned char)((i + k + (size_t)spec.rank * 7) % 251);
        REQUIRE(member_allgather(&member, bytes ? mine : NULL, bytes, all) == COVEY_OK);
        for (size_t i = 0; i < bytes * (size_t)spec.size; i++)
            REQUIRE(all[i] == (i % bytes + k + i / bytes * 7) % 251);
    }
    member_leave(&member);
    free(all);
}

static void allgather_takes_any_length(void **state)
{
    (void)state;
    stage(5);
    run_processes(gather_many_lengths);
    run_threads(gather_many_lengths, 0, 5);
}

static void gather_unequal_lengths(struct member_spec spec)
{
    struct member member;
    char all[16];
    join(&member, &spec);
    REQUIRE_ERROR(member_allgather(&member, "ab", 1 + (spec.rank == 1), all), COVEY_ERR_MISMATCH,
                  "do not match");
    member_leave(&member);
}

static void unequal_lengths_are_a_mismatch(void **state)
{
    (void)state;
    stage(3);
    run_processes(gather_unequal_lengths);
}

static void revisit(struct member_spec spec)
{
    for (int round = 0; round < 300; round++) {
        struct member_spec turn = spec;
        turn.rank = (spec.rank + round) % spec.size;
        visit(turn);
    }
}

static void a_venue_is_reused_and_nothing_leaks(void **state)
{
    (void)state;
    stage(4);
    int descriptors = count_descriptors();
    run_processes(revisit);
    run_threads(revisit, 0, 4);
    assert_int_equal(count_descriptors(), descriptors);
    assert_int_equal(count_segments(), 0);
}

static void all_threads(struct member_spec spec)
{
    set_descriptor_limit(1024);
    run_threads(visit, 0, spec.size);
}

static void visit_under_default_limit(struct member_spec spec)
{
    set_descriptor_limit(1024);
    visit(spec);
}

static void the_most_ranks_fit_the_default_descriptor_limit(void **state)
{
    (void)state;
    if (SANITIZED)
        skip_because("a sanitizer needs too much memory for 1024 ranks");
    stage(HOST_MAX_RANKS);
    run_processes(visit_under_default_limit);
    finish(start(all_threads, 0));
}

/* Ranks 0 and 1 are one process, and 2 and 3 another. Rank 3 leaves early. */
static void outlive_a_sibling(struct member_spec spec)
{
    struct member member;
    char *areas[4];
    join(&member, &spec);
    REQUIRE(count_segments() == 1);
    REQUIRE(member_allgather(&member, &member.areas, sizeof(char *), areas) == COVEY_OK);
    REQUIRE(areas[spec.rank ^ 1] == member.areas);
    if (spec.rank == 3)
        member_leave(&member);
    cue();
    await_cues(4);
    for (int rank = 0; rank < 4 && spec.rank != 3; rank++)
        REQUIRE(!member_is_dead(&member, rank) &&
                member_shares_process(&member, rank) == (rank / 2 == spec.rank / 2));
    cue();
    await_cues(8);
    member_leave(&member);
}

static void two_threads(struct member_spec spec)
{
    run_threads(outlive_a_sibling, spec.rank, 2);
}

static void threads_share_a_mapping_and_keep_their_locks(void **state)
{
    (void)state;
    stage(4);
    pid_t first = start(two_threads, 0), second = start(two_threads, 2);
    finish(first);
    finish(second);
}

static void idle(struct member_spec spec)
{
    (void)spec;
    prctl(PR_SET_PDEATHSIG, 0);
    cue();
    await_cues(5);
    _exit(0);
}

/* Rank 1 is alive and never comes. Rank 2 dies, is not reaped, and leaves a child behind. */
static void lose_a_rank(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    cue();
    if (spec.rank == 2) {
        start(idle, 0);
        await_cues(4);
        _exit(0);
    }
    if (spec.rank == 0) {
        REQUIRE_ERROR(member_allgather(&member, NULL, 0, NULL), COVEY_ERR_PEER_LOST, "has died");
        REQUIRE(strstr(covey_last_error(), "rank 2 (pid") != NULL);
        REQUIRE(member_is_dead(&member, 2) && !member_is_dead(&member, 1));
        cue();
    }
    await_cues(5);
    REQUIRE_ERROR(member_allgather(&member, NULL, 0, NULL), COVEY_ERR_PEER_LOST, "rank 2 (pid");
    member_leave(&member);
}

static void a_death_is_seen_despite_a_child(void **state)
{
    (void)state;
    stage(3);
    run_processes(lose_a_rank);
}

static void miss_a_leaver(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    if (spec.rank != 1) {
        REQUIRE_ERROR(member_allgather(&member, NULL, 0, NULL), COVEY_ERR_PEER_LOST, "has left");
        REQUIRE(strstr(covey_last_error(), "rank 1 (pid") && !member_is_dead(&member, 1));
    }
    member_leave(&member);
}

static void a_leaver_fails_those_who_need_it(void **state)
{
    (void)state;
    stage(3);
    run_processes(miss_a_leaver);
}

static void miss_an_absentee(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    member.timeout = 200 * MILLISECOND;
    if (spec.rank == 1)
        await_cues(1);
    REQUIRE_ERROR(member_allgather(&member, NULL, 0, NULL), COVEY_ERR_TIMEOUT, "200 ms: rank 1 (");
    cue();
    member_leave(&member);
}

static void an_absent_rank_is_named_at_the_deadline(void **state)
{
    (void)state;
    stage(2);
    run_processes(miss_an_absentee);
}

/* Rank 0 is frozen inside the allgather while rank 1 finishes it and dies, and rank 2 finds that.
 */
static void overtake(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    while (spec.rank > 0 && member.segment->seats[0].meeting < 2)
        nap(MILLISECOND);
    if (spec.rank == 1)
        kill(member.trace.records[0].pid, SIGSTOP);
    gather_ranks(&member);
    if (spec.rank == 1)
        _exit(0);
    REQUIRE_ERROR(member_allgather(&member, NULL, 0, NULL), COVEY_ERR_PEER_LOST, "rank 1 (pid");
    kill(member.trace.records[0].pid, SIGCONT);
    member_leave(&member);
}

static void a_later_death_does_not_fail_a_slow_rank(void **state)
{
    (void)state;
    stage(3);
    run_processes(overtake);
}

static struct member inherited;
static int descriptors_before;

static void hold_nothing(struct member_spec spec)
{
    (void)spec;
    REQUIRE(count_descriptors() == descriptors_before && count_segments() == 0);
    member_leave(&inherited);
    play.size = 1;
    visit(play);
}

static void fork_after_joining(struct member_spec spec)
{
    descriptors_before = count_descriptors();
    join(&inherited, &spec);
    REQUIRE(count_descriptors() == descriptors_before + 3); /* the service thread has two */
    REQUIRE(outcome(start(hold_nothing, 0)) == 0);
    gather_ranks(&inherited);
    REQUIRE(!inherited.trace.mine->left && !member_is_dead(&inherited, 1 - spec.rank));
    member_leave(&inherited);
}

static void a_child_inherits_nothing(void **state)
{
    (void)state;
    stage(2);
    run_processes(fork_after_joining);
}

static void join_the_parent(struct member_spec spec)
{
    struct member member;
    REQUIRE(count_descriptors() == descriptors_before && count_segments() == 0);
    join(&member, &spec);
    REQUIRE(!member_shares_process(&member, 0));
    gather_ranks(&member);
    _exit(0); /* the leak checker cannot see the stacks of the parent's other threads */
}

static void fork_while_joining(struct member_spec spec)
{
    struct actor first;
    descriptors_before = count_descriptors();
    start_thread(&first, visit, spec.rank);
    socket_close(reach_rank_0());
    REQUIRE(outcome(start(join_the_parent, 1)) == 0);
    pthread_join(first.thread, NULL);
}

static void a_child_forked_during_a_join_can_join_it(void **state)
{
    (void)state;
    if (UNDER_TSAN)
        skip_because("ThreadSanitizer lets the child of a process with threads start none");
    stage(2);
    finish(start(fork_while_joining, 0));
}

/* Allocates nothing, since a sanitizer's allocator may be locked in the child. */
static int count_low_descriptors(void)
{
    int count = 0;
    for (int fd = 0; fd < 64; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void revisit_and_cue(struct member_spec spec)
{
    revisit(spec);
    cue();
}

static void fork_without_pause(struct member_spec spec)
{
    struct actor actors[2] = {0};
    int before = count_low_descriptors();
    for (int rank = 0; rank < spec.size; rank++)
        start_thread(&actors[rank], revisit_and_cue, rank);
    do {
        pid_t pid = fork();
        if (pid == 0)
            syscall(SYS_exit_group, count_low_descriptors() != before);
        REQUIRE(outcome(pid) == 0);
    } while (*cue_counter < spec.size);
    for (int rank = 0; rank < spec.size; rank++)
        pthread_join(actors[rank].thread, NULL);
}

static void no_moment_of_a_join_leaks_into_a_child(void **state)
{
    (void)state;
    stage(2);
    finish(start(fork_without_pause, 0));
}

static volatile sig_atomic_t signalled;

static void note_signal(int number)
{
    signalled = number;
}

static void revisit_in_a_storm(struct member_spec spec)
{
    timer_t timer;
    struct timespec period = clock_timespec(200 * MICROSECOND);
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGUSR1};
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = note_signal}, NULL);
    REQUIRE(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    revisit(spec);
    timer_delete(timer);
    REQUIRE(signalled);
}

static void signals_do_no_harm(void **state)
{
    (void)state;
    stage(3);
    run_processes(revisit_in_a_storm);
}

#define NEW_NAMESPACES (CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWIPC)

static void try_namespaces(struct member_spec spec)
{
    (void)spec;
    _exit(unshare(NEW_NAMESPACES) != 0);
}

static void be_process_1(struct member_spec spec)
{
    struct member member;
    join(&member, &spec);
    REQUIRE(getpid() == 1 && !member_shares_process(&member, 1 - spec.rank));
    REQUIRE(spec.rank == 1 || !member_is_dead(&member, 1));
    gather_ranks(&member);
    if (spec.rank == 0)
        REQUIRE_ERROR(member_allgather(&member, NULL, 0, NULL), COVEY_ERR_PEER_LOST, "has died");
    _exit(0);
}

static void enter_namespaces(struct member_spec spec)
{
    REQUIRE(unshare(NEW_NAMESPACES) == 0);
    _exit(outcome(start(be_process_1, spec.rank)) != 0);
}

static void ranks_need_no_common_pid_namespace(void **state)
{
    (void)state;
    stage(2);
    if (outcome(start(try_namespaces, 0)) != 0)
        skip_because("this process may not make namespaces");
    run_processes(enter_namespaces);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(processes_share_untouched_areas),
        cmocka_unit_test(allgather_takes_any_length),
        cmocka_unit_test(unequal_lengths_are_a_mismatch),
        cmocka_unit_test(a_venue_is_reused_and_nothing_leaks),
        cmocka_unit_test(threads_share_a_mapping_and_keep_their_locks),
        cmocka_unit_test(a_death_is_seen_despite_a_child),
        cmocka_unit_test(a_leaver_fails_those_who_need_it),
        cmocka_unit_test(an_absent_rank_is_named_at_the_deadline),
        cmocka_unit_test(a_later_death_does_not_fail_a_slow_rank),
        cmocka_unit_test(a_child_inherits_nothing),
        cmocka_unit_test(a_child_forked_during_a_join_can_join_it),
        cmocka_unit_test(no_moment_of_a_join_leaks_into_a_child),
        cmocka_unit_test(signals_do_no_harm),
        cmocka_unit_test(ranks_need_no_common_pid_namespace),
        cmocka_unit_test(the_most_ranks_fit_the_default_descriptor_limit),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
