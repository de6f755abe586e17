/* What this process has taken and not given back: blocks of the heap, mappings, and threads that
 * nobody has joined or detached. Thread-safe. */
#ifndef FAULTS_TALLY_H
#define FAULTS_TALLY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MOST_TAKERS 64

/* By the place in the code that took it. */
struct tally {
    size_t count;
    struct taker {
        void *site;
        int holds;
    } takers[MOST_TAKERS];
};

/* Nothing is counted before this. */
void tally_begin(void);
/* A `thing` of 0 is none, and one that was never taken may be given back. */
void tally_take(uintptr_t thing, void *site);
void tally_give_back(uintptr_t thing);
/* Leaves out what this thread takes meanwhile. */
void tally_overlook(bool overlooks);

void tally_read(struct tally *out);
/* Raises each count of `most` to that of `tally`. */
void tally_raise(struct tally *most, const struct tally *tally);
/* A site that holds more than it is allowed to, or NULL. */
void *tally_excess(const struct tally *tally, const struct tally *allowed);

#endif
