/* Joins that go wrong, and joins that must go right among strangers. */
#include "cast.h"

#include <sys/syscall.h>

#include "member/join.h"
#include "member/lobby.h"

/* What `fail_to_join` expects. It is set before the ranks start. */
static covey_status expected_status;
static const char *expected_words;

static void expect(covey_status status, const char *words)
{
    expected_status = status;
    expected_words = words;
}

static void fail_to_join(struct member_spec spec)
{
    struct member member;
    int descriptors = count_descriptors();
    REQUIRE_ERROR(member_join(&member, &spec), expected_status, expected_words);
    REQUIRE(strncmp(covey_last_error(), "comm \"test\": ", 13) == 0);
    REQUIRE(count_descriptors() == descriptors && count_segments() == 0);
    member_leave(&member);
}

/* Only a rank that has its seat sleeps on a futex with its segment mapped. */
static bool is_seated(pid_t pid)
{
    char path[64];
    long call = -1;
    snprintf(path, sizeof path, "/proc/%d/syscall", (int)pid);
    bool mapped = count_segments_of(pid) == 1;
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    if (fgets(path, sizeof path, file))
        call = strtol(path, NULL, 10);
    fclose(file);
    return mapped && call == SYS_futex;
}

static pid_t start_and_await_seat(part *body, int rank)
{
    pid_t pid = start(body, rank);
    for (int tries = 0; !is_seated(pid); tries++) {
        assert_true(tries < 30000);
        nap(MILLISECOND);
    }
    return pid;
}

static void bad_ranks_and_sizes_are_refused(void **state)
{
    (void)state;
    const int cases[][2] = {{0, 0}, {0, -1}, {0, HOST_MAX_RANKS + 1}, {-1, 2}, {2, 2}};
    struct member member;
    for (size_t i = 0; i < LENGTH(cases); i++) {
        stage(cases[i][1]);
        play.rank = cases[i][0];
        assert_int_equal(member_join(&member, &play), COVEY_ERR_ARGUMENT);
    }
    stage(1);
    play.area_bytes = SIZE_MAX;
    assert_int_equal(member_join(&member, &play), COVEY_ERR_ARGUMENT);
}

static void a_wrong_secret_fails_that_rank_alone(void **state)
{
    (void)state;
    stage(2);
    pid_t first = start(visit, 0);
    expect(COVEY_ERR_MISMATCH, "rank 1 has another secret");
    play.venue.key[31] ^= 1;
    finish(start(fail_to_join, 1));
    play.venue.key[31] ^= 1;
    finish(start(visit, 1));
    finish(first);
}

static void strangers_do_no_harm(void **state)
{
    (void)state;
    static const char request[] = "GET / HTTP/1.1\r\n\r\n";
    static char noise[50000];
    int sockets[4 * LOBBY_GUESTS];
    stage(2);
    pid_t first = start(visit, 0);
    assert_int_equal(auth_random(noise, sizeof noise), COVEY_OK);
    for (size_t i = 0; i < LENGTH(sockets); i++)
        sockets[i] = reach_rank_0();
    const int *latest = &sockets[LENGTH(sockets) - 5];
    socket_send(latest[0], request, sizeof request, -1);
    socket_send(latest[1], noise, sizeof noise, -1);
    socket_send(latest[2], noise, sizeof(struct join_knock), -1);
    socket_send(latest[3], noise, 0, -1);
    socket_send(latest[4], noise, 1, sockets[0]);
    finish(start(visit, 1));
    finish(first);
    for (size_t i = 0; i < LENGTH(sockets); i++)
        socket_close(sockets[i]);
}

static void receive(int socket, void *packet, size_t bytes)
{
    assert_true(socket_wait(socket, clock_now() + 30 * SECOND));
    assert_int_equal(socket_receive(socket, packet, bytes), bytes);
}

