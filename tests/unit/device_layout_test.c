/* What users' compiled kernels have built in of covey_device.cuh. No exported symbol shows it, so
 * no checker of the library would see it change. These figures are release 1.0's, for good. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "covey_device.cuh"

#define FIELD(type, field, offset, bytes)                                                      \
    do {                                                                                       \
        assert_int_equal(offsetof(struct covey_device_##type, field), offset);                 \
        assert_int_equal(sizeof(__typeof__(((struct covey_device_##type *)0)->field)), bytes); \
    } while (0)

static void what_may_grow_keeps_its_fields(void **state)
{
    (void)state;
    FIELD(window, struct_size, 0, 8);
    FIELD(window, rank, 8, 4);
    FIELD(window, ranks, 12, 4);
    FIELD(window, bytes, 16, 8);
    FIELD(window, timeout, 24, 8);
    FIELD(window, parts, 32, 8);
    FIELD(window, status, 40, 8);
    FIELD(window, desk, 48, 8);
    FIELD(window, outbox, 56, 8);
    FIELD(window, inbox, 64, 8);

    FIELD(panel, counters, 0, 66624);
    FIELD(panel, closed, 66624, 8);
    FIELD(panel, posted, 66632, 8);
    FIELD(panel, served, 66640, 8);
    FIELD(panel, serving, 66648, 8);

    FIELD(desk, stopped, 0, 4);
    FIELD(desk, question, 4, 4);
    FIELD(desk, noticed, 8, 4);
    FIELD(desk, misused, 12, 4);
    FIELD(desk, notices, 16, 41640);
}

static void what_lies_in_arrays_keeps_its_size_too(void **state)
{
    (void)state;
    assert_int_equal(sizeof(struct covey_device_part), 24);
    FIELD(part, base, 0, 8);
    FIELD(part, panel, 8, 8);
    FIELD(part, desk, 16, 8);

    assert_int_equal(sizeof(struct covey_device_counter), 64);
    FIELD(counter, value, 0, 8);
    FIELD(counter, threshold, 8, 8);
    FIELD(counter, sleepers, 16, 8);
    FIELD(counter, seal, 24, 8);

    assert_int_equal(sizeof(struct covey_device_notice), 40);
    FIELD(notice, value, 0, 8);
    FIELD(notice, began, 8, 8);
    FIELD(notice, timeout, 16, 8);
    FIELD(notice, how, 24, 4);
    FIELD(notice, echo, 28, 4);
    FIELD(notice, overdue, 32, 4);
    FIELD(notice, gate, 36, 4);

    assert_int_equal(sizeof(struct covey_device_letter), 32832);
    FIELD(letter, state, 0, 8);
    FIELD(letter, offset, 8, 8);
    FIELD(letter, amount, 16, 8);
    FIELD(letter, timeout, 24, 8);
    FIELD(letter, verb, 32, 4);
    FIELD(letter, peer, 36, 4);
    FIELD(letter, signal, 40, 4);
    FIELD(letter, data, 64, 32768);
}

/* A new covey_compare must skip the value that a notice has for a take. */
static void values_stay(void **state)
{
    (void)state;
    const int stages[] = {COVEY_LETTER_BLANK, COVEY_LETTER_POSTED, COVEY_LETTER_ANSWERED,
                          COVEY_LETTER_STAGES};
    const int verbs[] = {COVEY_LETTER_PUT, COVEY_LETTER_ADD, COVEY_LETTER_FETCH_ADD,
                         COVEY_LETTER_GET, COVEY_LETTER_FLUSH};
    const int hows[] = {COVEY_EQ, COVEY_NE, COVEY_LT,         COVEY_LE,
                        COVEY_GT, COVEY_GE, COVEY_DEVICE_TAKE};
    const int from_zero[] = {0, 1, 2, 3, 4, 5, 6};
    assert_memory_equal(stages, from_zero, sizeof stages);
    assert_memory_equal(verbs, from_zero, sizeof verbs);
    assert_memory_equal(hows, from_zero, sizeof hows);
    assert_int_equal(COVEY_SIGNALS, 1024);
    assert_int_equal(COVEY_DEVICE_LETTERS, 32);
    assert_true(_Generic((covey_u64 *)0, uint64_t * : 1, default : 0));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_may_grow_keeps_its_fields),
        cmocka_unit_test(what_lies_in_arrays_keeps_its_size_too),
        cmocka_unit_test(values_stay),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
