/* A key-value store in memory that the ranks share. It makes no call that the trap would see. */
#ifndef FAULTS_STORE_H
#define FAULTS_STORE_H

#include <stdatomic.h>

#include "covey.h"

/* Starts as zeroes. A later entry hides an earlier one of its key. */
struct shared_store {
    atomic_int count;
    struct shared_entry {
        atomic_bool is_written;
        char key[64], value[1024];
        size_t bytes;
    } entries[32];
};

covey_store shared_store_callbacks(struct shared_store *store);

#endif
