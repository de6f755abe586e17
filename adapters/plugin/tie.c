/* How a tie is made, and what its ends say to each other. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/error.h"
#include "plugin/advice.h"
#include "plugin/control.h"

#define NUMBER_AT 8 /* in a hello's spare bytes, behind the braid's */

struct introduction {
    uint64_t number;
    struct rail_card card;
    int32_t nics;
    struct endpoint endpoint;
    char self[96], link[64], advice[ADVICE_TERMS_MAX];
};

struct list all_ties = LIST_INIT(all_ties);

uint64_t tie_number_in(const struct hello *hello)
{
    uint64_t number;
    memcpy(&number, hello->spare + NUMBER_AT, sizeof number);
    return number;
}

static struct hello hello_for(uint32_t purpose, uint64_t number, int guest)
{
    struct hello hello = {.purpose = purpose, .rank = guest, .pid = getpid()};
    memcpy(hello.spare + NUMBER_AT, &number, sizeof number);
    return hello;
}

/* ---- On the service thread ---- */

void tie_say(struct tie *tie, uint32_t type, const void *data, size_t bytes)
{
    if (tie->wire)
        wire_send(tie->wire, type, data, bytes);
}

static struct introduction introduce(const struct tie *tie)
{
    const struct rails *rails = tie->station->rails;
    const struct fabric *fabric = &rails_survey(rails)->fabric;
    struct introduction own = {.number = tie->number,
                               .card = rails_card(rails),
                               .nics = survey_nics(rails_survey(rails))->count,
                               .endpoint = tie->station->endpoint};
    snprintf(own.self, sizeof own.self, "%s", devices_site()->self);
    snprintf(own.link, sizeof own.link, "%.40s%s", fabric->digest ? fabric->name : "TCP",
             !fabric->digest  ? ""
             : fabric->writes ? " with writes"
                              : " with tagged sends");
    advice_terms(&devices_site()->params, own.advice);
    return own;
}

static covey_status check_introduction(const struct introduction *own,
                                       const struct introduction *theirs)
{
    const struct rail_card *card = &theirs->card;
    if (card->fabric != own->card.fabric)
        return error_set(COVEY_ERR_MISMATCH,
                         "%s uses %s, but %s uses %s; set COVEY_LINKS, COVEY_OFI_PROVIDER and "
                         "COVEY_OFI_PROTOCOL alike on all ranks",
                         own->self, own->link, theirs->self, theirs->link);
    if (strcmp(theirs->advice, own->advice) != 0)
        return error_set(COVEY_ERR_MISMATCH,
                         "%s tunes with %s, but %s with %s; set COVEY_NET_LATENCY and "
                         "COVEY_NET_BANDWIDTH alike on all ranks",
                         own->self, own->advice, theirs->self, theirs->advice);
    if (theirs->endpoint.count > ENDPOINT_IPS ||
        (card->fabric &&
         (!card->count || card->count > RAILS_MOST || card->total != card->count || card->first)))
        return error_set(COVEY_ERR_MISMATCH,
                         "%s describes its network in a way that makes no sense", theirs->self);
    return COVEY_OK;
}

static bool is_near(const struct endpoint *endpoint)
{
    return endpoint->count && (ip_is_loopback(&endpoint->ips[0]) ||
                               interfaces_own(&devices_site()->interfaces, &endpoint->ips[0]));
}

/* The addresses in the subnet of the device's NIC come first. */
static void dial_by_own_nic(struct tie *tie, const struct endpoint *theirs)
{
    const struct survey *survey = rails_survey(tie->station->rails);
    const struct adapter *adapter = &survey->adapters.all[survey->tcp.all[0].index];
    tie->dial.endpoint = (struct endpoint){.port = theirs->port};
    for (int takes_any = 0; takes_any < 2; takes_any++)
        for (size_t i = 0; i < theirs->count; i++)
            if (takes_any || adapter_reaches(adapter, &theirs->ips[i]))
                endpoint_add(&tie->dial.endpoint, &theirs->ips[i]);
    if (!is_near(theirs) && theirs->count && adapter_reaches(adapter, &tie->dial.endpoint.ips[0]))
        tie->dial.from = adapter->ip;
    dial_start(&tie->dial, is_near(theirs) ? NULL : &devices_site()->interfaces);
}

