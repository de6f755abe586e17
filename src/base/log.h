/* Lines on standard error or for covey_set_log, each whole. The level is the process's: COVEY_DEBUG
 * sets it whenever a communicator is made. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/common.h"

enum log_level { LOG_OFF, LOG_WARN, LOG_INFO };

void log_set_level(enum log_level level);
bool log_enabled(enum log_level level);
void log_line(enum log_level level, const char *format, ...) PRINTF(2, 3);

#define log_warn(...) log_line(LOG_WARN, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, __VA_ARGS__)

#endif
