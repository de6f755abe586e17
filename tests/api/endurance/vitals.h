/* What a process holds. Memory is in bytes, and BLOCKS are those of the heap. */
#ifndef ENDURANCE_VITALS_H
#define ENDURANCE_VITALS_H

#include <stdint.h>

enum vital { RESIDENT, HEAP, BLOCKS, MAPPED, MAPPINGS, DESCRIPTORS, THREADS, VITALS };

struct vitals {
    int64_t of[VITALS];
};

/* Starts the program again, unless it has done so, with the C library's own caches off. */
void vitals_quieten_libc(char **argv);
/* Of this process, once its other threads have stopped changing them. */
struct vitals vitals_take(void);
#endif
