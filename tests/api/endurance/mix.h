/* The work of a long run: a seeded mix of checked calls, which RANKS processes make alike. */
#ifndef ENDURANCE_MIX_H
#define ENDURANCE_MIX_H

#include "support/window_rig.h"

enum { RANKS = 4 };
enum link { SHM, TCP, LINKS };
enum deed { CYCLES, CALLS, MESSAGES, WINDOWS, SPLITS, SHRINKS, GROWS, KILLS, DEEDS };

/* On each link there is a communicator that lasts, with a window that lasts, and the latest of a
 * line that never stops being shrunk and grown. */
struct world {
    enum link link;
    covey_comm *lasting, *heir;
    struct rig rig;
};

struct mix {
    uint64_t dice;
    int invitations; /* a pipe to mix_supply_guests */
    struct world worlds[LINKS];
    long done[DEEDS];
};

/* It spends `self->id`. */
void mix_open(struct mix *mix, const struct rank *self, uint64_t seed, int invitations);
/* Some of everything, on each link. */
void mix_cycle(struct mix *mix);
/* Has the lasting communicators make their connections, and the TCP line keep all the ports that
 * it may. */
void mix_warm(struct mix *mix);
void mix_close(struct mix *mix);

/* For one more process of the job. It forks the ranks that are taken in and killed, until the mix
 * is closed. */
void mix_supply_guests(int invitations);

#endif
