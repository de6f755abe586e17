#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/params.h"

static int unset_all(void **state)
{
    (void)state;
    return clearenv();
}

static struct params read_with(const char *variable, const char *value)
{
    struct params params;
    setenv(variable, value, 1);
    assert_int_equal(params_read(&params), COVEY_OK);
    return params;
}

static void blank_values_take_the_default(void **state)
{
    (void)state;
    struct params defaults, params;
    params_default(&defaults);
    assert_int_equal(defaults.timeout, 600 * SECOND);
    for (size_t i = 0; i < param_count; i++) {
        params = read_with(param_table[i].variable, i % 2 ? " \r" : "\"\"");
        assert_memory_equal((char *)&params + param_table[i].offset,
                            (char *)&defaults + param_table[i].offset, param_table[i].size);
    }
}

static void debug_sets_the_log_level(void **state)
{
    (void)state;
    read_with("COVEY_DEBUG", "INFO");
    assert_true(log_enabled(LOG_INFO));
    read_with("COVEY_DEBUG", "0");
    assert_false(log_enabled(LOG_WARN));
    assert_int_equal(read_with("COVEY_DEBUG", "1").debug, LOG_INFO);
    assert_int_equal(read_with("COVEY_DEBUG", "WARN").debug, LOG_WARN);
}

static void a_bad_value_changes_nothing(void **state)
{
    (void)state;
    struct params params = {.timeout = 7};
    setenv("COVEY_TIMEOUT", "0s", 1);
    assert_int_equal(params_read(&params), COVEY_ERR_ARGUMENT);
    assert_non_null(strstr(covey_last_error(), "COVEY_TIMEOUT is 0"));
    assert_int_equal(params.timeout, 7);
}

static void a_long_secret_is_refused_unseen(void **state)
{
    (void)state;
    char secret[PARAM_TEXT_MAX + 1] = "";
    memset(secret, 'X', PARAM_TEXT_MAX);
    struct params params = read_with("COVEY_SECRET", secret + 1);
    assert_string_equal(params.secret, secret + 1);
    setenv("COVEY_SECRET", secret, 1);
    assert_int_equal(params_read(&params), COVEY_ERR_ARGUMENT);
    assert_string_equal(covey_last_error(),
                        "COVEY_SECRET has 256 bytes: shorten it to 255 at most");
}

static void agreement_goes_by_meaning(void **state)
{
    (void)state;
    char sentence[128];
    struct text why = TEXT(sentence);
    setenv("COVEY_ALGO", "ring", 1);
    struct params a = read_with("COVEY_SLICE", "64k");
    setenv("COVEY_ALGO", " RING", 1);
    setenv("COVEY_TIMEOUT", "1s", 1);
    struct params b = read_with("COVEY_SLICE", "65536");
    assert_true(params_agree(&a, 0, &b, 2, &why));
    b = read_with("COVEY_SLICE", "65537");
    assert_false(params_agree(&a, 0, &b, 2, &why));
    assert_string_equal(sentence, "COVEY_SLICE is 64 KiB on rank 0 but 65537 B on rank 2");
    a = read_with("COVEY_NET_LATENCY", "1.25ms");
    b = read_with("COVEY_NET_LATENCY", "1.26ms");
    why = TEXT(sentence);
    assert_false(params_agree(&a, 0, &b, 2, &why));
    assert_string_equal(sentence, "COVEY_NET_LATENCY is 1250 us on rank 0 but 1260 us on rank 2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(blank_values_take_the_default, unset_all),
        cmocka_unit_test_setup(debug_sets_the_log_level, unset_all),
        cmocka_unit_test_setup(a_bad_value_changes_nothing, unset_all),
        cmocka_unit_test_setup(a_long_secret_is_refused_unseen, unset_all),
        cmocka_unit_test_setup(agreement_goes_by_meaning, unset_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