/* Plays rank 1 by hand, up to the point where it would send `knock`. */
static int prepare_knock(struct join_knock *knock, uint32_t version)
{
    struct auth_nonces nonces = {0};
    int socket = reach_rank_0();
    receive(socket, nonces.listener, AUTH_BYTES);
    *knock = (struct join_knock){.hello = {.version = version, .pid = 7, .thread = 7, .rank = 1}};
    knock->hello.size = play.size;
    knock->hello.area_bytes = round_up(play.area_bytes, (size_t)getpagesize());
    assert_int_equal(auth_sign(play.venue.key, AUTH_CALLER, &nonces, &knock->hello,
                               sizeof knock->hello, knock->proof),
                     COVEY_OK);
    return socket;
}

static struct join_answer knock_and_hang_up(int socket, const struct join_knock *knock)
{
    struct join_answer answer;
    assert_true(socket_send(socket, knock, sizeof *knock, -1));
    receive(socket, &answer, sizeof answer);
    socket_close(socket);
    return answer;
}

static void a_replayed_or_altered_knock_is_turned_away(void **state)
{
    (void)state;
    struct join_knock recorded, altered;
    const struct join_answer zeroes = {0};
    stage(2);
    pid_t first = start(visit, 0);
    socket_close(prepare_knock(&recorded, JOIN_VERSION));
    struct join_answer answer = knock_and_hang_up(prepare_knock(&altered, JOIN_VERSION), &recorded);
    assert_memory_equal(&answer, &zeroes, sizeof answer);
    int socket = prepare_knock(&altered, JOIN_VERSION);
    altered.hello.size++;
    answer = knock_and_hang_up(socket, &altered);
    assert_memory_equal(&answer, &zeroes, sizeof answer);
    finish(start(visit, 1));
    finish(first);
}

static void another_version_is_named(void **state)
{
    (void)state;
    struct join_knock knock;
    stage(2);
    expect(COVEY_ERR_MISMATCH, "rank 1 speaks protocol version 99");
    pid_t first = start(fail_to_join, 0);
    struct join_answer answer = knock_and_hang_up(prepare_knock(&knock, 99), &knock);
    assert_int_equal(answer.verdict.status, COVEY_ERR_MISMATCH);
    assert_non_null(strstr(answer.verdict.cause, expected_words));
    finish(first);
}

static void a_rank_that_dies_before_its_seat_is_named(void **state)
{
    (void)state;
    struct join_knock knock;
    stage(2);
    expect(COVEY_ERR_PEER_LOST, "rank 1 (pid 7) has died");
    pid_t first = start(fail_to_join, 0);
    struct join_answer answer = knock_and_hang_up(prepare_knock(&knock, JOIN_VERSION), &knock);
    assert_int_equal(answer.verdict.status, COVEY_OK);
    finish(first);
}

static void a_rank_that_dies_in_its_seat_is_named(void **state)
{
    (void)state;
    stage(4);
    expect(COVEY_ERR_PEER_LOST, "rank 2 (pid");
    pid_t first = start(fail_to_join, 0), second = start(fail_to_join, 1);
    end(start_and_await_seat(visit, 2));
    finish(first);
    finish(second);
}

static covey_status see_a_loss(struct lookout *lookout)
{
    (void)lookout;
    cue();
    return patience_report_loss(2, 1);
}

/* The first look fails the join, and the second ends the wait for ranks that are yet to be told. */
static void rank_0_does_not_stay_to_tell_what_all_will_learn(void **state)
{
    (void)state;
    static struct lookout lookout = {.check = see_a_loss};
    stage(3);
    play.lookout = &lookout;
    play.all_look_out = true;
    expect(COVEY_ERR_PEER_LOST, "rank 2");
    finish(start(fail_to_join, 0));
    assert_int_equal(*cue_counter, 2);
}

static void the_death_of_rank_0_is_named(void **state)
{
    (void)state;
    stage(3);
    expect(COVEY_ERR_PEER_LOST, "rank 0 (pid");
    pid_t victim = start(visit, 0), second = start_and_await_seat(fail_to_join, 1);
    end(victim);
    finish(second);
}

/* Plays rank 0 by hand, up to the point where it would answer. */
static int hear_knock(int listener)
{
    struct join_knock knock = {0};
    assert_true(socket_wait(listener, clock_now() + 30 * SECOND));
    int socket = socket_accept(listener);
    assert_true(socket_send(socket, knock.nonce, AUTH_BYTES, -1));
    receive(socket, &knock, sizeof knock);
    return socket;
}

