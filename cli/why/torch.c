/* Each communicator is a process group, so a PyTorch group that has used a GPU is two. The analyser
 * pairs calls by group and sequence number, and holds every member of a group to every call. It is
 * therefore given no messages, and no calls that some member has forgotten. */
#include "why/torch.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/escape.h"
#include "why/pickle.h"
#include "why/words.h"

#define PREFIX "covey_rank_"
#define FORMAT_VERSION "2.10"

/* ---- What goes in ---- */

struct group {
    char name[17];
    char *ranks;    /* "[0, 1]", in global ranks */
    uint64_t first; /* the oldest sequence number that none of its ranks has forgotten */
};

/* A global rank's part in one group. */
struct membership {
    int rank;
    const struct view *view;
    const struct group *group;
};

struct entry {
    const struct membership *of;
    const struct dump_call *call;
};

struct entries {
    struct entry *at;
    size_t count;
};

/* A call that came after the failure was absent from it, unless the failure is a mismatch, which
 * can be found before all ranks have come. A shrink only borrows its number. */
static bool is_entry(const struct dump_call *call)
{
    if (call_is_message(call) || call_has_turn(call) || call->signature.kind == CALL_SHRINK)
        return false;
    return call->signature.sequence &&
           (!(call->flags & CALL_TOO_LATE) || call->status == COVEY_ERR_MISMATCH);
}

/* Marks are kept apart from collectives, and so may be far older than all of those. */
static uint64_t oldest_remembered(const struct view *view)
{
    uint64_t oldest = 0;
    EACH_OF (call, view->seen->calls)
        if (is_entry(call) && !kind_is(call->signature.kind, KIND_MARK) &&
            (!oldest || call->signature.sequence < oldest))
            oldest = call->signature.sequence;
    return oldest;
}

static void describe_group(struct group *group, const struct scene *scene, const struct band *band)
{
    size_t capacity = (size_t)band->is->size * sizeof "-2147483648, " + sizeof "[]";
    snprintf(group->name, sizeof group->name, "%016" PRIx64, band->is->comm);
    group->ranks = allocate(capacity, 1);
    struct text text = text_over(group->ranks, capacity);
    text_add(&text, "[");
    for (int rank = 0; rank < band->is->size; rank++) {
        struct who who = who_is(scene, band, rank);
        if (!who.comm)
            text_add(&text, "%s%d", text.length > 1 ? ", " : "", who.rank);
    }
    text_add(&text, "]");
    EACH_OF (view, band->views) {
        uint64_t oldest = oldest_remembered(view);
        group->first = oldest > group->first ? oldest : group->first;
    }
}

static int by_sequence(const void *a, const void *b)
{
    const struct entry *x = a, *y = b;
    return x->of != y->of ? COMPARE(x->of, y->of)
                          : COMPARE(x->call->signature.sequence, y->call->signature.sequence);
}

static int by_time(const void *a, const void *b)
{
    int order =
        COMPARE(((const struct entry *)a)->call->issued, ((const struct entry *)b)->call->issued);
    return order ? order : by_sequence(a, b);
}

/* Each number once, since the analyser takes a repeated one for a batch. */
static struct entries list_entries(const struct membership *first, const struct membership *end)
{
    struct entries all = {0};
    for (const struct membership *of = first; of < end; of++)
        EACH_OF (call, of->view->seen->calls)
            if (is_entry(call) && call->signature.sequence >= of->group->first)
                *APPEND(all) = (struct entry){of, call};
    SORT(all, by_sequence);
    size_t kept = 0;
    EACH_OF (entry, all)
        if (!kept || by_sequence(&all.at[kept - 1], entry))
            all.at[kept++] = *entry;
    all.count = kept;
    SORT(all, by_time);
    return all;
}

/* ---- One rank's file ---- */

static void put_int(FILE *file, const char *key, int64_t value)
{
    pickle_text(file, key);
    pickle_int(file, value);
}

static void put_bool(FILE *file, const char *key, bool value)
{
    pickle_text(file, key);
    pickle_bool(file, value);
}

static void put_text(FILE *file, const char *key, const char *value)
{
    pickle_text(file, key);
    pickle_text(file, value);
}

static void put_time(FILE *file, const char *key, bool has_come, int64_t at)
{
    pickle_text(file, key);
    if (has_come)
        pickle_int(file, at);
    else
        pickle_none(file);
}

static void put_open(FILE *file, const char *key)
{
    pickle_text(file, key);
    pickle_open(file);
}

/* Whether each buffer has a block for every rank. The uneven forms pass for even ones: with their
 * largest count, or with 0 where each pair has its own. */
