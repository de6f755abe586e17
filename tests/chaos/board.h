/* The memory that a run's processes share. An *actor* is such a process: its number stays, while
 * its rank changes from one *generation* of the communicator to the next. */
#ifndef CHAOS_BOARD_H
#define CHAOS_BOARD_H

#include <stdatomic.h>
#include <sys/types.h>

#include "chaos/scenario.h"
#include "support/check.h"

#define JOURNAL_LENGTH 512
#define NOBODY (-1)

typedef uint32_t actor_set;
#define ONLY(actor) ((actor_set)1 << (actor))

/* Who may be blamed, at one moment. */
struct harm {
    actor_set killed, frozen; /* or about to be; a thawed one stays in */
    actor_set cut;            /* all that are, or will be, on the machine that was cut off */
    actor_set quit;           /* gave up for want of a majority */
    bool mending;             /* the cut has ended, but its connections may not all be back */
};

struct entry {
    enum { BORN, ROLL_CALLED, AGREED, FAILED } event;
    int generation;
    int rank, size;
    int round;      /* of an agreement, within the generation */
    uint64_t value; /* what was agreed, or the actor_set that answered the roll call */
    enum phase phase;
    covey_status status;
    int culprit, culprit_pid, finder; /* ranks of the generation, and a pid; or NOBODY */
    struct harm harm;
    int64_t at_ms;
    char sentence[480];
};

struct post {
    _Atomic pid_t pid;
    _Atomic enum phase phase;
    _Atomic enum { WAITING, PLAYING, FINISHED, RETIRED, QUIT, TURNED_AWAY } stage;
    char note[NOTE_MAX];
    /* For a newcomer, which the supervisor starts once it is invited. */
    _Atomic bool invited;
    covey_id id;
    int generation, rank, inviter;
    /* Ranks keep the order in which they came in. At COVEY_ADDR, a later newcomer may be first. */
    _Atomic int seniority;

    _Atomic int n_entries;
    struct entry journal[JOURNAL_LENGTH];
};

enum trap_state { TRAP_IDLE, TRAP_SET, TRAP_SPRUNG };

struct trap {
    _Atomic enum trap_state state;
    _Atomic int actor; /* the last that set it */
    _Atomic int calls, misses;
    _Atomic int64_t call_ns; /* how long the call took that it last missed */
    enum phase hit;          /* where the actor really was */
    int64_t at_ms;
};

struct board {
    struct scenario scenario;
    int64_t start_ms;
    _Atomic bool has_first_id;
    covey_id first_id;
    _Atomic int n_actors, epochs;
    _Atomic uint64_t revoked;       /* a bit for each generation, modulo 64 */
    _Atomic uint64_t child_aborted; /* the same, for a child that it has split off */
    _Atomic actor_set killed, frozen, cut, quit;
    _Atomic int64_t mended_ms; /* by then all connections have outlasted a cut that has ended */
    struct trap traps[MOST_FAULTS];
    struct post posts[MOST_ACTORS];
};

#define EACH_ENTRY(board, actor, each)                                 \
    for (int actor = 0; actor < MOST_ACTORS; actor++)                  \
        for (const struct entry *each = (board)->posts[actor].journal; \
             each < (board)->posts[actor].journal + (board)->posts[actor].n_entries; each++)

#endif
