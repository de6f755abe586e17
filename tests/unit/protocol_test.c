/* What travels over TCP before and beside the data: handshakes, frames and versions. All of it runs
 * on loopback. */
#include "cast.h"

#include <openssl/crypto.h>

#include "member/desk/desk.h"
#include "member/frames.h"
#include "net/greet.h"
#include "net/interfaces.h"

static const unsigned char key[AUTH_BYTES] = {1}, other_key[AUTH_BYTES] = {2};

static enum hearing deliver(struct handshake *to, enum auth_role role,
                            const struct greeting *packet)
{
    to->heard = *packet;
    return handshake_hear(to, role, sizeof *packet);
}

/* A whole handshake, with its four packets as an eavesdropper would keep them. */
static void shake_hands(struct greeting packets[4])
{
    struct handshake sides[] = {{.key = key}, {.key = key}};
    for (int i = 0; i < 4; i++) {
        enum auth_role role = AUTH_OPENING + i;
        assert_int_equal(
            handshake_say(&sides[i % 2], role, &(struct hello){.rank = 3}, &packets[i]), COVEY_OK);
        assert_int_equal(deliver(&sides[1 - i % 2], role, &packets[i]), HEARD_PROOF);
    }
}

static void a_recorded_handshake_opens_nothing(void **state)
{
    (void)state;
    struct greeting recorded[4], fresh;
    shake_hands(recorded);
    struct handshake listener = {.key = key}, caller = {.key = key};
    assert_int_equal(deliver(&listener, AUTH_OPENING, &recorded[0]), HEARD_PROOF);
    assert_int_equal(handshake_say(&listener, AUTH_CHALLENGE, NULL, &fresh), COVEY_OK);
    assert_int_equal(deliver(&listener, AUTH_KNOCK, &recorded[2]), HEARD_WRONG_KEY);
    assert_int_equal(deliver(&listener, AUTH_KNOCK, &fresh), HEARD_WRONG_KEY);

    assert_int_equal(handshake_say(&caller, AUTH_OPENING, NULL, &fresh), COVEY_OK);
    assert_int_equal(deliver(&caller, AUTH_CHALLENGE, &recorded[1]), HEARD_WRONG_KEY);
    assert_int_equal(deliver(&caller, AUTH_CHALLENGE, &fresh), HEARD_WRONG_KEY);
}

static void a_greeting_is_judged_as_early_as_can_be(void **state)
{
    (void)state;
    struct greeting packets[4];
    shake_hands(packets);
    struct handshake listener = {.key = key, .heard = packets[0]};
    for (size_t i = 1; i < sizeof *packets; i++)
        assert_int_equal(handshake_hear(&listener, AUTH_OPENING, 1), HEARD_PART);
    assert_int_equal(handshake_hear(&listener, AUTH_OPENING, 1), HEARD_PROOF);
    assert_int_equal(deliver(&(struct handshake){.key = other_key}, AUTH_OPENING, packets),
                     HEARD_WRONG_KEY);
    listener = (struct handshake){.key = key, .heard.magic = "GET /"};
    assert_int_equal(handshake_hear(&listener, AUTH_OPENING, 1), HEARD_STRANGER);
}

static void *sign_until_refused(void *argument)
{
    unsigned char out[AUTH_BYTES];
    while (auth_derive_key("sesame", "here", out) == COVEY_OK)
        cue();
    nap(20 * MILLISECOND);
    _exit(0); /* libcrypto is gone, and with it what would tidy up after this thread */
    return argument;
}

static void clean_up_under_a_thread(struct member_spec spec)
{
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, sign_until_refused, &spec) == 0);
    await_cues(100);
    OPENSSL_cleanup();
    pthread_join(thread, NULL);
}

static void libcryptos_end_does_not_crash_a_handshake(void **state)
{
    (void)state;
    for (int round = 0; round < 20; round++) {
        stage(1);
        finish(start(clean_up_under_a_thread, 0));
    }
}

