/* Puts questions to many processes at once, by the ways of witness/question.h. */
#ifndef CLI_WHY_ASKING_H
#define CLI_WHY_ASKING_H

#include "net/dial.h"
#include "witness/question.h"

#define ASKS_AT_ONCE 256

/* A booth if it has a name, and else a gate. */
struct way_in {
    char booth[64];
    struct endpoint endpoint;
    bool is_far; /* known to be on another machine */
    unsigned char key[AUTH_BYTES];
};

enum reply { REPLY_NONE, REPLY_WHOLE, REPLY_REFUSED, REPLY_WRONG_KEY, REPLY_HUNG_UP };

struct ask {
    struct way_in way;
    enum booth_frame type;
    struct question question;

    enum reply reply;
    struct buffer answer; /* the caller's to free */

    struct round *round;
    struct dial *dial;
    struct wire *wire;
};

/* Returns once all have replied, or none has got further for `patience`. */
covey_status ask_all(struct ask *asks, size_t count, int64_t patience);

#endif
