/* Addresses, secrets, ids, proofs and sockets. Hosts are loopback, or documentation addresses that
 * are only compared. */
#include "cast.h"

#include <errno.h>
#include <fcntl.h>

#include "net/address.h"
#include "net/auth.h"
#include "net/forks.h"

static void assert_refused(covey_status status, covey_status expected, const char *words)
{
    assert_int_equal(status, expected);
    if (!strstr(covey_last_error(), words))
        fail_msg("\"%s\" lacks \"%s\"", covey_last_error(), words);
}

static void spellings_of_one_place_meet(void **state)
{
    (void)state;
    const char *spellings[] = {"127.0.0.1:80",       " LocalHost : 80\n", "[::1]:80",
                               "[ ::1 ] :080",       "127.0.1.1:80",      "0.0.0.0:80",
                               "tcp://localhost:80", "TCP://[::1]:80/",   "[::ffff:127.0.0.1]:80"};
    struct venue plain, other;
    assert_int_equal(venue_from_address("localhost:80", "open sesame", &plain), COVEY_OK);
    for (size_t i = 0; i < LENGTH(spellings); i++) {
        assert_int_equal(venue_from_address(spellings[i], "\t'open sesame' \r\n", &other),
                         COVEY_OK);
        assert_string_equal(other.name, plain.name);
        assert_memory_equal(other.key, plain.key, sizeof plain.key);
    }
    assert_int_equal(venue_from_address("localhost:80", "open Sesame", &other), COVEY_OK);
    assert_memory_not_equal(other.key, plain.key, sizeof plain.key);
    assert_int_equal(venue_from_address("localhost:81", "open sesame", &other), COVEY_OK);
    assert_string_not_equal(other.name, plain.name);
    assert_memory_not_equal(other.key, plain.key, sizeof plain.key);
}

static void bad_addresses_get_a_sentence(void **state)
{
    (void)state;
    const char *cases[][2] = {{NULL, "is empty"},
                              {"  ", "is empty"},
                              {"localhost", "no port"},
                              {"localhost:", "no port"},
                              {"[::1]", "no port"},
                              {"tcp://", "no port"},
                              {":80", "no host"},
                              {"[]:80", "no host"},
                              {"::1:80", "brackets"},
                              {"localhost:0", "1 to 65535"},
                              {"localhost:65536", "1 to 65535"},
                              {"localhost:4294967376", "1 to 65535"},
                              {"localhost:-80", "1 to 65535"},
                              {"localhost:8 0", "1 to 65535"},
                              {"localhost:%s%n", "\"localhost:%s%n\""},
                              {"local host:80", "character"},
                              {"http://localhost:80", "scheme"}};
    struct address address;
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(address_parse(cases[i][0], &address), COVEY_ERR_ARGUMENT, cases[i][1]);
    char endless[400];
    snprintf(endless, sizeof endless, "%0300d:80", 0);
    assert_refused(address_parse(endless, &address), COVEY_ERR_ARGUMENT, "255 characters");
}

static void only_loopback_keeps_a_job_off_the_network(void **state)
{
    (void)state;
    const char *here[] = {"LocalHost:80",          "127.0.1.1:80", "[::1]:80",
                          "[::ffff:127.0.0.1]:80", "127.1:80",     "[::1%lo]:80"};
    const char *open[] = {"203.0.113.77:80", "[2001:db8::77]:80",    "0.0.0.0:80",
                          "node7:80",        "127.0.0.1.example:80", "[fe80::1%lo]:80"};
    struct address address;
    struct in6_addr ip;
    for (size_t i = 0; i < LENGTH(here); i++) {
        assert_int_equal(address_parse(here[i], &address), COVEY_OK);
        assert_true(address_is_loopback(&address, &ip));
        assert_int_equal(address_parse(open[i], &address), COVEY_OK);
        assert_false(address_is_loopback(&address, &ip));
    }
}

static void a_secret_is_required(void **state)
{
    (void)state;
    char endless[5000];
    snprintf(endless, sizeof endless, "%04900d", 0);
    const char *cases[][2] = {
        {NULL, "COVEY_SECRET"}, {"", "COVEY_SECRET"}, {" \n", "COVEY_SECRET"}, {endless, "4096"}};
    struct venue venue;
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(venue_from_address("localhost:80", cases[i][0], &venue), COVEY_ERR_ARGUMENT,
                       cases[i][1]);
}

