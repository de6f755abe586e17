/* Looks for what the library may have left behind. These end the process as a check does. */
#ifndef CHAOS_LEFTOVERS_H
#define CHAOS_LEFTOVERS_H

/* What this process holds. The threads are those with the library's names. */
struct holdings {
    int descriptors, threads, memfds;
};

struct holdings holdings_count(void);
/* Gives threads a moment to end. */
void holdings_check(const struct holdings *before);

/* In namespaces that are the run's own, once its ranks have ended: no socket listens or has a
 * name, and /dev/shm is empty. */
void leftovers_check_machine(void);

#endif
