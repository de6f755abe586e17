/* A dump as bytes: a header, and then sections, each an array of one struct. A rank's most telling
 * sections come first and the calls of all ranks last, so a dump that is cut short loses the least.
 */
#include <stdlib.h>

#include "base/error.h"
#include "trace/dump.h"

#define MAGIC "COVEYDMP"
#define LATEST_TIME (INT64_C(1) << 61) /* sums of a few never overflow */
#define MOST_MEMBERS 65536

struct header {
    char magic[8];
    uint32_t version, unused;
};

enum section_type {
    SECTION_PROCESS = 1,
    SECTION_IDENTITY, /* adds a member */
    SECTION_FAILURE,
    SECTION_NAN,
    SECTION_PEERS,
    SECTION_RAILS,
    SECTION_METERS,
    SECTION_ORIGINS,
    SECTION_CALLS,
    SECTION_END,
};

struct section {
    uint32_t type, member;
    uint32_t stride, count;
};

static_assert(sizeof(struct dump_process) == 128 && sizeof(struct dump_identity) == 312 &&
                  sizeof(struct dump_failure) == 896 && sizeof(struct dump_nan) == 40 &&
                  sizeof(struct dump_peer) == 96 && sizeof(struct dump_rail) == 64 &&
                  sizeof(struct dump_meter) == 64 && sizeof(struct dump_origin) == 256 &&
                  sizeof(struct dump_call) == 72 && CALL_SHRINK == 30,
              "dumps that users keep have these layouts and numbers");

/* ---- Writing ---- */

static bool put(struct buffer *out, enum section_type type, size_t member, const void *items,
                size_t stride, size_t count)
{
    struct section section = {type, (uint32_t)member, (uint32_t)stride, (uint32_t)count};
    return !count || (buffer_append(out, &section, sizeof section) &&
                      buffer_append(out, items, stride * count));
}

#define PUT_ARRAY(type, array) put(out, type, index, (array).at, sizeof *(array).at, (array).count)

static bool put_facts(struct buffer *out, const struct dump_member *m, size_t index)
{
    return put(out, SECTION_IDENTITY, index, &m->is, sizeof m->is, 1) &&
           put(out, SECTION_FAILURE, index, &m->failure, sizeof m->failure,
               m->failure.status > 0) &&
           put(out, SECTION_NAN, index, &m->nan, sizeof m->nan, m->nan.found_at > 0) &&
           PUT_ARRAY(SECTION_PEERS, m->peers) && PUT_ARRAY(SECTION_RAILS, m->rails) &&
           PUT_ARRAY(SECTION_METERS, m->meters) && PUT_ARRAY(SECTION_ORIGINS, m->origins);
}

bool dump_write(const struct dump *dump, struct buffer *out)
{
    struct dump_process process = dump->process;
    size_t members = dump->members.count, calls = 0;
    process.members = (uint32_t)members;
    bool good =
        buffer_append(out, &(struct header){MAGIC, DUMP_VERSION, 0}, sizeof(struct header)) &&
        put(out, SECTION_PROCESS, 0, &process, sizeof process, 1);
    for (size_t index = 0; good && index < members; index++) {
        good = put_facts(out, &dump->members.at[index], index);
        calls += dump->members.at[index].calls.count;
    }
    size_t room = DUMP_BYTES_MOST / 2 / sizeof(struct dump_call);
    for (size_t index = 0; good && index < members; index++) {
        __auto_type kept = dump->members.at[index].calls;
        kept.count = calls > room ? min_size(kept.count, room / members) : kept.count;
        good = PUT_ARRAY(SECTION_CALLS, kept);
    }
    return good && put(out, SECTION_END, 0, &(uint64_t){0}, sizeof(uint64_t), 1);
}

/* ---- Making what was read safe ---- */

#define END_TEXT(array) ((array)[sizeof(array) - 1] = '\0')

static void confine(int64_t *time, int64_t earliest)
{
    *time = *time < earliest ? earliest : *time > LATEST_TIME ? LATEST_TIME : *time;
}

static bool is_rank(const struct dump_member *member, int32_t rank)
{
    return rank >= 0 && rank < member->is.size;
}

