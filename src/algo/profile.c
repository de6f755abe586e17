#include "algo/profile.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/parse.h"
#include "topo/probe.h"

#define LINE_MAX_BYTES 512
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"
#define LEAST_MESSAGE_BYTES KIB
#define MOST_MESSAGE_BYTES MIB

enum key { KEY_VERSION, KEY_PROCESSOR, KEY_CROWDED, KEY_LATENCY, KEY_BANDWIDTH, KEY_FIRST_CALL };

static const char keys[] = "version processor crowded latency bandwidth allreduce reduce broadcast "
                           "reduce_scatter allgather gather scatter alltoall";
static_assert(CALL_ALLREDUCE == 0 && CALL_ALLTOALL == 7, "the calls are in the keys' order");

static const char types[] = "all wide narrow";
static const char outputs[] = "auto streamed cached";

/* ---- Reading ---- */

bool profile_allows(const struct algorithm *algorithm, enum call_kind kind, int ranks)
{
    struct topo topo = topo_one_host(ranks);
    return algorithm->build[kind] && algorithm->canonical &&
           algorithm_suits(algorithm, (struct shape){.kind = kind, .topo = &topo});
}

static bool is_word(const char *value, const char *word)
{
    return parse_choice("", value, word, &(int){0}) == COVEY_OK;
}

static covey_status read_rule(enum call_kind kind, char *value, struct profile_rule *rule)
{
    char *fields[6];
    for (size_t i = 0; i < LENGTH(fields); i++)
        fields[i] = strsep(&value, ",");
    if (value || !fields[LENGTH(fields) - 1])
        return error_set(COVEY_ERR_ARGUMENT,
                         "a rule has six values between commas, as in \"allreduce: 8, all, 1 MiB, "
                         "pairs, 32 KiB, auto\"");
    for (size_t i = 0; i < LENGTH(fields); i++)
        if (parse_is_blank(fields[i]))
            return error_set(COVEY_ERR_ARGUMENT, "value %zu of the rule is empty", i + 1);
    int type = 0, streaming = 0;
    *rule = (struct profile_rule){.kind = kind, .most_bytes = SIZE_MAX};
    TRY(parse_integer("the number of ranks", fields[0], 2, HOST_MAX_RANKS, &rule->ranks));
    TRY(parse_choice("the types", fields[1], types, &type));
    if (!is_word(fields[2], "any"))
        TRY(parse_bytes("the largest size", fields[2], &rule->most_bytes));
    TRY(algorithm_find("the algorithm", fields[3], &rule->algorithm));
    if (!is_word(fields[4], "auto"))
        TRY(parse_bytes("the size of a message", fields[4], &rule->message_bytes));
    TRY(parse_choice("the output", fields[5], outputs, &streaming));
    rule->types = (enum profile_types)type;
    rule->streaming = (enum streaming)streaming;
    if (!is_word(fields[4], "auto") &&
        (rule->message_bytes < LEAST_MESSAGE_BYTES || rule->message_bytes > MOST_MESSAGE_BYTES))
        return error_set(COVEY_ERR_ARGUMENT, "a message has from 1 KiB to 1 MiB");
    if (rule->algorithm && !profile_allows(rule->algorithm, kind, rule->ranks))
        return error_set(COVEY_ERR_ARGUMENT,
                         "a profile cannot give %s to %s of %d ranks; it takes only an algorithm "
                         "that serves those, and is canonical",
                         rule->algorithm->name, kind_name(kind), rule->ranks);
    return COVEY_OK;
}

static covey_status read_version(const char *value)
{
    int version = 0;
    TRY(parse_integer("the version", value, 1, INT32_MAX, &version));
    if (version > PROFILE_VERSION)
        return error_set(COVEY_ERR_ARGUMENT,
                         "it has version %d, but this Covey reads only up to %d; run `covey tune`",
                         version, PROFILE_VERSION);
    return COVEY_OK;
}

