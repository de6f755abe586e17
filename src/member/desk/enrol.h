/* A rank's side of desk.h: it enrols, waits in the tree, and comes away with the roster. */
#ifndef MEMBER_DESK_ENROL_H
#define MEMBER_DESK_ENROL_H

#include "member/desk/seek.h"

/* Takes over the entrance's socket. Whatever it has put into the roster is the caller's to free.
 * After a success the rank is still in the tree, which `out` then speaks for. */
covey_status enrol(const struct member_spec *spec, struct patience *patience,
                   const struct entrance *entrance, struct roster *roster, struct lookout **out);

/* Leaves the tree. A rank that has `met` all the others takes the tree down. */
void enrol_end(struct lookout *tree, bool met);

#endif
