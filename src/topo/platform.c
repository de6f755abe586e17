#include "topo/platform.h"

#include <fnmatch.h>

#include "base/clock.h"
#include "net/forks.h"
#include "topo/probe.h"

#define DMI_TEXT_MAX 128

/* Protocols and latencies are those that aws-ofi-nccl 1.21 sets. */
#define AWS(name, product, protocol, microseconds, alternates)                          \
    {                                                                                   \
        "AWS " name, PLATFORM_##protocol, true, (microseconds)*MICROSECOND, alternates, \
            "Amazon EC2", product                                                       \
    }

static const struct platform platforms[] = {
    AWS("p3dn", "p3dn.*", TAGGED, 150, false),
    AWS("p4d and p4de", "p4d*", TAGGED, 75, false),
    AWS("p5.4xlarge", "p5.4xlarge", TAGGED, 75, false),
    AWS("p5", "p5.*", WRITE, 75, true),
    AWS("p5e", "p5e.*", WRITE, 75, true),
    AWS("p5en", "p5en.*", WRITE, 35, true),
    AWS("p6 and later", "p[6-9]*", WRITE, 35, true),
    AWS("g5.48xlarge", "g5.48xlarge", TAGGED, 75, false),
    AWS("g7e.8xlarge", "g7e.8xlarge", TAGGED, 35, false),
    AWS("g7e", "g7e.[1-9][0-9]xlarge", WRITE, 35, false),
    AWS("inf", "inf*", TAGGED, 75, false),
    AWS("trn", "trn*", WRITE, 75, false),
    {.name = "default", .rails_cross = true, .vendor = "*", .product = "*"},
};

const struct platform *platform_match(const char *vendor, const char *product)
{
    const struct platform *row = platforms, *last = &platforms[LENGTH(platforms) - 1];
    while (row < last && (fnmatch(row->vendor, vendor, 0) || fnmatch(row->product, product, 0)))
        row++;
    return row;
}

const struct platform *platform_find(void)
{
    static const struct platform *found;
    forks_hold(); /* guards `found`, and keeps the open files from a child */
    if (!found) {
        char vendor[DMI_TEXT_MAX], product[DMI_TEXT_MAX];
        topo_probe_dmi("", "sys_vendor", vendor, sizeof vendor);
        topo_probe_dmi("", "product_name", product, sizeof product);
        found = platform_match(vendor, product);
    }
    forks_release();
    return found;
}