/* `seen` has a bit for each key so far. */
static covey_status read_line(char *line, unsigned *seen, struct profile *out)
{
    if (parse_is_blank(line))
        return COVEY_OK;
    char *value = line, *name = strsep(&value, ":=");
    int key = 0;
    if (!value)
        return error_set(COVEY_ERR_ARGUMENT, "a line has a name, a colon and a value");
    TRY(parse_choice("the name", name, keys, &key));
    if (!*seen && key != KEY_VERSION)
        return error_set(COVEY_ERR_ARGUMENT, "a profile begins with \"version: 1\"");
    if (key < KEY_FIRST_CALL && *seen >> key & 1)
        return error_set(COVEY_ERR_ARGUMENT, "an earlier line has set this already");
    *seen |= 1U << key;
    switch (key) {
    case KEY_VERSION:
        return read_version(value);
    case KEY_PROCESSOR:
        return parse_text("the processor", value, out->processor, sizeof out->processor);
    case KEY_CROWDED:
        return parse_flag("crowded", value, &out->crowded);
    case KEY_LATENCY:
        TRY(parse_duration("the latency", value, &out->latency));
        return out->latency <= SECOND ? COVEY_OK
                                      : error_set(COVEY_ERR_ARGUMENT, "a latency is at most 1 s");
    case KEY_BANDWIDTH:
        return parse_rate("the bandwidth", value, &out->mbit);
    default:
        if (out->count == PROFILE_MOST_RULES)
            return error_set(COVEY_ERR_ARGUMENT, "a profile has at most %d rules",
                             PROFILE_MOST_RULES);
        return read_rule((enum call_kind)(key - KEY_FIRST_CALL), value, &out->rules[out->count++]);
    }
}

static covey_status read_bytes(const char *start, size_t bytes, unsigned *seen, struct profile *out)
{
    char line[LINE_MAX_BYTES];
    const char *comment = memchr(start, '#', bytes);
    if (memchr(start, '\0', bytes))
        return error_set(COVEY_ERR_ARGUMENT, "this is not UTF-8 text; save the file as that");
    bytes = comment ? (size_t)(comment - start) : bytes;
    if (bytes >= sizeof line)
        return error_set(COVEY_ERR_ARGUMENT, "a line has fewer than %zu bytes", sizeof line);
    memcpy(line, start, bytes);
    line[bytes] = '\0';
    for (char *space = line; (space = strstr(space, NO_BREAK_SPACE));) /* as pasted from a page */
        memset(space, ' ', strlen(NO_BREAK_SPACE));
    return read_line(line, seen, out);
}

covey_status profile_parse(const char *origin, const char *text, size_t bytes, struct profile *out)
{
    const char *end = text + bytes;
    unsigned seen = 0;
    memset(out, 0, sizeof *out);
    if (bytes >= strlen(BYTE_ORDER_MARK) && !memcmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
        text += strlen(BYTE_ORDER_MARK);
    for (int number = 1; text < end; number++) {
        const char *stop = text;
        while (stop < end && *stop != '\n' && *stop != '\r')
            stop++;
        if (read_bytes(text, (size_t)(stop - text), &seen, out) != COVEY_OK)
            return error_set(COVEY_ERR_ARGUMENT, "%s, line %d: %s", origin, number,
                             covey_last_error());
        text = stop + (end - stop >= 2 && stop[0] == '\r' && stop[1] == '\n' ? 2 : stop < end);
    }
    return seen ? COVEY_OK
                : error_set(COVEY_ERR_ARGUMENT, "%s is empty; `covey tune` writes one", origin);
}

/* A pipe with no writer must not hold up the job. */
static covey_status read_file(const char *origin, const char *path, char *text, struct profile *out)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    size_t bytes = 0;
    ssize_t got = file < 0 ? -1 : 1;
    while (got > 0 && (got = read(file, text + bytes, PROFILE_MOST_BYTES + 1 - bytes)) > 0)
        bytes += (size_t)got;
    int code = errno;
    if (file >= 0)
        close(file);
    errno = code;
    if (got < 0 && (code == EMFILE || code == ENFILE || code == ENOMEM || code == EIO))
        return error_system("%s cannot be read", origin);
    if (got < 0)
        return error_set(COVEY_ERR_ARGUMENT, "%s cannot be read: %s", origin, strerror(code));
    if (bytes > PROFILE_MOST_BYTES)
        return error_set(COVEY_ERR_ARGUMENT, "%s is longer than 256 KiB, which no profile is",
                         origin);
    return profile_parse(origin, text, bytes, out);
}

static void warn_if_foreign(const char *origin, const struct profile *profile)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    char own[PROFILE_PROCESSOR_MAX];
    topo_probe_processor("", own, sizeof own);
    if (profile->processor[0] && strcasecmp(own, profile->processor) != 0 &&
        !atomic_flag_test_and_set(&has_warned))
        log_warn(
            "%s was measured on \"%s\", but this is \"%s\"; it may be slower than none, so run "
            "`covey tune` here",
            origin, profile->processor, own);
}