static void confine_rank(const struct dump_member *member, int32_t *rank)
{
    *rank = is_rank(member, *rank) ? *rank : -1;
}

/* Each of these is false for an item that is of no use. */
typedef bool vet_fn(void *item, const struct dump_member *member);

static bool vet_process(void *item, const struct dump_member *member)
{
    struct dump_process *process = item;
    (void)member;
    END_TEXT(process->host);
    END_TEXT(process->program);
    confine(&process->taken_at, 0);
    return process->members <= MOST_MEMBERS;
}

static bool vet_identity(void *item, const struct dump_member *member)
{
    struct dump_identity *is = item;
    END_TEXT(is->name);
    confine(&is->made_at, 0);
    confine(&is->seen_at, 0);
    return is->size <= MAX_RANKS && is_rank(member, is->rank);
}

static bool vet_failure(void *item, const struct dump_member *member)
{
    struct dump_failure *failure = item;
    END_TEXT(failure->cause);
    confine(&failure->noticed_at, 0);
    confine_rank(member, &failure->finder);
    confine_rank(member, &failure->silent);
    confine_rank(member, &failure->absent);
    failure->status = error_is_known(failure->status) ? failure->status : COVEY_ERR_SYSTEM;
    return true;
}

static bool vet_nan(void *item, const struct dump_member *member)
{
    (void)member;
    confine(&((struct dump_nan *)item)->found_at, 0);
    return true;
}

static bool vet_peer(void *item, const struct dump_member *member)
{
    struct dump_peer *peer = item;
    END_TEXT(peer->host);
    confine(&peer->silent_for, 0);
    return is_rank(member, peer->rank) && peer->fate < FATE_END;
}

static bool vet_rail(void *item, const struct dump_member *member)
{
    struct dump_rail *rail = item;
    END_TEXT(rail->name);
    confine_rank(member, &rail->peer);
    return true;
}

/* Calls refer to these two by their places, so none may be left out. */
static bool vet_meter(void *item, const struct dump_member *member)
{
    struct dump_meter *meter = item;
    (void)member;
    END_TEXT(meter->algorithm);
    meter->link = meter->link < DUMP_LINKS ? meter->link : DUMP_LINK_SHM;
    return true;
}

static bool vet_origin(void *item, const struct dump_member *member)
{
    (void)member;
    END_TEXT(((struct dump_origin *)item)->text);
    return true;
}

static bool vet_call(void *item, const struct dump_member *member)
{
    struct dump_call *call = item;
    confine(&call->issued, 0);
    confine(&call->started, call->issued);
    confine(&call->ended, call->started);
    confine_rank(member, &call->peer);
    call->origin = call->origin <= member->origins.count ? call->origin : 0;
    call->meter = call->meter <= member->meters.count ? call->meter : 0;
    call->status = error_is_known(call->status) ? call->status : COVEY_OK;
    return call->signature.kind < CALL_KIND_END && call->stage && call->stage < STAGE_END;
}

/* ---- Reading ---- */

struct reader {
    struct section section;
    const char *items; /* of which `section.count` are there */
    struct dump_member *member;
    size_t capacity, most_calls;
    covey_status status;
};

static bool take(const struct reader *r, size_t index, void *out, size_t size, vet_fn *vet)
{
    memset(out, 0, size);
    memcpy(out, r->items + index * r->section.stride, min_size(size, r->section.stride));
    return vet(out, r->member);
}

/* Items never shrink, so a file cannot take much more memory than it has bytes. */
static void *take_all(struct reader *r, size_t size, size_t most, vet_fn *vet, size_t *count)
{
    size_t offered = r->section.stride < size ? 0 : min_size(r->section.count, most);
    char *all = offered ? malloc(offered * size) : NULL;
    if (offered && !all)
        r->status = error_no_memory();
    for (size_t i = 0; all && i < offered; i++)
        *count += take(r, i, all + *count * size, size, vet);
    return all;
}

#define TAKE_ALL(array, most, vet) \
    ((array).at =                  \
         (array).at ? (array).at : take_all(r, sizeof *(array).at, most, vet, &(array).count))