static const struct likeness {
    const char *name;
    bool input_is_wide, output_is_wide;
} likenesses[CALL_KIND_END] = {
    [CALL_ALLREDUCE] = {"all_reduce", false, false},
    [CALL_REDUCE] = {"reduce", false, false},
    [CALL_BROADCAST] = {"broadcast", false, false},
    [CALL_REDUCE_SCATTER] = {"reduce_scatter", true, false},
    [CALL_REDUCE_SCATTERV] = {"reduce_scatter", true, false},
    [CALL_ALLGATHER] = {"all_gather", false, true},
    [CALL_ALLGATHERV] = {"all_gather", false, true},
    [CALL_GATHER] = {"gather", false, true},
    [CALL_GATHERV] = {"gather", false, true},
    [CALL_SCATTER] = {"scatter", true, false},
    [CALL_SCATTERV] = {"scatter", true, false},
    [CALL_ALLTOALL] = {"all_to_all", true, true},
    [CALL_ALLTOALLV] = {"all_to_all", true, true},
};

static const char *type_name(unsigned dtype)
{
    static const char *const names[] = {
        "Byte",   "Char", "Byte",     "Short", "UInt16", "Int",           "UInt32",      "Long",
        "UInt64", "Half", "BFloat16", "Float", "Double", "Float8_e4m3fn", "Float8_e5m2", "Bool"};
    return names[dtype < LENGTH(names) ? dtype : 0];
}

static void put_buffer(FILE *file, const char *sizes_key, const char *types_key,
                       const struct signature *signature, int blocks)
{
    bool has_data = !kind_is(signature->kind, KIND_NO_DATA);
    put_open(file, sizes_key);
    pickle_open(file);
    pickle_int(file, has_data ? (int64_t)(signature->count * (uint64_t)blocks) : 0);
    pickle_close(file, PICKLE_LIST);
    pickle_close(file, PICKLE_LIST);
    put_open(file, types_key);
    pickle_text(file, type_name(has_data ? signature->dtype : 0));
    pickle_close(file, PICKLE_LIST);
}

/* The analyser refuses libraries and calls that it does not know, and ignores what follows a space.
 * So those that carry no data of the user's pass for barriers, and keep their names behind. */
static void put_operation(FILE *file, const struct signature *signature, int size)
{
    const struct likeness *like = &likenesses[signature->kind];
    char name[64];
    snprintf(name, sizeof name, "nccl:%s%s", like->name ? like->name : "all_reduce_barrier ",
             like->name ? "" : kind_name(signature->kind));
    put_text(file, "profiling_name", name);
    put_buffer(file, "input_sizes", "input_dtypes", signature, like->input_is_wide ? size : 1);
    put_buffer(file, "output_sizes", "output_dtypes", signature, like->output_is_wide ? size : 1);
}

/* An origin that is not like "train.py:41 in step" is all file name. */
static void put_frame(FILE *file, const char *origin)
{
    char path[ORIGIN_MAX];
    snprintf(path, sizeof path, "%s", origin);
    char *colon = strrchr(path, ':'), *rest = NULL;
    long line = colon ? strtol(colon + 1, &rest, 10) : 0;
    bool is_python = line > 0 && strncmp(rest, " in ", strlen(" in ")) == 0;
    if (is_python)
        *colon = '\0';
    pickle_open(file);
    put_text(file, "filename", path);
    put_int(file, "line", is_python ? line : 0);
    put_text(file, "name", is_python ? rest + strlen(" in ") : "");
    pickle_close(file, PICKLE_DICT);
}

/* A call that has failed is "started" on all ranks, or the analyser would blame a difference. */
static void put_progress(FILE *file, const struct dump_call *call)
{
    bool is_done = call->stage == STAGE_DONE;
    put_text(file, "state",
             is_done                       ? "completed"
             : call->stage == STAGE_QUEUED ? "scheduled"
                                           : "started");
    put_bool(file, "retired", !stage_is_open(call->stage));
    put_int(file, "time_created_ns", call->issued);
    put_time(file, "time_discovered_started_ns", call_has_started(call), call->started);
    put_time(file, "time_discovered_completed_ns", is_done, call->ended);
}

static void put_entry(FILE *file, const struct entry *entry, int64_t number)
{
    const struct dump_identity *is = entry->of->view->band->is;
    const struct signature *signature = &entry->call->signature;
    const char *origin = dump_origin_of(entry->of->view->seen, entry->call);
    pickle_open(file);
    put_int(file, "record_id", number);
    put_open(file, "process_group");
    pickle_text(file, entry->of->group->name);
    pickle_text(file, is->name);
    pickle_close(file, PICKLE_TUPLE);
    put_int(file, "collective_seq_id", (int64_t)signature->sequence);
    put_int(file, "op_id", (int64_t)signature->sequence);
    put_int(file, "p2p_seq_id", 0);
    put_bool(file, "is_p2p", false);
    put_operation(file, signature, is->size);
    put_progress(file, entry->call);
    put_open(file, "frames");
    if (*origin)
        put_frame(file, origin);
    pickle_close(file, PICKLE_LIST);
    pickle_close(file, PICKLE_DICT);
}