static void note_open(struct tie *tie)
{
    tie->is_open = true;
    bell_ring(&tie->station->bell);
}

static covey_status open_way(struct tie *tie, struct introduction *theirs)
{
    struct introduction own = introduce(tie);
    theirs->self[sizeof theirs->self - 1] = theirs->link[sizeof theirs->link - 1] =
        theirs->advice[sizeof theirs->advice - 1] = '\0';
    snprintf(tie->peer, sizeof tie->peer, "%s", theirs->self);
    TRY(check_introduction(&own, theirs));
    tie->dial.hello = hello_for(CALL_FOR_DATA, theirs->number, tie->guest);
    tie->is_plain =
        tie->guest == NO_GUEST && !own.card.fabric && (own.nics == 1 || theirs->nics == 1);
    if (tie->is_plain) {
        if ((tie->is_dialing = tie->leads))
            dial_by_own_nic(tie, &theirs->endpoint);
        return COVEY_OK;
    }
    tie->dial.endpoint = theirs->endpoint;
    tie->braid = braid_open(tie->station->rails, &(struct braid_spec){tie, tie->peer, tie->leads,
                                                                      is_near(&theirs->endpoint),
                                                                      theirs->card, &tie->dial});
    if (!tie->braid)
        return error_no_memory();
    note_open(tie);
    return COVEY_OK;
}

enum verdict_code tie_judge(const struct tie *tie)
{
    if (tie->is_over || tie->socket >= 0)
        return VERDICT_REFUSED;
    return tie->braid || tie->is_plain ? VERDICT_WELCOME : VERDICT_LATER;
}

void tie_take_call(struct tie *tie, const struct hello *hello, int socket)
{
    if (tie->braid) {
        braid_take_call(tie->braid, hello, socket);
        return;
    }
    tie->socket = socket;
    note_open(tie);
}

/* A braid does without its control connection, as long as the peer is heard on a rail. */
static void hear_end(struct tie *tie)
{
    if (!tie->wire->broken || !tie->braid) {
        tie->is_ended_by_peer = true;
        tie_end(tie, error_set(COVEY_ERR_PEER_LOST, "%s has died", tie->peer), false);
        return;
    }
    wire_close(tie->wire);
    tie->wire = NULL;
    tie->cut_at = clock_now();
}

static void hear(struct wire *wire, const struct wire_frame *frame)
{
    struct tie *tie = wire->owner;
    union {
        struct introduction introduction;
        struct braid_note note;
        struct goodbye goodbye;
    } words;
    if (!frame) {
        hear_end(tie);
        return;
    }
    memset(&words, 0, sizeof words);
    memcpy(&words, frame->data, min_size(frame->bytes, sizeof words));
    covey_status status = frame->type == FRAME_GREETING && !tie->braid && !tie->is_plain
                              ? open_way(tie, &words.introduction)
                              : COVEY_OK;
    if (status != COVEY_OK)
        tie_part(tie, status);
    else if (frame->type == FRAME_GOODBYE)
        tie_hear_goodbye(tie, &words.goodbye);
    else if (frame->type == FRAME_ASK)
        tie_say(tie, FRAME_ANSWER, "", 0);
    else if (frame->type == FRAME_NOTE && tie->braid)
        braid_hear(tie->braid, &words.note);
    tie->heard_at = clock_now();
    if (tie->braid)
        braid_note_life(tie->braid);
}

static void greet(struct tie *tie, int socket)
{
    struct introduction own = introduce(tie);
    if ((tie->wire = wire_open(socket, hear, tie)))
        tie_say(tie, FRAME_GREETING, &own, sizeof own);
    else
        tie_end(tie, COVEY_ERR_SYSTEM, false);
}