static bool add_member(struct reader *r, struct dump *dump)
{
    size_t count = dump->members.count;
    if (r->section.member != count || count >= dump->process.members ||
        r->section.stride < sizeof(struct dump_identity))
        return false;
    if (count == r->capacity) {
        r->capacity = min_size(max_size(2 * count, 4), dump->process.members);
        struct dump_member *grown = realloc(dump->members.at, r->capacity * sizeof *grown);
        if (!grown) {
            r->status = error_no_memory();
            return false;
        }
        dump->members.at = grown;
    }
    r->member = memset(&dump->members.at[count], 0, sizeof *r->member);
    if (!take(r, 0, &r->member->is, sizeof r->member->is, vet_identity))
        return false;
    dump->members.count++;
    return true;
}

static void read_about_member(struct reader *r, const struct dump *dump)
{
    struct dump_member *m = r->member = &dump->members.at[r->section.member];
    if (r->section.type == SECTION_FAILURE)
        take(r, 0, &m->failure, sizeof m->failure, vet_failure);
    else if (r->section.type == SECTION_NAN)
        take(r, 0, &m->nan, sizeof m->nan, vet_nan);
    else if (r->section.type == SECTION_PEERS)
        TAKE_ALL(m->peers, SIZE_MAX, vet_peer);
    else if (r->section.type == SECTION_RAILS)
        TAKE_ALL(m->rails, SIZE_MAX, vet_rail);
    else if (r->section.type == SECTION_METERS)
        TAKE_ALL(m->meters, SIZE_MAX, vet_meter);
    else if (r->section.type == SECTION_ORIGINS)
        TAKE_ALL(m->origins, SIZE_MAX, vet_origin);
    else if (r->section.type == SECTION_CALLS)
        TAKE_ALL(m->calls, max_size(r->most_calls / dump->members.count, 1), vet_call);
}

/* False if nothing after it can be trusted. */
static bool read_section(struct reader *r, struct dump *dump)
{
    if (r->section.type == SECTION_IDENTITY)
        return add_member(r, dump);
    dump->is_whole = r->section.type == SECTION_END && dump->members.count == dump->process.members;
    if (r->section.member < dump->members.count)
        read_about_member(r, dump);
    return r->status == COVEY_OK && !dump->is_whole;
}

/* False unless the section has an item that is whole. */
static bool next_section(struct reader *r, const char **at, const char *end)
{
    if ((size_t)(end - *at) < sizeof r->section)
        return false;
    memcpy(&r->section, *at, sizeof r->section);
    r->items = *at + sizeof r->section;
    size_t whole = r->section.stride ? (size_t)(end - r->items) / r->section.stride : 0;
    *at = whole < r->section.count ? end : r->items + (size_t)r->section.count * r->section.stride;
    r->section.count = (uint32_t)min_size(r->section.count, whole);
    return r->section.count > 0;
}

bool dump_is_one(const void *bytes, size_t length)
{
    return length && memcmp(bytes, MAGIC, min_size(length, strlen(MAGIC))) == 0;
}

covey_status dump_read(const void *bytes, size_t length, size_t most_calls, struct dump *out)
{
    struct reader r = {.most_calls = most_calls};
    struct header header = {0};
    struct dump dump = {0};
    if (!dump_is_one(bytes, length))
        return error_set(COVEY_ERR_ARGUMENT, length ? "it is no dump of Covey's" : "it is empty");
    memcpy(&header, bytes, min_size(length, sizeof header));
    if (header.version > DUMP_VERSION)
        return error_set(COVEY_ERR_UNSUPPORTED,
                         "it has the format %u, and this Covey reads up to %d; use a newer one",
                         header.version, DUMP_VERSION);
    const char *end = (const char *)bytes + length;
    const char *at = (const char *)bytes + min_size(length, sizeof header);
    if (!next_section(&r, &at, end) || r.section.type != SECTION_PROCESS ||
        !take(&r, 0, &dump.process, sizeof dump.process, vet_process))
        return error_set(COVEY_ERR_ARGUMENT, "it ends or is damaged before it says whose it is");
    while (next_section(&r, &at, end) && read_section(&r, &dump))
        continue;
    if (r.status == COVEY_OK)
        *out = dump;
    else
        dump_free(&dump);
    return r.status;
}