covey_status profile_load(struct params *params, struct profile *out)
{
    memset(out, 0, sizeof *out);
    if (!params->profile[0])
        return COVEY_OK;
    char path[PATH_MAX], origin[PARAM_TEXT_MAX + 32], *text = malloc(PROFILE_MOST_BYTES + 1);
    if (!text)
        return error_no_memory();
    files_resolve(params->profile, path);
    snprintf(origin, sizeof origin, "the profile %s (COVEY_PROFILE)", params->profile);
    covey_status status = read_file(origin, path, text, out);
    free(text);
    TRY(status);
    warn_if_foreign(origin, out);
    params->net_latency = params->net_latency ? params->net_latency : out->latency;
    params->net_bandwidth = params->net_bandwidth ? params->net_bandwidth : out->mbit;
    return COVEY_OK;
}

/* ---- Writing ---- */

static void add_size(struct text *text, size_t bytes, const char *otherwise)
{
    char size[32];
    struct text own = TEXT(size);
    if (otherwise)
        text_add(&own, "%s", otherwise);
    else
        text_add_exact_bytes(&own, bytes);
    text_add(text, "%9s, ", size);
}

static void add_rule(struct text *text, const struct profile_rule *rule)
{
    char type[16];
    struct text own = TEXT(type);
    text_add_choice(&own, types, (int)rule->types);
    text_add(text, "%s:%*d, %6s, ", kind_name(rule->kind), 19 - (int)strlen(kind_name(rule->kind)),
             rule->ranks, type);
    add_size(text, rule->most_bytes, rule->most_bytes == SIZE_MAX ? "any" : NULL);
    text_add(text, "%9s, ", rule->algorithm ? rule->algorithm->name : "auto");
    add_size(text, rule->message_bytes, rule->message_bytes ? NULL : "auto");
    text_add_choice(text, outputs, (int)rule->streaming);
    text_add(text, "\n");
}

void profile_print(struct text *text, const struct profile *profile)
{
    text_add(text, "# A tuning profile for Covey. COVEY_PROFILE names it.\n");
    text_add(text, "version: %d\nprocessor: %s\ncrowded: %s\n", PROFILE_VERSION, profile->processor,
             profile->crowded ? "yes" : "no");
    if (profile->latency)
        text_add(text, "latency: %.1f us\n", (double)profile->latency / MICROSECOND);
    if (profile->mbit) {
        text_add(text, "bandwidth: ");
        text_add_rate(text, profile->mbit);
        text_add(text, "\n");
    }
    text_add(text,
             "\n# The first rule that fits a call on one host decides. Others keep their "
             "defaults.\n#              ranks   types      up to  algorithm   messages  output\n");
    for (size_t i = 0; i < profile->count; i++)
        add_rule(text, &profile->rules[i]);
}

/* ---- Using ---- */

uint64_t profile_digest(const struct profile *profile)
{
    if (!profile || !profile->count)
        return 0;
    uint64_t digest = digest_add(DIGEST_EMPTY, &profile->crowded, sizeof profile->crowded);
    for (size_t i = 0; i < profile->count; i++) {
        char line[LINE_MAX_BYTES];
        struct text text = TEXT(line);
        add_rule(&text, &profile->rules[i]);
        digest = digest_add(digest, line, text.length);
    }
    return digest;
}

/* A GPU and a narrow wire have needs of their own, which `covey tune` does not measure. */
static bool suits(const struct profile *profile, const struct topo *topo)
{
    return profile && topo->hosts == 1 && !topo->has_gpus && topo->crowded == profile->crowded;
}

bool profile_has_rules_for(const struct profile *profile, const struct topo *topo)
{
    for (size_t i = 0; suits(profile, topo) && i < profile->count; i++)
        if (profile->rules[i].ranks == topo->ranks)
            return true;
    return false;
}

const struct profile_rule *profile_find(const struct topo *topo, const struct signature *signature)
{
    const struct profile *profile = topo->profile;
    if (!suits(profile, topo) || signature->wire)
        return NULL;
    size_t bytes = signature_bytes(signature);
    enum profile_types type = dtype_narrow(signature->dtype) ? TYPES_NARROW : TYPES_WIDE;
    for (const struct profile_rule *rule = profile->rules; rule < profile->rules + profile->count;
         rule++)
        if (rule->kind == signature->kind && rule->ranks == topo->ranks &&
            bytes <= rule->most_bytes && (rule->types == TYPES_ALL || rule->types == type))
            return rule->algorithm || rule->message_bytes || rule->streaming ? rule : NULL;
    return NULL;
}
