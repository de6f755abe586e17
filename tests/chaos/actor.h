/* A rank of a chaos run. It works in *epochs*: a roll call, some operations, perhaps an errand in
 * the life cycle, and an agreement on whether all of that went well. If not, the survivors shrink.
 *
 * It checks by itself what it alone can know, such as every byte of its buffers, and writes the
 * rest into its journal for the judge. */
#ifndef CHAOS_ACTOR_H
#define CHAOS_ACTOR_H

#include "chaos/board.h"

/* The flags of an agreement. */
enum {
    FLAG_WELL = 1, /* nothing has failed since the last one */
    FLAG_DONE = 2, /* this epoch began after the last fault */
    FLAG_ROOM = 4  /* for a newcomer */
};

struct actor {
    struct board *board;
    const struct scenario *scenario;
    struct post *post;
    int number;
    covey_comm *comm;
    int generation, epoch, round; /* the last two count within the generation */
    int members[MOST_RANKS];      /* the actors, by rank, as of the last roll call */
    uint64_t common, own;         /* dice: the same on all ranks, and this one's alone */
    uint64_t agreed;              /* the latest flags */
    bool has_met;                 /* all have the first communicator, so faults may begin */
    bool is_finishing;

    timer_t timer;
    struct trap *trap; /* that it has set, or NULL */
    int64_t entered_ns;
};

_Noreturn void actor_main(struct board *board, int number);

/* Agrees with the others on whether all is well. Once that gives false, the epoch is over. */
bool actor_agree(struct actor *self, bool well);
/* Whether that actor's flags were in the last agreement. */
bool actor_has_voted(const struct actor *self, int actor);
/* Destroys or aborts. */
void actor_release(struct actor *self, covey_comm *comm, bool aborts);
void actor_revoke(struct actor *self);
/* Goes on with the next generation. */
void actor_move_on(struct actor *self, covey_comm *successor);
/* Shrinks, or else quits. */
void actor_shrink(struct actor *self, enum phase phase, int excluded);

/* ---- calls.c ---- */

/* A checked operation of that phase, on the world or a child. */
covey_status calls_operate(struct actor *self, covey_comm *comm, enum phase phase, uint64_t dice);
covey_status calls_take_roll(struct actor *self);

/* ---- errands.c ---- */

/* Does something in which that life-cycle call is made. False if the ranks are to shrink. */
bool errand_run(struct actor *self, enum phase phase);

/* ---- trap.c ---- */

/* These go around every call of the library. The second passes its status on. */
void trap_enter(struct actor *self, enum phase phase);
covey_status trap_leave(struct actor *self, covey_status status);
#define WITHIN(self, phase, call) (trap_enter(self, phase), trap_leave(self, call))
/* The fault whose turn it is, or NULL if all have struck. */
const struct fault *trap_next_fault(const struct board *board);

/* ---- journal.c ---- */

void journal_add(struct actor *self, struct entry entry);
/* Notes the last error, unless `status` is COVEY_OK, and gives true if it is. `ranks` are the
 * world's numbers for those of a communicator named "child", or NULL. */
bool journal_check(struct actor *self, enum phase phase, covey_status status, const int *ranks);

#endif
