/* The life of a rank's pool of slots. */
#ifndef LINK_SHM_POOL_H
#define LINK_SHM_POOL_H

#include "link/link.h"

bool pool_open(struct link_pool *pool, char *bytes, int ranks);
void pool_close(struct link_pool *pool);

#endif
