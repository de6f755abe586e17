#include "base/parse.h"

#include <string.h>

#include "base/clock.h"
#include "base/error.h"
#include "base/gpu.h"

#define SHOWN_MAX 60
#define DISTANCE_MAX 63

__extension__ typedef unsigned __int128 uint128;

/* ---- Spans of ASCII; <ctype.h> would follow the locale ---- */

struct span {
    const char *at, *end;
};

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static char lower(char c)
{
    return (char)(c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c);
}

static size_t span_length(struct span span)
{
    return (size_t)(span.end - span.at);
}

static struct span span_trim(struct span span)
{
    while (span.at < span.end && is_space(span.at[0]))
        span.at++;
    while (span.at < span.end && is_space(span.end[-1]))
        span.end--;
    return span;
}

/* Files of variables hand on the quotes that a shell would have removed. */
static struct span span_of(const char *value)
{
    struct span span = span_trim((struct span){value, value + strlen(value)});
    if (span_length(span) >= 2 && strchr("\"'", span.at[0]) && span.at[0] == span.end[-1])
        return span_trim((struct span){span.at + 1, span.end - 1});
    return span;
}

static bool span_take(struct span *span, char c)
{
    bool found = span->at < span->end && *span->at == c;
    span->at += found;
    return found;
}

/* Takes all up to the next digit. */
static struct span span_take_word(struct span *span)
{
    const char *start = span->at;
    while (span->at < span->end && !is_digit(*span->at))
        span->at++;
    return span_trim((struct span){start, span->at});
}

/* A separator counts where it is first or last, so that "-1" is not "1". */
static void span_step(struct span *word)
{
    do
        word->at++;
    while (word->at + 1 < word->end && strchr("-_ ", *word->at));
}

static bool span_same_word(struct span a, struct span b)
{
    for (; a.at < a.end && b.at < b.end; span_step(&a), span_step(&b))
        if (lower(*a.at) != lower(*b.at))
            return false;
    return a.at == a.end && b.at == b.end;
}

/* The index of `word` among `choices`, or -1. */
static int span_find(struct span word, const char *choices)
{
    for (int index = 0;; index += *choices++ == ' ') {
        struct span name = {choices, choices + strcspn(choices, "| ")};
        if (span_same_word(word, name))
            return index;
        choices = name.end;
        if (!*choices)
            return -1;
    }
}

bool parse_is_blank(const char *value)
{
    return !value || span_length(span_of(value)) == 0;
}

static COLD void describe_refusal(const char *what, const char *value, const char *fix)
{
    char shown[4 * SHOWN_MAX + 1];
    struct text text = TEXT(shown);
    struct span span = span_of(value);
    for (size_t i = 0; i < min_size(span_length(span), SHOWN_MAX); i++) {
        unsigned char c = (unsigned char)span.at[i];
        text_add(&text, c >= ' ' && c <= '~' ? "%c" : "\\x%02x", c);
    }
    error_describe("%s is \"%s%s\": %s", what, shown, span_length(span) > SHOWN_MAX ? "..." : "",
                   fix);
}

#define refuse(what, value, fix) (describe_refusal(what, value, fix), COVEY_ERR_ARGUMENT)

/* ---- Numbers ---- */

/* whole + fraction / scale. The whole part sticks at UINT64_MAX, which is past every limit. */
struct decimal {
    uint64_t whole, fraction, scale;
};

static bool span_take_digits(struct span *span, uint64_t *out)
{
    const char *start = span->at;
    for (*out = 0; span->at < span->end && is_digit(*span->at); span->at++)
        *out = *out > UINT64_MAX / 10 - 1 ? UINT64_MAX : *out * 10 + (uint64_t)(*span->at - '0');
    return span->at > start;
}

static bool span_take_decimal(struct span *span, struct decimal *out)
{
    *out = (struct decimal){.scale = 1};
    span_take(span, '+');
    bool found = span_take_digits(span, &out->whole);
    if (!span_take(span, '.'))
        return found;
    for (; span->at < span->end && is_digit(*span->at); span->at++, found = true) {
        if (out->scale > UINT64_MAX / 100)
            continue;
        out->fraction = out->fraction * 10 + (uint64_t)(*span->at - '0');
        out->scale *= 10;
    }
    return found;
}

/* Rounds down. */
static uint128 decimal_times(struct decimal number, uint64_t unit)
{
    return (uint128)number.whole * unit + (uint128)number.fraction * unit / number.scale;
}

covey_status parse_integer(const char *what, const char *value, int least, int most, int *out)
{
    struct span span = span_of(value);
    int sign = span_take(&span, '-') ? -1 : (span_take(&span, '+'), 1);
    uint64_t digits;
    if (span_take_digits(&span, &digits) && span.at == span.end && digits <= UINT32_MAX) {
        int64_t number = sign * (int64_t)digits;
        if (number >= least && number <= most) {
            *out = (int)number;
            return COVEY_OK;
        }
    }
    char fix[80];
    struct text text = TEXT(fix);
    text_add(&text, "write a whole number from %d to %d", least, most);
    return refuse(what, value, fix);
}

