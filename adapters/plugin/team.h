/* Ranks that reach into each other's windows, each pair over a tie. A thread of the team's own
 * serves its peers whenever NCCL does not.
 *
 * A signal is seen only after all that its rank has put to that peer before, on any rail. Puts that
 * are under way together have no order. A get or a flush follows all earlier puts to that peer.
 *
 * Everything is thread-safe. Opening and registering are collective, and wait for all ranks. */
#ifndef PLUGIN_TEAM_H
#define PLUGIN_TEAM_H

#include "plugin/station.h"

struct team;
struct pane;   /* a window */
struct errand; /* NCCL's request */

covey_status team_open(struct ear *ear, void *const *handles, int size, int rank,
                       struct team **out);
/* Frees its panes and errands too. */
void team_close(struct team *team);

covey_status team_register(struct team *team, void *data, size_t bytes, int type, int dmabuf,
                           uint64_t offset, struct pane **out);
void team_deregister(struct team *team, struct pane *pane);

struct spot {
    struct pane *pane; /* may be NULL where no byte is touched */
    uint64_t offset;
};

struct deed {
    uint32_t rank;
    bool gets; /* from `there`; with no bytes it is a flush */
    struct spot here, there;
    size_t bytes;
    struct spot signal; /* at that rank, if it has a pane */
    uint64_t addend;
};

/* A put is done once its data is at that rank. */
covey_status team_start(struct team *team, const struct deed *deed, struct errand **out);
/* An errand that is done is gone. */
covey_status team_test(struct team *team, struct errand *errand, int *done);
/* False if any rank has been lost, which is logged once. One that has left in order is not. */
bool team_advance(struct team *team);

#endif
