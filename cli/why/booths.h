/* The processes of this user on this machine that can be asked. */
#ifndef CLI_WHY_BOOTHS_H
#define CLI_WHY_BOOTHS_H

#include "why/asking.h"

struct booth {
    struct way_in way;
    int pid;
    bool is_asked;
    enum reply reply;
};

struct booths {
    struct booth *at;
    size_t count;
    size_t others; /* that belong to other users */
};

covey_status booths_find(struct booths *out);

/* By the kernel's word. */
bool process_is_stopped(int pid);
/* Whether it is that process, or descends from it. */
bool process_is_under(int pid, int ancestor);

#endif
