/* Keeps the library's descriptors out of forked children. A descriptor is opened and tracked while
 * forks are held off, so there is no moment at which a child could inherit it unnoticed. */
#ifndef NET_FORKS_H
#define NET_FORKS_H

#include "base/common.h"

/* One lock for the process, which fork() takes too. It is not recursive, and its holder waits for
 * no peer. Both keep errno. */
void forks_hold(void);
void forks_release(void);

/* Differs between a process and its ancestors, so it tells which objects were merely inherited. */
unsigned forks_generation(void);

/* With forks held: takes over `fd` and has every child close it. Gives the number to use from now
 * on, or -1 and errno. It passes on a failed call's -1. */
int forks_track(int fd);
/* With forks held: closes a tracked descriptor. Keeps errno. */
void forks_close(int fd);

#endif
