/* `covey top`: asks a job again and again, and shows what has changed between two answers. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/escape.h"
#include "commands.h"
#include "why/finding.h"
#include "why/inquest.h"
#include "why/report.h"

#define CALLS_ASKED 256
#define LEAST_INTERVAL (10 * MILLISECOND)
#define LINES_ABOVE 5

struct row {
    const struct view *view; /* the one whose call is shown */
    const struct dump_call *call;
    struct who who;
    double calls, bytes, share; /* a second; the last is the time in calls */
};

struct totals {
    double calls, bytes, nanoseconds;
};

/* A call is counted only when it ends, and its time belongs to the intervals that it spans. */
static struct totals totals_of(const struct dump_member *member)
{
    struct totals totals = {0};
    EACH_OF (meter, member->meters) {
        totals.calls += (double)meter->calls;
        totals.bytes += (double)meter->bytes;
        totals.nanoseconds += (double)meter->nanoseconds;
    }
    EACH_OF (call, member->calls)
        if (call->stage == STAGE_RUNNING)
            totals.nanoseconds += (double)(member->is.seen_at - call->started);
    return totals;
}

static int by_comm(const void *comm, const void *band)
{
    return COMPARE(*(const uint64_t *)comm, ((const struct band *)band)->is->comm);
}

static const struct view *view_before(const struct inquest *before, const struct view *view)
{
    EACH_OF (scene, before->scenes) {
        const struct band *band = bsearch(&view->seen->is.comm, scene->bands.at, scene->bands.count,
                                          sizeof *band, by_comm);
        if (band)
            return band_view(band, view->seen->is.rank);
    }
    return NULL;
}

static void add_rates(struct row *row, const struct view *view, const struct view *earlier)
{
    struct totals now = totals_of(view->seen),
                  then = earlier ? totals_of(earlier->seen) : (struct totals){0};
    int64_t since = earlier ? earlier->seen->is.seen_at : view->seen->is.made_at;
    double span = (double)clock_later(view->seen->is.seen_at - since, 1);
    row->calls += (now.calls - then.calls) * SECOND / span;
    row->bytes += (now.bytes - then.bytes) * SECOND / span;
    row->share += (now.nanoseconds - then.nanoseconds) / span;
}

static bool is_more_telling(const struct dump_call *call, const struct dump_call *other)
{
    bool is_open = call->stage != STAGE_DONE;
    return !other ||
           (is_open != (other->stage != STAGE_DONE) ? is_open
                                                    : is_open == (call->issued < other->issued));
}

static struct row row_of(const struct scene *scene, const struct actor *actor,
                         const struct inquest *before)
{
    struct row row = {.view = actor->home, .who = who_of(scene, actor->home)};
    for (const struct view *view = actor->views; view; view = view->next) {
        const struct dump_call *call = view_current_call(view);
        add_rates(&row, view, view_before(before, view));
        if (call && is_more_telling(call, row.call)) {
            row.view = view;
            row.call = call;
        }
    }
    row.share = row.share < 0 ? 0 : row.share > 1 ? 1 : row.share;
    return row;
}

static void print_row(const struct scene *scene, const struct row *row, int columns)
{
    char line[ESCAPED_MAX], rate[32], waiting[32] = "-", shown[ESCAPED_MAX];
    struct text text = TEXT(line), rate_text = TEXT(rate);
    text_add_bytes(&rate_text, row->bytes > 0 ? (size_t)row->bytes : 0);
    if (row->call && row->call->stage == STAGE_RUNNING) {
        struct text waiting_text = TEXT(waiting);
        text_add_duration(&waiting_text,
                          clock_later(row->view->seen->is.seen_at - row->call->started, 0));
    }
    text_add(&text, "%5d  %-12.12s %7d %9.0f %10s %7.0f%% %9s  ", row->who.rank, row->who.host,
             row->who.pid, row->calls, rate, 100 * row->share, waiting);
    if (row->call) {
        text_add(&text, row->call->stage == STAGE_DONE     ? "after "
                        : row->call->stage == STAGE_FAILED ? "failed "
                                                           : "");
        say_call_on(&text, scene, row->view, row->call);
    }
    struct text cut = text_over(shown, min_size((size_t)columns + 1, sizeof shown));
    text_add_escaped(&cut, line, FOR_TERMINAL);
    puts(shown);
}

