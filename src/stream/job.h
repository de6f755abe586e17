/* A call that the host executor runs for a seat. It is handed over only once its stream has come to
 * it, and then lends the executor one batch after another in pinned memory. The copies to and from
 * the device go into an errand; a job itself never calls the device once it is made. */
#ifndef STREAM_JOB_H
#define STREAM_JOB_H

#include "stream/seat.h"

/* The stream writes the first two. */
enum errand_state { ERRAND_AWAY, ERRAND_IDLE, ERRAND_POSTED };

enum job_state { JOB_QUEUED, JOB_FETCHING, JOB_RUNNING, JOB_DONE };

struct job_side {
    char *buffer;
    struct layout layout;
    size_t chunks;
    bool far; /* only the device can copy it */
    char *staged;
};

/* In pinned memory: the options that a call has in device memory. */
struct job_fetched {
    union scale scale;
    uint64_t seed_offset;
};

#define JOB_FETCHES 2

struct stream_job {
    struct stage stage;
    struct list queued, aboard; /* in its seat's list, and its convoy's */
    struct seat *seat;
    covey_request *outer; /* to be ended with the job, or NULL */
    covey_request *inner; /* the executor's */
    struct job_side input, output;
    size_t batch, stride, longest; /* elements of each chunk */
    size_t batches, depth, gap;    /* in all; in memory at once; bytes from one to the next */
    struct jar *jar;               /* NULL if it uses the pantry's common one, or none */
    bool borrows;                  /* it has the common one now */

    /* Its convoy sets these. */
    enum poller_name poller;
    const struct errand *_Atomic errand;
    struct job_fetched *fetched;

    enum job_state state;
    covey_status status;
    _Atomic size_t passed;   /* 0 until the executor asks; then 1 + the batches that it has done */
    _Atomic size_t granted;  /* what it is told is ready */
    size_t loaded, unloaded; /* batches, including those of an errand that is under way */
};

/* Whether a call on host memory alone must still wait its turn behind the seat's jobs. */
bool job_must_queue(struct seat *seat, const struct call *call);

/* Takes a hold on the seat, whose device the caller has entered. It leaves `request` alone. */
covey_status job_new(struct seat *seat, const covey_request *request, struct stream_job **out);
void job_free(struct stream_job *job);

bool job_is_collective(const struct stream_job *job);

/* The most errands that one run takes, and the most copies in one. */
size_t job_errands(const struct stream_job *job);
size_t job_copies(const struct stream_job *job);

/* Starts a run. Calls keep the order in which they were issued; a replay takes its place before
 * those that the streams have not come to. */
void job_enqueue(struct stream_job *job, bool replay);

/* For a job whose stream has come to it, while `errand` is idle. All that it adds to the errand
 * must be done before the next call. True if anything moved. */
bool job_advance(struct stream_job *job, struct errand *errand);

#endif
