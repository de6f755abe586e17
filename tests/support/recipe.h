/* A recipe describes a call for all ranks at once: what is called and how, and, by its seed, every
 * block's length, place and contents. So each rank can work out its own input and due output. */
#ifndef SUPPORT_RECIPE_H
#define SUPPORT_RECIPE_H

#include "support/reference.h"

enum verb {
    DO_ALLREDUCE,
    DO_REDUCE,
    DO_BROADCAST,
    DO_REDUCE_SCATTER,
    DO_ALLGATHER,
    DO_GATHER,
    DO_SCATTER,
    DO_ALLTOALL,
    DO_BARRIER,
    DO_REDUCE_SCATTERV,
    DO_ALLGATHERV,
    DO_GATHERV,
    DO_SCATTERV,
    DO_ALLTOALLV,
    DO_SEND,
    DO_RECV,
    DO_RECV_ANY,
    VERBS,
    COLLECTIVES = DO_SEND
};

#define EACH_COLLECTIVE(verb) for (enum verb verb = DO_ALLREDUCE; (verb) < COLLECTIVES; (verb)++)

enum manner { BLOCKING, NONBLOCKING, PERSISTENT, MANNERS };

/* The blocks of an uneven form have from 0 to `count` elements, unless they are EQUAL. */
enum blocks {
    PACKED,   /* NULL offsets */
    GAPPED,   /* in rank order, with gaps that must stay untouched */
    SHUFFLED, /* with gaps, in an order that differs from rank to rank */
    EQUAL,    /* packed, and all of `count` elements */
    ARRANGEMENTS
};

struct recipe {
    enum verb verb;
    enum manner manner;
    covey_dtype dtype; /* 0 means float32 */
    covey_op op;
    size_t count;
    int root, peer, tag;
    bool in_place;
    enum blocks blocks;
    int offset; /* elements by which buffers miss a cache line's start */
    uint64_t seed;
    int64_t timeout_ms;
};

#define RECIPE(...) (&(struct recipe){__VA_ARGS__})

enum shape { NO_BLOCK, ONE_BLOCK, BLOCK_PER_RANK };

enum verb_trait { REDUCES = 1, ROOT_SENDS = 2, ROOT_RECEIVES = 4, UNEVEN = 8 };
#define ROOTED (ROOT_SENDS | ROOT_RECEIVES)

extern const struct verb_facts {
    const char *name;
    enum shape send, recv;
    unsigned traits;
} verbs[VERBS];

void recipe_describe(const struct recipe *recipe, char *text, size_t bytes);

/* The number of elements that go from one rank to another. */
size_t recipe_count(const struct recipe *recipe, int from, int to);
/* A rank's factor for COVEY_PREMUL_SUM, as it gives it. Every other rank sets `is_element`. */
struct factor {
    bool is_element;
    covey_dtype dtype;
    uint64_t bits;
};
struct factor recipe_scale(const struct recipe *recipe, int rank);

/* These write recipe_count elements: what one rank gives another in the call's `round`th run, and
 * the reduction of what all ranks give it. */
void recipe_block(const struct recipe *recipe, int round, int from, int to, void *out);
void recipe_reduction(const struct recipe *recipe, int round, int ranks, int to, void *out);
/* Copies into `due`, which holds that reduction, each element of `got` that another order of
 * operations could have given. Returns a digest of what it changed. */
uint64_t recipe_reorder(const struct recipe *recipe, int round, int ranks, int to, const void *got,
                        void *due);
/* Equal for two runs whose reductions for rank `to` have the same signature and the same terms. */
uint64_t recipe_fingerprint(const struct recipe *recipe, int round, int to);

#endif