static int by_rank(const void *a, const void *b)
{
    return COMPARE(((const struct row *)a)->who.rank, ((const struct row *)b)->who.rank);
}

static int by_share(const void *a, const void *b)
{
    return COMPARE(((const struct row *)a)->share, ((const struct row *)b)->share);
}

/* If not all fit, those that wait least are the ones that the others wait for. */
static void print_scene(const struct scene *scene, const struct inquest *before,
                        struct winsize room)
{
    DUMP_ARRAY(row) rows = {0};
    struct findings findings;
    judge(scene, USUAL_AFTER, &findings);
    printf("%s\n\n%5s  %-12s %7s %9s %10s %8s %9s  %s\n",
           escaped(findings.at->sentence, FOR_TERMINAL).text, "RANK", "HOST", "PID", "CALLS/S",
           "BYTES/S", "IN CALLS", "WAITING", "CALL");
    size_t above = LINES_ABOVE + strlen(findings.at->sentence) / room.ws_col;
    findings_free(&findings);
    EACH_OF (actor, scene->actors)
        *APPEND(rows) = row_of(scene, actor, before);
    size_t hidden = rows.count - min_size(rows.count, max_size(room.ws_row, above + 1) - above);
    SORT(rows, by_share);
    rows.count -= hidden;
    SORT(rows, by_rank);
    EACH_OF (row, rows)
        print_row(scene, row, room.ws_col);
    if (hidden)
        printf("and %zu more, which spend more time in calls\n", hidden);
    free(rows.at);
}

static void print_frame(const struct inquest *now, const struct inquest *before)
{
    struct winsize room = {.ws_row = USHRT_MAX, .ws_col = ESCAPED_MAX}, real;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &real) == 0 && real.ws_row && real.ws_col) {
        room = (struct winsize){.ws_row = real.ws_row / now->scenes.count, .ws_col = real.ws_col};
        fputs("\033[H\033[2J", stdout);
    }
    EACH_OF (scene, now->scenes) {
        print_scene(scene, before, room);
        putchar('\n');
    }
    fflush(stdout);
}

int top_main(int argc, char **argv)
{
    struct whence whence = WHENCE_INIT;
    int64_t interval = SECOND;
    int frames = isatty(STDOUT_FILENO) ? INT_MAX : 1;
    const struct option_spec options[] = {
        WHENCE_OPTIONS(whence),
        {0, "interval", OPTION_DURATION, &interval, "between two looks (1s)", 0, 0},
        {0, "count", OPTION_INTEGER, &frames,
         "stop after so many; by default 1, or never on a terminal", 1, INT_MAX},
    };
    const struct usage usage = {
        .command = "top",
        .synopsis = "[OPTION]...",
        .about =
            "Shows the verdict of `covey why`, and each rank's rates, the share of its time that\n"
            "it spends in calls, and its call. The rank with the least share is the one that the\n"
            "others wait for. Ctrl-C ends it.",
        .examples = "  covey top\n  covey top --pid 4711 --interval 5s\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    if (options_read(&usage, argc, argv) < argc)
        options_refuse(&usage, "it watches a running job; `covey why FOLDER` reads dumps");
    if (interval < LEAST_INTERVAL || interval == FOREVER)
        options_refuse(&usage, "--interval must be a time of 10 ms or more");
    whence.most_calls = CALLS_ASKED;
    struct inquest *before = inquest_open(usage.command, &whence);
    int shown = 0;
    for (; before && shown < frames && !ferror(stdout); shown += before != NULL) {
        struct timespec pause = clock_timespec(interval);
        nanosleep(&pause, NULL);
        struct inquest *now = inquest_open(usage.command, &whence);
        if (now)
            print_frame(now, before);
        inquest_close(before);
        before = now;
    }
    inquest_close(before);
    return shown ? EXIT_SUCCESS : EXIT_USAGE;
}
