/* `covey tune`: the command line, what it shows meanwhile, and the file. */
#include <libgen.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "comm/comm.h"
#include "commands.h"
#include "options.h"
#include "run/launch.h"
#include "topo/probe.h"
#include "tune/network.h"
#include "tune/search.h"

#define BAR_WIDTH 40
#define LEAST_LARGEST KIB
#define MOST_LARGEST (1024 * MIB)

struct tuning {
    struct launch launch;
    const char *output;
    size_t largest;
    bool replaces;
};

static void read_tuning(struct tuning *tuning, int argc, char **argv)
{
    const struct option_spec options[] = {
        LAUNCH_OPTIONS(tuning->launch, 2),
        {'o', "output", OPTION_FILE, &tuning->output, .help = "the file to write (covey.profile)"},
        {0, "replace", OPTION_SWITCH, &tuning->replaces, .help = "even if that file exists"},
        {'e', "maxbytes", OPTION_BYTES, &tuning->largest, .help = "the largest size (16MiB)"},
    };
    const struct usage usage = {
        .command = "tune",
        .synopsis = "[OPTION]...",
        .about =
            "Finds the fastest way to make each call on this machine, measures the network if the\n"
            "ranks span several, and writes a profile for COVEY_PROFILE. Start the ranks as\n"
            "those of the job will be, and let nothing else run.",
        .examples = "  covey tune -n 8 --bind\n"
                    "  srun -N 2 --ntasks-per-node 8 covey tune -o cluster.profile\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    if (first < argc)
        options_refuse(&usage, "\"%s\" is no option; -o names the file", argv[first]);
    if (tuning->largest < LEAST_LARGEST || tuning->largest > MOST_LARGEST)
        options_refuse(&usage, "the largest size (-e) is from 1 KiB to 1 GiB");
    launch_check_options(&tuning->launch, &usage, "leave it out");
}

/* ---- What rank 0 shows ---- */

static int findings, wins;
static double worst = 1;

static void print_win(const struct finding *finding)
{
    char size[32];
    struct text text = TEXT(size);
    text_add_bytes(&text, finding->bytes);
    if (!wins++)
        printf("%-24s %8s %12s %12s\n", "Faster than the default", "size", "default, us",
               "tuned, us");
    printf("%-15s %-8s %8s %12.2f %12.2f  %.2f times as fast\n", kind_name(finding->rule.kind),
           finding->rule.types == TYPES_NARROW ? "bfloat16" : "float32", size, finding->usual,
           finding->tuned, finding->usual / finding->tuned);
}

/* The bar is a line of its own, which the next output takes back. */
static void show(const struct finding *finding, double done)
{
    if (findings++ && isatty(STDOUT_FILENO))
        fputs("\033[A\033[K", stdout);
    if (finding->tuned < finding->usual)
        print_win(finding);
    worst = finding->usual / finding->tuned > worst ? finding->usual / finding->tuned : worst;
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', (size_t)lround(done * BAR_WIDTH));
    if (isatty(STDOUT_FILENO))
        printf("[%-*s] %3.0f%%  %s\n", BAR_WIDTH, bar, 100 * done, kind_name(finding->rule.kind));
    fflush(stdout);
}

static void keep_quiet(const struct finding *finding, double done)
{
    (void)finding, (void)done;
}

/* ---- The file ---- */

struct destination {
    char folder[PATH_MAX], name[PATH_MAX];
};

static covey_status find_destination(const struct tuning *tuning, struct destination *out)
{
    char path[PATH_MAX], copy[PATH_MAX];
    struct stat status;
    files_resolve(tuning->output, path);
    bool exists = stat(path, &status) == 0;
    if (!path[0] || path[strlen(path) - 1] == '/' || (exists && !S_ISREG(status.st_mode)))
        return error_set(COVEY_ERR_ARGUMENT, "\"%s\" is no name for a file", tuning->output);
    if (exists && !tuning->replaces)
        return error_set(COVEY_ERR_ARGUMENT, "%s exists; give --replace, or another name with -o",
                         tuning->output);
    if (exists && realpath(path, copy)) /* a link stays one */
        memcpy(path, copy, sizeof path);
    snprintf(out->name, sizeof out->name, "%s", basename(memcpy(copy, path, sizeof copy)));
    snprintf(out->folder, sizeof out->folder, "%s", dirname(path));
    return access(out->folder, W_OK | X_OK) == 0
               ? COVEY_OK
               : error_system("cannot write into %s", out->folder);
}

static covey_status save(const struct tuning *tuning, const struct destination *to,
                         struct profile *profile)
{
    static char contents[PROFILE_MOST_BYTES];
    struct text text = TEXT(contents);
    topo_probe_processor("", profile->processor, sizeof profile->processor);
    profile_print(&text, profile);
    TRY(files_replace(to->folder, to->name, contents, text.length));
    if (profile->mbit)
        printf("The network has a latency of %.1f us, and carries %.1f Gbit/s a host.\n",
               (double)profile->latency / MICROSECOND, profile->mbit / 1000.0);
    if (findings)
        printf("The defaults lost in %d of %d calls, by %.0f%% at most.\n", wins, findings,
               100 * (worst - 1));
    printf("Wrote %s. To use it, set COVEY_PROFILE=%s/%s\n", tuning->output, to->folder, to->name);
    return COVEY_OK;
}

/* ---- One rank ---- */

/* All hosts search at once, as they would work. Rank 0's result is kept. */
static covey_status tune_host(covey_comm *comm, size_t largest, struct profile *profile)
{
    struct search search = {comm, largest, covey_rank(comm) == 0 ? show : keep_quiet};
    if (comm->topo.hosts > 1)
        TRY(covey_comm_split(comm, topo_host(&comm->topo, covey_rank(comm)), 0, NULL,
                             &search.comm));
    covey_status status = covey_size(search.comm) > 1 ? search_rules(&search, profile) : COVEY_OK;
    if (search.comm != comm)
        covey_comm_destroy(search.comm);
    return status;
}

static covey_status tune(const struct tuning *tuning, covey_comm *comm)
{
    static struct profile profile;
    static struct destination destination;
    if (covey_size(comm) < 2)
        return error_set(COVEY_ERR_ARGUMENT,
                         "it takes two ranks or more; give -n, or start it under a launcher");
    int32_t status = covey_rank(comm) == 0 ? find_destination(tuning, &destination) : COVEY_OK;
    TRY(covey_broadcast(comm, &status, &status, 1, COVEY_INT32, 0, NULL));
    if (status != COVEY_OK) /* rank 0 says why */
        return covey_rank(comm) == 0 ? (covey_status)status : COVEY_OK;
    if (comm->topo.hosts > 1)
        TRY(network_measure(comm, &profile));
    TRY(tune_host(comm, tuning->largest, &profile));
    return covey_rank(comm) == 0 ? save(tuning, &destination, &profile) : COVEY_OK;
}

int tune_main(int argc, char **argv)
{
    struct tuning tuning = {launch_default("covey tune"), "covey.profile", .largest = 16 * MIB};
    read_tuning(&tuning, argc, argv);
    unsetenv("COVEY_PROFILE"); /* it measures against the defaults */
    unsetenv("COVEY_ALGO");
    unsetenv("COVEY_SLICE");
    if (launch_is_due(&tuning.launch))
        return launch_self(tuning.launch, argc, argv);
    covey_comm *comm = NULL;
    covey_status status =
        covey_comm_from_env(COVEY_CONFIG(.name = "tune", .device = COVEY_HOST), &comm);
    if (status == COVEY_OK)
        status = tune(&tuning, comm);
    if (status != COVEY_OK)
        fprintf(stderr, "covey tune: %s\n", covey_last_error());
    covey_comm_destroy(comm);
    return status == COVEY_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
