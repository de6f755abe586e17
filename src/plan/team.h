/* A team is an evenly spaced subset of a communicator's ranks. Algorithms count in members, so the
 * same code serves the whole communicator, a group in it, or the groups' leaders. */
#ifndef PLAN_TEAM_H
#define PLAN_TEAM_H

struct team {
    int size;
    int me, root;      /* members; the root is 0 where the operation has none */
    int first, stride; /* member i is rank first + i * stride */
};

static inline int team_rank(struct team team, int member)
{
    return team.first + member * team.stride;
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

/* The ranks of this member's two neighbours. */
static inline int team_next(struct team team)
{
    return team_rank(team, team_ahead(team, 1));
}

static inline int team_previous(struct team team)
{
    return team_rank(team, team_back(team, 1));
}

/* This member's group, when the team is cut every `span` members. The last may be smaller. */
static inline struct team team_group(struct team team, int span)
{
    int start = team.me - team.me % span;
    return (struct team){.size = team.size - start < span ? team.size - start : span,
                         .me = team.me - start,
                         .first = team_rank(team, start),
                         .stride = team.stride};
}

/* The first member of each such group, of which this member must be one. */
static inline struct team team_leaders(struct team team, int span)
{
    return (struct team){.size = (team.size + span - 1) / span,
                         .me = team.me / span,
                         .first = team.first,
                         .stride = team.stride * span};
}

#endif
