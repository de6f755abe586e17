/* The programs of recent calls. A training step makes the same few calls in turn, and binding one
 * again would take as long as a small call itself. The program in hand is a copy of one of these,
 * which own its memory. A shelf starts as zeroes. */
#ifndef EXEC_SHELF_H
#define EXEC_SHELF_H

#include "exec/program.h"

#define SHELF_PLACES 32

struct shelf {
    struct program places[SHELF_PLACES];
    struct spares spares; /* where a program that is not kept stays */
};

/* Makes `program`, which is always the same one, serve the call. */
covey_status shelf_fetch(struct shelf *shelf, struct program *program, const struct call *call);
void shelf_clear(struct shelf *shelf, struct program *program);

#endif
