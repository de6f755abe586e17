/* Numbers by which whoever starts a campaign steers it. */
#ifndef SUPPORT_SETTING_H
#define SUPPORT_SETTING_H

#include <stdint.h>

/* `fallback` if the variable is unset or blank. Ends the process if it is no number in range. */
uint64_t setting_number(const char *variable, uint64_t fallback, uint64_t least, uint64_t most);

#endif
