#include "why/timeline.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/escape.h"
#include "why/words.h"

#define BRIEF_LENGTH 100 /* nanoseconds, for a call that was not timed */

struct printer {
    FILE *file;
    const struct scene *scene;
    int64_t zero;
    int process, threads; /* the numbers that have been given out */
};

static void print_time(const struct printer *p, const char *key, int64_t nanoseconds)
{
    fprintf(p->file, ",\"%s\":%" PRId64 ".%03d", key, nanoseconds / MICROSECOND,
            (int)(nanoseconds % MICROSECOND));
}

static void print_text(const struct printer *p, const char *key, const char *text)
{
    if (*text)
        fprintf(p->file, ",\"%s\":\"%s\"", key, escaped(text, FOR_JSON).text);
}

static void begin_event(const struct printer *p, char phase, int thread, const char *name)
{
    fprintf(p->file, ",\n{\"ph\":\"%c\",\"pid\":%d,\"tid\":%d", phase, p->process, thread);
    print_text(p, "name", name);
}

static void print_name(const struct printer *p, int thread, const char *of, const char *name)
{
    begin_event(p, 'M', thread, of);
    fprintf(p->file, ",\"args\":{\"name\":\"%s\"}}", escaped(name, FOR_JSON).text);
}

static int64_t end_of(const struct view *view, const struct dump_call *call)
{
    int64_t end = stage_is_open(call->stage) ? view->seen->is.seen_at : call->ended;
    return clock_later(end, call->started + BRIEF_LENGTH);
}

static void print_call(const struct printer *p, const struct view *view,
                       const struct dump_call *call, int thread)
{
    char words[ESCAPED_MAX];
    struct text text = TEXT(words);
    say_call(&text, p->scene, view, call);
    begin_event(p, 'X', thread, kind_name(call->signature.kind));
    print_text(p, "cat", call->flags & CALL_CAPTURED ? "captured" : dump_stage_name(call->stage));
    print_time(p, "ts", call->started - p->zero);
    print_time(p, "dur", end_of(view, call) - call->started);
    fprintf(p->file, ",\"args\":{\"sequence\":%" PRIu64 ",\"bytes\":%" PRIu64,
            call->signature.sequence, call->bytes);
    print_time(p, "queued_us", call->started - call->issued);
    print_text(p, "call", words);
    print_text(p, "algorithm", dump_algorithm_of(view->seen, call));
    print_text(p, "link", dump_link_of(view->seen, call));
    print_text(p, "origin", dump_origin_of(view->seen, call));
    print_text(p, "status", call->status ? covey_status_name(call->status) : "");
    print_text(p, "note",
               call->flags & CALL_REPLAYED ? "replayed"
               : call->flags & CALL_BRIEF  ? "too brief to time"
                                           : "");
    fputs("}}", p->file);
}

static void print_mark(const struct printer *p, int thread, const char *name, int64_t at,
                       const char *words)
{
    begin_event(p, 'i', thread, name);
    print_time(p, "ts", clock_later(at - p->zero, 0));
    fprintf(p->file, ",\"s\":\"t\",\"args\":{\"cause\":\"%s\"}}", escaped(words, FOR_JSON).text);
}

static int add_thread(struct printer *p, const struct view *view)
{
    print_name(p, ++p->threads, "thread_name", view->seen->is.name);
    return p->threads;
}

static int by_start(const void *a, const void *b)
{
    return COMPARE(((const struct dump_call *)a)->started, ((const struct dump_call *)b)->started);
}

static void print_view(struct printer *p, const struct view *view)
{
    const struct dump_member *seen = view->seen;
    int64_t *free_at = allocate(seen->calls.count + 1, sizeof *free_at);
    int first = add_thread(p, view);
    SORT(seen->calls, by_start);
    EACH_OF (call, seen->calls) {
        int lane = 0;
        while (first + lane <= p->threads && free_at[lane] > call->started)
            lane++;
        if (first + lane > p->threads)
            add_thread(p, view);
        free_at[lane] = end_of(view, call);
        print_call(p, view, call, first + lane);
    }
    free(free_at);
    if (seen->failure.status)
        print_mark(p, first, covey_status_name(seen->failure.status), seen->failure.noticed_at,
                   seen->failure.cause);
    if (seen->nan.found_at)
        print_mark(p, first, "NaN", seen->nan.found_at, "the first in this rank's inputs");
}

struct seat {
    const struct actor *actor;
    struct who who;
};

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct seat *)a)->who.rank, ((const struct seat *)b)->who.rank);
}

/* Viewers sort by number, and take a thread that has its process's number for the main one. */
size_t timeline_print(FILE *file, const struct scene *scene)
{
    struct printer p = {file, scene, FOREVER, 0, (int)scene->actors.count};
    DUMP_ARRAY(seat) seats = {0};
    size_t calls = 0;
    EACH_OF (view, scene->views) {
        calls += view->seen->calls.count;
        p.zero = clock_earlier(p.zero, view->seen->is.seen_at);
        EACH_OF (call, view->seen->calls)
            p.zero = clock_earlier(p.zero, call->started);
    }
    EACH_OF (actor, scene->actors)
        *APPEND(seats) = (struct seat){actor, who_of(scene, actor->home)};
    SORT(seats, by_rank);
    fputs("{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n{\"ph\":\"M\",\"name\":\"covey\",\"pid\":"
          "1,\"tid\":1,\"args\":{\"version\":1}}",
          file);
    EACH_OF (seat, seats) {
        char name[ESCAPED_MAX];
        struct text text = TEXT(name);
        say_who(&text, seat->who);
        p.process++;
        print_name(&p, p.process, "process_name", name);
        for (const struct view *view = seat->actor->views; view; view = view->next)
            print_view(&p, view);
    }
    fputs("\n]}\n", file);
    free(seats.at);
    return calls;
}
