/* A rig is one rank's window under test, and the manner in which it makes calls. It touches the
 * window and buffers only through its venue, so the same tests run on any memory. */
#ifndef SUPPORT_WINDOW_RIG_H
#define SUPPORT_WINDOW_RIG_H

#include "support/trial.h"

#define GUARD 0xa5
#define RIG_MOST_REQUESTS 16

/* Where a rank's part comes from. */
enum backing {
    ALLOCATED, /* covey_window_alloc */
    POOLED,    /* the middle of what covey_mem_alloc gave, at another offset on each rank */
    PLAIN,     /* the same, of what the place gave */
    MIXED,     /* PLAIN on odd ranks, POOLED on even ones */
    BACKINGS
};

/* Beside the manners of recipe.h: all calls up to rig_settle go into one group. */
enum { GROUPED = MANNERS, RIG_MANNERS };

struct rig;

struct venue {
    struct place place;
    int device; /* for covey_mem_alloc */
    enum backing backing;
    void (*inspect)(const struct rig *rig); /* if any: checks the paths of each new window */
};

struct rig {
    struct venue venue;
    struct rank *self; /* NULL if one thread drives all ranks */
    covey_comm *comm;
    int rank, size, next, previous;
    covey_window *window;
    size_t bytes;
    char *memory, *part; /* what was registered, margins included, and this rank's part */

    int manner, issued;
    covey_request *requests[RIG_MOST_REQUESTS];
    covey_opts opts;
};

/* Host memory. It checks that just those parts are mapped that can be. */
struct venue host_venue(enum backing backing);

/* A collective. The part starts as zeroes on all ranks. */
void rig_open(struct rig *rig, struct rank *self, const struct venue *venue, size_t bytes);
/* The same in two halves, of which the first may be in a group. */
void rig_begin(struct rig *rig, covey_comm *comm, const struct venue *venue, size_t bytes);
void rig_finish(struct rig *rig);
/* Waits for no peer. It checks the margins of registered memory. */
void rig_close(struct rig *rig);

/* Makes a one-sided call in the rig's manner, which must succeed. DO also waits for it. */
#define ISSUE(rig, call, ...) \
    (CHECK_OK(call((rig)->window, __VA_ARGS__, rig_opts(rig))), rig_launch(rig))
#define DO(rig, ...) (ISSUE(rig, __VA_ARGS__), rig_settle(rig))
const covey_opts *rig_opts(struct rig *rig);
void rig_launch(struct rig *rig);
/* Waits for all that was issued. */
void rig_settle(struct rig *rig);
void rig_barrier(struct rig *rig);

/* The rest take an address in the venue's memory. A pattern is bytes that follow from its seed. */
void rig_set(const struct rig *rig, void *to, int byte, size_t bytes);
void rig_check_set(const struct rig *rig, const void *from, int byte, size_t bytes);
void rig_draw(const struct rig *rig, void *to, uint64_t seed, size_t bytes);
void rig_check_drawn(const struct rig *rig, const void *from, uint64_t seed, size_t bytes);
uint64_t rig_word(const struct rig *rig, const void *from);

#endif
