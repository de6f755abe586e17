#include "start/launcher.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/digest.h"
#include "base/error.h"
#include "base/log.h"
#include "base/params.h"
#include "base/parse.h"
#include "start/ancestry.h"

#define SLURM_NAMESPACE "slurm.pmix."
#define SLURM_FIRST_SPECIAL_STEP 0xfffffff0 /* batch scripts and salloc's shell */

/* In the order in which they usually nest, from the inside. */
enum family { BY_RANK, BY_MPIRUN, BY_PMI, BY_SRUN, FAMILIES };

static const struct {
    const char *name, *rank, *size;
    const char *marks[4]; /* some differ between such a launcher and its ranks */
} families[FAMILIES] = {
    [BY_RANK] = {"RANK and WORLD_SIZE",
                 "RANK",
                 "WORLD_SIZE",
                 {"RANK", "WORLD_SIZE", "LOCAL_RANK", "TORCHELASTIC_RUN_ID"}},
    [BY_MPIRUN] = {"mpirun",
                   "OMPI_COMM_WORLD_RANK",
                   "OMPI_COMM_WORLD_SIZE",
                   {"PMIX_NAMESPACE", "PMIX_RANK", "OMPI_COMM_WORLD_RANK"}},
    [BY_PMI] = {"a PMI launcher", "PMI_RANK", "PMI_SIZE", {"PMI_RANK", "PMI_SIZE", "PMI_FD"}},
    [BY_SRUN] = {"srun",
                 "SLURM_PROCID",
                 "SLURM_STEP_NUM_TASKS",
                 {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_PROCID"}},
};

static bool is_set(const char *variable)
{
    return !parse_is_blank(getenv(variable));
}

static const char *value_of(const char *variable)
{
    const char *value = getenv(variable);
    return value ? value : "";
}

static bool has_agent_store(void)
{
    return strcmp(value_of("TORCHELASTIC_USE_AGENT_STORE"), "True") == 0;
}

static bool pmix_is_slurms(void)
{
    return strncmp(value_of("PMIX_NAMESPACE"), SLURM_NAMESPACE, strlen(SLURM_NAMESPACE)) == 0;
}

/* A step that srun starts from within another inherits the outer one's variables. */
static bool serves_pmix(enum family family)
{
    if (family == BY_SRUN && pmix_is_slurms())
        return strcmp(strrchr(value_of("PMIX_NAMESPACE"), '.') + 1, value_of("SLURM_STEP_ID")) == 0;
    return family == BY_MPIRUN && is_set("PMIX_RANK") && !pmix_is_slurms();
}

static bool is_present(enum family family)
{
    if (family == BY_SRUN && (!is_set("SLURM_STEP_ID") || strtoull(value_of("SLURM_STEP_ID"), NULL,
                                                                   10) >= SLURM_FIRST_SPECIAL_STEP))
        return false;
    return is_set(families[family].rank) || serves_pmix(family);
}

int launcher_rank(void)
{
    int rank = -1;
    for (int family = 0; family < FAMILIES && rank < 0; family++)
        if (is_present((enum family)family))
            (void)params_read_integer(families[family].rank, 0, INT_MAX, &rank);
    return rank;
}

/* ---- Nesting. A set of families is a word of bits. ---- */

struct choice {
    enum family family;
    unsigned rivals;       /* that may as well be the innermost */
    bool address_is_outer; /* COVEY_ADDR belongs to a job of which the launcher is a rank */
    bool master_is_outer;  /* and so do MASTER_ADDR and MASTER_PORT */
};

static unsigned changed_since(const struct ancestor *ancestor, unsigned among)
{
    unsigned changed = 0;
    for (int family = 0; family < FAMILIES; family++)
        for (size_t i = 0; i < LENGTH(families[family].marks); i++)
            if (families[family].marks[i] && !ancestor_agrees(ancestor, families[family].marks[i]))
                changed |= 1u << family;
    return changed & among;
}

/* The innermost launcher is the nearest ancestor that was itself started without its marks. */
static struct choice choose(unsigned present)
{
    struct choice choice = {.address_is_outer = false};
    struct ancestor ancestor = {.pid = 0};
    bool nested = (present & (present - 1)) || (has_agent_store() && is_set("COVEY_ADDR"));
    if (nested && ancestor_next(&ancestor)) {
        /* An MPI_Init with no launcher gives its own process the marks of one. */
        unsigned homemade = changed_since(&ancestor, present & (1u << BY_MPIRUN)), changed = 0;
        if (present != homemade)
            present &= ~homemade;
        while (!changed && ancestor_next(&ancestor))
            changed = changed_since(&ancestor, present);
        if (changed) {
            present = changed;
            choice.address_is_outer = ancestor_value(&ancestor, "RANK") &&
                                      ancestor_agrees(&ancestor, "COVEY_ADDR") &&
                                      (!(changed & (1u << BY_RANK)) ||
                                       !ancestor_agrees(&ancestor, "TORCHELASTIC_RUN_ID"));
            choice.master_is_outer = choice.address_is_outer && !(changed & (1u << BY_RANK)) &&
                                     ancestor_agrees(&ancestor, "MASTER_PORT");
        }
    }
    ancestor_free(&ancestor);
    choice.family = (enum family)__builtin_ctz(present);
    choice.rivals = present & (present - 1);
    return choice;
}

/* srun hands on all that was exported, so a RANK left in a shell looks like a task's own. */
static void warn_of_rivals(unsigned rivals)
{
    for (int family = 0; family < FAMILIES; family++) {
        long size = strtol(value_of(families[family].size), NULL, 10);
        if (rivals >> family & 1 && size > 1) {
            log_warn("WORLD_SIZE is 1, so this process is a job of its own, though %s started %ld; "
                     "to join them, unset RANK and WORLD_SIZE",
                     families[family].name, size);
            return;
        }
    }
}

/* ---- The way to the others ---- */

static covey_status missing(const char *variable, const char *given)
{
    return error_set(COVEY_ERR_ARGUMENT,
                     "%s is set but %s is not; start the program with `covey run`, mpirun, srun or "
                     "torchrun, or set RANK, WORLD_SIZE, COVEY_ADDR and COVEY_SECRET",
                     given, variable);
}

static covey_status read_master(struct launcher *out)
{
    char host[PARAM_TEXT_MAX] = "localhost";
    int port = -1, here = 0;
    TRY(params_read_integer("LOCAL_WORLD_SIZE", 1, MAX_RANKS, &here));
    TRY(params_read_integer("MASTER_PORT", 1, UINT16_MAX, &port));
    if (port < 0)
        return missing("MASTER_PORT", "MASTER_ADDR");
    out->one_machine = here == out->size;
    if (!out->one_machine)
        TRY(parse_text("MASTER_ADDR", getenv("MASTER_ADDR"), host, sizeof host));
    bool bare_ipv6 = strchr(host, ':') != strrchr(host, ':') && !strchr(host, '[');
    snprintf(out->address, sizeof out->address, bare_ipv6 ? "[%s]:%d" : "%s:%d", host, port);
    out->address_from = "MASTER_ADDR and MASTER_PORT";
    return COVEY_OK;
}

static covey_status refuse_wayless(enum family family, const struct launcher *launcher)
{
    if (family == BY_RANK)
        return missing("COVEY_ADDR", "WORLD_SIZE");
    return error_set(COVEY_ERR_ARGUMENT,
                     "%s started %d ranks without PMIx, so they cannot find each other; %s%s",
                     launcher->name, launcher->size,
                     is_present(BY_SRUN) ? "use `srun --mpi=pmix`, or " : "", LAUNCHER_ADVICE);
}

static covey_status find_way(struct choice choice, struct launcher *out)
{
    if (is_set("COVEY_ADDR") && !choice.address_is_outer) {
        TRY(parse_text("COVEY_ADDR", getenv("COVEY_ADDR"), out->address, sizeof out->address));
        out->address_from = "COVEY_ADDR";
    } else if (serves_pmix(choice.family)) {
        out->way = WAY_PMIX;
        return COVEY_OK;
    } else if (!is_set("MASTER_ADDR") || choice.master_is_outer) {
        return refuse_wayless(choice.family, out);
    } else {
        TRY(read_master(out));
        if (choice.family == BY_RANK && has_agent_store()) {
            out->way = WAY_TORCH;
            out->name = "torchrun";
            snprintf(out->run, sizeof out->run, "%s", value_of("TORCHELASTIC_RUN_ID"));
            return COVEY_OK;
        }
    }
    out->way = WAY_ADDRESS;
    if (!is_set("COVEY_SECRET"))
        return error_set(COVEY_ERR_ARGUMENT,
                         "the ranks meet at %s (%s), but have no secret to keep strangers out; add "
                         "`export COVEY_SECRET=$(openssl rand -hex 16)`, and give every rank that "
                         "one value",
                         out->address, out->address_from);
    return COVEY_OK;
}

static covey_status read_without_rank(void)
{
    int size = -1;
    TRY(params_read_integer("WORLD_SIZE", 1, MAX_RANKS, &size));
    if (size < 0 && is_set("COVEY_ADDR"))
        return missing("WORLD_SIZE", "COVEY_ADDR");
    return size > 1 ? missing("RANK", "WORLD_SIZE") : COVEY_OK;
}

covey_status launcher_read(struct launcher *out)
{
    *out = (struct launcher){.way = WAY_ALONE, .name = "no launcher", .size = 1};
    unsigned present = 0;
    for (int family = 0; family < FAMILIES; family++)
        present |= (unsigned)is_present((enum family)family) << family;
    if (!present)
        return read_without_rank();

    struct choice choice = choose(present);
    const char *rank = families[choice.family].rank, *size = families[choice.family].size;
    if (choice.family == BY_SRUN && !is_set(size))
        size = "SLURM_NTASKS";
    out->name = families[choice.family].name;
    out->size = -1;
    TRY(params_read_integer(size, 1, MAX_RANKS, &out->size));
    TRY(params_read_integer(rank, 0, out->size > 0 ? out->size - 1 : INT_MAX, &out->rank));
    if (out->size < 0 && serves_pmix(choice.family)) {
        out->way = WAY_PMIX;
        return params_read_integer("PMIX_RANK", 0, INT_MAX, &out->rank);
    }
    if (out->size < 0)
        return missing(size, rank);
    if (out->size == 1 && choice.family == BY_RANK)
        warn_of_rivals(choice.rivals);
    return out->size == 1 ? COVEY_OK : find_way(choice, out);
}

static uint64_t digest(uint64_t hash, const char *text)
{
    return digest_add(hash, text, strlen(text) + 1);
}

struct attempt launcher_attempt(void)
{
    uint64_t hash = DIGEST_EMPTY;
    if (is_set("TORCHELASTIC_RESTART_COUNT")) {
        char host[HOST_NAME_MAX + 1] = "";
        gethostname(host, sizeof host - 1);
        hash = digest(digest(hash, host), value_of("TORCHELASTIC_RUN_ID"));
        hash = digest(digest(hash, value_of("GROUP_RANK")), value_of("MASTER_PORT"));
        return (struct attempt){hash, strtoull(value_of("TORCHELASTIC_RESTART_COUNT"), NULL, 10)};
    }
    if (is_set("SLURM_JOB_ID"))
        return (struct attempt){digest(hash, value_of("SLURM_JOB_ID")),
                                strtoull(value_of("SLURM_RESTART_COUNT"), NULL, 10)};
    return (struct attempt){0, 0};
}
