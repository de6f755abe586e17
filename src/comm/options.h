/* Reads the public option structs, whichever release the caller was built against. */
#ifndef COMM_OPTIONS_H
#define COMM_OPTIONS_H

#include "base/common.h"

/* NULL gives all zeroes. */
covey_status options_read_opts(const covey_opts *given, covey_opts *out);
covey_status options_read_config(const covey_config *given, covey_config *out);
covey_status options_read_store(const covey_store *given, covey_store *out);

covey_status options_check_device(int device);

/* A checked `timeout_ms` in nanoseconds. */
int64_t options_timeout(int64_t timeout_ms, int64_t fallback);

#endif