#define NO_COMMAS "a comma is ambiguous; write 1024 for thousands and 1.5 for fractions"

covey_status parse_bytes(const char *what, const char *value, size_t *out)
{
    static const char units[] = "|b|byte|bytes k|kb|ki|kib m|mb|mi|mib g|gb|gi|gib t|tb|ti|tib";
    struct span span = span_of(value);
    struct decimal number;
    int power = span_take_decimal(&span, &number) ? span_find(span_trim(span), units) : -1;
    if (strchr(value, ','))
        return refuse(what, value, NO_COMMAS);
    if (power < 0)
        return refuse(what, value, "write a size such as 4096, 64k or 1.5 MiB");
    if (power == 0 && number.scale > 1)
        return refuse(what, value, "write a whole number of bytes, or add a unit such as k or MiB");
    uint128 bytes = decimal_times(number, (uint64_t)1 << 10 * power);
    if (bytes > PTRDIFF_MAX)
        return refuse(what, value, "that is too large; write a size below 2^63 bytes");
    *out = (size_t)bytes;
    return COVEY_OK;
}

covey_status parse_rate(const char *what, const char *value, uint32_t *out)
{
    static const char units[] =
        "m|mb|mb/s|mb/sec|mbps|mbit|mbits|mbit/s|mbits/s|mbit/sec|mbits/sec "
        "g|gb|gb/s|gb/sec|gbps|gbit|gbits|gbit/s|gbits/s|gbit/sec|gbits/sec|gbe "
        "t|tb|tb/s|tb/sec|tbps|tbit|tbits|tbit/s|tbits/s|tbit/sec|tbits/sec";
    static const uint64_t megabits[] = {1, 1000, 1000000};
    struct span span = span_of(value);
    struct decimal number;
    bool found = span_take_decimal(&span, &number), zero = !number.whole && !number.fraction;
    span = span_trim(span);
    int unit = !found ? -1 : zero && span.at == span.end ? 0 : span_find(span, units);
    if (strchr(value, ','))
        return refuse(what, value, NO_COMMAS);
    if (unit < 0)
        return refuse(what, value, "write a bit rate such as 25Gbit or 100 Mbit/s");
    if (span_length(span) >= 2 && span.at[1] == 'B' &&
        (span_length(span) == 2 || strchr("/pP", span.at[2])))
        return refuse(what, value, "a capital B may mean bytes; write bits, as in 25Gbit");
    uint128 rate = decimal_times(number, megabits[unit]);
    if (rate > UINT32_MAX || (!rate && !zero))
        return refuse(what, value, "write a rate from 1 Mbit/s to 4000 Tbit/s");
    *out = (uint32_t)rate;
    return COVEY_OK;
}

/* Adds one number and its unit to `total`. Gives what is wrong with them, or NULL. */
static const char *span_take_time(struct span *span, uint128 *total)
{
    static const char names[] = "ns|nsec us|usec|\u00b5s|\u03bcs|microsecond|microseconds "
                                "ms|msec|millisecond|milliseconds s|sec|secs|second|seconds "
                                "m|min|mins|minute|minutes h|hr|hrs|hour|hours d|day|days";
    static const int64_t units[] = {1,           MICROSECOND,   MILLISECOND,   SECOND,
                                    60 * SECOND, 3600 * SECOND, 86400 * SECOND};
    static const char general[] = "write a time such as 500 ms, 30s or 10min, or `never`";
    struct decimal number;
    if (!span_take_decimal(span, &number))
        return general;
    struct span name = span_take_word(span);
    if (span_length(name) == 0 && (number.whole || number.fraction || span->at < span->end))
        return "add a unit: us, ms, s, min or h";
    int unit = span_length(name) ? span_find(name, names) : 0;
    if (unit < 0)
        return general;
    *total += decimal_times(number, (uint64_t)units[unit]);
    return *total >= FOREVER ? "that is too long; write `never`" : NULL;
}

covey_status parse_duration(const char *what, const char *value, int64_t *out)
{
    struct span span = span_of(value);
    if (span_find(span, "never|forever|inf|infinite|infinity|-1") == 0) {
        *out = FOREVER;
        return COVEY_OK;
    }
    if (strchr(value, ','))
        return refuse(what, value, NO_COMMAS);
    uint128 total = 0;
    do {
        const char *fix = span_take_time(&span, &total);
        if (fix)
            return refuse(what, value, fix);
    } while (span.at < span.end);
    *out = (int64_t)total;
    return COVEY_OK;
}

