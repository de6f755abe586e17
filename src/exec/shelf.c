#include "exec/shelf.h"

#include <stdlib.h>

#include "base/digest.h"
#include "base/error.h"

/* Calls that differ only in their root get places side by side. */
static struct program *place_for(struct shelf *shelf, const struct signature *signature)
{
    size_t mixed = digest_place(signature->count ^ (signature->manner >> 32 << 32), 16);
    return &shelf->places[(mixed + (uint32_t)signature->root) % SHELF_PLACES];
}

/* A stage needs the plan again, which the tuner may have dropped since. */
covey_status shelf_fetch(struct shelf *shelf, struct program *program, const struct call *call)
{
    struct program *place = place_for(shelf, &call->signature);
    if (place->workspace.start && program_serves(place, call) && !call->stage) {
        *program = *place;
        link_set_footprint(program->link, program->footprint);
        return COVEY_OK;
    }
    TRY(program_bind(program, call, &shelf->spares));
    if (program_serves(program, call) && !call->stage &&
        program->workspace.bytes <= WORKSPACE_SMALL) {
        shelf->spares.small = place->workspace;
        *place = *program;
    }
    return COVEY_OK;
}

void shelf_clear(struct shelf *shelf, struct program *program)
{
    for (size_t i = 0; i < SHELF_PLACES; i++)
        free(shelf->places[i].workspace.start);
    free(shelf->spares.small.start);
    free(shelf->spares.large.start);
    *shelf = (struct shelf){0};
    program_forget(program);
}
