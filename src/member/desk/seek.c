#include "member/desk/seek.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "base/error.h"
#include "member/desk/desk.h"
#include "net/sign.h"

#define LOOK_EVERY (50 * MILLISECOND)
#define RESOLVE_EVERY SECOND /* a container's name may come to exist only when it has started */
/* So that a dead address does not hide one that has come alive. */
#define REDIAL_AFTER (3 * SECOND)
#define WRONG_KEY_STANDS SECOND

struct search {
    const struct member_spec *spec;
    struct patience *patience;
    struct roster *roster;
    struct entrance *entrance;
    bool local_only; /* by its own settings, the rank would not leave the machine */
    bool shuns_sign; /* the desk on this machine is another job's */
    char sign[VENUE_NAME_MAX + 8];
    struct endpoint resolved;
    int64_t resolve_at;
    char outcome[TRACE_CAUSE_MAX - 160]; /* of the latest try */

    struct dial dial;
    bool dialing, has_dialed;
    pthread_cond_t changed;
};

struct hello seek_hello(const struct member_spec *spec, enum purpose purpose)
{
    return (struct hello){.rank = spec->rank,
                          .size = spec->size,
                          .purpose = purpose,
                          .pid = getpid(),
                          .thread = gettid()};
}

const char *seek_desk_owner(const struct venue *venue)
{
    return venue->kind == VENUE_ADDRESS ? "rank 0" : "the id's maker";
}

static covey_status mind_clock(struct search *search)
{
    const struct venue *venue = &search->spec->venue;
    char whom[TRACE_CAUSE_MAX - 80];
    struct text text = TEXT(whom);
    text_add(&text, "%s %s: %s", seek_desk_owner(venue),
             search->local_only          ? "has not arrived"
             : venue->kind == VENUE_DESK ? "cannot be reached"
                                         : "has not arrived, or cannot be reached",
             search->outcome);
    TRY(patience_look_out(search->patience));
    return patience_check(search->patience, whom);
}

/* ---- One call to the desk ---- */

static void note_outcome(struct dial *dial, int socket)
{
    struct search *search = CONTAINER(dial, struct search, dial);
    search->entrance->socket = socket;
    search->entrance->welcome = dial->verdict;
    search->dialing = false;
    pthread_cond_signal(&search->changed);
}

/* A desk that has accepted may have been knocked at, and must not be hung up on. */
static bool is_hopeless(const struct search *search, int64_t since)
{
    const struct dial *dial = &search->dial;
    int64_t waited = clock_now() - since;
    if (dial_met(dial, DIAL_KNOCKED) || dial_met(dial, DIAL_OPENED))
        return false;
    if (dial_met(dial, DIAL_WRONG_KEY))
        return waited >= WRONG_KEY_STANDS;
    return search->spec->venue.kind == VENUE_ADDRESS && waited >= REDIAL_AFTER;
}

static covey_status await_dial(struct search *search)
{
    int64_t since = clock_now();
    do {
        loop_wait(&search->changed,
                  clock_earlier(clock_now() + LOOK_EVERY, search->patience->deadline));
        if (search->entrance->socket >= 0)
            return COVEY_OK;
        /* A call that the deadline cuts short says less than the one before it. */
        if (!search->has_dialed || !search->dialing || clock_now() - since >= LOOK_EVERY) {
            struct text text = TEXT(search->outcome);
            dial_describe(&text, &search->dial);
        }
        search->has_dialed = true;
        if (search->dialing)
            TRY(mind_clock(search));
    } while (search->dialing && !is_hopeless(search, since));
    return COVEY_OK;
}