static void silence_after_a_knock_is_a_death(void **state)
{
    (void)state;
    stage(2);
    expect(COVEY_ERR_PEER_LOST, "rank 0 has died");
    int listener = socket_listen(play.venue.name);
    pid_t second = start(fail_to_join, 1);
    socket_close(hear_knock(listener));
    finish(second);
    socket_close(listener);
}

static void a_rank_outlasts_the_previous_listener(void **state)
{
    (void)state;
    stage(2);
    int listener = socket_listen(play.venue.name);
    pid_t second = start(visit, 1);
    guest_put_off(&(struct guest){.socket = hear_knock(listener)});
    assert_true(socket_wait(listener, clock_now() + 30 * SECOND));
    socket_close(listener);
    finish(start(visit, 0));
    finish(second);
}

static void an_address_in_use_is_named(void **state)
{
    (void)state;
    stage(2);
    int listener = socket_listen(play.venue.name);
    expect(COVEY_ERR_SYSTEM, "the address is in use");
    finish(start(fail_to_join, 0));
    play.size = 1;
    finish(start(visit, 0));
    socket_close(listener);
}

static void claim_a_taken_rank(struct member_spec spec)
{
    spec.rank = spec.rank == 3 ? 2 : spec.rank;
    fail_to_join(spec);
}

static void a_duplicate_rank_fails_all(void **state)
{
    (void)state;
    stage(4);
    expect(COVEY_ERR_MISMATCH, "claim to be rank 2");
    run_processes(claim_a_taken_rank);
}

/* Rank 2 starts only once rank 1 has failed. Then all try again, and agree. */
static void disagree_on_the_size(struct member_spec spec)
{
    struct member_spec wrong = spec;
    wrong.size += spec.rank == 1;
    if (spec.rank == 2)
        await_cues(1);
    fail_to_join(wrong);
    cue();
    visit(spec);
}

static void unequal_sizes_fail_all_and_the_venue_recovers(void **state)
{
    (void)state;
    stage(3);
    expect(COVEY_ERR_MISMATCH, "has size 4, but rank 0 has size 3");
    run_processes(disagree_on_the_size);
}

static void disagree_on_the_area(struct member_spec spec)
{
    spec.area_bytes = MIB << spec.rank;
    fail_to_join(spec);
}

static void unequal_areas_fail_all(void **state)
{
    (void)state;
    stage(2);
    expect(COVEY_ERR_MISMATCH, "rank 1 wants 2097152 bytes");
    run_processes(disagree_on_the_area);
}

static void fail_with_a_warning(struct member_spec spec)
{
    char logged[512] = "";
    int log = memfd_create("log", 0), terminal = dup(STDERR_FILENO);
    struct member member;
    dup2(log, STDERR_FILENO);
    spec.warn_after = spec.timeout * 3 / 4;
    covey_status status = member_join(&member, &spec);
    dup2(terminal, STDERR_FILENO);
    REQUIRE_ERROR(status, COVEY_ERR_TIMEOUT, expected_words);
    REQUIRE(pread(log, logged, sizeof logged - 1, 0) > 0 && strstr(logged, expected_words));
    REQUIRE(strchr(logged, '\n') == strrchr(logged, '\n'));
}

/* Whichever rank runs out of time first, the other learns the same. */
static void missing_ranks_are_named_on_every_rank(void **state)
{
    (void)state;
    expect(COVEY_ERR_TIMEOUT, ": rank 1, rank 3 have not arrived");
    for (int hasty = 0; hasty <= 2; hasty += 2) {
        stage(4);
        pid_t patient = start(fail_to_join, 2 - hasty);
        play.timeout = SECOND;
        finish(start(fail_with_a_warning, hasty));
        finish(patient);
    }
}

