#include "topo/sketch.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"

#define BLANKS " \t\r\n\"'"

struct sketch {
    const char *what, *layout, *next;
    int ranks;
    int *lowest; /* by rank: the lowest on its host */
    int *named;  /* by a host's number in a list: its lowest rank + 1 */
};

static covey_status refuse(const struct sketch *s, const char *fault)
{
    return error_set(
        COVEY_ERR_ARGUMENT,
        "%s is \"%.60s\", which %s: write the ranks of each host (3+1+2), hosts times "
        "ranks (16x8) or each rank's host (0,1,0,1), for at most %d ranks, %d to a host",
        s->what, s->layout, fault, MAX_RANKS, HOST_MAX_RANKS);
}

static bool skip(struct sketch *s, const char *signs)
{
    s->next += strspn(s->next, BLANKS);
    bool found = *s->next && strchr(signs, *s->next);
    s->next += found;
    return found;
}

static covey_status read_number(struct sketch *s, int *out)
{
    s->next += strspn(s->next, BLANKS);
    if (*s->next < '0' || *s->next > '9')
        return refuse(s, "lacks a number");
    for (*out = 0; *s->next >= '0' && *s->next <= '9'; s->next++)
        if ((*out = 10 * *out + (*s->next - '0')) > MAX_RANKS)
            return refuse(s, "has too large a number");
    return COVEY_OK;
}

static covey_status add_rank(struct sketch *s, int lowest)
{
    if (s->ranks == MAX_RANKS)
        return refuse(s, "has too many ranks");
    s->lowest[s->ranks++] = lowest;
    return COVEY_OK;
}

static covey_status read_listed_rank(struct sketch *s)
{
    int host = 0;
    TRY(read_number(s, &host));
    if (!s->named[host])
        s->named[host] = s->ranks + 1;
    return add_rank(s, s->named[host] - 1);
}

static covey_status read_term(struct sketch *s)
{
    int hosts = 1, each = 0;
    TRY(read_number(s, &each));
    if (skip(s, "xX*")) {
        hosts = each;
        TRY(read_number(s, &each));
    }
    if (!hosts || !each)
        return refuse(s, "has a term without ranks");
    for (int host = 0; host < hosts; host++)
        for (int index = 0; index < each; index++)
            TRY(add_rank(s, s->ranks - index));
    return COVEY_OK;
}

static covey_status read_layout(struct sketch *s)
{
    bool listed = strchr(s->layout, ',');
    do
        TRY(listed ? read_listed_rank(s) : read_term(s));
    while (skip(s, listed ? "," : "+"));
    return *s->next ? refuse(s, "is no layout") : COVEY_OK;
}

static covey_status merge(const struct sketch *s, bool apart, struct topo *out)
{
    struct topo_local *locals = calloc((size_t)s->ranks + 1, sizeof *locals);
    if (!locals)
        return error_no_memory();
    for (int rank = 0; rank < s->ranks; rank++) {
        locals[rank].machine = s->lowest[rank];
        locals[rank].host = apart ? rank : s->lowest[rank];
    }
    covey_status status = topo_merge(locals, s->ranks, out);
    free(locals);
    out->cores = s->ranks;
    out->crowded = false;
    return status == COVEY_ERR_UNSUPPORTED ? refuse(s, "has too many ranks on a host") : status;
}

covey_status topo_sketch(const char *what, const char *layout, bool apart, struct topo *out)
{
    *out = (struct topo){0};
    struct sketch s = {what, layout, layout, .lowest = calloc(2 * MAX_RANKS + 1, sizeof(int))};
    if (!s.lowest)
        return error_no_memory();
    s.named = s.lowest + MAX_RANKS;
    covey_status status = read_layout(&s);
    if (status == COVEY_OK)
        status = merge(&s, apart, out);
    free(s.lowest);
    return status;
}
