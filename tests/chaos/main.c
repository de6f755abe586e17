/* The chaos test: jobs of real processes whose ranks are killed, frozen and cut off in the middle
 * of every call. actor.h says what the ranks do, and judge.c what must hold.
 *
 *   CHAOS_RUNS   how many; by default a short slice, or one if a seed is given
 *   CHAOS_SEED   the first one's seed; by default fixed for the slice, and else from the clock
 *   CHAOS_JOBS   how many run at once; they sleep most of the time
 *   CHAOS_AIM    a row of the table; seeds whose first fault is aimed elsewhere are passed over
 *   CHAOS_STORY  if set, runs that pass are told too
 *   CHAOS_NETWORK  the words of support/network.h for rails and for ofi, which then takes TCP's
 * place; seeds whose runs would use neither are passed over */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "chaos/run.h"
#include "support/fabric.h"
#include "support/job.h"
#include "support/setting.h"
#include "support/transcript.h"

#define MOST_JOBS 64
#define SLICE_RUNS SCALED(39, 14)
#define SLICE_SEED SCALED(1, 15)
/* A fault may miss its call, so each cell of the table is aimed at this often before it must be
 * hit.
 */
#define CYCLES_TO_COVER 5
#define FEWEST_TO_SHOW 10

struct slot {
    pid_t pid; /* 0 if it is free */
    int log;
    int64_t start_ms;
    struct scenario scenario;
    struct outcome outcome;
};

struct campaign {
    bool may_isolate, may_bridge, may_cut;
    enum phase aim; /* or PHASES, for all */
    struct network network;
    enum link first_link; /* that uses the network's rails or fabric; LINK_SHM if it has neither */
    int passed, failed, skipped;
    int shown; /* runs whose log tells of those; a rank may be killed before it does */
    struct outcome total;
    struct slot *slots; /* shared with the runs */
};

static enum phase read_aim(void)
{
    const char *name = getenv("CHAOS_AIM");
    if (!name || !*name)
        return PHASES;
    for (int phase = 0; phase < PHASES; phase++)
        if (strcmp(name, phase_name((enum phase)phase)) == 0)
            return (enum phase)phase;
    fprintf(stderr, "CHAOS_AIM is \"%s\"; give one of these:\n", name);
    for (int phase = 0; phase < PHASES; phase++)
        fprintf(stderr, "  %s\n", phase_name((enum phase)phase));
    exit(EXIT_FAILURE);
}

static void read_network(struct campaign *campaign)
{
    const char *given = getenv("CHAOS_NETWORK");
    struct network *network = &campaign->network;
    char words[512];
    snprintf(words, sizeof words, "A %s", given ? given : ""); /* the seed gives the layout */
    if (!network_parse(words, network) || network->tcp) {
        fprintf(stderr, "CHAOS_NETWORK is \"%s\"; give words such as ofi or rails=2\n", given);
        exit(EXIT_FAILURE);
    }
    if (!fabric_choose(network))
        exit(EXIT_SKIPPED);
    fabric_preload(network);
    campaign->first_link = network->rails[0] ? LINK_MACHINES : network->ofi ? LINK_TCP : LINK_SHM;
    if (campaign->first_link != LINK_SHM)
        setenv("COVEY_DEBUG", "info", 1);
}

static bool is_allowed(const struct network *network, int machines, bool cut)
{
    int status;
    pid_t pid = fork();
    if (pid == 0) {
        run_isolate(network, machines);
        if (cut)
            network_cut(0);
        _exit(EXIT_SUCCESS);
    }
    return pid > 0 && waitpid(pid, &status, 0) == pid && status == 0;
}

/* ---- Runs ---- */

static void start_run(struct campaign *campaign, struct slot *slot, uint64_t seed)
{
    struct scenario scenario = scenario_draw(seed, campaign->may_isolate, &campaign->network);
    if ((scenario.machines > 1 && !campaign->may_bridge) ||
        (scenario_has_blow(&scenario, BLOW_CUT) && !campaign->may_cut)) {
        campaign->skipped++;
        return;
    }
    *slot =
        (struct slot){.log = transcript_make_file(), .start_ms = now_ms(), .scenario = scenario};
    pid_t pid = fork();
    CHECK(pid >= 0);
    if (pid == 0) {
        dup2(slot->log, STDERR_FILENO);
        run_main(&scenario, &slot->outcome);
    }
    slot->pid = pid;
}

static void add_outcome(struct outcome *total, const struct outcome *outcome)
{
    for (int phase = 0; phase < PHASES; phase++)
        for (int i = 0; i < SETTINGS; i++)
            total->hits[phase][i] += outcome->hits[phase][i];
    total->losses += outcome->losses;
    total->recovered += outcome->recovered;
    total->quit += outcome->quit;
}

