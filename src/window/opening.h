/* How the ranks open a window together. Each shows the others a card, in a collective that the
 * caller runs. The ranks of a host then hand each other their blocks, and all learn how that went.
 * Nobody ever waits but in an all-gather, so a rank that is lost is named as in any other call. */
#ifndef WINDOW_OPENING_H
#define WINDOW_OPENING_H

#include "window/handover.h"

#define TROUBLE_MAX 256

struct window_card {
    int32_t status; /* of this rank's preparations */
    int32_t mates;
    uint64_t bytes, offset; /* of the window, and of the part in its block */
    uint32_t is_on_gpu, has_gates;
    uint64_t counters_offset;
    struct block_label labels[LAYERS];
    struct handover_address address;
};

struct window_opening {
    covey_window *window; /* NULL if even that could not be made */
    struct handover handover;
    char trouble[TROUBLE_MAX]; /* the cause behind the card's status */
    struct window_card mine, *cards;
};

/* `cards` is room for all ranks'. A `refusal`, with the last error, is passed on to them, and so is
 * any failure here. */
void opening_begin(struct window_opening *opening, const struct window_spec *spec,
                   covey_status refusal, struct window_card *cards);

/* Once the cards have come. It uses set-up's all-gather, so openings take turns. An error is the
 * same on all ranks, or else the communicator's failure. */
covey_status opening_finish(struct window_opening *opening, struct engine *engine,
                            covey_window **out);

void opening_end(struct window_opening *opening);

#endif
