#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/parse.h"
#include "member/member.h"
#include "net/address.h"
#include "net/auth.h"

#define SECRET_MAX 4096
#define ID_MAGIC "covey id"
#define ID_VERSION 1

struct id_layout {
    char magic[sizeof ID_MAGIC - 1];
    unsigned char version;
    struct venue venue;
};

static_assert(sizeof(struct id_layout) <= sizeof(covey_id), "an id holds a venue");
static_assert(sizeof((struct venue *)0)->key == AUTH_BYTES, "a venue holds a key");

/* Reads it as COVEY_SECRET is read, so that ranks which got it in either way agree. */
static covey_status read_secret(const char *typed, char out[SECRET_MAX + 1])
{
    if (parse_is_blank(typed))
        return error_set(COVEY_ERR_ARGUMENT,
                         "the job has no secret; give every rank the same one (COVEY_SECRET), such "
                         "as the output of `openssl rand -hex 16`, or start it with `covey run`");
    return parse_text("the secret", typed, out, SECRET_MAX + 1);
}

/* The name comes from the port alone, so that all spellings of this machine meet. */
covey_status venue_from_address(const char *address, const char *secret, struct venue *out)
{
    struct address parsed;
    char trimmed[SECRET_MAX + 1];
    struct venue venue = {0};
    TRY(address_parse(address, &parsed));
    TRY(read_secret(secret, trimmed));
    TRY(address_require_local(&parsed));
    snprintf(venue.name, sizeof venue.name, "covey-port-%u", parsed.port);
    TRY(auth_derive_key(trimmed, venue.name, venue.key));
    *out = venue;
    return COVEY_OK;
}

covey_status venue_make(struct venue *out)
{
    uint64_t random[2];
    struct venue venue = {0};
    TRY(auth_random(random, sizeof random));
    TRY(auth_random(venue.key, sizeof venue.key));
    snprintf(venue.name, sizeof venue.name, "covey-id-%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    *out = venue;
    return COVEY_OK;
}

covey_status venue_offer(const struct params *params, bool one_machine, const char *secret,
                         covey_id *out)
{
    (void)params, (void)one_machine, (void)secret;
    struct id_layout layout = {.version = ID_VERSION};
    TRY(venue_make(&layout.venue));
    memcpy(layout.magic, ID_MAGIC, sizeof layout.magic);
    memset(out, 0, sizeof *out);
    memcpy(out->bytes, &layout, sizeof layout);
    return COVEY_OK;
}

void venue_withdraw(const covey_id *id)
{
    (void)id;
}

covey_status venue_from_id(const covey_id *id, const char *secret, struct venue *out)
{
    (void)secret;
    struct id_layout layout = {0};
    if (id)
        memcpy(&layout, id->bytes, sizeof layout);
    bool ours = memcmp(layout.magic, ID_MAGIC, sizeof layout.magic) == 0;
    if (ours && layout.version != ID_VERSION)
        return error_set(COVEY_ERR_MISMATCH,
                         "the id has format %d, and this library reads format %d; give all ranks "
                         "the same version of Covey",
                         layout.version, ID_VERSION);
    if (!ours || !layout.venue.name[0] || layout.venue.name[sizeof layout.venue.name - 1])
        return error_set(COVEY_ERR_ARGUMENT,
                         "the id is not one that covey_id_make gave; pass all its %zu bytes to "
                         "every rank",
                         sizeof *id);
    *out = layout.venue;
    return COVEY_OK;
}
