/* The ways to run a call on several hosts, each with the time that the model gives it. */
#ifndef ALGO_SURVEY_H
#define ALGO_SURVEY_H

#include "algo/model.h"
#include "algo/slicing.h"

/* All that a survey depends on, beside the call. */
struct terms {
    const struct topo *topo;
    const struct tuner_limits *limits;
    struct network network;
    bool canonical;               /* reductions must keep that order */
    const struct algorithm *only; /* or NULL for all that the model knows */
    size_t message_bytes;         /* or 0 for the size that suits each */
};

/* A candidate stands behind all with a lesser flaw, however fast the model finds it. */
enum flaw {
    FLAW_NONE,
    FLAW_FLAT,  /* data crosses between hosts once for each rank */
    FLAW_PEERS, /* it takes more than O(log n) connections */
};

struct candidate {
    struct choice choice;
    struct cost cost;
    struct forecast forecast;
    enum flaw flaw;
};

#define ALGORITHM_ONE(name) , 1
/* Each algorithm with one rail, with several, and with no hierarchy. */
#define SURVEY_MOST (3 * LENGTH(((char[]){0 ALGORITHMS(ALGORITHM_ONE)})))

/* Lists those that fit the limits, the best first, and gives their number. Without `only` there is
 * always one. */
size_t survey(const struct terms *terms, const struct signature *signature,
              struct candidate out[SURVEY_MOST]);

/* The block of the largest groups that such a call allows: 0 for whole hosts. */
int survey_block(const struct terms *terms, enum call_kind kind);

/* "halving", "ring between hosts on 4 rails", "tree between blocks of 8 ranks" */
void survey_name(struct text *text, const struct topo *topo, enum call_kind kind,
                 const struct choice *choice);

#endif