static void put_rank(FILE *file, const struct membership *first, const struct membership *end)
{
    pickle_begin(file);
    pickle_open(file);
    put_text(file, "version", FORMAT_VERSION);
    put_text(file, "comm_lib_version", "covey");
    put_open(file, "pg_config");
    for (const struct membership *of = first; of < end; of++) {
        put_open(file, of->group->name);
        put_text(file, "name", of->group->name);
        put_text(file, "desc", of->view->band->is->name);
        put_text(file, "ranks", of->group->ranks);
        pickle_close(file, PICKLE_DICT);
    }
    pickle_close(file, PICKLE_DICT);
    struct entries entries = list_entries(first, end);
    put_open(file, "entries");
    EACH_OF (entry, entries)
        put_entry(file, entry, entry - entries.at);
    pickle_close(file, PICKLE_LIST);
    free(entries.at);
    pickle_close(file, PICKLE_DICT);
    pickle_end(file);
}

/* ---- The folder ---- */

static bool complain(const char *path)
{
    const char *reason = strerror(errno);
    fprintf(stderr, "covey trace: cannot write %s: %s\n", escaped(path, FOR_TERMINAL).text, reason);
    return false;
}

static bool is_ours(const char *name)
{
    if (strncmp(name, PREFIX, strlen(PREFIX)) != 0)
        return false;
    const char *number = name + strlen(PREFIX);
    return *number && !number[strspn(number, "0123456789")];
}

/* A file from an earlier run would pass for that of a rank which has told nothing in this one. */
static bool prepare_folder(const char *folder)
{
    DIR *listing = mkdir(folder, 0777) == 0 || errno == EEXIST ? opendir(folder) : NULL;
    if (!listing)
        return complain(folder);
    bool is_clear = true;
    for (const struct dirent *item; is_clear && (item = readdir(listing));)
        if (is_ours(item->d_name) && unlinkat(dirfd(listing), item->d_name, 0) != 0)
            is_clear = complain(folder);
    closedir(listing);
    return is_clear;
}

static bool write_rank(const char *folder, const struct membership *first,
                       const struct membership *end)
{
    char path[PATH_MAX + sizeof PREFIX + 16];
    snprintf(path, sizeof path, "%s/" PREFIX "%d", folder, first->rank);
    FILE *file = fopen(path, "we");
    if (!file)
        return complain(path);
    put_rank(file, first, end);
    return !(ferror(file) | fclose(file)) || complain(path);
}

static bool write_ranks(const char *folder, const struct membership *all, size_t count)
{
    size_t files = 0;
    for (size_t first = 0, end = 0; first < count; first = end, files++) {
        while (end < count && all[end].rank == all[first].rank)
            end++;
        if (!write_rank(folder, &all[first], &all[end]))
            return false;
    }
    printf("%s has the collectives of %zu ranks; read them with torchfrtrace --prefix " PREFIX "\n",
           escaped(folder, FOR_TERMINAL).text, files);
    return true;
}

static void note_missing(const struct scene *scene)
{
    struct ranks missing = band_missing(scene->world);
    char words[ESCAPED_MAX];
    struct text text = TEXT(words);
    if (missing.count) {
        say_ranks(&text, missing);
        fprintf(stderr,
                "covey trace: there is nothing from %s, so torchfrtrace needs "
                "--allow-incomplete-ranks\n",
                words);
    }
    free(missing.at);
}

/* Ranks have had other numbers before a recovery, and the files can hold only one numbering. */
static bool is_group(const struct scene *scene, const struct band *band)
{
    if (band == scene->world || !band->is_past)
        return true;
    fprintf(stderr, "covey trace: comm \"%s\" from before a recovery is left out\n",
            escaped(band->is->name, FOR_TERMINAL).text);
    return false;
}

static int by_rank(const void *a, const void *b)
{
    const struct membership *x = a, *y = b;
    return x->rank != y->rank ? COMPARE(x->rank, y->rank) : COMPARE(x->group, y->group);
}

bool torch_write(const struct scene *scene, const char *folder)
{
    struct group *groups = allocate(scene->bands.count, sizeof *groups);
    DUMP_ARRAY(membership) memberships = {0};
    note_missing(scene);
    EACH_OF (band, scene->bands) {
        struct group *group = &groups[band - scene->bands.at];
        if (!is_group(scene, band))
            continue;
        describe_group(group, scene, band);
        EACH_OF (view, band->views) {
            struct who who = who_of(scene, view);
            if (!who.comm)
                *APPEND(memberships) = (struct membership){who.rank, view, group};
        }
    }
    SORT(memberships, by_rank);
    bool is_written =
        prepare_folder(folder) && write_ranks(folder, memberships.at, memberships.count);
    for (size_t i = 0; i < scene->bands.count; i++)
        free(groups[i].ranks);
    free(groups);
    free(memberships.at);
    return is_written;
}