/* Gives the slot that has come free. */
static struct slot *finish_run(struct campaign *campaign)
{
    int status;
    pid_t pid = wait(&status);
    struct slot *slot = campaign->slots;
    CHECK(pid > 0);
    while (slot->pid != pid)
        slot++;
    bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SKIPPED;
    ++*(status == 0 ? &campaign->passed : skipped ? &campaign->skipped : &campaign->failed);
    add_outcome(&campaign->total, &slot->outcome);
    const char *log = transcript_read_file(slot->log);
    struct paths paths = paths_of(&campaign->network, NULL, 0);
    campaign->shown += paths_are_in(&paths, log);
    scenario_print(&slot->scenario, stdout);
    printf(": %s in %.1f s\n",
           status == 0 ? "passed"
           : skipped   ? "skipped"
                       : "FAILED",
           (double)(now_ms() - slot->start_ms) / 1000);
    if (status != 0 || getenv("CHAOS_STORY"))
        fputs(log, stdout);
    fflush(stdout);
    close(slot->log);
    slot->pid = 0;
    return slot;
}

static void run_all(struct campaign *campaign, uint64_t seed, int runs, int jobs)
{
    for (int run = 0; run < runs; run++, seed++) {
        while ((campaign->aim != PHASES && scenario_aim(seed) != campaign->aim) ||
               scenario_link(seed) < campaign->first_link)
            seed++;
        struct slot *slot = campaign->slots;
        while (slot < campaign->slots + jobs && slot->pid)
            slot++;
        start_run(campaign, slot < campaign->slots + jobs ? slot : finish_run(campaign), seed);
    }
    while (campaign->passed + campaign->failed + campaign->skipped < runs)
        finish_run(campaign);
}

/* ---- The summary ---- */

/* Gives the number of cells that were never hit. */
static int print_hits(const struct outcome *total)
{
    int empty = 0;
    printf("\n%-16s", "faults in");
    for (int i = 0; i < SETTINGS; i++)
        printf("%10s", link_names[settings[i].link]);
    printf("\n%-16s", "");
    for (int i = 0; i < SETTINGS; i++)
        printf("%10s", blow_names[settings[i].blow]);
    for (int phase = 0; phase < PHASES; phase++) {
        printf("\n%-16s", phase_name((enum phase)phase));
        for (int i = 0; i < SETTINGS; i++) {
            printf("%10d", total->hits[phase][i]);
            empty += total->hits[phase][i] == 0;
        }
    }
    printf("\n\n");
    return empty;
}

static int conclude(const struct campaign *campaign, int runs, int64_t elapsed_ms)
{
    const struct outcome *total = &campaign->total;
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    int empty = runs > 1 ? print_hits(total) : 0;
    printf("%d errors named a lost rank; %d ranks went on after one, and %d had no majority\n",
           total->losses, total->recovered, total->quit);
    printf("%d runs passed, %d failed, %d skipped, in %" PRId64 " s (%ld s of processor time)\n",
           campaign->passed, campaign->failed, campaign->skipped, elapsed_ms / 1000,
           (long)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec));
    if (campaign->failed) {
        puts("`make chaos CHAOS_SEED=n` replays a run, given the same CHAOS_NETWORK");
        return EXIT_FAILURE;
    }
    if (campaign->skipped)
        return EXIT_SKIPPED;
    if (campaign->first_link != LINK_SHM && runs >= FEWEST_TO_SHOW && campaign->shown < runs / 2) {
        printf("only %d runs logged what CHAOS_NETWORK calls for\n", campaign->shown);
        return EXIT_FAILURE;
    }
    if (empty && campaign->aim == PHASES && campaign->first_link == LINK_SHM &&
        runs >= CYCLES_TO_COVER * scenario_cycle()) {
        printf("%d cells of the table were never hit\n", empty);
        return EXIT_FAILURE;
    }
    if (!total->recovered && runs >= SLICE_RUNS) {
        puts("no rank had anything to recover from");
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}

int main(void)
{
    int runs = (int)setting_number("CHAOS_RUNS", 0, 1, 100000000);
    uint64_t seed = setting_number("CHAOS_SEED", 0, 1, INT64_MAX);
    int jobs =
        (int)setting_number("CHAOS_JOBS", runs ? SCALED(16, 4) : SCALED(10, 4), 1, MOST_JOBS);
    uint64_t first = seed ? seed : runs ? (uint64_t)time(NULL) * 10000 : SLICE_SEED;
    runs = runs ? runs : seed ? 1 : SLICE_RUNS;

    struct campaign campaign = {.slots = mmap(NULL, MOST_JOBS * sizeof(struct slot),
                                              PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
                                              -1, 0)};
    CHECK(campaign.slots != MAP_FAILED);
    campaign.aim = read_aim();
    job_clear_environment();
    read_network(&campaign);
    campaign.may_isolate = is_allowed(&campaign.network, 1, false);
    campaign.may_bridge = campaign.may_isolate && is_allowed(&campaign.network, 2, false);
    campaign.may_cut = campaign.may_bridge && is_allowed(&campaign.network, 2, true);
    int64_t start = now_ms();
    run_all(&campaign, first, runs, jobs);
    return conclude(&campaign, runs, now_ms() - start);
}
