#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/parse.h"
#include "base/types.h"

struct accepted {
    const char *value;
    int64_t meaning;
};

struct refused {
    const char *value, *fix;
};

static void assert_refused(covey_status status, const struct refused *row)
{
    if (status != COVEY_ERR_ARGUMENT)
        fail_msg("\"%s\" was accepted", row->value);
    if (!strstr(covey_last_error(), "WHAT is \"") || !strstr(covey_last_error(), row->fix))
        fail_msg("\"%s\" gave: %s", row->value, covey_last_error());
}

#define CHECK(parse, type, good, bad)                                       \
    do {                                                                    \
        type out = (type)1;                                                 \
        for (size_t i = 0; i < LENGTH(bad); i++)                            \
            assert_refused(parse("WHAT", (bad)[i].value, &out), &(bad)[i]); \
        assert_int_equal(out, 1);                                           \
        for (size_t i = 0; i < LENGTH(good); i++) {                         \
            if (parse("WHAT", (good)[i].value, &out) != COVEY_OK)           \
                fail_msg("%s", covey_last_error());                         \
            assert_int_equal(out, (good)[i].meaning);                       \
        }                                                                   \
    } while (0)

static void sizes(void **state)
{
    (void)state;
    static const struct accepted good[] = {{"0", 0},
                                           {"4096", 4096},
                                           {"010", 10},
                                           {"+8 B", 8},
                                           {"64k", 65536},
                                           {" 64 KiB\r\n", 65536},
                                           {"\"64 MiB\"", 64 << 20},
                                           {"' 64mb '", 64 << 20},
                                           {"1.5M", 3 << 19},
                                           {".5Gi", 1 << 29},
                                           {"0.1k", 102},
                                           {"2T", INT64_C(2) << 40},
                                           {"0.50000000000000000000000000k", 512},
                                           {"9223372036854775807", INT64_MAX}};
    static const struct refused bad[] = {{"1,024", "comma"},
                                         {"1,5M", "comma"},
                                         {"1.024", "whole number"},
                                         {"1.000", "whole number"},
                                         {"-1", "such as"},
                                         {"", "such as"},
                                         {"k", "such as"},
                                         {".", "such as"},
                                         {"64 x", "such as"},
                                         {"1 024", "such as"},
                                         {"1e6", "such as"},
                                         {"0x10", "such as"},
                                         {"\"64k", "such as"},
                                         {"%s\x1b", "%s\\x1b"},
                                         {"9223372036854775808", "too large"},
                                         {"18446744073709551617", "too large"},
                                         {"16777216T", "too large"}};
    CHECK(parse_bytes, size_t, good, bad);
}

static void durations(void **state)
{
    (void)state;
    static const struct accepted good[] = {{"0", 0},
                                           {"30s", 30 * SECOND},
                                           {"500 ms", 500 * MILLISECOND},
                                           {"1.5 SEC", 1500 * MILLISECOND},
                                           {"20\u00b5s", 20 * MICROSECOND},
                                           {"10m", 600 * SECOND},
                                           {"1h 30min", 5400 * SECOND},
                                           {" Never\r", FOREVER},
                                           {"inf", FOREVER},
                                           {"-1", FOREVER}};
    static const struct refused bad[] = {{"30", "add a unit"},
                                         {"1", "add a unit"},
                                         {"0.5", "add a unit"},
                                         {"1m30", "add a unit"},
                                         {"0 5s", "add a unit"},
                                         {"1,5s", "comma"},
                                         {"-5s", "such as"},
                                         {"s", "such as"},
                                         {"", "such as"},
                                         {"3 weeks", "such as"},
                                         {"999999999 d", "too long"},
                                         {"99999999999999999999999ns", "too long"}};
    CHECK(parse_duration, int64_t, good, bad);
}

