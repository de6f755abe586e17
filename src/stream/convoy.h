/* Jobs that share a place in a stream, and the one errand through which all their copies go.
 *
 * A held convoy enqueues, in advance, as many errands as its jobs can need, each behind a wait. The
 * watcher then decides what each one copies, so no job holds up another and nothing depends on a
 * later call to the device. A graph can replay that. A driven convoy makes no stream wait: the
 * helper launches each errand when it is ready, and only a request tells of the end. */
#ifndef STREAM_CONVOY_H
#define STREAM_CONVOY_H

#include "stream/job.h"

/* Both take over the jobs, end their outer requests and free them; a failure fails their
 * communicators. The jobs' device is entered. */

/* The job is enqueued. It starts after what is on `stream` now, or at once if that is NULL. */
void convoy_drive(struct stream_job *job, void *stream);

/* `jobs` are linked by `aboard`, and are enqueued unless `capture` has an id. */
void convoy_hold(struct list *jobs, void *stream, const struct capture *capture);

#endif
