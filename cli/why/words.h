/* How the commands speak of ranks and calls. Names stay as users wrote them, to be escaped by
 * whoever prints the sentence. */
#ifndef CLI_WHY_WORDS_H
#define CLI_WHY_WORDS_H

#include "why/scene.h"

/* A rank by its number in the job's largest communicator, where that is known. */
struct who {
    int rank;
    const char *comm; /* NULL, or else the one in which it has that number */
    int pid;
    const char *host; /* NULL if it and the pid are unknown */
};

struct who who_is(const struct scene *scene, const struct band *band, int rank);
struct who who_of(const struct scene *scene, const struct view *view);

/* "rank 2", and "rank 2 (pid 4711 on node7)" */
void say_rank(struct text *text, struct who who);
void say_who(struct text *text, struct who who);

struct ranks {
    int *at;
    size_t count;
};

/* The ranks of the band that have told nothing. */
struct ranks band_missing(const struct band *band);

void ranks_sort(struct ranks ranks);
/* Of sorted ranks: the index after the last of those that follow each other from `first` on. */
size_t ranks_end_of_range(struct ranks ranks, size_t first);

/* Sorts them: "rank 3", or "ranks 0-3, 7 and 12 more". */
void say_ranks(struct text *text, struct ranks ranks);

/* "allreduce #7 (64 x float32, sum)", "send (...) to rank 3" */
void say_call(struct text *text, const struct scene *scene, const struct view *view,
              const struct dump_call *call);
/* The same, and ` on comm "dp"`. */
void say_call_on(struct text *text, const struct scene *scene, const struct view *view,
                 const struct dump_call *call);

/* The rank's oldest call that is under way, or else its latest. NULL if it has made none. */
const struct dump_call *view_current_call(const struct view *view);

#endif