/* COVEY_PENDING: rank 0 may yet come. */
static covey_status judge_failure(const struct search *search)
{
    const struct member_spec *spec = search->spec;
    const struct dial *dial = &search->dial;
    const char *owner = seek_desk_owner(&spec->venue);
    if (dial->answered)
        return error_set(COVEY_ERR_MISMATCH,
                         "rank %d speaks protocol version %d, but %s version %u; give all ranks "
                         "the same version of Covey",
                         spec->rank, PROTOCOL_VERSION, owner, dial->verdict.version);
    if (dial_went_short(dial))
        return error_set(COVEY_ERR_SYSTEM, "rank %d %s", spec->rank, covey_last_error());
    if (dial_met(dial, DIAL_WRONG_KEY))
        return error_set(COVEY_ERR_MISMATCH,
                         "rank %d has another secret than %s; give all ranks the same secret, and "
                         "each job its own port; %s",
                         spec->rank, owner, search->outcome);
    if (spec->venue.kind == VENUE_DESK)
        return error_set(COVEY_ERR_PEER_LOST,
                         "the id's maker cannot be reached from rank %d: %s; that process must "
                         "live until all ranks have joined, and an id makes only one communicator",
                         spec->rank, search->outcome);
    if (spec->rank == 0)
        return error_set(COVEY_ERR_SYSTEM, "rank 0 cannot reach its own port: %s", search->outcome);
    if (dial_met(dial, DIAL_STRANGER))
        return error_set(COVEY_ERR_SYSTEM,
                         "whatever listens at %s is not a rank of Covey; choose another port; %s",
                         spec->venue.address.host, search->outcome);
    return COVEY_PENDING;
}

static covey_status call(struct search *search, const struct endpoint *endpoint,
                         const struct interfaces *own)
{
    struct dial *dial = &search->dial;
    dial->endpoint = *endpoint;
    search->dialing = true;
    loop_enter();
    covey_status status = search->entrance->holds_loop ? COVEY_OK : loop_hold();
    if (status == COVEY_OK) {
        search->entrance->holds_loop = true;
        dial_start(dial, own);
        status = await_dial(search);
        dial_cancel(dial);
    }
    loop_leave();
    return status != COVEY_OK || search->entrance->socket >= 0 ? status : judge_failure(search);
}

/* ---- Looking ---- */

static bool resolve(struct search *search)
{
    if (clock_now() >= search->resolve_at) {
        if (address_resolve(&search->spec->venue.address, &search->resolved) != COVEY_OK)
            snprintf(search->outcome, sizeof search->outcome, "%s", covey_last_error());
        search->resolve_at = clock_now() + RESOLVE_EVERY;
    }
    return search->resolved.count > 0;
}

static bool names_this_machine(const struct endpoint *resolved, const struct interfaces *interfaces)
{
    for (const struct in6_addr *ip = resolved->ips; ip < resolved->ips + resolved->count; ip++)
        if (ip_is_loopback(ip) || ip_is_any(ip) || interfaces_own(interfaces, ip))
            return true;
    return false;
}

/* Then what is on this machine under the same port number may be another job's. */
static bool address_leads_elsewhere(struct search *search)
{
    const struct interfaces *interfaces = &search->roster->interfaces;
    return search->spec->venue.kind == VENUE_ADDRESS && !search->entrance->owns_desk &&
           interfaces->offered.count && resolve(search) &&
           !names_this_machine(&search->resolved, interfaces);
}

static covey_status call_here(struct search *search)
{
    const struct venue *venue = &search->spec->venue;
    struct endpoint here =
        endpoint_loopback(venue->kind == VENUE_DESK ? venue->endpoint.port : venue->address.port);
    covey_status status = call(search, &here, NULL);
    search->shuns_sign = status == COVEY_ERR_MISMATCH && dial_met(&search->dial, DIAL_WRONG_KEY) &&
                         address_leads_elsewhere(search);
    return search->shuns_sign ? COVEY_PENDING : status;
}

