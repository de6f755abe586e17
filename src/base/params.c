#include "base/params.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/digest.h"
#include "base/error.h"
#include "base/gpu.h"
#include "base/log.h"
#include "base/parse.h"

#define PREFIX "COVEY_"
#define LEAST_RAIL_TIMEOUT (100 * MILLISECOND)

#define PARAM_ROW(field, name, kind, fallback, choices, agreed, help) \
    {PREFIX #name,                                                    \
     fallback,                                                        \
     choices,                                                         \
     help,                                                            \
     PARAM_KIND_##kind,                                               \
     agreed,                                                          \
     offsetof(struct params, field),                                  \
     sizeof(param_##kind)},
const struct param param_table[] = {PARAMS(PARAM_ROW)};
const size_t param_count = LENGTH(param_table);

static const void *param_field(const struct param *param, const struct params *params)
{
    return (const char *)params + param->offset;
}

static covey_status param_parse(const struct param *param, const char *value, struct params *params)
{
    void *field = (char *)params + param->offset;
    switch (param->kind) {
    case PARAM_KIND_flag:
        return parse_flag(param->variable, value, field);
    case PARAM_KIND_rails:
        return parse_integer(param->variable, value, 1, RAILS_MOST, field);
    case PARAM_KIND_records:
        return parse_integer(param->variable, value, 0, RECORDS_MOST, field);
    case PARAM_KIND_threads:
        return parse_integer(param->variable, value, 0, THREADS_MOST, field);
    case PARAM_KIND_bytes:
        return parse_bytes(param->variable, value, field);
    case PARAM_KIND_duration:
        return parse_duration(param->variable, value, field);
    case PARAM_KIND_rate:
        return parse_rate(param->variable, value, field);
    case PARAM_KIND_choice:
        return parse_choice(param->variable, value, param->choices, field);
    case PARAM_KIND_device:
        return parse_device(param->variable, value, field);
    case PARAM_KIND_word:
        return parse_word(param->variable, value, field, param->size);
    case PARAM_KIND_text:
    case PARAM_KIND_secret:
        break;
    }
    return parse_text(param->variable, value, field, param->size);
}

/* Never rounded, so that two values that differ read differently. */
static void add_duration_or_never(struct text *text, int64_t nanoseconds)
{
    static const struct {
        int64_t length;
        const char *name;
    } units[] = {
        {60 * SECOND, "min"}, {SECOND, "s"}, {MILLISECOND, "ms"}, {MICROSECOND, "us"}, {1, "ns"}};
    size_t i = 0;
    while (nanoseconds % units[i].length)
        i++;
    if (nanoseconds == FOREVER || !nanoseconds)
        text_add(text, nanoseconds ? "never" : "0");
    else
        text_add(text, "%lld %s", (long long)(nanoseconds / units[i].length), units[i].name);
}

static void add_device(struct text *text, int device)
{
    if (device == COVEY_HOST)
        text_add(text, "host");
    else
        text_add(text, GPU_WORD ":%d", gpu_ordinal(device));
}

void param_describe(struct text *text, const struct param *param, const struct params *params)
{
    const void *field = param_field(param, params);
    switch (param->kind) {
    case PARAM_KIND_flag:
        text_add(text, *(const param_flag *)field ? "on" : "off");
        break;
    case PARAM_KIND_rails:
    case PARAM_KIND_records:
    case PARAM_KIND_threads:
        text_add(text, "%d", *(const int *)field);
        break;
    case PARAM_KIND_bytes:
        text_add_exact_bytes(text, *(const param_bytes *)field);
        break;
    case PARAM_KIND_duration:
        add_duration_or_never(text, *(const param_duration *)field);
        break;
    case PARAM_KIND_rate:
        text_add_rate(text, *(const param_rate *)field);
        break;
    case PARAM_KIND_choice:
        text_add_choice(text, param->choices, *(const param_choice *)field);
        break;
    case PARAM_KIND_device:
        add_device(text, *(const param_device *)field);
        break;
    case PARAM_KIND_text:
    case PARAM_KIND_word:
        text_add(text, "%s", *(const char *)field ? (const char *)field : "(not set)");
        break;
    case PARAM_KIND_secret:
        text_add(text, *(const char *)field ? "(set)" : "(not set)");
        break;
    }
}

static const struct param *param_nearest(const char *variable)
{
    const struct param *nearest = &param_table[0];
    for (const struct param *param = nearest + 1; param < param_table + param_count; param++)
        if (param->help &&
            parse_distance(variable, param->variable) < parse_distance(variable, nearest->variable))
            nearest = param;
    return nearest;
}

static bool entry_is(const char *entry, const char *variable)
{
    size_t length = strcspn(entry, "=");
    return strncmp(entry, variable, length) == 0 && !variable[length];
}

/* Whether an entry of the environment looks like a parameter, but is none. */
static bool entry_is_misspelt(const char *entry)
{
    /* These two steer pip's build, and may well still be exported. */
    if (entry_is(entry, GPU_MACRO_NAME) || entry_is(entry, GPU_MACRO_NAME "_ARCHS"))
        return false;
    if (strncmp(entry, PREFIX, strlen(PREFIX)) != 0 &&
        strncmp(entry, "covey_", strlen(PREFIX)) != 0)
        return false;
    for (size_t i = 0; i < param_count; i++)
        if (entry_is(entry, param_table[i].variable))
            return false;
    return true;
}

/* Shows the name alone: the value may be the secret. */
static COLD void warn_of_entry(const char *entry)
{
    char variable[64];
    struct text text = TEXT(variable);
    text_add(&text, "%.*s", (int)strcspn(entry, "="), entry);
    log_warn(
        "%s is not a parameter and has no effect; did you mean %s? `covey info` lists them all",
        variable, param_nearest(variable)->variable);
}

static void warn_of_misspellings(void)
{
    static atomic_bool warned;
    bool mine = false;
    for (char **entry = environ; entry && *entry; entry++) {
        if (!entry_is_misspelt(*entry))
            continue;
        if (!mine && atomic_exchange(&warned, true))
            return;
        mine = true;
        warn_of_entry(*entry);
    }
}

void params_default(struct params *out)
{
    memset(out, 0, sizeof *out);
    for (size_t i = 0; i < param_count; i++) {
        covey_status status = param_parse(&param_table[i], param_table[i].fallback, out);
        assert(status == COVEY_OK);
        (void)status;
    }
}

/* Texts are never freed, since a reader takes no lock. So one that comes again is used again. */
struct preset {
    struct preset *older;
    char text[];
};

/* NULL if memory is short. */
static struct preset *preset_for(const char *text)
{
    static struct preset *_Atomic newest;
    struct preset *preset = newest;
    while (preset && strcmp(preset->text, text) != 0)
        preset = preset->older;
    if (preset || !(preset = malloc(sizeof *preset + strlen(text) + 1)))
        return preset;
    memcpy(preset->text, text, strlen(text) + 1);
    preset->older = newest;
    while (!atomic_compare_exchange_weak(&newest, &preset->older, preset))
        continue;
    return preset;
}

#define PARAM_ONE(...) +1 /* NOLINT: a term of a sum */
static struct preset *_Atomic presets[0 PARAMS(PARAM_ONE)];

covey_status covey_set_default(const char *name, const char *value)
{
    if (!name)
        return error_set(COVEY_ERR_ARGUMENT, "%s: the name is NULL", __func__);
    const struct param *param = param_nearest(name);
    if (strcmp(param->variable, name) != 0)
        return error_set(COVEY_ERR_ARGUMENT, "%s is not a parameter; did you mean %s?", name,
                         param->variable);
    const char *text = parse_is_blank(value) ? param->fallback : value;
    struct params scratch;
    TRY(param_parse(param, text, &scratch));
    struct preset *preset = preset_for(text);
    if (!preset)
        return error_no_memory();
    presets[param - param_table] = preset;
    return COVEY_OK;
}

covey_status params_read(struct params *out)
{
    struct params params;
    params_default(&params);
    for (size_t i = 0; i < param_count; i++) {
        const char *value = getenv(param_table[i].variable);
        const struct preset *preset = presets[i];
        if (!parse_is_blank(value))
            TRY(param_parse(&param_table[i], value, &params));
        else if (preset)
            TRY(param_parse(&param_table[i], preset->text, &params));
    }
    if (params.timeout == 0)
        return error_set(COVEY_ERR_ARGUMENT, "COVEY_TIMEOUT is 0, which would fail every wait: "
                                             "write a time such as 30s, or `never`");
    if (params.rail_timeout < LEAST_RAIL_TIMEOUT)
        return error_set(COVEY_ERR_ARGUMENT,
                         "COVEY_RAIL_TIMEOUT is under 100 ms, which would drop healthy rails: "
                         "write a time such as 1s, or `never`");
    log_set_level((enum log_level)params.debug);
    log_set_format((enum log_format)params.log_format);
    if (log_enabled(LOG_WARN))
        warn_of_misspellings();
    memcpy(out, &params, sizeof params);
    return COVEY_OK;
}

static bool param_equal(const struct param *param, const struct params *a, const struct params *b)
{
    if (param->kind >= PARAM_KIND_text)
        return strncmp(param_field(param, a), param_field(param, b), param->size) == 0;
    return memcmp(param_field(param, a), param_field(param, b), param->size) == 0;
}

bool params_agree(const struct params *a, int rank_a, const struct params *b, int rank_b,
                  struct text *why)
{
    for (const struct param *param = param_table; param < param_table + param_count; param++) {
        if (!param->agreed || param_equal(param, a, b))
            continue;
        text_add(why, "%s is ", param->variable);
        param_describe(why, param, a);
        text_add(why, " on rank %d but ", rank_a);
        param_describe(why, param, b);
        text_add(why, " on rank %d", rank_b);
        return false;
    }
    return true;
}

/* Texts are filled up with zeroes, so equal values have equal bytes. */
uint64_t params_digest(const struct params *params)
{
    uint64_t digest = DIGEST_EMPTY;
    for (const struct param *param = param_table; param < param_table + param_count; param++)
        if (param->agreed)
            digest = digest_add(digest, param_field(param, params), param->size);
    return digest;
}

covey_status params_read_integer(const char *variable, int least, int most, int *out)
{
    const char *value = getenv(variable);
    return parse_is_blank(value) ? COVEY_OK : parse_integer(variable, value, least, most, out);
}
