/* A rank's side of desk.h: it enrols, waits in the tree, and comes away with the roster. */
#ifndef MEMBER_DESK_ENROL_H
#define MEMBER_DESK_ENROL_H

#include "member/desk/seek.h"

/* Takes over the entrance's socket. Whatever it has put into the roster is the caller's to free. */
covey_status enrol(const struct member_spec *spec, struct patience *patience,
                   const struct entrance *entrance, struct roster *roster);

#endif
