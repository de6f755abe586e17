/* Decides which one of the library's calls fails. A call is known by its *path*, the whole stack
 * that leads to it, and by how often that path was taken before. Unlike a count of all calls, that
 * does not depend on how the process's threads interleave. */
#ifndef FAULTS_TRAP_H
#define FAULTS_TRAP_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FRAMES_SHOWN 8
#define MOST_PATHS 1024

/* Its pointers are good in every process, since all are forks of one. */
struct call {
    const char *name;
    int code; /* the errno with which it fails; 0 stands for a failure of libcrypto */
    uint64_t site, path;
    void *frames[FRAMES_SHOWN];
};

struct fault {
    struct call call;
    int occurrence; /* from 1 */
};

/* In memory that the judge shares. With no `aim` it only takes a census. */
struct trap {
    const struct fault *aim;
    atomic_bool sprung;
    size_t n_paths;
    struct fault paths[MOST_PATHS]; /* each with its last occurrence */
};

/* Before the first fork. */
void trap_prepare(void);
/* Makes this process the victim. Paths begin below the caller. */
void trap_lay(struct trap *trap);
/* For all threads. It does nothing in a process that is no victim. */
void trap_arm(bool armed);

/* Whether the call is to fail, in which case errno is set. `path` is 0 for that of the stack. */
bool trap_springs(const char *name, int code, uint64_t site, uint64_t path);

#endif
