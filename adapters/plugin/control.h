/* What the files of a tie share. All of it needs the loop's lock. */
#ifndef PLUGIN_CONTROL_H
#define PLUGIN_CONTROL_H

#include "plugin/tie.h"

enum { FRAME_GREETING = 1, FRAME_NOTE, FRAME_ASK, FRAME_ANSWER, FRAME_GOODBYE };

struct goodbye {
    uint64_t landed;
    char why[400]; /* "" if all is well */
};

extern struct list all_ties;

/* Nothing is said once the control connection is gone. */
void tie_say(struct tie *tie, uint32_t type, const void *data, size_t bytes);
/* Sets the last error for a dial that has got nowhere. */
covey_status tie_report_no_way(const struct tie *tie);

/* With the last error. The first cause is kept. */
void tie_end(struct tie *tie, covey_status status, bool is_parting);
/* Says goodbye and ends it: in order for COVEY_OK, and else with the last error. */
void tie_part(struct tie *tie, covey_status status);
void tie_hear_goodbye(struct tie *tie, struct goodbye *goodbye);

#endif