covey_status parse_device(const char *what, const char *value, int *out)
{
    struct span span = span_of(value);
    int kind = span_find(span_take_word(&span), "host|cpu " GPU_WORD "|gpu " GPU_WORD ":|gpu:");
    uint64_t ordinal;
    bool numbered = span_take_digits(&span, &ordinal);
    bool valid = kind == 1 || (kind == 0 && !numbered) || (kind == 2 && numbered);
    if (!valid || span.at < span.end || ordinal > GPU_LAST_ORDINAL)
        return refuse(what, value, "write `host`, or `" GPU_WORD ":N` with N from 0 to 255");
    *out = kind == 0 ? COVEY_HOST : gpu_device((int)ordinal);
    return COVEY_OK;
}

/* ---- Words ---- */

void text_add_choice(struct text *text, const char *choices, int index)
{
    for (; index > 0 && *choices; choices++)
        index -= *choices == ' ';
    text_add(text, "%.*s", (int)strcspn(choices, "| "), choices);
}

void text_add_choices(struct text *text, const char *choices)
{
    text_add_choice(text, choices, 0);
    while ((choices = strchr(choices, ' '))) {
        choices++;
        text_add(text, strchr(choices, ' ') ? ", " : " or ");
        text_add_choice(text, choices, 0);
    }
}

covey_status parse_choice(const char *what, const char *value, const char *choices, int *out)
{
    int index = span_find(span_of(value), choices);
    if (index >= 0) {
        *out = index;
        return COVEY_OK;
    }
    char fix[512];
    struct text text = TEXT(fix);
    text_add(&text, "write ");
    text_add_choices(&text, choices);
    return refuse(what, value, fix);
}

covey_status parse_flag(const char *what, const char *value, bool *out)
{
    static const char choices[] = "on|1|true|t|yes|y|enable|enabled "
                                  "off|0|false|f|no|n|disable|disabled";
    int index = 0;
    TRY(parse_choice(what, value, choices, &index));
    *out = index == 0;
    return COVEY_OK;
}

/* Both lists are in the order of their enums. */

covey_status parse_dtype(const char *what, const char *value, covey_dtype *out)
{
    static const char choices[] =
        "int8|i8|char uint8|u8|byte int16|i16|short uint16|u16 int32|i32|int uint32|u32|uint "
        "int64|i64|long uint64|u64 float16|f16|fp16|half bfloat16|bf16|bfloat "
        "float32|f32|fp32|float|single float64|f64|fp64|double "
        "float8_e4m3|e4m3|fp8_e4m3|f8_e4m3|float8_e4m3fn float8_e5m2|e5m2|fp8_e5m2|f8_e5m2 "
        "bool|boolean";
    int index = 0;
    TRY(parse_choice(what, value, choices, &index));
    *out = (covey_dtype)(COVEY_INT8 + index);
    return COVEY_OK;
}

covey_status parse_op(const char *what, const char *value, covey_op *out)
{
    static const char choices[] = "sum|add prod|product|mul min|minimum max|maximum "
                                  "avg|average|mean premul_sum|mulsum and|band or|bor xor|bxor";
    int index = 0;
    TRY(parse_choice(what, value, choices, &index));
    *out = (covey_op)index;
    return COVEY_OK;
}

covey_status parse_text(const char *what, const char *value, char *out, size_t capacity)
{
    struct span span = span_of(value);
    size_t length = span_length(span);
    if (length >= capacity)
        return error_set(COVEY_ERR_ARGUMENT, "%s has %zu bytes: shorten it to %zu at most", what,
                         length, capacity - 1);
    memcpy(out, span.at, length);
    memset(out + length, 0, capacity - length);
    return COVEY_OK;
}

covey_status parse_word(const char *what, const char *value, char *out, size_t capacity)
{
    TRY(parse_text(what, value, out, capacity));
    for (; *out; out++)
        *out = lower(*out);
    return COVEY_OK;
}

/* Insertions, deletions, replacements and swaps of neighbours. */
int parse_distance(const char *a, const char *b)
{
    size_t rows = strnlen(a, DISTANCE_MAX), columns = strnlen(b, DISTANCE_MAX);
    uint8_t slips[DISTANCE_MAX + 1][DISTANCE_MAX + 1] = {{0}};
    for (uint8_t i = 0; i <= DISTANCE_MAX; i++)
        slips[i][0] = slips[0][i] = i;
    for (size_t i = 1; i <= rows; i++)
        for (size_t j = 1; j <= columns; j++) {
            size_t best = min_size(slips[i - 1][j], slips[i][j - 1]) + 1;
            best = min_size(best, slips[i - 1][j - 1] + (lower(a[i - 1]) != lower(b[j - 1])));
            if (i > 1 && j > 1 && lower(a[i - 1]) == lower(b[j - 2]) &&
                lower(a[i - 2]) == lower(b[j - 1]))
                best = min_size(best, slips[i - 2][j - 2] + 1);
            slips[i][j] = (uint8_t)best;
        }
    return slips[rows][columns];
}
