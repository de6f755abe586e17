#include "faults/trial.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/fabric.h"

#define SHORT_TIMEOUT_MS 1000
#define LONG_TIMEOUT_MS 8000
#define HANGS_AFTER_SECONDS 120
#define TRIES 3 /* for a path that depends on timing */
#define PROFILE "version: 1\nallreduce: 2, wide, 2 KiB, auto, auto, auto\n"

static int log_file; /* the ranks' standard error */

uintptr_t code_offset(const void *address)
{
    Dl_info object;
    return dladdr(address, &object) ? (uintptr_t)address - (uintptr_t)object.dli_fbase - 1 : 0;
}

void trial_name(const struct trial *trial, char *out, size_t bytes)
{
    const struct call *call = &trial->fault.call;
    snprintf(out, bytes, "%s %d %s %#lx %d", trial->way->name, trial->victim,
             call->name ? call->name : "nothing", code_offset(call->frames[0]),
             trial->fault.occurrence);
}

static bool read_network(const char *words, struct network *out)
{
    CHECK(network_parse(words, out));
    return fabric_choose(out);
}

bool stage_prepare_for(const struct way *way)
{
    struct network network;
    if (!way->network)
        return true;
    if (!read_network(way->network, &network))
        return false;
    fabric_preload(&network);
    return true;
}

struct stage *stage_open(bool with_machines)
{
    struct network network;
    if (with_machines && read_network(TWO_MACHINES, &network))
        network_build(&network, 2, NULL);
    else
        network_unshare(CLONE_NEWNET);
    network_ip("link set lo up\naddress add " OWN_ADDRESS "/32 dev lo");
    struct stage *stage =
        mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    log_file = memfd_create("log", 0);
    CHECK(stage != MAP_FAILED && log_file >= 0 && fcntl(log_file, F_SETFL, O_APPEND) == 0);
    return stage;
}

/* ---- Running the job ---- */

static pid_t fork_to_log(void)
{
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(log_file, STDERR_FILENO);
    }
    return pid;
}

static pid_t start_torch_store(void)
{
    int ends[2];
    char port[16] = "";
    CHECK_EQUAL(pipe(ends), 0);
    pid_t pid = fork_to_log();
    if (pid == 0) {
        dup2(ends[1], STDOUT_FILENO);
        close(STDERR_FILENO);
        open("/dev/null", O_WRONLY);
        execl(MOCK_TORCH, MOCK_TORCH, NULL);
        _exit(EXIT_FAILURE);
    }
    close(ends[1]);
    CHECK(read(ends[0], port, sizeof port - 1) > 0);
    close(ends[0]);
    CHECK_EQUAL(setenv("MASTER_PORT", port, 1), 0);
    return pid;
}

static void enter_folder(char *pattern)
{
    CHECK(mkdtemp(pattern) && chdir(pattern) == 0);
    FILE *profile = fopen("profile", "w");
    CHECK(profile && fputs(PROFILE, profile) >= 0 && fclose(profile) == 0);
}

static void enter_machine(const struct way *way, int rank)
{
    struct network network;
    if (!way->network)
        return;
    CHECK(read_network(way->network, &network));
    network_enter(rank);
    fabric_enter(&network);
}

static int remove_entry(const char *path, const struct stat *file UNUSED, int kind UNUSED,
                        struct FTW *walk UNUSED)
{
    return remove(path);
}

static void reset(struct stage *stage, const struct trial *trial, int64_t timeout_ms)
{
    pthread_barrierattr_t shared;
    memset(stage, 0, sizeof *stage);
    stage->timeout_ms = timeout_ms;
    stage->trap.aim = trial->fault.occurrence ? &trial->fault : NULL;
    pthread_barrierattr_init(&shared);
    pthread_barrierattr_setpshared(&shared, PTHREAD_PROCESS_SHARED);
    CHECK_EQUAL(pthread_barrier_init(&stage->barrier, &shared, (unsigned)trial->way->size), 0);
    CHECK_EQUAL(ftruncate(log_file, 0), 0);
}

/* The first rank that ends badly takes the others with it. */
static const char *await_ranks(pid_t *pids, int size)
{
    const char *flaw = NULL;
    for (int left = size; left > 0; left--) {
        int status;
        pid_t pid = wait(&status);
        if (status != 0 && !flaw)
            flaw = WIFEXITED(status)             ? "a check failed"
                   : WTERMSIG(status) == SIGALRM ? "a rank hung"
                                                 : "a rank crashed";
        for (int rank = 0; rank < size; rank++)
            if (pids[rank] == pid)
                pids[rank] = 0;
            else if (flaw && pids[rank])
                kill(pids[rank], SIGKILL);
    }
    return flaw;
}

