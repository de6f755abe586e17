/* A dump: what one process knew of its ranks at one moment. docs/why.md has the layout of the file.
 *
 * These structs and numbers are stored as they are, as is `enum call_kind`. They only ever grow at
 * their ends, and a reader skips what it does not know. Times are nanoseconds since 1970, by the
 * writer's clock. */
#ifndef TRACE_DUMP_H
#define TRACE_DUMP_H

#include "base/buffer.h"
#include "trace/origins.h"
#include "trace/trace.h"

#define DUMP_VERSION 1
#define DUMP_SUFFIX ".dump"
#define DUMP_BYTES_MOST (256 * MIB)

struct dump_process {
    uint64_t id; /* random */
    int64_t taken_at;
    int32_t pid;
    uint32_t members;
    char host[TRACE_HOST_MAX];
    char program[32];
};

enum dump_member_flag {
    MEMBER_JOINING = 1,    /* the communicator was never made, or not yet */
    MEMBER_DESTROYED = 2,  /* at `seen_at` */
    MEMBER_SPANS = 4,      /* its ranks talk over a network, or while it joins, may come to */
    MEMBER_UNRECORDED = 8, /* COVEY_RECORDS is 0 */
};

/* One rank of one communicator. */
struct dump_identity {
    uint64_t comm;    /* the same on all its ranks */
    uint64_t lineage; /* the same for all that were split, shrunk or grown from one rank */
    uint64_t turns;   /* as in struct recorder */
    int64_t made_at, seen_at;
    int32_t rank, size;
    int32_t thread; /* that made the first of the lineage */
    uint32_t flags;
    char name[TRACE_NAME_MAX];
};

struct dump_failure {
    int64_t noticed_at;
    uint32_t status; /* COVEY_OK if there is none */
    int32_t finder;
    int32_t silent, absent; /* ranks that the cause names so, or -1 */
    char cause[TRACE_CAUSE_MAX];
};

/* The first input in which COVEY_CHECK_NAN found one. */
struct dump_nan {
    int64_t found_at;           /* 0 if there is none */
    struct signature signature; /* its sequence number is 0 if the call had none yet */
    uint64_t element;
};

enum dump_fate { FATE_UNKNOWN, FATE_HAS_DIED, FATE_HAS_LEFT, FATE_IS_SILENT, FATE_END };

/* Another rank, which seemed not to be well. */
struct dump_peer {
    int32_t rank, pid;
    uint32_t fate, unused;
    int64_t silent_for;
    char host[TRACE_HOST_MAX];
};

/* One NIC, over all the ranks to which this one has sent much by several. */
struct dump_rail {
    uint32_t peers, slow, down; /* and to how many of those it is far behind another, or dropped */
    int32_t peer;               /* one of the latter, or -1 */
    uint64_t rate, best_rate;   /* bytes a second to that one: by this rail, and by the fastest */
    char name[32];
};

enum dump_link {
    DUMP_LINK_SHM,
    DUMP_LINK_TCP,
    DUMP_LINK_OFI,
    DUMP_LINK_SHM_TCP,
    DUMP_LINK_SHM_OFI,
    DUMP_LINK_GPU,
    DUMP_LINKS
};

struct dump_meter {
    uint64_t calls, bytes, nanoseconds; /* of those that succeeded */
    uint64_t failures;
    uint8_t kind, link;
    char algorithm[30];
};

struct dump_origin {
    char text[ORIGIN_MAX];
};

enum dump_stage { STAGE_NONE, STAGE_QUEUED, STAGE_RUNNING, STAGE_DONE, STAGE_FAILED, STAGE_END };

static inline bool stage_is_open(unsigned stage)
{
    return stage - STAGE_QUEUED <= STAGE_RUNNING - STAGE_QUEUED;
}

enum dump_call_flag {
    CALL_BLOCKS = 1,    /* a caller was waiting for it, when it was last looked at */
    CALL_ON_STREAM = 2, /* it holds up a stream, or work on a GPU's memory */
    CALL_CAPTURED = 4,  /* it went into a graph, and did not run */
    CALL_REPLAYED = 8,  /* by a graph. Between flags, its sequence number is the stream's turn */
    CALL_IN_TURNS = 16, /* the GPU runs it between flags, so it counts among `turns` */
    CALL_BRIEF = 32,    /* it took a few microseconds at most, and was not timed */
    CALL_TOO_LATE = 64, /* the communicator had failed when it was made */
    CALL_NEVER_STARTED = 128, /* it failed before its turn came */
};

struct dump_call {
    struct signature signature;
    uint64_t bytes;
    int64_t issued, started;
    int64_t ended; /* while it runs: when it last got further */
    int32_t peer;
    uint16_t origin; /* 1 + an index, or 0; and so is `meter` */
    uint8_t stage, flags, meter, status, unused[6];
};

/* ---- In memory ---- */

#define DUMP_ARRAY(type) \
    struct {             \
        struct type *at; \
        size_t count;    \
    }

#define EACH_OF(item, array) \
    for (__auto_type item = (array).at; item && item < (array).at + (array).count; item++)

struct dump_member {
    struct dump_identity is;
    struct dump_failure failure;
    struct dump_nan nan;
    DUMP_ARRAY(dump_peer) peers;
    DUMP_ARRAY(dump_rail) rails;
    DUMP_ARRAY(dump_meter) meters;
    DUMP_ARRAY(dump_origin) origins;
    DUMP_ARRAY(dump_call) calls; /* the running or failed, the queued, and then the newest first */
};

struct dump {
    struct dump_process process;
    DUMP_ARRAY(dump_member) members;
    bool is_whole;
};

/* After a failure `out` is empty. */
covey_status dump_member_copy(const struct dump_member *member, struct dump_member *out);
void dump_member_free(struct dump_member *member);
void dump_free(struct dump *dump);

/* Puts the calls in their order, and keeps `most` of them. */
void dump_member_sort(struct dump_member *member, size_t most);

/* Oldest first, instead. */
void dump_member_sort_by_time(struct dump_member *member);

/* Whether its cause speaks of that rank. */
bool dump_failure_names(const struct dump_failure *failure, int rank);
/* "is element 7 of its input to allreduce #3 (...)" */
void dump_describe_nan(struct text *text, const struct dump_nan *nan);
/* "covey-node7-4711-1f0c22ab", which is safe as the name of a file. */
void dump_name_file(struct text *text, const struct dump_process *process);

/* These three give "" for a call that has none. */
const char *dump_origin_of(const struct dump_member *member, const struct dump_call *call);
const char *dump_algorithm_of(const struct dump_member *member, const struct dump_call *call);
const char *dump_link_of(const struct dump_member *member, const struct dump_call *call);
const char *dump_link_name(enum dump_link link);
const char *dump_stage_name(enum dump_stage stage);

/* False if memory is short. */
bool dump_write(const struct dump *dump, struct buffer *out);

/* Whether bytes that begin so may be a dump. */
bool dump_is_one(const void *bytes, size_t length);
/* Safe on any bytes: in what it gives, every text ends and every number is in its range. Of a dump
 * that is cut short or damaged it gives what came before. It keeps `most_calls` in all. */
covey_status dump_read(const void *bytes, size_t length, size_t most_calls, struct dump *out);

#endif
