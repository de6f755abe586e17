#include "member/venue.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "base/parse.h"
#include "member/desk/desk.h"
#include "net/interfaces.h"

#define SECRET_MAX 4096
#define ID_MAGIC "covey"
#define ID_VERSION 1

struct id_layout {
    char magic[sizeof ID_MAGIC - 1];
    uint8_t version;
    uint16_t port; /* of the desk; 0 if the ranks meet without one */
    unsigned char key[AUTH_BYTES];
    uint8_t ips[88]; /* each is its length, 4 or 16, and then its bytes; a length of 0 ends them */
};

static_assert(sizeof(struct id_layout) == sizeof(covey_id), "an id is all used");

/* Reads it as COVEY_SECRET is read, so that ranks which got it in either way agree. */
static covey_status read_secret(const char *typed, char out[SECRET_MAX + 1])
{
    if (parse_is_blank(typed))
        return error_set(COVEY_ERR_ARGUMENT,
                         "the job has no secret; add `export COVEY_SECRET=$(openssl rand -hex 16)` "
                         "to the script that starts it, and pass that value to every rank");
    return parse_text("the secret", typed, out, SECRET_MAX + 1);
}

/* The name comes from the port alone, so that all spellings of a machine meet. */
covey_status venue_from_address(const char *address, const char *secret, struct venue *out)
{
    char trimmed[SECRET_MAX + 1];
    struct venue venue = {.kind = VENUE_ADDRESS};
    TRY(address_parse(address, &venue.address));
    TRY(read_secret(secret, trimmed));
    snprintf(venue.name, sizeof venue.name, "covey-port-%u", venue.address.port);
    TRY(auth_derive_key(trimmed, venue.name, venue.key));
    *out = venue;
    return COVEY_OK;
}

covey_status venue_from_key(const unsigned char key[AUTH_BYTES], int32_t use, struct venue *out)
{
    struct venue venue = {.kind = VENUE_LOCAL};
    uint64_t name[AUTH_BYTES / sizeof(uint64_t)];
    TRY(auth_derive_subkey(key, &use, sizeof use, venue.key));
    TRY(auth_derive_subkey(venue.key, "", 0, (unsigned char *)name));
    snprintf(venue.name, sizeof venue.name, "covey-id-%016" PRIx64 "%016" PRIx64, name[0], name[1]);
    *out = venue;
    return COVEY_OK;
}

/* ---- Ids ---- */

static void pack_ips(struct id_layout *layout, const struct endpoint *endpoint)
{
    size_t used = 0;
    for (const struct in6_addr *ip = endpoint->ips; ip < endpoint->ips + endpoint->count; ip++) {
        size_t length = IN6_IS_ADDR_V4MAPPED(ip) ? 4 : sizeof *ip;
        if (used + 1 + length > sizeof layout->ips)
            continue;
        layout->ips[used++] = (uint8_t)length;
        memcpy(layout->ips + used, ip->s6_addr + sizeof *ip - length, length);
        used += length;
    }
}

static bool unpack_ips(const struct id_layout *layout, struct endpoint *out)
{
    *out = (struct endpoint){.port = layout->port};
    for (size_t used = 0, length; used < sizeof layout->ips && (length = layout->ips[used++]);
         used += length) {
        struct in6_addr ip;
        if ((length != 4 && length != sizeof ip) || used + length > sizeof layout->ips)
            return false;
        if (length == 4)
            ip = ip_from_v4(layout->ips + used);
        else
            memcpy(&ip, layout->ips + used, sizeof ip);
        endpoint_add(out, &ip);
    }
    return true;
}

/* The name does not depend on the secret, so that a rank with the wrong one comes, and is told. */
static covey_status venue_of(const struct id_layout *layout, const char *secret, struct venue *out)
{
    char trimmed[SECRET_MAX + 1] = "";
    if (!parse_is_blank(secret))
        TRY(read_secret(secret, trimmed));
    TRY(venue_from_key(layout->key, 0, out));
    out->kind = layout->port ? VENUE_DESK : VENUE_LOCAL;
    return auth_derive_subkey(out->key, trimmed, strlen(trimmed), out->key);
}

covey_status venue_offer(const struct params *params, bool one_machine, const char *secret,
                         covey_id *out)
{
    struct id_layout layout = {.magic = ID_MAGIC, .version = ID_VERSION};
    struct interfaces interfaces = {0};
    TRY(auth_random(layout.key, sizeof layout.key));
    if (!one_machine && params->links != LINKS_SHM)
        TRY(interfaces_find(params->ifname, &interfaces));
    if (interfaces.offered.count || links_keep_apart(params->links)) {
        struct venue venue;
        struct desk_spec desk = {
            .venue = &venue, .warn_after = params->warn_after, .silence = params->silence};
        desk.ip = interfaces.offered.count ? in6addr_any : endpoint_loopback(0).ips[0];
        TRY(venue_of(&layout, secret, &venue));
        TRY(port_range_parse("COVEY_PORTS", params->ports, &desk.ports));
        TRY(desk_open(&desk, &layout.port));
        pack_ips(&layout, &interfaces.offered);
    }
    memcpy(out->bytes, &layout, sizeof layout);
    return COVEY_OK;
}

covey_status venue_from_id(const covey_id *id, const char *secret, struct venue *out)
{
    struct id_layout layout = {0};
    struct endpoint endpoint;
    if (id)
        memcpy(&layout, id->bytes, sizeof layout);
    bool ours = memcmp(layout.magic, ID_MAGIC, sizeof layout.magic) == 0;
    if (ours && layout.version != ID_VERSION)
        return error_set(COVEY_ERR_MISMATCH,
                         "the id has format %d, and this library reads format %d; give all ranks "
                         "the same version of Covey",
                         layout.version, ID_VERSION);
    if (!ours || !unpack_ips(&layout, &endpoint))
        return error_set(COVEY_ERR_ARGUMENT,
                         "the id is not one that covey_id_make gave; pass all its %zu bytes to "
                         "every rank",
                         sizeof *id);
    TRY(venue_of(&layout, secret, out));
    out->endpoint = endpoint;
    return COVEY_OK;
}

void venue_withdraw(const covey_id *id)
{
    struct venue venue;
    if (venue_from_id(id, NULL, &venue) == COVEY_OK)
        desk_close(venue.name);
}

void venue_fail(const covey_id *id, covey_status status)
{
    struct venue venue;
    if (venue_from_id(id, NULL, &venue) == COVEY_OK)
        desk_fail(venue.name, status);
}
