/* Writes the process's files, each whole or not at all, on a thread that lives while it has work.
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/files.h"
#include "base/log.h"
#include "base/thread.h"
#include "net/loop.h"
#include "trace/metrics.h"
#include "witness/inner.h"

#define METRICS_SUFFIX ".prom"
/* Long enough for any collector to have read a process's last values. */
#define METRICS_LINGER (600 * SECOND)

/* The lock is never held across anything that could wait. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static struct scribe {
    char dumps[PATH_MAX], metrics[PATH_MAX];
    pthread_t thread;
    bool is_running, is_joinable;
    int64_t waited_in_vain, sweep_due;
    unsigned wanted, has_failed, waiters;
    uint64_t asked, done;
} scribe;

static void enter_child(void)
{
    pthread_mutex_init(&lock, NULL);
    pthread_cond_init(&changed, NULL);
    scribe = (struct scribe){0};
}

__attribute__((constructor)) static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, enter_child);
}

unsigned scribe_set_folders(const char *dumps, const char *metrics)
{
    char full_dumps[PATH_MAX], full_metrics[PATH_MAX];
    files_resolve(dumps, full_dumps);
    files_resolve(metrics, full_metrics);
    pthread_mutex_lock(&lock);
    memcpy(scribe.dumps, full_dumps, strlen(full_dumps) + 1);
    memcpy(scribe.metrics, full_metrics, strlen(full_metrics) + 1);
    pthread_mutex_unlock(&lock);
    return (*dumps ? SCRIBE_DUMP : 0) | (*metrics ? SCRIBE_METRICS : 0);
}

/* ---- Writing ---- */

static covey_status render(enum errand_for_scribe errand, const struct dump *dump,
                           struct buffer *out)
{
    if (errand == SCRIBE_DUMP)
        return dump_write(dump, out) ? COVEY_OK : error_no_memory();
    FILE *file = open_memstream(&out->bytes, &out->end);
    if (!file)
        return error_no_memory();
    metrics_print(dump, file);
    bool is_whole = !ferror(file);
    return fclose(file) == 0 && is_whole ? COVEY_OK : error_no_memory();
}

static covey_status write_file(enum errand_for_scribe errand, const char *folder)
{
    struct dump dump = {0};
    struct buffer bytes = {0};
    char name[NAME_MAX];
    loop_enter();
    covey_status status = witness_testify(errand == SCRIBE_DUMP ? SIZE_MAX : 16, true, &dump);
    loop_leave();
    struct text text = TEXT(name);
    dump_name_file(&text, &dump.process);
    text_add(&text, errand == SCRIBE_DUMP ? DUMP_SUFFIX : METRICS_SUFFIX);
    if (status == COVEY_OK)
        status = render(errand, &dump, &bytes);
    dump_free(&dump);
    if (status == COVEY_OK)
        status = files_replace(folder, name, bytes.bytes, bytes.end);
    buffer_free(&bytes);
    return status;
}

static void copy_folder(enum errand_for_scribe errand, char out[PATH_MAX])
{
    pthread_mutex_lock(&lock);
    snprintf(out, PATH_MAX, "%s", errand == SCRIBE_DUMP ? scribe.dumps : scribe.metrics);
    pthread_mutex_unlock(&lock);
}

covey_status covey_dump(const char *folder)
{
    char full[PATH_MAX];
    if (folder)
        files_resolve(folder, full);
    else
        copy_folder(SCRIBE_DUMP, full);
    if (!*full)
        return error_set(COVEY_ERR_ARGUMENT,
                         "covey_dump has no folder: give it one, or set COVEY_DUMP_DIR before a "
                         "communicator is made");
    return write_file(SCRIBE_DUMP, full);
}

/* ---- Sweeping ---- */

#define HEX4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"

/* The folder has other programs' files too, so the name must be all that dump_name_file gives. */
static bool is_abandoned(DIR *folder, const char *name)
{
    struct stat file;
    return fnmatch("covey-*-+([0-9])-" HEX4 HEX4 METRICS_SUFFIX, name, FNM_EXTMATCH) == 0 &&
           fstatat(dirfd(folder), name, &file, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(file.st_mode) &&
           file.st_mtime < (clock_wall() - METRICS_LINGER) / SECOND;
}

/* A collector would report an ended process's gauges for ever. One that is killed cannot remove its
 * file, and one that exits would take its failure with it, so later processes do that. */
static void sweep_metrics(const char *path)
{
    if (clock_now() < scribe.sweep_due)
        return;
    scribe.sweep_due = clock_now() + METRICS_LINGER;
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (is_abandoned(folder, entry->d_name))
            unlinkat(dirfd(folder), entry->d_name, 0);
    closedir(folder);
}

/* ---- The thread ---- */

/* It warns once, until the errand has succeeded again. */
static void run_errand(enum errand_for_scribe errand)
{
    char folder[PATH_MAX];
    copy_folder(errand, folder);
    bool has_failed = *folder && write_file(errand, folder) != COVEY_OK;
    if (has_failed && !(scribe.has_failed & errand))
        log_warn("%s: %s; the job goes on without it",
                 errand == SCRIBE_DUMP ? "COVEY_DUMP_DIR" : "COVEY_METRICS_DIR",
                 covey_last_error());
    scribe.has_failed = has_failed ? scribe.has_failed | errand : scribe.has_failed & ~errand;
    if (errand == SCRIBE_METRICS && *folder)
        sweep_metrics(folder);
}

static void *serve(void *unused)
{
    pthread_mutex_lock(&lock);
    while (scribe.wanted) {
        unsigned wanted = scribe.wanted;
        uint64_t asked = scribe.asked;
        scribe.wanted = 0;
        pthread_mutex_unlock(&lock);
        for (enum errand_for_scribe errand = SCRIBE_DUMP; errand <= SCRIBE_METRICS; errand++)
            if (wanted & errand)
                run_errand(errand);
        pthread_mutex_lock(&lock);
        scribe.done = asked;
        pthread_cond_broadcast(&changed);
    }
    scribe.is_running = false;
    scribe.waited_in_vain = 0;
    if (!scribe.waiters) { /* nobody is there to join it */
        pthread_detach(scribe.thread);
        scribe.is_joinable = false;
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

static void bury_thread(void)
{
    if (scribe.is_joinable && !scribe.is_running) {
        pthread_join(scribe.thread, NULL);
        scribe.is_joinable = false;
    }
}

void scribe_ask(unsigned errands, int64_t patience)
{
    bool may_wait = patience && !loop_is_entered();
    if (!errands && !may_wait)
        return;
    struct timespec until = clock_timespec(clock_now() + patience);
    pthread_mutex_lock(&lock);
    bury_thread();
    scribe.wanted |= errands;
    uint64_t ticket = scribe.asked += errands != 0;
    if (errands && !scribe.is_running)
        scribe.is_running = scribe.is_joinable =
            thread_start("covey-scribe", serve, NULL, &scribe.thread) == COVEY_OK;
    scribe.waiters++;
    while (may_wait && scribe.is_running && scribe.waited_in_vain < patience &&
           scribe.done < ticket)
        if (pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &until) == ETIMEDOUT &&
            scribe.is_running)
            scribe.waited_in_vain = clock_later(scribe.waited_in_vain, patience);
    scribe.waiters--;
    bury_thread();
    pthread_mutex_unlock(&lock);
}
