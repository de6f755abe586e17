/* The verbs that algorithms are written in. Each appends steps to the current lane of one rank's
 * plan. None fails: running out of memory is remembered, and builder_finish reports it.
 *
 * A `peer` is a rank of the communicator, and a `member` an index into a team. A `piece` is the
 * input or output chunk whose length a step works on. */
#ifndef PLAN_BUILDER_H
#define PLAN_BUILDER_H

#include "plan/plan.h"
#include "plan/team.h"

struct builder {
    enum call_kind kind;
    const struct topo *topo;
    int rank;
    bool failed;
    struct plan plan;
    struct step combine; /* the one whose operands are being listed */
    struct opening {
        uint32_t step; /* the reserve or wait that gave the slot */
        bool closed;
    } * slots;
    void **tables;       /* the last of plan_table's, which starts with the one before */
    uint32_t message;    /* the slot that was last reserved or waited for */
    uint32_t first_open; /* all slots before this one are closed */
    uint32_t lanes_room, steps_room, operands_room, slots_room;
};

/* Starts a plan with one lane, which trails none. */
void builder_start(struct builder *b, struct shape shape, int rank);
/* Ends the builder either way. The plan is the caller's, for plan_free. */
covey_status builder_finish(struct builder *b, struct plan **out);

/* Zeroed memory for an algorithm's own use, until builder_finish. NULL if the builder has failed.
 */
void *plan_table(struct builder *b, size_t items, size_t item_size);

static inline bool plan_is_near(const struct builder *b, int peer)
{
    return topo_together(b->topo, b->rank, peer);
}

/* Whether another member shares this rank's host. */
bool plan_has_near(const struct builder *b, struct team team);

/* ---- Operands ---- */

static inline struct operand input(int chunk)
{
    return (struct operand){REGION_INPUT, FORM_PLAIN, (uint32_t)chunk};
}

static inline struct operand output(int chunk)
{
    return (struct operand){REGION_OUTPUT, FORM_PLAIN, (uint32_t)chunk};
}

/* The same memory, holding another form. */
static inline struct operand as_form(struct operand operand, enum form form)
{
    operand.form = (uint8_t)form;
    return operand;
}

/* For a partial reduction. A plan has as many scratch chunks as it names. */
static inline struct operand scratch(int chunk)
{
    return (struct operand){REGION_SCRATCH, FORM_PARTIAL, (uint32_t)chunk};
}

/* The form in which the operand's data travels: a reduction's input does as a term. */
enum form plan_form(const struct builder *b, struct operand operand);
/* Cuts the buffer of an allreduce, reduce or broadcast into this many chunks. */
void plan_shares(struct builder *b, int shares);

/* ---- Lanes: an empty one is dropped ---- */

void plan_lane(struct builder *b);
/* A lane that starts each slice only once the current lane has finished it. */
void plan_trailing_lane(struct builder *b);

/* ---- Slots ---- */

struct operand plan_reserve(struct builder *b, int peer, enum form form, struct operand piece);
struct operand plan_reserve_loan(struct builder *b, int peer, enum form form, struct operand piece);
struct operand plan_wait(struct builder *b, int peer, enum form form, struct operand piece);
struct operand plan_wait_loan(struct builder *b, int peer, enum form form, struct operand piece);
/* Adds a piece to the message that was reserved or waited for just before. */
struct operand plan_part(struct builder *b, struct operand piece);
void plan_signal(struct builder *b, struct operand slot);
void plan_relay(struct builder *b, struct operand loan, int peer);
void plan_release(struct builder *b, struct operand slot);
/* Signals every slot that the lane has reserved, then releases every one that it has waited for. */
void plan_settle(struct builder *b);

/* A message from one member to all the others. Those on its host get it by the fan-out channel if
 * the team has the whole host, and by direct channels otherwise: the first verb reserves these, and
 * the second also makes them destinations of the next combine. The third sends to the members on
 * other hosts, and the last waits for the message, however it comes. */
void plan_reserve_near(struct builder *b, struct team team, enum form form, struct operand piece);
void plan_to_near(struct builder *b, struct team team, enum form form, struct operand piece);
void plan_send_far(struct builder *b, struct team team, struct operand from, struct operand piece);
struct operand plan_hear(struct builder *b, struct team team, int member, enum form form,
                         struct operand piece);

/* ---- Combining: list the sources in order, then the destinations, then say which step ---- */

void plan_from(struct builder *b, struct operand source);
/* An output goes last, because that is the destination that may bypass the cache. */
void plan_to(struct builder *b, struct operand destination);
/* Copies the one source. */
void plan_move(struct builder *b, struct operand piece);
/* Reduces the sources. Into FORM_PLAIN, that finishes the reduction. */
void plan_reduce(struct builder *b, struct operand piece);

/* ---- Whole transfers, of an input or output chunk ---- */

void plan_copy(struct builder *b, struct operand from, struct operand to);
void plan_copy_piece(struct builder *b, struct operand from, struct operand to,
                     struct operand piece);
void plan_send(struct builder *b, struct operand from, int peer);
void plan_recv(struct builder *b, int peer, struct operand to);
/* Receives what `member` sent to all of the team. */
void plan_recv_shared(struct builder *b, struct team team, int member, struct operand to);
/* Sends any operand, such as scratch, whose length is that of `piece`. */
void plan_send_piece(struct builder *b, struct operand from, int peer, struct operand piece);

#endif
