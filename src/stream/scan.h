/* COVEY_CHECK_NAN for a rank that has a seat: a kernel looks, in the order of the call's stream. */
#ifndef STREAM_SCAN_H
#define STREAM_SCAN_H

#include "stream/seat.h"

/* `is_next` says that the call is about to take the next sequence number, and to run under it. The
 * caller has entered the device. */
covey_status scan_input(struct seat *seat, const covey_request *request, bool is_next);

#endif
