/* Memory that has a descriptor and no name, so that it can be passed over a socket and nothing of
 * it outlives its users. No child inherits it. */
#ifndef NET_MEMFILE_H
#define NET_MEMFILE_H

#include "base/common.h"

/* With forks held: zeroes that nobody can resize. `fd` is tracked, or -1, even after a failure. */
covey_status memfile_make(size_t bytes, int *fd);
covey_status memfile_map(int fd, size_t bytes, void **out);

#endif