/* Gives what went wrong with its processes, or NULL. */
static const char *run_job(const struct trial *trial, struct stage *stage)
{
    const struct way *way = trial->way;
    char folder[] = "/tmp/covey-faults-XXXXXX";
    pid_t pids[MOST_RANKS], store = way->flags & TORCH_STORE ? start_torch_store() : 0;
    if (way->flags & FILES)
        enter_folder(folder);
    for (int rank = 0; rank < way->size; rank++)
        if ((pids[rank] = fork_to_log()) == 0) {
            alarm(HANGS_AFTER_SECONDS);
            enter_machine(way, rank);
            rank_live(trial, stage, rank);
            _exit(EXIT_SUCCESS);
        }
    const char *flaw = await_ranks(pids, way->size);
    if (store)
        CHECK(kill(store, SIGKILL) == 0 && waitpid(store, NULL, 0) == store);
    if (way->flags & FILES)
        CHECK(chdir("/") == 0 && nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS) == 0);
    return flaw;
}

/* ---- Judging it ---- */

static bool names_cause(const struct outcome *outcome, int code)
{
    return strstr(outcome->sentence, code ? strerror(code) : "libcrypto") ||
           (code == ENOMEM && strstr(outcome->sentence, "out of memory"));
}

/* A collective that one rank has refused, for whatever cause, is a mismatch to the others. */
static bool blames_user(const struct outcome *outcome)
{
    return outcome->status == COVEY_ERR_ARGUMENT ||
           (outcome->status == COVEY_ERR_MISMATCH && !strstr(outcome->sentence, "refused call"));
}

static const char *judge(const struct trial *trial, const struct stage *stage)
{
    for (int rank = 0; rank < trial->way->size; rank++) {
        const struct outcome *outcome = &stage->outcomes[rank];
        if (outcome->status == COVEY_OK)
            continue;
        if (!stage->trap.sprung)
            return "a rank failed for no reason";
        if (rank == trial->victim && !names_cause(outcome, trial->fault.call.code))
            return "the victim's error does not name the cause";
        if (outcome->status != COVEY_PENDING && !outcome->sentence[0])
            return "an error has no sentence";
        if (rank != trial->victim && blames_user(outcome))
            return "an error blames the user";
    }
    return NULL;
}

static bool has_timed_out(const struct stage *stage)
{
    for (int rank = 0; rank < MOST_RANKS; rank++)
        if (stage->outcomes[rank].status == COVEY_ERR_TIMEOUT)
            return true;
    return false;
}

/* In one write, since other trials run beside this one. */
static void report(const struct trial *trial, const struct stage *stage, const char *flaw)
{
    char name[128], log[4096] = "", *story;
    size_t bytes;
    FILE *file = open_memstream(&story, &bytes);
    CHECK(file && pread(log_file, log, sizeof log - 1, 0) >= 0);
    trial_name(trial, name, sizeof name);
    fprintf(file, "FAILED %s: %s\n  stack:", name, flaw);
    for (int i = 0; i < FRAMES_SHOWN && trial->fault.call.frames[i]; i++)
        fprintf(file, " %#lx", code_offset(trial->fault.call.frames[i]));
    for (int rank = 0; rank < trial->way->size; rank++)
        fprintf(file, "\n  rank %d: %s %s", rank, covey_status_name(stage->outcomes[rank].status),
                stage->outcomes[rank].sentence);
    fprintf(file, "\n%s\n", log);
    CHECK(fclose(file) == 0 && write(STDOUT_FILENO, story, bytes) == (ssize_t)bytes);
    free(story);
}

/* A busy machine can miss the short deadline, so a timeout counts only against the long one. */
enum result trial_run(const struct trial *trial, struct stage *stage)
{
    int64_t timeout_ms = trial->fault.occurrence ? SHORT_TIMEOUT_MS : LONG_TIMEOUT_MS;
    for (int tries = trial->fault.occurrence ? TRIES : 1; tries > 0;) {
        reset(stage, trial, timeout_ms);
        const char *flaw = run_job(trial, stage);
        if (!flaw && (flaw = judge(trial, stage)) && has_timed_out(stage) &&
            timeout_ms < LONG_TIMEOUT_MS) {
            timeout_ms = LONG_TIMEOUT_MS;
        } else if (flaw) {
            report(trial, stage, flaw);
            return FAILED;
        } else if (stage->trap.sprung) {
            return stage->outcomes[trial->victim].status == COVEY_OK ? SURVIVED : REPORTED;
        } else {
            tries--;
        }
    }
    return MISSED;
}
