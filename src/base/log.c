#include "base/log.h"

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/text.h"

static _Atomic int current_level = LOG_WARN;

/* The lock is taken only where there is a sink. */
static pthread_mutex_t sink_lock = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic sink)(void *, const char *);
static void *sink_argument;

/* A thread that the child lacks may have held it. */
static void renew_lock(void)
{
    pthread_mutex_init(&sink_lock, NULL);
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, renew_lock);
}

covey_status covey_set_log(void (*write)(void *, const char *line), void *argument)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&sink_lock);
    sink = write;
    sink_argument = argument;
    pthread_mutex_unlock(&sink_lock);
    return COVEY_OK;
}

static bool pour(const char *line)
{
    pthread_mutex_lock(&sink_lock);
    bool has_sink = sink != NULL;
    if (has_sink)
        sink(sink_argument, line);
    pthread_mutex_unlock(&sink_lock);
    return has_sink;
}

void log_set_level(enum log_level level)
{
    atomic_store_explicit(&current_level, (int)level, memory_order_relaxed);
}

bool log_enabled(enum log_level level)
{
    return (int)level <= atomic_load_explicit(&current_level, memory_order_relaxed);
}

void log_line(enum log_level level, const char *format, ...)
{
    if (!log_enabled(level))
        return;
    char message[1500], line[1600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    struct text text = TEXT(line);
    text_add(&text, "covey %s: %s\n", level == LOG_WARN ? "warning" : "info", message);
    if (sink && pour(line))
        return;
    while (write(STDERR_FILENO, line, text.length) < 0 && errno == EINTR)
        continue;
}
