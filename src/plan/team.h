/* A team is a list of some of a communicator's ranks. Algorithms count in members, so the same code
 * serves the whole communicator, a host, or one rank of each host. */
#ifndef PLAN_TEAM_H
#define PLAN_TEAM_H

#include <stdbool.h>

struct team {
    int size;
    int me, root; /* members; the root is 0 where the operation has none */
    /* Member i is entry first + i * stride of `ranks`. Without that list, it is that rank. */
    int first, stride;
    const int *ranks;
    bool has_host; /* every rank of this rank's host is a member */
};

static inline int team_rank(struct team team, int member)
{
    int entry = team.first + member * team.stride;
    return team.ranks ? team.ranks[entry] : entry;
}

/* The member that is `distance` places after this one, on a circle. */
static inline int team_ahead(struct team team, int distance)
{
    return (team.me + distance) % team.size;
}

static inline int team_back(struct team team, int distance)
{
    return team_ahead(team, team.size - distance % team.size);
}

/* How many doublings reach `size`. */
static inline int team_levels(int size)
{
    return size > 1 ? 32 - __builtin_clz((unsigned)size - 1) : 0;
}

/* This member's group, when the team is cut every `span` members. The last may be smaller. */
static inline struct team team_group(struct team team, int span)
{
    int start = team.me - team.me % span;
    return (struct team){.size = team.size - start < span ? team.size - start : span,
                         .me = team.me - start,
                         .first = team.first + start * team.stride,
                         .stride = team.stride,
                         .ranks = team.ranks};
}

/* The first member of each such group, of which this member must be one. */
static inline struct team team_leaders(struct team team, int span)
{
    return (struct team){.size = (team.size + span - 1) / span,
                         .me = team.me / span,
                         .first = team.first,
                         .stride = team.stride * span,
                         .ranks = team.ranks};
}

#endif
