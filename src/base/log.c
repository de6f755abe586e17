#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/escape.h"

#define JSON_VERSION 1
#define MESSAGE_MAX 1500

static _Atomic int current_level = LOG_WARN, current_format = LOG_TEXT;
static _Atomic int first_rank = -1;
static _Thread_local struct voice usual_voice;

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

void log_set_format(enum log_format format)
{
    atomic_store_explicit(&current_format, (int)format, memory_order_relaxed);
}

void log_speak_as(struct voice voice)
{
    usual_voice = voice;
    if (voice.comm)
        atomic_compare_exchange_strong(&first_rank, &(int){-1}, voice.rank);
}

static void add_voice(struct text *text, struct voice voice)
{
    int rank = voice.comm ? voice.rank : first_rank;
    if (rank < 0)
        text_add(text, "\"rank\":null,");
    else
        text_add(text, "\"rank\":%d,", rank);
    text_add(text, voice.comm ? "\"comm\":\"" : "\"comm\":null,");
    if (voice.comm) {
        text_add_escaped(text, voice.comm, FOR_JSON);
        text_add(text, "\",");
    }
}

static const char *without_voice(const char *message, struct voice voice)
{
    char lead[MESSAGE_MAX];
    struct text text = TEXT(lead);
    if (voice.comm)
        text_add(&text, LOG_RANK, voice.comm, voice.rank);
    return strncmp(message, lead, text.length) == 0 ? message + text.length : message;
}

static void open_json(struct text *text, const char *level, struct voice voice)
{
    int64_t now = clock_wall();
    text_add(text, "{\"version\":%d,", JSON_VERSION);
    text_add(text, "\"time\":%" PRId64 ".%06d,\"level\":\"%s\",\"pid\":%d,", now / SECOND,
             (int)(now % SECOND / MICROSECOND), level, (int)getpid());
    add_voice(text, voice);
    text_add(text, "\"message\":\"");
}

void log_line(enum log_level level, struct voice voice, const char *format, ...)
{
    if (!log_enabled(level))
        return;
    char message[MESSAGE_MAX], line[4 * KIB]; /* a pipe takes that much in one piece */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    const char *word = level == LOG_WARN ? "warning" : "info";
    bool is_json = current_format == LOG_JSON;
    struct text text = text_over(line, sizeof line - sizeof "\"}\n");
    voice = voice.comm ? voice : usual_voice;
    if (is_json)
        open_json(&text, word, voice);
    else
        text_add(&text, "covey %s: ", word);
    text_add_escaped(&text, is_json ? without_voice(message, voice) : message,
                     is_json ? FOR_JSON : FOR_TERMINAL);
    text.capacity = sizeof line;
    text_add(&text, is_json ? "\"}\n" : "\n");
    if (sink && pour(line))
        return;
    while (write(STDERR_FILENO, line, text.length) < 0 && errno == EINTR)
        continue;
}
