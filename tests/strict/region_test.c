/* Covey's registration cache, under each personality. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "rail/ofi/library.h"
#include "rail/ofi/region.h"

#include "client.h"

static char memory[64 * KIB];

static void open_as(const char *personality, const char *faults, struct regions *regions)
{
    setenv("STRICT_FABRIC", personality, 1);
    setenv("STRICT_FAULTS", faults, 1);
    setenv("STRICT_NICS", "lo", 1);
    assert_int_equal(libfabric_load(), COVEY_OK);
    side_open(&a, hints_for(FI_MSG | FI_RMA));
    regions_init(regions, a.info, a.domain, a.ep, 0);
}

static struct registration *get(struct regions *regions, size_t offset, size_t bytes,
                                uint64_t access)
{
    struct registration *region;
    assert_int_equal(region_get(regions, memory + offset, bytes, access, &region), COVEY_OK);
    return region;
}

static void a_region_serves_what_it_covers_and_ends_with_its_last_user(void **state)
{
    (void)state;
    struct regions regions;
    open_as("efa-direct", "", &regions);
    struct registration *wide = get(&regions, 100, 8 * KIB, FI_SEND | FI_WRITE);
    struct registration *others[] = {get(&regions, 99, 10, FI_SEND),
                                     get(&regions, 101, 8 * KIB, FI_WRITE),
                                     get(&regions, 200, 10, FI_REMOTE_WRITE)};
    assert_int_equal(region_address(&regions, others[2], memory + 205), (uintptr_t)memory + 205);
    for (size_t i = 0; i < LENGTH(others); i++) {
        assert_ptr_not_equal(others[i], wide);
        region_put(others[i]);
    }
    assert_ptr_equal(get(&regions, 100 + KIB, 7 * KIB, FI_SEND), wide);
    region_put(wide);
    assert_false(list_empty(&regions.all));
    region_put(wide);
    assert_true(list_empty(&regions.all));
    side_close(&a);
}

static void slingshot_registers_only_targets_and_names_them_by_offset(void **state)
{
    (void)state;
    struct regions regions;
    open_as("cxi", "", &regions);
    assert_null(get(&regions, 0, KIB, FI_SEND));
    assert_int_equal(
        region_address(&regions, get(&regions, 200, 10, FI_REMOTE_WRITE), memory + 205), 5);
    regions_close(&regions);
    side_close(&a);
}

static void a_refusal_names_the_limit_and_leaves_nothing(void **state)
{
    (void)state;
    struct regions regions;
    struct registration *region;
    open_as("verbs", "memlock=1060000", &regions);
    assert_int_equal(region_get(&regions, memory, sizeof memory, FI_SEND, &region),
                     COVEY_ERR_SYSTEM);
    assert_non_null(strstr(covey_last_error(), "64 KiB cannot be registered"));
    assert_non_null(strstr(covey_last_error(), "ulimit -l"));
    assert_true(list_empty(&regions.all));
    side_close(&a);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_region_serves_what_it_covers_and_ends_with_its_last_user),
        cmocka_unit_test(slingshot_registers_only_targets_and_names_them_by_offset),
        cmocka_unit_test(a_refusal_names_the_limit_and_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