static covey_status look(struct search *search)
{
    const struct venue *venue = &search->spec->venue;
    if (search->entrance->owns_desk || (!search->shuns_sign && sign_is_up(search->sign)))
        return call_here(search);
    if (!search->shuns_sign && errno != ECONNREFUSED)
        return error_system("rank %d cannot open a connection", search->spec->rank);
    if (venue->kind == VENUE_DESK)
        return call(search, &venue->endpoint, &search->roster->interfaces);
    if (sign_is_up(venue->name) && !address_leads_elsewhere(search))
        return COVEY_OK;
    return !search->local_only && resolve(search) ? call(search, &search->resolved, NULL)
                                                  : COVEY_PENDING;
}

static covey_status look_until_found(struct search *search)
{
    for (;; patience_pause(search->patience)) {
        covey_status status = look(search);
        if (status != COVEY_PENDING)
            return status;
        TRY(mind_clock(search));
    }
}

static covey_status open_desk(const struct member_spec *spec, const struct in6_addr *ip)
{
    uint16_t port = spec->venue.address.port;
    struct desk_spec desk = {.venue = &spec->venue,
                             .ip = *ip,
                             .ports = {port, port},
                             .size = spec->size,
                             .warn_after = spec->warn_after,
                             .silence = spec->silence};
    return desk_open(&desk, &port);
}

/* Where rank 0 would open its desk. */
static covey_status choose_ip(struct search *search, struct in6_addr *out)
{
    const struct member_spec *spec = search->spec;
    struct in6_addr named = in6addr_any;
    struct port_range unused;
    bool loopback =
        spec->venue.kind == VENUE_ADDRESS && address_is_loopback(&spec->venue.address, &named);
    search->local_only = loopback || spec->params->links == LINKS_SHM;
    TRY(port_range_parse("COVEY_PORTS", spec->params->ports, &unused));
    if (!search->local_only)
        TRY(interfaces_find(spec->params->ifname, &search->roster->interfaces));
    /* An interface may be about to come up, unless the user has allowed only loopback. */
    bool open = !search->local_only &&
                (search->roster->interfaces.offered.count || !spec->params->ifname[0]);
    *out = open ? in6addr_any : endpoint_loopback(0).ips[IN6_IS_ADDR_LOOPBACK(&named)];
    return COVEY_OK;
}

covey_status seek_entrance(const struct member_spec *spec, struct patience *patience,
                           struct roster *roster, struct entrance *out)
{
    struct search search = {.spec = spec,
                            .patience = patience,
                            .roster = roster,
                            .entrance = out,
                            .dial = {.hello = seek_hello(spec, PURPOSE_DESK), .done = note_outcome},
                            .changed = PTHREAD_COND_INITIALIZER};
    struct in6_addr ip;
    *out = (struct entrance){.socket = -1};
    memcpy(search.dial.key, spec->venue.key, AUTH_BYTES);
    desk_sign_name(&spec->venue, search.sign);
    TRY(choose_ip(&search, &ip));
    snprintf(search.outcome, sizeof search.outcome, "nobody listens at @%s%s", spec->venue.name,
             spec->params->links == LINKS_SHM ? ", and COVEY_LINKS=shm keeps a job on one machine"
             : search.local_only ? ", and a loopback address keeps a job on one machine"
                                 : "");
    if (spec->venue.kind == VENUE_ADDRESS && spec->rank == 0) {
        if (!ip_is_any(&ip) && !links_keep_apart(spec->params->links))
            return COVEY_OK;
        TRY(open_desk(spec, &ip));
        out->owns_desk = true;
    }
    return look_until_found(&search);
}

void seek_explain_timeout(const struct venue *venue, const struct roster *roster)
{
    char error[ERROR_MAX];
    struct text text = TEXT(error);
    struct endpoint resolved = {.count = 0};
    text_add(&text, "%s", covey_last_error());
    if (roster->interfaces.offered.count &&
        address_resolve(&venue->address, &resolved) == COVEY_OK &&
        !names_this_machine(&resolved, &roster->interfaces))
        text_add(&text,
                 "; this process is rank 0, but %s is not its machine: check the address, and that "
                 "no other process is rank 0",
                 venue->address.host);
    error_describe("%s", error);
}
