/* Lines on standard error or for covey_set_log, each whole. The level and the format are the
 * process's: COVEY_DEBUG and COVEY_LOG_FORMAT set them whenever a communicator is made. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include "base/common.h"

enum log_level { LOG_OFF, LOG_WARN, LOG_INFO };
enum log_format { LOG_TEXT, LOG_JSON };

/* Whom a line is about. Zeroes leave that to log_speak_as. */
struct voice {
    const char *comm;
    int rank;
};

void log_set_level(enum log_level level);
void log_set_format(enum log_format format);
bool log_enabled(enum log_level level);

/* The voice of this thread's lines that have none, until it is given zeroes. Other lines without
 * one have no communicator, and the rank of the first that was given here. */
void log_speak_as(struct voice voice);

void log_line(enum log_level level, struct voice voice, const char *format, ...) PRINTF(3, 4);

#define log_warn(...) log_line(LOG_WARN, (struct voice){0}, __VA_ARGS__)
#define log_info(...) log_line(LOG_INFO, (struct voice){0}, __VA_ARGS__)

/* How a sentence about one rank begins. JSON has fields for that instead. */
#define LOG_RANK "comm \"%s\", rank %d: "

/* Such a sentence, for anything that has a `name` and a `rank`. */
#define log_rank(level, who, format, ...)                                                   \
    log_line(level, (struct voice){(who)->name, (who)->rank}, LOG_RANK format, (who)->name, \
             (who)->rank, __VA_ARGS__)

#endif
