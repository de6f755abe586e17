/* The one table of parameters. Parsing, `covey info` and the table in docs/parameters.md all come
 * from it. The environment is read on the caller's thread and never written. */
#ifndef BASE_PARAMS_H
#define BASE_PARAMS_H

#include "base/common.h"
#include "base/gpu.h"
#include "base/text.h"

#define PARAM_TEXT_MAX 256

/* What each kind of value becomes. An unset or blank variable takes the table's default. */
typedef bool param_flag;
typedef int param_rails;   /* from 1 to RAILS_MOST */
typedef int param_records; /* from 0 to RECORDS_MOST */
typedef int param_threads; /* from 0 to THREADS_MOST */
typedef size_t param_bytes;
typedef int64_t param_duration; /* nanoseconds; "never" is FOREVER */
typedef uint32_t param_rate;    /* Mbit/s */
typedef int param_choice;       /* the index of the word among the choices */
typedef int param_device;       /* as in covey_config */
typedef char param_text[PARAM_TEXT_MAX];
typedef param_text param_word;   /* in lower case */
typedef param_text param_secret; /* never shown */

/* X(field, name after COVEY_, kind, default, choices, must all ranks agree, help). One without help
 * is not for users, and is listed nowhere. */
/* clang-format off */
#define PARAMS(X)                                                                                  \
    X(addr, ADDR, text, "", NULL, false,                                                           \
      "Where rank 0 listens, as host:port. `covey run` sets it.")                                  \
    X(secret, SECRET, secret, "", NULL, false,                                                     \
      "What a rank must know to join the job. `covey run` sets it.")                               \
    X(newcomer, NEWCOMER, flag, "off", NULL, false,                                                \
      "Wait at COVEY_ADDR to be taken into a running job. `covey run --restart` sets it.")         \
    X(ticket, TICKET, secret, "", NULL, false, NULL) /* from `covey run --restart` */              \
    X(links, LINKS, choice, "auto", "auto shm tcp ofi|libfabric", true,                            \
      "`auto` is shared memory within a machine, and between machines RDMA through libfabric or "  \
      "else TCP. `tcp` and `ofi` use that link between all ranks. `shm` keeps to one machine.")    \
    X(ifname, IFNAME, text, "", NULL, false,                                                       \
      "The interfaces to use, by prefix (`eth,ib`), by name (`=eth0`) or all but some (`^docker`).")\
    X(ports, PORTS, text, "", NULL, false,                                                         \
      "The ports at which ranks listen for each other, such as `50000-50999`. By default, any.")   \
    X(rails, RAILS, rails, "4", NULL, false,                                                       \
      "The most NICs that one rank stripes over, from 1 to 8.")                                    \
    X(rails_cross, RAILS_CROSS, choice, "auto", "auto on|1|true|yes off|0|false|no", true,         \
      "Whether a libfabric NIC reaches NICs in other places of other machines. `auto` tries.")     \
    X(rail_timeout, RAIL_TIMEOUT, duration, "1s", NULL, false,                                     \
      "A rail that stands still for about this long, while its peer lives, is dropped.")           \
    X(ofi_provider, OFI_PROVIDER, word, "", NULL, false,                                           \
      "The libfabric provider, such as `efa`, `verbs` or `tcp`. By default, one with RDMA.")       \
    X(ofi_protocol, OFI_PROTOCOL, choice, "auto", "auto tagged|sendrecv write|rdma", false,        \
      "How long messages travel over libfabric: by tagged sends, or by RDMA writes.")              \
    X(ofi_nics, OFI_NICS, text, "", NULL, false,                                                   \
      "The provider's domains to use, as in `mlx5` or `^=mlx5_2`; the syntax of COVEY_IFNAME.")    \
    X(plugin_rma, PLUGIN_RMA, choice, "auto", "auto on|1|true|yes off|0|false|no", false,          \
      "Whether the plugin offers NCCL one-sided calls. `auto` does so only with GPUDirect.")       \
    X(debug, DEBUG, choice, "warn",                                                                \
      "off|0|none|false|no warn|warning|error|version info|1|on|true|yes|debug|trace", false,      \
      "What is logged to standard error. `info` adds each chosen path and the facts behind it.")   \
    X(log_format, LOG_FORMAT, choice, "text", "text|plain json|jsonl", false,                      \
      "`json` logs one object a line, with the rank and the communicator.")                        \
    X(dump_dir, DUMP_DIR, text, "", NULL, false,                                                   \
      "Where each process writes its flight recorder after a failure, for `covey why`.")           \
    X(dump_at_end, DUMP_AT_END, flag, "off", NULL, false,                                          \
      "Write that dump also when a communicator ends in good order, for `covey trace`.")           \
    X(records, RECORDS, records, "1024", NULL, false,                                              \
      "How many calls of each sort a rank remembers, up to 262144. 0 stops the counters too.")     \
    X(metrics_dir, METRICS_DIR, text, "", NULL, false,                                             \
      "Where each process keeps a file of its counters for Prometheus.")                           \
    X(why_ports, WHY_PORTS, text, "", NULL, false,                                                 \
      "Ports at which `covey why` may ask from elsewhere, with COVEY_SECRET. One per process.")    \
    X(check_nan, CHECK_NAN, flag, "off", NULL, false,                                              \
      "Look for a NaN in each collective's input, and tell of each rank's first.")                 \
    X(timeout, TIMEOUT, duration, "10min", NULL, false,                                            \
      "The deadline of each operation, or `never`.")                                               \
    X(warn_after, WARN_AFTER, duration, "30s", NULL, false,                                        \
      "A wait of this length logs whom it is waiting for.")                                        \
    X(silence, SILENCE, duration, "30s", NULL, false,                                              \
      "A rank that shows no sign of life for this long is lost. `never` suits a debugger.")        \
    X(device, DEVICE, device, "host", NULL, false,                                                 \
      "Where this rank's buffers live: `host` or `" GPU_WORD ":N`.")                               \
    X(gpu_path, GPU_PATH, choice, "auto", "auto host turns peer", true,                            \
      "How ranks on GPUs meet: through the host, by stream waits, or inside one kernel.")          \
    X(gpu_staging, GPU_STAGING, bytes, "96MiB", NULL, true,                                        \
      "The GPU memory that each process on a shared GPU takes at its first long call.")            \
    X(reproducible, REPRODUCIBLE, flag, "off", NULL, true,                                         \
      "Keep the canonical order across machines too. On one machine it always holds.")             \
    X(profile, PROFILE, text, "", NULL, false,                                                     \
      "A file from `covey tune`. Its contents must be the same for all ranks.")                    \
    X(algo, ALGO, word, "auto", NULL, true,                                                        \
      "Use this algorithm wherever it applies. `covey info` lists them.")                          \
    X(slice, SLICE, bytes, "0", NULL, true,                                                        \
      "The most bytes of one message between two ranks. 0 leaves it to the tuner.")                \
    X(net_latency, NET_LATENCY, duration, "0", NULL, true,                                         \
      "The network's one-way latency, for the tuner. 0 takes the platform's, or else 20 us.")      \
    X(net_bandwidth, NET_BANDWIDTH, rate, "0", NULL, true,                                         \
      "A machine's bandwidth, for the tuner. 0 takes the least sum of rails, or else 10 Gbit/s.") \
    X(vector, VECTOR, choice, "auto", "auto scalar avx2 avx512 neon", false,                       \
      "The vector unit for reductions. Every unit gives the same bits.")                           \
    X(threads, THREADS, threads, "0", NULL, false,                                                 \
      "The threads that share a rank's long calls, up to 16. 0 counts the cores that it owns.")    \
    X(spin, SPIN, duration, "2ms", NULL, false,                                                    \
      "How long a waiting rank polls before it sleeps.")