static void ids_are_fresh_and_checked(void **state)
{
    (void)state;
    struct venue first, second;
    covey_id id = {{0}};
    assert_refused(venue_from_id(&id, NULL, &first), COVEY_ERR_ARGUMENT, "covey_id_make");
    assert_refused(venue_from_id(NULL, NULL, &first), COVEY_ERR_ARGUMENT, "covey_id_make");
    struct params params;
    params_default(&params);
    for (struct venue *venue = &first; venue; venue = venue == &first ? &second : NULL) {
        assert_int_equal(venue_offer(&params, true, NULL, &id), COVEY_OK);
        assert_int_equal(venue_from_id(&id, NULL, venue), COVEY_OK);
    }
    assert_string_not_equal(first.name, second.name);
    assert_memory_not_equal(first.key, second.key, sizeof first.key);
    assert_int_equal(venue_from_id(&id, "and a secret", &first), COVEY_OK);
    assert_string_equal(first.name, second.name);
    assert_memory_not_equal(first.key, second.key, sizeof first.key);
    memset(id.bytes + 6, 'x', sizeof id.bytes - 6);
    assert_refused(venue_from_id(&id, NULL, &second), COVEY_ERR_ARGUMENT, "covey_id_make");
    id.bytes[5]++;
    assert_refused(venue_from_id(&id, NULL, &second), COVEY_ERR_MISMATCH, "format 2");
}

static void a_proof_depends_on_every_byte_and_the_role(void **state)
{
    (void)state;
    struct {
        unsigned char key[AUTH_BYTES], words[20], proof[AUTH_BYTES];
        struct auth_nonces nonces;
    } a;
    assert_int_equal(auth_random(&a, sizeof a), COVEY_OK);
    assert_int_equal(auth_sign(a.key, AUTH_CALLER, &a.nonces, a.words, 20, a.proof), COVEY_OK);
    assert_int_equal(auth_check(a.key, AUTH_CALLER, &a.nonces, a.words, 20, a.proof), COVEY_OK);
    assert_int_equal(auth_check(a.key, AUTH_LISTENER, &a.nonces, a.words, 20, a.proof),
                     COVEY_ERR_MISMATCH);
    for (size_t i = 0; i < sizeof a; i++) {
        ((unsigned char *)&a)[i] ^= 1;
        assert_int_equal(auth_check(a.key, AUTH_CALLER, &a.nonces, a.words, 20, a.proof),
                         COVEY_ERR_MISMATCH);
        ((unsigned char *)&a)[i] ^= 1;
    }
}

static void packets_and_descriptors_outlive_their_sender(void **state)
{
    (void)state;
    char packet[4];
    int ends[2];
    stage(2);
    assert_int_equal(pipe(ends), 0);
    assert_true(socket_connect(play.venue.name) < 0 && errno == ECONNREFUSED);
    int listener = socket_listen(play.venue.name), caller = socket_connect(play.venue.name);
    int callee = socket_accept(listener);
    assert_false(socket_wait(callee, clock_now() + MILLISECOND));
    assert_true(socket_send(callee, "unread", 6, -1));
    assert_true(socket_send(caller, "too long", 8, ends[1]));
    socket_close(caller);
    assert_int_equal(socket_peek(callee, packet, sizeof packet), 8);
    forks_hold();
    int passed = socket_receive_descriptor(callee);
    forks_release();
    assert_int_equal(fcntl(passed, F_GETFD), FD_CLOEXEC);
    assert_int_equal(write(passed, "x", 1), 1);
    assert_int_equal(read(ends[0], packet, sizeof packet), 1);
    assert_int_equal(socket_receive(callee, packet, sizeof packet), 0);
    assert_false(socket_send(callee, "late", 4, -1));
    socket_close(passed);
    socket_close(callee);
    socket_close(listener);
    close(ends[0]);
    close(ends[1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spellings_of_one_place_meet),
        cmocka_unit_test(bad_addresses_get_a_sentence),
        cmocka_unit_test(only_loopback_keeps_a_job_off_the_network),
        cmocka_unit_test(a_secret_is_required),
        cmocka_unit_test(ids_are_fresh_and_checked),
        cmocka_unit_test(a_proof_depends_on_every_byte_and_the_role),
        cmocka_unit_test(packets_and_descriptors_outlive_their_sender),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