static void frames_have_a_limit_and_come_whole(void **state)
{
    (void)state;
    struct buffer in = {0};
    struct wire_frame frame;
    assert_true(buffer_append(&in, (uint32_t[]){FRAME_BYTES, 3}, 8) && buffer_append(&in, "ab", 2));
    assert_int_equal(wire_cut(&in, &frame), WIRE_PART);
    assert_true(buffer_append(&in, "c", 1));
    assert_true(buffer_append(&in, (uint32_t[]){FRAME_BYTES, WIRE_FRAME_MAX + 1}, 8));
    assert_int_equal(wire_cut(&in, &frame), WIRE_WHOLE);
    assert_int_equal(frame.bytes, 3);
    assert_memory_equal(frame.data, "abc", 3);
    assert_int_equal(wire_cut(&in, &frame), WIRE_TOO_LONG);
    buffer_free(&in);
}

#define READS(type, value) frame_read(&(struct wire_frame){type, sizeof(value), &(value)}, 4, &out)

static void a_frame_out_of_bounds_is_refused(void **state)
{
    (void)state;
    union frame out;
    struct contact contacts[] = {{.rank = 3},          {.rank = 4},
                                 {.machine = -1},      {.endpoint.count = ENDPOINT_IPS + 1},
                                 {.links = LINKS_END}, {.rank = 0}};
    memset(contacts[5].host, 'x', sizeof contacts[5].host);
    for (size_t i = 0; i < LENGTH(contacts); i++)
        assert_int_equal(READS(FRAME_ENROL, contacts[i]), i == 0);
    assert_false(READS(FRAME_ROSTER, contacts));
    assert_false(READS(FRAME_FAILURE, contacts[0]));
    assert_false(READS(FRAME_END, contacts[0]));

    struct report report = {.failure = failure_make(COVEY_ERR_TIMEOUT, 3, "late")};
    assert_true(READS(FRAME_ANSWER, report) && READS(FRAME_FAILURE, report.failure));
    report.suspect.rank = 4;
    assert_false(READS(FRAME_ANSWER, report));
    report.failure.status = COVEY_PENDING;
    assert_false(READS(FRAME_FAILURE, report.failure));
    assert_false(READS(FRAME_DEATH, (int64_t){INT64_C(1) << 32}));
}

static void interfaces_are_picked_as_nccl_picks_them(void **state)
{
    (void)state;
    static const char *const names[] = {"eth0", "eth01", "ib0", "docker0"};
    static const char *const cases[][2] = {
        {"", "1111"},          {"eth", "1100"},          {"=eth0", "1000"},
        {"ib,eth01", "0110"},  {"^docker", "1110"},      {"^=eth0,ib0", "0101"},
        {"=eth", "0000"},      {" eth0 , ib ,", "1110"}, {"^ib,^docker", "1100"},
        {"=eth0,=ib0", "1010"}};
    for (size_t i = 0; i < LENGTH(cases); i++)
        for (size_t name = 0; name < LENGTH(names); name++)
            assert_int_equal(interfaces_allow(cases[i][0], names[name]), cases[i][1][name] == '1');
    struct interfaces interfaces;
    assert_int_equal(interfaces_find("eth,^docker", &interfaces), COVEY_ERR_ARGUMENT);
    assert_non_null(strstr(covey_last_error(), "go at the front"));
}

static void ranges_of_ports_are_read_as_typed(void **state)
{
    (void)state;
    static const char *const good[] = {"50000-50999", " '50000 - 50999' ", "50000:50999"};
    static const char *const bad[] = {"0-5", "9-8",   "1-65536", "-5",
                                      "5-",  "1-2-3", "80,81",   "http"};
    struct port_range range;
    for (size_t i = 0; i < LENGTH(good); i++) {
        assert_int_equal(port_range_parse("COVEY_PORTS", good[i], &range), COVEY_OK);
        assert_true(range.first == 50000 && range.last == 50999);
    }
    for (size_t i = 0; i < LENGTH(bad); i++) {
        assert_int_equal(port_range_parse("COVEY_PORTS", bad[i], &range), COVEY_ERR_ARGUMENT);
        assert_non_null(strstr(covey_last_error(), bad[i]));
    }
}

