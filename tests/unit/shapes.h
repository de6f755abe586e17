/* Shapes for the tests of plans. */
#ifndef UNIT_SHAPES_H
#define UNIT_SHAPES_H

#include "algo/hierarchy.h"
#include "topo/sketch.h"

static inline struct shape on_one_host(enum call_kind kind, int ranks, int root)
{
    static struct topo topos[HOST_MAX_RANKS + 1];
    topos[ranks] = topo_one_host(ranks);
    return (struct shape){.kind = kind, .topo = &topos[ranks], .root = root};
}

/* The caller destroys it. */
static inline struct topo sketched(const char *layout)
{
    struct topo topo;
    covey_status status = topo_sketch("the layout", layout, false, &topo);
    assert(status == COVEY_OK);
    (void)status;
    return topo;
}

#endif
