/* What `covey why`, `top` and `trace` begin with: the evidence, sorted into jobs. */
#ifndef CLI_WHY_INQUEST_H
#define CLI_WHY_INQUEST_H

#include "why/scene.h"

struct inquest {
    struct evidence evidence;
    struct scenes scenes;
};

/* NULL if there is no job, and then it has said why on standard error. */
struct inquest *inquest_open(const char *command, const struct whence *whence);
/* NULL is accepted. */
void inquest_close(struct inquest *inquest);

/* On standard error. */
void inquest_print_notes(const char *command, const struct inquest *inquest);

#endif
