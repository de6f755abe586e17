/* Times two contenders. They take turns in short rounds, so that a machine which changes speed
 * slows both alike. A round's time is its slowest rank's, and it ends with a check of the result.
 */
#ifndef BENCH_RACE_H
#define BENCH_RACE_H

#include <covey.h>
#include <time.h>

#define RACE_CONTENDERS 2

struct course {
    void (*run)(struct course *course, int contender, long calls);
    void (*check)(struct course *course, int contender); /* after the clock has stopped */
    double seconds; /* for all rounds together, unless the calls are long; 0 for the usual */
};

/* For the usual course: rewrite the input, then a float32 sum allreduce. */
struct contender {
    const char *name;
    void (*allreduce)(const float *input, float *output, size_t count);
    float *buffers; /* room for its input and its output, or NULL for malloc's */
};

/* Microseconds per call. Each is the median over the rounds. */
struct race_result {
    double time[RACE_CONTENDERS];
    double ratio, ratio_low, ratio_high; /* the second's time over the first's, and its quartiles */
    double difference;                   /* the first's time less the second's */
};

/* `comm` keeps the ranks in step between rounds. Ends the process on any failure. */
struct race_result race_on(covey_comm *comm, struct course *course);
struct race_result race(covey_comm *comm, const struct contender contenders[RACE_CONTENDERS],
                        size_t bytes);

/* Prints a line of a table under race_heading's: the size, both times, and the ratio. */
void race_heading(const char *first, const char *second);
void race_row(const char *size, struct race_result result);

/* Ends the process unless `status` is COVEY_OK. */
void must(covey_status status);

double seconds_of(clockid_t clock);
/* A buffer's size, from the command line. */
size_t bytes_from(const char *text);
/* Sorts the values, and gives the one that `share` of the others lie below. */
double quantile(double *values, int count, double share);

#endif
