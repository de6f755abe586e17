#include "run/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/clock.h"

#define CHUNK (64 * KIB)
#define PIPE_CHUNKS_MAX 17 /* reads that empty a pipe of the largest size and find its end */
#define SOURCES_MAX (2 * RELAY_RANKS_MAX + 1)
#define PROMPT_AFTER_MS 200

/* ---- The launcher's own stdout and stderr ---- */

struct outlet {
    pthread_mutex_t lock;
    bool broken[STDERR_FILENO + 1];
    int open_source; /* whose unfinished line the terminal's cursor is in, or 0 */
};

struct outlet *outlet_make(void)
{
    struct outlet *outlet =
        mmap(NULL, sizeof *outlet, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (outlet == MAP_FAILED)
        return NULL;
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&outlet->lock, &attributes);
    return outlet;
}

static void outlet_break(const struct relay *relay, int stream)
{
    if (errno != EPIPE)
        dprintf(STDERR_FILENO, "%s: cannot write the output: %s\n", relay->speaker,
                strerror(errno));
    relay->outlet->broken[stream] = true;
    kill(getppid(), SIGPIPE);
}

static void outlet_write(const struct relay *relay, int stream, const char *bytes, size_t length)
{
    while (length && !relay->outlet->broken[stream]) {
        ssize_t written = write(stream, bytes, length);
        if (written >= 0) {
            bytes += written;
            length -= (size_t)written;
        } else if (errno == EAGAIN || errno == EINTR) {
            poll(&(struct pollfd){.fd = stream, .events = POLLOUT}, 1, -1);
        } else {
            outlet_break(relay, stream);
        }
    }
}

/* ---- One pipe ---- */

struct buffer {
    char *bytes;
    size_t length, capacity;
};

static void buffer_add(struct buffer *buffer, const char *bytes, size_t length)
{
    if (length == 0)
        return;
    if (buffer->length + length > buffer->capacity) {
        buffer->capacity = 2 * (buffer->length + length);
        char *grown = realloc(buffer->bytes, buffer->capacity);
        if (!grown)
            _exit(EXIT_FAILURE); /* the supervisor reports it */
        buffer->bytes = grown;
    }
    memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
}

struct source {
    const struct relay *relay;
    int id; /* unique in the job, and not 0 */
    int stream;
    bool to_terminal;
    char prefix[32];
    struct buffer held; /* the start of a line whose end has not come yet */
    int64_t held_since;
};

/* Writes what is held and then `bytes`, with the prefix before each line. */
static void source_emit(struct source *source, const char *bytes, size_t length)
{
    struct outlet *outlet = source->relay->outlet;
    if (pthread_mutex_lock(&outlet->lock) == EOWNERDEAD)
        pthread_mutex_consistent(&outlet->lock);

    struct buffer out = {0};
    int open_source = source->to_terminal ? outlet->open_source : 0;
    if (open_source && open_source != source->id)
        buffer_add(&out, "\n", 1);
    if (open_source != source->id)
        buffer_add(&out, source->prefix, strlen(source->prefix));
    buffer_add(&out, source->held.bytes, source->held.length);
    for (const char *end; length > 1 && (end = memchr(bytes, '\n', length - 1)); bytes = end + 1) {
        buffer_add(&out, bytes, (size_t)(end + 1 - bytes));
        buffer_add(&out, source->prefix, strlen(source->prefix));
        length -= (size_t)(end + 1 - bytes);
    }
    buffer_add(&out, bytes, length);
    outlet_write(source->relay, source->stream, out.bytes, out.length);
    if (source->to_terminal)
        outlet->open_source = length ? 0 : source->id;

    pthread_mutex_unlock(&outlet->lock);
    free(out.bytes);
    free(source->held.bytes);
    source->held = (struct buffer){0};
}

static void source_end_line(struct source *source)
{
    bool shown = source->to_terminal && source->relay->outlet->open_source == source->id;
    if (source->held.length || shown)
        source_emit(source, "\n", 1);
}

