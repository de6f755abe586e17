#include "member/roster.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "member/mesh/mesh.h"
#include "net/dial.h"

covey_status roster_listen(const struct in6_addr *listen_ip, const char *ports,
                           struct listener *out)
{
    struct port_range range;
    TRY(port_range_parse("COVEY_PORTS", ports, &range));
    *out = tcp_listen(listen_ip, range);
    if (out->socket >= 0)
        return COVEY_OK;
    if (errno != EADDRINUSE || !range.first)
        return error_system("cannot listen for other ranks");
    return error_set(COVEY_ERR_SYSTEM,
                     "every port of COVEY_PORTS, %u to %u, is in use; a machine needs one for each "
                     "rank of each communicator that spans hosts",
                     range.first, range.last);
}

covey_status roster_gate_key(const struct roster *roster, int rank, unsigned char key[AUTH_BYTES])
{
    int32_t use[] = {PURPOSE_CONTROL, rank};
    return auth_derive_subkey(roster->key, use, sizeof use, key);
}

void roster_describe_unreachable(struct text *text, const struct contact *caller,
                                 const struct contact *called, const struct dial *dial)
{
    contact_describe(text, called);
    text_add(text, " cannot be reached from ");
    contact_describe(text, caller);
    text_add(text, ": ");
    dial_describe(text, dial);
    text_add(text, "; see COVEY_IFNAME and COVEY_PORTS");
}

covey_status roster_inherit(struct roster *roster, const struct member_spec *spec)
{
    const struct lineage *lineage = spec->lineage;
    const struct roster *parent = mesh_roster(lineage->parent->mesh);
    roster->contacts = malloc((size_t)spec->size * sizeof *roster->contacts);
    if (!roster->contacts)
        return error_no_memory();
    for (int rank = 0; rank < spec->size; rank++) {
        roster->contacts[rank] = parent->contacts[lineage->heirs[rank].rank];
        roster->contacts[rank].rank = rank;
        roster->contacts[rank].endpoint.port = (uint16_t)lineage->heirs[rank].port;
    }
    memcpy(roster->key, spec->venue.key, AUTH_BYTES);
    roster->listen_ip = parent->listen_ip;
    roster->interfaces = parent->interfaces;
    roster->listener = *lineage->listener;
    lineage->listener->socket = -1;
    return COVEY_OK;
}

/* Every rank finds the same fault, so none has to tell another. */
static covey_status name_machines(struct contact *contacts, int size, enum links links)
{
    struct tally {
        int32_t lowest, ranks;
    } *tallies = calloc(MAX_RANKS, sizeof *tallies);
    covey_status status = tallies ? COVEY_OK : error_no_memory();
    for (int rank = 0; rank < size && status == COVEY_OK; rank++) {
        struct tally *tally = &tallies[contacts[rank].machine];
        if (tally->ranks++ == 0)
            tally->lowest = rank;
        contacts[rank].machine = tally->lowest;
        if (tally->ranks > HOST_MAX_RANKS)
            status = error_set(COVEY_ERR_ARGUMENT,
                               "more than %d ranks are on %s, which is the limit for one machine",
                               HOST_MAX_RANKS, contacts[rank].host);
        else if (tally->lowest != 0 && links == LINKS_SHM)
            status = error_set(COVEY_ERR_UNSUPPORTED,
                               "COVEY_LINKS is shm, but rank %d (on %s) and rank 0 (on %s) are on "
                               "different machines",
                               rank, contacts[rank].host, contacts[0].host);
    }
    free(tallies);
    return status;
}

covey_status roster_place(struct roster *roster, const struct member_spec *spec, struct place *out)
{
    const struct contact *contacts = roster->contacts, *mine = &contacts[spec->rank];
    TRY(name_machines(roster->contacts, spec->size, (enum links)mine->links));
    int32_t *seat_of = malloc(((size_t)spec->size + HOST_MAX_RANKS) * sizeof *seat_of);
    if (!seat_of)
        return error_no_memory();
    int32_t *rank_at = seat_of + spec->size, count = 0;
    for (int rank = 0; rank < spec->size; rank++) {
        bool is_mate = links_keep_apart((int)mine->links) ? rank == spec->rank
                                                          : contacts[rank].machine == mine->machine;
        seat_of[rank] = is_mate ? count : -1;
        if (is_mate)
            rank_at[count++] = rank;
    }
    *out = (struct place){
        .mates = {seat_of[spec->rank], count, rank_at, seat_of},
        .machine = mine->machine,
        .link_mbit = roster->interfaces.link_mbit,
    };
    return COVEY_OK;
}

static bool refuses(const struct roster *roster, int rank)
{
    struct in6_addr ip = roster->listen_ip;
    if (ip_is_any(&ip))
        ip = endpoint_loopback(0).ips[0];
    int socket = tcp_connect(&ip, roster->contacts[rank].endpoint.port);
    if (socket < 0)
        return errno == ECONNREFUSED;
    bool refused = socket_poll(&(struct pollfd){.fd = socket, .events = POLLOUT}, 1,
                               clock_now() + MILLISECOND) &&
                   tcp_error(socket) == ECONNREFUSED;
    socket_close(socket);
    return refused;
}

/* The first seat looks after the others in turn, and they after it. */
static covey_status check_ports(struct lookout *lookout)
{
    struct port_lookout *ports = CONTAINER(lookout, struct port_lookout, lookout);
    const struct mates *mates = ports->mates;
    int rank = mates_rank(mates, mates->seat ? 0 : ports->next++ % mates->count);
    TRY(ports->first->check(ports->first));
    if (!refuses(ports->roster, rank))
        return COVEY_OK;
    if (ports->if_closed)
        TRY(ports->if_closed->check(ports->if_closed));
    char cause[TRACE_CAUSE_MAX];
    struct text text = TEXT(cause);
    contact_describe(&text, &ports->roster->contacts[rank]);
    return error_set(COVEY_ERR_PEER_LOST, JOINING " failed: %s has died or given up", cause);
}

struct port_lookout roster_lookout(const struct roster *roster, const struct mates *mates,
                                   struct lookout *first, struct lookout *if_closed)
{
    return (struct port_lookout){{.check = check_ports}, roster, mates, first, if_closed, 1};
}

void roster_free(struct roster *roster)
{
    if (roster->listener.socket >= 0)
        socket_close(roster->listener.socket);
    free(roster->contacts);
    *roster = (struct roster)ROSTER_INIT;
}