covey_status tie_report_no_way(const struct tie *tie)
{
    const struct dial *dial = &tie->dial;
    char tried[ERROR_MAX / 2];
    struct text text = TEXT(tried);
    if (dial_went_short(dial))
        return COVEY_ERR_SYSTEM;
    if (dial->answered)
        return error_set(COVEY_ERR_PEER_LOST, "%s no longer listens with that handle", tie->peer);
    dial_describe(&text, dial);
    return error_set(COVEY_ERR_PEER_LOST, "%s cannot be reached: %s; %s", tie->peer, tried,
                     dial_met(dial, DIAL_WRONG_KEY)
                         ? "the handle is from another job, or COVEY_SECRET differs"
                         : "it has ended, or see COVEY_IFNAME and COVEY_PORTS");
}

static void conclude(struct dial *dial, int socket)
{
    struct tie *tie = CONTAINER(dial, struct tie, dial);
    tie->is_dialing = false;
    if (socket < 0)
        tie_part(tie, tie_report_no_way(tie));
    else if (tie->is_plain)
        tie_take_call(tie, NULL, socket);
    else
        greet(tie, socket);
}

static void tell(void *owner, const struct braid_note *note)
{
    tie_say(owner, FRAME_NOTE, note, sizeof *note);
}

static void ask(void *owner)
{
    tie_say(owner, FRAME_ASK, "", 0);
}

/* The braid is being tended and cannot end now, so the next check does that. */
static void note_unreachable(void *owner, covey_status status)
{
    struct tie *tie = owner;
    (void)status;
    if (!tie->is_unreachable)
        snprintf(tie->why, sizeof tie->why, "%.*s", (int)sizeof tie->why - 1, covey_last_error());
    tie->is_unreachable = true;
}

const struct braid_keeper tie_keeper = {.tell = tell, .ask = ask, .fail = note_unreachable};

/* ---- Making ---- */

static struct tie *make(struct station *station, int guest, int pid, const struct in6_addr *ip)
{
    struct tie *tie = calloc(1, sizeof *tie);
    if (!tie)
        return NULL;
    struct text peer = TEXT(tie->peer);
    char address[INET6_ADDRSTRLEN + 8];
    struct text text = TEXT(address);
    ip_describe(&text, ip, 0);
    *strrchr(address, ':') = '\0';
    text_add(&peer, "pid %d at %s", pid, address);
    tie->station = station;
    tie->guest = guest;
    tie->socket = -1;
    tie->number = ++station->numbers;
    tie->looked_at = clock_now();
    list_init(&tie->waiting);
    list_append(&station->ties, &tie->node);
    list_append(&all_ties, &tie->everywhere);
    return tie;
}

covey_status tie_call(struct station *station, const struct handle *handle, int guest,
                      struct tie **out)
{
    const struct site *site = devices_site();
    struct dial dial = {.endpoint = handle_endpoint(handle),
                        .hello = hello_for(CALL_FOR_EAR, handle->listener, guest),
                        .done = conclude};
    TRY(handle_key(handle->token, site->params.secret, dial.key));
    loop_enter();
    struct tie *tie = *out = make(station, guest, handle->pid, &handle->ips[0]);
    if (tie) {
        tie->leads = tie->is_dialing = true;
        tie->dial = dial;
        dial_start(&tie->dial, is_near(&dial.endpoint) ? NULL : &site->interfaces);
    }
    loop_leave();
    return tie ? COVEY_OK : error_no_memory();
}

struct tie *tie_answer(struct station *station, const struct hello *hello, int socket)
{
    struct in6_addr ip = tcp_peer_ip(socket);
    struct tie *tie = make(station, hello->rank, hello->pid, &ip);
    if (tie)
        greet(tie, socket);
    else
        socket_close(socket);
    return tie;
}