static void source_take(struct source *source, const char *bytes, size_t length)
{
    const char *last = memrchr(bytes, '\n', length);
    size_t whole = last ? (size_t)(last + 1 - bytes) : 0;
    if (whole)
        source_emit(source, bytes, whole);
    else if (source->held.length + length > RELAY_LINE_MAX)
        source_end_line(source);
    if (source->held.length == 0)
        source->held_since = clock_now();
    buffer_add(&source->held, bytes + whole, length - whole);
}

/* False at the end of the pipe. The bound on `reads` keeps one rank from starving the others. */
static bool source_read(struct source *source, int pipe, int reads)
{
    static char chunk[CHUNK];
    ssize_t length = 1;
    while (reads-- && (length = read(pipe, chunk, sizeof chunk)) > 0)
        source_take(source, chunk, (size_t)length);
    return length > 0 || (length < 0 && errno == EAGAIN);
}

/* ---- All pipes of a relay ---- */

struct sources {
    struct source at[SOURCES_MAX];
    struct pollfd pipes[SOURCES_MAX];
    int count;
};

static struct source *sources_add(struct sources *sources, const struct relay *relay, int pipe,
                                  int stream)
{
    fcntl(pipe, F_SETFL, O_NONBLOCK);
    int index = sources->count++;
    sources->pipes[index] = (struct pollfd){.fd = pipe, .events = POLLIN};
    sources->at[index] = (struct source){.relay = relay,
                                         .id = relay->first_rank * SOURCES_MAX + index + 1,
                                         .stream = stream,
                                         .to_terminal = isatty(stream)};
    return &sources->at[index];
}

/* The notices come last, so that a rank's last words are shown before the news of its end. */
static void sources_init(struct sources *sources, const struct relay *relay)
{
    for (int i = 0; i < 2 * relay->ranks; i++) {
        struct source *source =
            sources_add(sources, relay, relay->pipes[i / 2][i % 2], STDOUT_FILENO + i % 2);
        snprintf(source->prefix, sizeof source->prefix, "[%d] ", relay->first_rank + i / 2);
    }
    struct source *notices = sources_add(sources, relay, relay->notices, STDERR_FILENO);
    snprintf(notices->prefix, sizeof notices->prefix, "%s: ", relay->speaker);
    if (!relay->copies_notices)
        sources->pipes[sources->count - 1].events = 0;
}

static void sources_read(struct sources *sources, bool last_time)
{
    for (int i = 0; i < sources->count; i++) {
        struct pollfd *pipe = &sources->pipes[i];
        if (pipe->fd < 0 || !pipe->events || !(pipe->revents || last_time))
            continue;
        if (source_read(&sources->at[i], pipe->fd, last_time ? PIPE_CHUNKS_MAX : 2) && !last_time)
            continue;
        source_end_line(&sources->at[i]);
        if (i + 1 < sources->count)
            pipe->fd = -1;
    }
}

/* Gives the milliseconds until another unfinished line is due, or -1 if none is waiting. */
static int sources_show_prompts(struct sources *sources)
{
    int64_t now = clock_now();
    int patience = -1;
    for (struct source *source = sources->at; source < sources->at + sources->count; source++) {
        if (!source->to_terminal || !source->held.length)
            continue;
        if (now - source->held_since >= PROMPT_AFTER_MS * MILLISECOND)
            source_emit(source, "", 0);
        else
            patience = PROMPT_AFTER_MS / 2;
    }
    return patience;
}

static bool sources_may_bring_more(const struct sources *sources)
{
    for (int i = 0; i < sources->count; i++)
        if (sources->pipes[i].fd >= 0 && sources->pipes[i].events)
            return true;
    return false;
}

void relay_run(const struct relay *relay)
{
    static struct sources sources;
    sources_init(&sources, relay);
    const struct pollfd *notices = &sources.pipes[sources.count - 1];
    while (!(notices->revents & POLLHUP) && sources_may_bring_more(&sources))
        if (poll(sources.pipes, (nfds_t)sources.count, sources_show_prompts(&sources)) > 0)
            sources_read(&sources, notices->revents & POLLHUP);
}