static void rates(void **state)
{
    (void)state;
    static const struct accepted good[] = {{"0", 0},
                                           {"25Gbit", 25000},
                                           {" 2.5 Gb/s\n", 2500},
                                           {"'100 Mbps'", 100},
                                           {"10G", 10000},
                                           {"100GbE", 100000},
                                           {"1 GBIT/S", 1000},
                                           {"3.2t", 3200000},
                                           {"9.41 Gbits/sec", 9410}};
    static const struct refused bad[] = {
        {"1000", "such as"},       {"1 GB/s", "bytes"},
        {"100MB", "bytes"},        {"10GBps", "bytes"},
        {"1 GiB/s", "such as"},    {"2,5G", "comma"},
        {"-1G", "such as"},        {"", "such as"},
        {"0.1M", "from 1 Mbit/s"}, {"99999999999999999999T", "from 1 Mbit/s"}};
    CHECK(parse_rate, uint32_t, good, bad);
}

static void flags(void **state)
{
    (void)state;
    static const struct accepted good[] = {{"TRUE", 1}, {"on", 1}, {" 1 ", 1},    {"Yes", 1},
                                           {"Off", 0},  {"0", 0},  {"'false'", 0}};
    static const struct refused bad[] = {
        {"2", "on or off"}, {"-1", "on or off"}, {"o", "on or off"}, {"", "on or off"}};
    CHECK(parse_flag, bool, good, bad);
}

static void devices(void **state)
{
    (void)state;
    static const struct accepted good[] = {{"host", COVEY_HOST},
                                           {"CPU", COVEY_HOST},
                                           {"cuda", COVEY_CUDA(0)},
                                           {"CUDA:3", COVEY_CUDA(3)},
                                           {"gpu: 12", COVEY_CUDA(12)}};
    static const struct refused bad[] = {
        {"cuda:", "cuda:N"}, {"cuda:-1", "cuda:N"}, {"cuda:256", "cuda:N"}, {"cuda:0,1", "cuda:N"},
        {"host1", "cuda:N"}, {"0", "cuda:N"},       {"rocm:0", "cuda:N"}};
    CHECK(parse_device, int, good, bad);
}

static void types(void **state)
{
    (void)state;
#define NAMED(id, name, ...) {#name, COVEY_##id},
    static const struct accepted good[] = {{"float", COVEY_FLOAT32},
                                           {"FP32", COVEY_FLOAT32},
                                           {"bf16", COVEY_BFLOAT16},
                                           {"half", COVEY_FLOAT16},
                                           {"double", COVEY_FLOAT64},
                                           {"fp8-e5m2", COVEY_FLOAT8_E5M2},
                                           DTYPES(NAMED)};
    static const struct refused bad[] = {{"fp8", "float8_e4m3, float8_e5m2 or bool"}};
    CHECK(parse_dtype, covey_dtype, good, bad);
}

static void operators(void **state)
{
    (void)state;
    static const struct accepted good[] = {
        {"Mean", COVEY_AVG}, {"PreMulSum", COVEY_PREMUL_SUM}, OPS(NAMED)};
    static const struct refused bad[] = {{"minus", "sum, prod, min"}};
    CHECK(parse_op, covey_op, good, bad);
}

static covey_status parse_small(const char *what, const char *value, int *out)
{
    return parse_integer(what, value, -2, 1024, out);
}

static void integers(void **state)
{
    (void)state;
    static const struct accepted good[] = {{"-2", -2}, {" +7\r", 7}, {"\"1024\"", 1024}, {"08", 8}};
    static const struct refused bad[] = {{"-3", "from -2 to 1024"},
                                         {"1025", "from"},
                                         {"4294967297", "from"},
                                         {"2.0", "from"},
                                         {"18446744073709551617", "from"},
                                         {"4x", "from"},
                                         {"-", "from"},
                                         {"-+1", "from"},
                                         {"", "from"}};
    CHECK(parse_small, int, good, bad);
}

static void distances(void **state)
{
    (void)state;
    assert_int_equal(parse_distance("debug", "DEBUG"), 0);
    assert_int_equal(parse_distance("debgu", "debug"), 1);
    assert_int_equal(parse_distance("kitten", "sitting"), 3);
    assert_int_equal(parse_distance("", "run"), 3);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes),     cmocka_unit_test(durations), cmocka_unit_test(rates),
        cmocka_unit_test(flags),     cmocka_unit_test(devices),   cmocka_unit_test(types),
        cmocka_unit_test(operators), cmocka_unit_test(integers),  cmocka_unit_test(distances),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