/* ---- Another version ---- */

static struct params over_tcp;

static struct listener stage_on_loopback(void)
{
    char address[32];
    struct listener listener = tcp_listen(&endpoint_loopback(0).ips[0], (struct port_range){0});
    assert_true(listener.socket >= 0);
    stage(2);
    params_default(&over_tcp);
    over_tcp.links = LINKS_TCP;
    play.params = &over_tcp;
    snprintf(address, sizeof address, "localhost:%u", listener.port);
    assert_int_equal(venue_from_address(address, "sesame", &play.venue), COVEY_OK);
    return listener;
}

static void hear(int socket, struct handshake *handshake, enum auth_role role)
{
    enum hearing hearing = HEARD_PART;
    while (hearing == HEARD_PART)
        REQUIRE(socket_wait(socket, FOREVER) && greet_hear(socket, handshake, role, &hearing));
    REQUIRE(hearing == HEARD_PROOF);
}

static void be_a_later_rank(struct member_spec spec)
{
    struct handshake handshake = {.key = spec.venue.key};
    struct hello hello = {.version = PROTOCOL_VERSION + 1, .rank = 1, .size = 2};
    int socket;
    for (;; nap(MILLISECOND), socket_close(socket)) {
        REQUIRE((socket = tcp_connect(&endpoint_loopback(0).ips[0], spec.venue.address.port)) >= 0);
        socket_poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1, FOREVER);
        if (tcp_error(socket) == 0)
            break;
    }
    REQUIRE(greet_say(socket, &handshake, AUTH_OPENING, NULL));
    hear(socket, &handshake, AUTH_CHALLENGE);
    REQUIRE(greet_say(socket, &handshake, AUTH_KNOCK, &hello));
    hear(socket, &handshake, AUTH_ANSWER);
    REQUIRE(handshake.heard.verdict.version == PROTOCOL_VERSION);
    REQUIRE(handshake.heard.verdict.code == VERDICT_REFUSED);
}

static void meet_another_version(struct member_spec spec)
{
    struct member member;
    REQUIRE_ERROR(member_join(&member, &spec), COVEY_ERR_MISMATCH,
                  "rank 1 speaks protocol version");
}

static void a_rank_of_another_version_is_named(void **state)
{
    (void)state;
    socket_close(stage_on_loopback().socket);
    pid_t first = start(meet_another_version, 0);
    finish(start(be_a_later_rank, 1));
    finish(first);
}

static void a_desk_of_another_version_is_named(void **state)
{
    (void)state;
    char sign[VENUE_NAME_MAX + 8];
    struct listener listener = stage_on_loopback();
    struct handshake handshake = {.key = play.venue.key};
    desk_sign_name(&play.venue, sign);
    int signpost = socket_listen(sign);
    pid_t rank = start(meet_another_version, 1);
    assert_true(socket_wait(listener.socket, clock_now() + 50 * SECOND));
    int socket = tcp_accept(listener.socket);
    hear(socket, &handshake, AUTH_OPENING);
    assert_true(greet_say(socket, &handshake, AUTH_CHALLENGE, NULL));
    hear(socket, &handshake, AUTH_KNOCK);
    assert_true(greet_say(socket, &handshake, AUTH_ANSWER,
                          &(struct verdict){.version = PROTOCOL_VERSION + 1}));
    finish(rank);
    socket_close(socket);
    socket_close(signpost);
    socket_close(listener.socket);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_recorded_handshake_opens_nothing),
        cmocka_unit_test(a_greeting_is_judged_as_early_as_can_be),
        cmocka_unit_test(libcryptos_end_does_not_crash_a_handshake),
        cmocka_unit_test(frames_have_a_limit_and_come_whole),
        cmocka_unit_test(a_frame_out_of_bounds_is_refused),
        cmocka_unit_test(interfaces_are_picked_as_nccl_picks_them),
        cmocka_unit_test(ranges_of_ports_are_read_as_typed),
        cmocka_unit_test(a_rank_of_another_version_is_named),
        cmocka_unit_test(a_desk_of_another_version_is_named),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