static void long_lists_and_rank_0_are_named_too(void **state)
{
    (void)state;
    stage(HOST_MAX_RANKS);
    play.timeout = 400 * MILLISECOND;
    expect(COVEY_ERR_TIMEOUT, "rank 16 and 1007 more have not arrived");
    finish(start(fail_to_join, 0));
    expect(COVEY_ERR_TIMEOUT, "rank 0 has not arrived");
    finish(start(fail_with_a_warning, 1));
    int listener = socket_listen(play.venue.name);
    expect(COVEY_ERR_TIMEOUT, "rank 0 does not answer");
    finish(start(fail_to_join, 1));
    socket_close(listener);
}

static int spare_descriptors;

static void run_out_of_descriptors(struct member_spec spec)
{
    struct member member;
    int last[8];
    set_descriptor_limit(64);
    for (int i = 0; i < spare_descriptors; i++)
        last[i] = dup(STDERR_FILENO);
    while (dup(STDERR_FILENO) >= 0)
        continue;
    for (int i = 0; i < spare_descriptors; i++)
        close(last[i]);
    covey_status status = member_join(&member, &spec);
    set_descriptor_limit(128);
    REQUIRE(status == expected_status && strstr(covey_last_error(), expected_words));
    member_leave(&member);
}

/* Rank 0 needs five descriptors, and the others three. */
static void too_few_descriptors_are_named(void **state)
{
    (void)state;
    stage(2);
    expect(COVEY_ERR_SYSTEM, "ulimit -n");
    for (spare_descriptors = 0; spare_descriptors < 4; spare_descriptors++)
        finish(start(run_out_of_descriptors, 0));
    pid_t first = start(run_out_of_descriptors, 0);
    socket_close(reach_rank_0());
    finish(first);
    spare_descriptors = 0;
    finish(start(run_out_of_descriptors, 1));
    spare_descriptors = 1;
    pid_t second = start(run_out_of_descriptors, 1);
    expect(COVEY_ERR_PEER_LOST, "rank 1 (pid");
    finish(start(fail_to_join, 0));
    finish(second);
}

static void five_descriptors_serve_any_number(void **state)
{
    (void)state;
    stage(12);
    expect(COVEY_OK, "");
    spare_descriptors = 5;
    run_processes(run_out_of_descriptors);
}

static void meet_the_file_limit(struct member_spec spec)
{
    struct member member;
    spec.area_bytes = 2048 * MIB;
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024 * MIB, 1024 * MIB});
    REQUIRE_ERROR(member_join(&member, &spec), COVEY_ERR_SYSTEM, "ulimit -f");
}

static void join_without_standard_output(struct member_spec spec)
{
    struct member member;
    close(STDOUT_FILENO);
    join(&member, &spec);
    REQUIRE(write(STDOUT_FILENO, "stray", 5) < 0);
    member_leave(&member);
}

static void odd_surroundings_do_no_harm(void **state)
{
    (void)state;
    stage(2);
    finish(start(meet_the_file_limit, 0));
    run_processes(join_without_standard_output);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_ranks_and_sizes_are_refused),
        cmocka_unit_test(a_wrong_secret_fails_that_rank_alone),
        cmocka_unit_test(strangers_do_no_harm),
        cmocka_unit_test(a_replayed_or_altered_knock_is_turned_away),
        cmocka_unit_test(another_version_is_named),
        cmocka_unit_test(a_rank_that_dies_before_its_seat_is_named),
        cmocka_unit_test(a_rank_that_dies_in_its_seat_is_named),
        cmocka_unit_test(rank_0_does_not_stay_to_tell_what_all_will_learn),
        cmocka_unit_test(the_death_of_rank_0_is_named),
        cmocka_unit_test(silence_after_a_knock_is_a_death),
        cmocka_unit_test(a_rank_outlasts_the_previous_listener),
        cmocka_unit_test(an_address_in_use_is_named),
        cmocka_unit_test(a_duplicate_rank_fails_all),
        cmocka_unit_test(unequal_sizes_fail_all_and_the_venue_recovers),
        cmocka_unit_test(unequal_areas_fail_all),
        cmocka_unit_test(missing_ranks_are_named_on_every_rank),
        cmocka_unit_test(long_lists_and_rank_0_are_named_too),
        cmocka_unit_test(too_few_descriptors_are_named),
        cmocka_unit_test(five_descriptors_serve_any_number),
        cmocka_unit_test(odd_surroundings_do_no_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
