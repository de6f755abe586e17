/* Profiles as people write them, and what their rules do to the tuner. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <string.h>

#include "algo/profile.h"
#include "base/clock.h"
#include "exec/engine.h"

#define HEAD "version: 1\n"
#define RULES                                             \
    "allreduce: 8, wide, 64 KiB, star, 8 KiB, streamed\n" \
    "allreduce: 8, all, any, auto, 16 KiB, cached\n"

static struct profile profile, other;

static covey_status parse(const char *text, struct profile *out)
{
    return profile_parse("p", text, strlen(text), out);
}

static void every_value_is_read(void **state)
{
    (void)state;
    assert_int_equal(parse(HEAD "processor: Big One: 2, model 3\ncrowded: yes\nlatency: 12.5 us\n"
                                "bandwidth: 25 Gbit/s\n" RULES,
                           &profile),
                     COVEY_OK);
    assert_string_equal(profile.processor, "Big One: 2, model 3");
    assert_true(profile.crowded);
    assert_int_equal(profile.latency, 12500);
    assert_int_equal(profile.mbit, 25000);
    assert_int_equal(profile.count, 2);
    const struct profile_rule *rule = profile.rules;
    assert_true(rule->kind == CALL_ALLREDUCE && rule->ranks == 8 && rule->types == TYPES_WIDE &&
                rule->most_bytes == 64 * KIB && rule->algorithm == &algorithm_star &&
                rule->message_bytes == 8 * KIB && rule->streaming == STREAMING_ON);
    assert_true(!rule[1].algorithm && rule[1].most_bytes == SIZE_MAX);

    char printed[4096];
    struct text text = TEXT(printed);
    profile_print(&text, &profile);
    assert_int_equal(parse(printed, &other), COVEY_OK);
    assert_memory_equal(&other, &profile, sizeof profile);
}

static void the_way_of_saving_makes_no_difference(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "\xef\xbb\xbf" HEAD RULES,
        "\xef\xbb\xbf# mine\r\nversion: 1\r\n\r\nallreduce: 8, wide, 64 KiB, star, 8 KiB, "
        "streamed\r\n"
        "allreduce: 8, all, any, auto, 16 KiB, cached\r\n",
        "version: 1\rallreduce: 8, wide, 64 KiB, star, 8 KiB, streamed\r"
        "allreduce: 8, all, any, auto, 16 KiB, cached",
        "  Version = 1 \t\n\n\tAll-Reduce :8,WIDE , 65536,\"star\",8k,  streamed  # why, not\n"
        "allreduce:\xc2\xa0"
        "8,all,Any,auto,16KiB,cached \n  \n",
    };
    assert_int_equal(parse(HEAD RULES, &profile), COVEY_OK);
    for (size_t i = 0; i < LENGTH(forms); i++) {
        if (parse(forms[i], &other) != COVEY_OK)
            fail_msg("form %zu: %s", i, covey_last_error());
        assert_memory_equal(&other, &profile, sizeof profile);
    }
    assert_int_equal(parse(HEAD "allreduce: 8, all, any, auto, 16 KiB, cached", &other), COVEY_OK);
    assert_int_not_equal(profile_digest(&other), profile_digest(&profile));
}

static void assert_refused(covey_status status, const char *phrase)
{
    assert_int_equal(status, COVEY_ERR_ARGUMENT);
    if (!strstr(covey_last_error(), phrase))
        fail_msg("\"%s\" lacks \"%s\"", covey_last_error(), phrase);
}

static void a_broken_one_is_refused_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# nothing\n", "p is empty"},
        {RULES, "p, line 1: a profile begins with \"version: 1\""},
        {"version: 2\nnovelty: 1\n", "line 1: it has version 2"},
        {HEAD "\r\n\r\nlatency 5 us", "line 4: a line has a name, a colon"},
        {HEAD "latency: 5", "line 2: the latency"},
        {HEAD "latency: never", "line 2: a latency is at most 1 s"},
        {HEAD "latency: 5 us\nlatency: 6 us", "line 3: an earlier line"},
        {HEAD "alreduce: 8", "line 2: the name"},
        {HEAD RULES "allreduce: 8, all, any, auto, auto", "line 4: a rule has six values"},
        {HEAD "allreduce: 8, all, 1,024, auto, auto, auto", "line 2: a rule has six values"},
        {HEAD "allreduce: 8, all, any, , auto, auto", "line 2: value 4 of the rule is empty"},
        {HEAD "allreduce: 1, all, any, auto, auto, auto", "line 2: the number of ranks"},
        {HEAD "allreduce: 8, all, any, fastest, auto, auto", "line 2: the algorithm"},
        {HEAD "allreduce: 8, all, any, auto, 2 MiB, auto", "line 2: a message has"},
        {HEAD "allreduce: 8, all, any, auto, 64, auto", "line 2: a message has"},
        {HEAD "allreduce: 8, all, any, exchange, auto, auto",
         "cannot give exchange to allreduce of 8"},
        {HEAD "allreduce: 8, all, any, ring, auto, auto", "line 2: a profile cannot give ring"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++)
        assert_refused(parse(cases[i][0], &profile), cases[i][1]);
    assert_refused(profile_parse("p", "\xff\xfev\0e\0r\0", 8, &profile),
                   "line 1: this is not UTF-8");

    static char many[PROFILE_MOST_BYTES];
    struct text text = TEXT(many);
    text_add(&text, HEAD);
    for (int i = 0; i <= PROFILE_MOST_RULES / 2; i++)
        text_add(&text, RULES);
    assert_refused(parse(many, &profile), "line 258: a profile has at most 256 rules");
}

static struct choice choice_for(struct topo topo, covey_dtype dtype, size_t bytes)
{
    struct params params;
    struct tuner tuner;
    params_default(&params);
    topo.profile = &profile;
    assert_int_equal(tuner_init(&tuner, &topo, &params, engine_limits(&topo), 0), COVEY_OK);
    struct signature signature = {.count = bytes / dtype_size(dtype),
                                  .manner = signature_manner(CALL_ALLREDUCE, dtype, COVEY_SUM, 0)};
    struct choice choice = tuner_choose(&tuner, &signature, NULL);
    tuner_destroy(&tuner);
    return choice;
}

static void the_first_rule_that_fits_decides(void **state)
{
    (void)state;
    struct topo eight = topo_one_host(8), crowded = eight;
    crowded.crowded = true;
    assert_int_equal(parse(HEAD RULES, &profile), COVEY_OK);
    struct choice choice = choice_for(eight, COVEY_FLOAT32, 64 * KIB);
    assert_true(choice.algorithm == &algorithm_star && choice.slice == 2 * KIB &&
                choice.streaming == STREAMING_ON);
    choice = choice_for(eight, COVEY_FLOAT32, 64 * KIB + 4);
    assert_true(choice.algorithm == &algorithm_pairs && choice.slice == 4 * KIB &&
                choice.streaming == STREAMING_OFF);
    assert_ptr_equal(choice_for(eight, COVEY_BFLOAT16, 64 * KIB).algorithm, &algorithm_two_shot);
    assert_int_equal(choice_for(topo_one_host(4), COVEY_FLOAT32, KIB).streaming, STREAMING_AUTO);
    assert_int_equal(choice_for(crowded, COVEY_FLOAT32, KIB).streaming, STREAMING_AUTO);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_value_is_read),
        cmocka_unit_test(the_way_of_saving_makes_no_difference),
        cmocka_unit_test(a_broken_one_is_refused_with_its_line),
        cmocka_unit_test(the_first_rule_that_fits_decides),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
