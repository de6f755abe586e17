/* A trial is one rank's part in a recipe: it owns the buffers, makes the call, and checks every
 * byte afterwards, the canaries around and between blocks and the unchanged input included. */
#ifndef SUPPORT_TRIAL_H
#define SUPPORT_TRIAL_H

#include "support/job.h"
#include "support/recipe.h"

/* Where buffers live, and the stream, if any, that calls go to. */
struct place {
    void *(*allocate)(size_t bytes); /* aligned to 64 bytes */
    void (*release)(void *memory);
    void (*copy)(void *to, const void *from, size_t bytes); /* either way; done when it returns */
    void *stream;
    void (*drain)(void *stream); /* returns once the stream is idle */
    covey_window *window;        /* that the buffers lie in, if calls are to say so */
};

extern const struct place host_place;

/* For the trials that this thread opens from now on. It starts with host_place. */
void trial_use(const struct place *place);

/* A buffer as the call sees it. */
struct side {
    void *data;
    size_t *counts, *offsets;
};

/* What the call is given. A test may change any of it between opening and issuing. */
struct arguments {
    covey_comm *comm;
    struct side send, recv;
    size_t count;
    covey_dtype dtype;
    covey_op op;
    int root, peer, tag;
    covey_opts opts;
};

/* A buffer as the trial sees it. In place, both lie in one allocation. */
struct buffer {
    char *memory;        /* NULL if this rank does not use it */
    size_t bytes, start; /* of the allocation, canaries included, and of the buffer within it */
    int blocks;
    size_t *counts, *offsets;
};

/* It must not move while it is open. */
struct trial {
    struct recipe recipe;
    struct place place;
    struct arguments arguments;
    struct buffer send, recv;
    int rank, size, round;
    int source;   /* the sender of what is received */
    uint64_t job; /* see job_fingerprint */
    covey_request *request;
    uint64_t scale; /* the factor's bytes, and then rubbish */
};

void trial_open(struct trial *trial, covey_comm *comm, const struct recipe *recipe);
/* Makes the call with the present arguments, and nothing else. */
covey_status trial_call(struct trial *trial);
/* Makes the call, or starts a persistent one, which is prepared the first time. */
covey_status trial_issue(struct trial *trial);
/* The outcome of a call that was issued with success: waits for its request and its stream. */
covey_status trial_finish(struct trial *trial);
/* Both of those. */
covey_status trial_attempt(struct trial *trial);

/* After a success: all is as the reference says. Where the job need not keep the canonical order,
 * a reduction is within the reference's bound, and has the bits that are in the ledger. */
void trial_check(const struct trial *trial);
/* After a failure: only outputs and in-place inputs have changed. */
void trial_check_bounds(const struct trial *trial);
/* After a refusal: nothing has changed. */
void trial_check_untouched(const struct trial *trial);

/* Fresh inputs in the same buffers, for one more run. */
void trial_refill(struct trial *trial);
void trial_close(struct trial *trial);
/* Finishes a call that must succeed, checks it and closes the trial. */
void trial_conclude(struct trial *trial);
/* Opens a trial and issues it, which must succeed. */
void trial_begin(struct trial *trial, covey_comm *comm, const struct recipe *recipe);

/* From opening to closing, for a call that must succeed. A persistent one runs twice. */
void trial_run(covey_comm *comm, const struct recipe *recipe);
/* The same, once, for a call that may fail: checks what its outcome promises, and returns that. */
covey_status trial_try(covey_comm *comm, const struct recipe *recipe);

#define RUN(comm, ...) trial_run(comm, RECIPE(__VA_ARGS__))
#define TRY(comm, ...) trial_try(comm, RECIPE(__VA_ARGS__))
#define BEGIN(trial, comm, ...) trial_begin(trial, comm, RECIPE(__VA_ARGS__))

#endif