/* clang-format on */

enum links { LINKS_AUTO, LINKS_SHM, LINKS_TCP, LINKS_OFI, LINKS_END };
enum crossing { CROSS_AUTO, CROSS_ON, CROSS_OFF };
enum plugin_rma { RMA_AUTO, RMA_ON, RMA_OFF };
enum ofi_protocol { OFI_AUTO, OFI_TAGGED, OFI_WRITE };

#define RAILS_MOST 8
#define THREADS_MOST 16
#define RECORDS_MOST 262144

/* Whether even the ranks of one machine talk over the network. */
static inline bool links_keep_apart(int links)
{
    return links == LINKS_TCP || links == LINKS_OFI;
}

static inline const char *links_name(int links)
{
    return (const char *const[LINKS_END]){"auto", "shm", "tcp", "ofi"}[links];
}

struct params {
#define PARAM_FIELD(field, name, kind, fallback, choices, agreed, help) param_##kind field;
    PARAMS(PARAM_FIELD)
#undef PARAM_FIELD
};

/* A row of the table. */
struct param {
    const char *variable, *fallback, *choices, *help;
    enum param_kind {
        PARAM_KIND_flag,
        PARAM_KIND_rails,
        PARAM_KIND_records,
        PARAM_KIND_threads,
        PARAM_KIND_bytes,
        PARAM_KIND_duration,
        PARAM_KIND_rate,
        PARAM_KIND_choice,
        PARAM_KIND_device,
        PARAM_KIND_text,
        PARAM_KIND_word,
        PARAM_KIND_secret
    } kind;
    bool agreed;
    size_t offset, size; /* of its field in struct params */
};

extern const struct param param_table[];
extern const size_t param_count;

/* Its value in `params`, as one would type it; of a secret, only whether it is set. */
void param_describe(struct text *text, const struct param *param, const struct params *params);

/* Reads the environment and sets the log level. A bad value gives COVEY_ERR_ARGUMENT and names its
 * variable; an unknown COVEY_* name gets a warning, once per process, with the nearest real one. */
covey_status params_read(struct params *out);

/* The table's defaults, whatever the environment says. */
void params_default(struct params *out);

/* Whether the parameters that all ranks must agree on are equal. If not, adds the first difference
 * to `why`, as in "COVEY_ALGO is ring on rank 2 but auto on rank 0". */
bool params_agree(const struct params *a, int rank_a, const struct params *b, int rank_b,
                  struct text *why);

/* Equal for parameters that agree, and all but surely different for any others. */
uint64_t params_digest(const struct params *params);

/* Reads a whole-number variable such as RANK. Leaves `out` alone if it is unset or blank. */
covey_status params_read_integer(const char *variable, int least, int most, int *out);

#endif
