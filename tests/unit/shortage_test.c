/* A rank whose machine refuses it something during a join reports that, and not what the others
 * make of it. The trials of tests/faults meet these orders of events only by chance. */
#include "cast.h"

#include <errno.h>

#include "base/error.h"
#include "member/desk/tree.h"
#include "member/lobby.h"

static bool lacks_randomness;

ssize_t __real_getrandom(void *out, size_t bytes, unsigned flags);
ssize_t __wrap_getrandom(void *out, size_t bytes, unsigned flags);

ssize_t __wrap_getrandom(void *out, size_t bytes, unsigned flags)
{
    if (!lacks_randomness)
        return __real_getrandom(out, bytes, flags);
    errno = EIO;
    return -1;
}

static void a_guest_without_a_challenge_is_hung_up_on(void **state)
{
    (void)state;
    static struct lobby lobby;
    char packet[AUTH_BYTES];
    stage(2);
    assert_int_equal(lobby_open(&lobby, 0, play.venue.name, FOREVER), COVEY_OK);
    int socket = reach_rank_0();
    lacks_randomness = true;
    covey_status status = lobby_wait(&lobby, clock_now() + 30 * SECOND);
    lacks_randomness = false;
    assert_int_equal(status, COVEY_ERR_SYSTEM);
    assert_non_null(strstr(covey_last_error(), "cannot get random bytes"));
    lobby_close(&lobby);
    assert_int_equal(recv(socket, packet, sizeof packet, MSG_DONTWAIT), 0);
    socket_close(socket);
}

/* What rank 1 reports if it has complained with `own`, and the desk then answers with `verdict`. */
static struct failure outcome_after(covey_status own, covey_status verdict)
{
    const struct member_spec spec = {.rank = 1, .size = 4};
    const struct failure word = failure_make(verdict, 0, "the desk's word");
    struct enrolment e = {
        .spec = &spec, .mine = {.rank = 1, .host = "here"}, .changed = PTHREAD_COND_INITIALIZER};
    tree_complain_of_own(&e, error_set(own, "its own word"));
    assert_false(e.failed);
    tree_fail_by(&e, &word);
    assert_true(e.failed);
    return e.failure;
}

static void only_a_shortage_stands_against_a_verdict_and_only_against_a_loss(void **state)
{
    (void)state;
    const struct {
        covey_status own, verdict;
        bool stands;
    } cases[] = {
        {COVEY_ERR_SYSTEM, COVEY_ERR_PEER_LOST, true},
        {COVEY_ERR_NO_MEMORY, COVEY_ERR_PEER_LOST, true},
        {COVEY_ERR_SYSTEM, COVEY_ERR_MISMATCH, false},
        {COVEY_ERR_TIMEOUT, COVEY_ERR_PEER_LOST, false},
        {COVEY_ERR_PEER_LOST, COVEY_ERR_PEER_LOST, false},
        {COVEY_OK, COVEY_ERR_PEER_LOST, false},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        struct failure got = outcome_after(cases[i].own, cases[i].verdict);
        assert_int_equal(got.status, cases[i].stands ? cases[i].own : cases[i].verdict);
        assert_string_equal(got.cause,
                            cases[i].stands ? "rank 1 on here: its own word" : "the desk's word");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_guest_without_a_challenge_is_hung_up_on),
        cmocka_unit_test(only_a_shortage_stands_against_a_verdict_and_only_against_a_loss),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
