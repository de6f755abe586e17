/* Files that the library and the command write for users. */
#ifndef BASE_FILES_H
#define BASE_FILES_H

#include <limits.h>

#include "base/common.h"

/* A folder as it was typed, with `~` too, as a path that a later chdir does not change. "" stays.
 */
void files_resolve(const char *typed, char out[PATH_MAX]);

/* Readers see the old file or the whole new one. It makes the folder if need be. */
covey_status files_replace(const char *folder, const char *name, const void *bytes, size_t length);

#endif
