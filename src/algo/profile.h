/* A tuning profile: what `covey tune` has measured, or a person has written. docs/tuning.md has the
 * format. Its rules choose only among canonical algorithms, so none can change a result. */
#ifndef ALGO_PROFILE_H
#define ALGO_PROFILE_H

#include "algo/slicing.h"
#include "base/params.h"

#define PROFILE_VERSION 1
#define PROFILE_MOST_RULES 256
#define PROFILE_MOST_BYTES (256 * KIB)
#define PROFILE_PROCESSOR_MAX 128

enum profile_types { TYPES_ALL, TYPES_WIDE, TYPES_NARROW };

/* For calls of that many ranks on one host. */
struct profile_rule {
    enum call_kind kind;
    int ranks;
    enum profile_types types;
    size_t most_bytes;                 /* of the signature's count */
    const struct algorithm *algorithm; /* NULL, like the next 0, leaves it to the tuner */
    size_t message_bytes;
    enum streaming streaming;
};

/* Zeroes are no profile. */
struct profile {
    char processor[PROFILE_PROCESSOR_MAX]; /* that it was measured on, or "" */
    bool crowded;                          /* its rules are for ranks that take turns on cores */
    int64_t latency;
    uint32_t mbit;
    size_t count;
    struct profile_rule rules[PROFILE_MOST_RULES];
};

/* An error names the line, after `origin`. */
covey_status profile_parse(const char *origin, const char *text, size_t bytes, struct profile *out);

/* Reads the file that COVEY_PROFILE names, and warns if it is from another processor. Its figures
 * fill in those of `params` that are not set. */
covey_status profile_load(struct params *params, struct profile *out);

void profile_print(struct text *text, const struct profile *profile);

/* Equal for profiles that steer alike, and 0 for NULL or no rules. */
uint64_t profile_digest(const struct profile *profile);

bool profile_has_rules_for(const struct profile *profile, const struct topo *topo);
/* The first rule of `topo`'s profile that fits the call, or NULL if it leaves all to the tuner. */
const struct profile_rule *profile_find(const struct topo *topo, const struct signature *signature);

/* Whether a rule may name the algorithm for that call. */
bool profile_allows(const struct algorithm *algorithm, enum call_kind kind, int ranks);

#endif
