/* Evidence from a running job. It starts with the processes that the command line leads to. Each
 * communicator that still lacks ranks is then asked for its directory, which leads to the rest. */
#include <stdio.h>
#include <stdlib.h>

#include "base/params.h"
#include "member/roster.h"
#include "why/booths.h"
#include "why/evidence.h"

#define MOST_PORTS 1024

/* A process to ask, and the rank for whose sake. */
struct lead {
    struct way_in way;
    struct booth *booth;
    struct sighting sighting; /* its `comm` is 0 for the first processes */
    enum reply reply;
};

struct leads {
    struct lead *at;
    size_t count;
};

/* A rank that has answered. */
struct heard {
    uint64_t comm;
    int rank, size;
    size_t dump;
};

struct canvass {
    const struct whence *whence;
    struct evidence *evidence;
    struct booths booths;
    DUMP_ARRAY(way_in) ways; /* by dump */
    DUMP_ARRAY(heard) heard; /* in order */
    DUMP_ARRAY(heard) looked_up;
    DUMP_ARRAY(lead) failed;
    size_t calls_each; /* of the budget, for each process that is being asked */
};

/* ---- Dumps ---- */

static int by_comm_and_rank(const void *one, const void *other)
{
    const struct heard *a = one, *b = other;
    return a->comm != b->comm ? COMPARE(a->comm, b->comm) : COMPARE(a->rank, b->rank);
}

static void take_answer(struct canvass *canvass, struct lead *lead, const struct ask *ask)
{
    struct evidence *evidence = canvass->evidence;
    struct dump dump = {0};
    lead->reply = ask->reply;
    if (ask->reply == REPLY_WHOLE &&
        dump_read(ask->answer.bytes, ask->answer.end, canvass->calls_each, &dump) != COVEY_OK) {
        evidence_note(evidence, "the answer of pid %d is left out: %s", lead->sighting.peer.pid,
                      covey_last_error());
        lead->reply = REPLY_HUNG_UP;
    }
    if (lead->booth)
        lead->booth->reply = lead->reply;
    if (lead->reply != REPLY_WHOLE)
        return;
    EACH_OF (member, dump.members)
        if (!(member->is.flags & MEMBER_JOINING))
            *APPEND(canvass->heard) = (struct heard){member->is.comm, member->is.rank,
                                                     member->is.size, evidence->dumps.count};
    *APPEND(canvass->ways) = lead->way;
    *APPEND(evidence->dumps) = dump;
}

static covey_status follow(struct canvass *canvass, struct leads leads)
{
    struct ask *asks = allocate(ASKS_AT_ONCE, sizeof *asks);
    canvass->calls_each =
        EVIDENCE_CALLS / 2 / max_size(canvass->evidence->dumps.count + leads.count, 1);
    size_t most = min_size(canvass->whence->most_calls, canvass->calls_each);
    covey_status status = COVEY_OK;
    for (size_t first = 0; first < leads.count && status == COVEY_OK; first += ASKS_AT_ONCE) {
        size_t count = min_size(leads.count - first, ASKS_AT_ONCE);
        for (size_t i = 0; i < count; i++)
            asks[i] =
                (struct ask){leads.at[first + i].way, BOOTH_ASK_DUMP, .question.most_calls = most};
        status = ask_all(asks, count, canvass->whence->patience);
        for (size_t i = 0; i < count; i++) {
            take_answer(canvass, &leads.at[first + i], &asks[i]);
            buffer_free(&asks[i].answer);
        }
    }
    free(asks);
    SORT(canvass->heard, by_comm_and_rank);
    return status;
}

/* ---- Directories ---- */

static bool has_heard(const struct canvass *canvass, uint64_t comm, int rank)
{
    return bsearch(&(struct heard){comm, rank, 0, 0}, canvass->heard.at, canvass->heard.count,
                   sizeof(struct heard), by_comm_and_rank);
}

/* A firewall may keep this command from a rank that is well, so a gate's silence is only a hint.
 * That a rank is gone is for its peers to say. */
static void note_sighting(struct canvass *canvass, struct sighting sighting, enum reply reply,
                          bool is_here)
{
    struct dump_peer *peer = &sighting.peer;
    if (peer->fate == FATE_UNKNOWN || peer->fate == FATE_IS_SILENT) {
        peer->fate = reply == REPLY_NONE ? FATE_IS_SILENT : FATE_UNKNOWN;
        peer->silent_for = clock_later(peer->silent_for, is_here ? SECOND : 0);
    }
    *APPEND(canvass->evidence->sightings) = sighting;
}

static struct booth *booth_of(const struct canvass *canvass, int pid)
{
    EACH_OF (booth, canvass->booths)
        if (booth->pid == pid)
            return booth;
    return NULL;
}

/* What became of an earlier question to that process, or REPLY_WHOLE if there was none. */
static enum reply earlier_reply(const struct canvass *canvass, const struct dump_peer *peer)
{
    EACH_OF (lead, canvass->failed)
        if (lead->sighting.peer.pid == peer->pid &&
            strcmp(lead->sighting.peer.host, peer->host) == 0)
            return lead->reply;
    return REPLY_WHOLE;
}

/* A communicator's directory, and how it was come by. */
struct index {
    uint64_t comm;
    const struct way_in *way;
    struct directory directory;
};

static void add_lead(struct canvass *canvass, const struct index *index, struct listing *listing,
                     struct leads *leads)
{
    bool is_here = listing->is_near && index->way->booth[0];
    struct lead lead = {.booth = is_here ? booth_of(canvass, listing->peer.pid) : NULL,
                        .sighting = {.comm = index->comm, .peer = listing->peer}};
    enum reply earlier = earlier_reply(canvass, &listing->peer);
    lead.sighting.is_stopped = lead.booth && process_is_stopped(lead.booth->pid);
    if (listing->peer.fate == FATE_HAS_DIED || earlier != REPLY_WHOLE) {
        note_sighting(canvass, lead.sighting, earlier, is_here);
    } else if (lead.booth && !lead.booth->is_asked) {
        lead.booth->is_asked = true;
        lead.way = lead.booth->way;
        *APPEND(*leads) = lead;
    } else if (lead.booth || is_here || !index->directory.has_mesh ||
               listing->peer.fate == FATE_HAS_LEFT) {
        note_sighting(canvass, lead.sighting, lead.booth ? lead.booth->reply : REPLY_HUNG_UP,
                      is_here);
    } else {
        struct roster roster = ROSTER_INIT;
        memcpy(roster.key, index->directory.sealed_key, AUTH_BYTES);
        roster_gate_key(&roster, listing->peer.rank, lead.way.key);
        lead.way.is_far = index->way->is_far || (index->way->booth[0] && !listing->is_near);
        lead.way.endpoint = listing->is_near ? index->way->endpoint : listing->endpoint;
        lead.way.endpoint.port = listing->endpoint.port;
        *APPEND(*leads) = lead;
    }
}

static struct leads read_directory(struct canvass *canvass, struct index *index, struct ask *ask)
{
    struct leads leads = {0};
    struct listing listing;
    if (buffer_take(&ask->answer, &index->directory, sizeof index->directory) <
            sizeof index->directory ||
        directory_seal(&index->directory, ask->way.key, &ask->question) != COVEY_OK)
        return leads;
    for (int rank = 0; buffer_take(&ask->answer, &listing, sizeof listing) == sizeof listing;
         rank++) {
        listing.peer.rank = rank;
        listing.peer.host[sizeof listing.peer.host - 1] = '\0';
        listing.peer.fate = listing.peer.fate < FATE_END ? listing.peer.fate : FATE_UNKNOWN;
        listing.endpoint.count = (uint16_t)min_size(listing.endpoint.count, ENDPOINT_IPS);
        if (!has_heard(canvass, index->comm, rank))
            add_lead(canvass, index, &listing, &leads);
    }
    return leads;
}

static covey_status look_up(struct canvass *canvass, struct heard guide)
{
    assert(guide.dump < canvass->ways.count && canvass->ways.at);
    struct ask ask = {canvass->ways.at[guide.dump], BOOTH_ASK_DIRECTORY,
                      .question.comm = guide.comm};
    struct index index = {guide.comm, &ask.way, {0}};
    *APPEND(canvass->looked_up) = guide;
    TRY(auth_random(ask.question.nonce, sizeof ask.question.nonce));
    TRY(ask_all(&ask, 1, canvass->whence->patience));
    struct leads leads =
        ask.reply == REPLY_WHOLE ? read_directory(canvass, &index, &ask) : (struct leads){0};
    buffer_free(&ask.answer);
    covey_status status = follow(canvass, leads);
    EACH_OF (lead, leads)
        if (lead->reply != REPLY_WHOLE) {
            note_sighting(canvass, lead->sighting, lead->reply, lead->booth);
            *APPEND(canvass->failed) = *lead;
        }
    free(leads.at);
    return status;
}

static bool is_looked_up(const struct canvass *canvass, uint64_t comm)
{
    EACH_OF (done, canvass->looked_up)
        if (done->comm == comm)
            return true;
    return false;
}

/* A rank of the largest communicator that lacks some, or zeroes. */
static struct heard next_guide(const struct canvass *canvass)
{
    struct heard best = {0};
    const struct heard *all = canvass->heard.at;
    for (size_t first = 0, end = 0; first < canvass->heard.count; first = end) {
        int ranks = 0;
        for (; end < canvass->heard.count && all[end].comm == all[first].comm; end++)
            ranks += end == first || all[end].rank != all[end - 1].rank;
        if (ranks < all[first].size && all[first].size > best.size &&
            !is_looked_up(canvass, all[first].comm))
            best = all[first];
    }
    return best;
}

/* ---- The first processes ---- */

static covey_status leads_here(struct canvass *canvass, struct leads *leads)
{
    int pid = canvass->whence->pid;
    TRY(booths_find(&canvass->booths));
    EACH_OF (booth, canvass->booths)
        if (!pid || process_is_under(booth->pid, pid)) {
            booth->is_asked = true;
            *APPEND(*leads) =
                (struct lead){booth->way, booth, {.peer.pid = booth->pid}, REPLY_NONE};
        }
    if (leads->count)
        return COVEY_OK;
    const char *others =
        canvass->booths.others ? "; another user's job answers only that user" : "";
    if (pid)
        return error_set(COVEY_ERR_ARGUMENT,
                         "neither pid %d nor a child of it is a rank of a job of yours%s", pid,
                         others);
    return error_set(COVEY_ERR_ARGUMENT,
                     "no job of yours runs on this machine%s; give a folder of dumps, or --at",
                     others);
}

/* "node7:29600" or "node7:29600-29607" */
static covey_status parse_place(const char *typed, struct address *address,
                                struct port_range *ports)
{
    char first[PARAM_TEXT_MAX];
    snprintf(first, sizeof first, "%s", typed);
    char *colon = strrchr(first, ':'), *dash = colon ? strchr(colon, '-') : NULL;
    if (dash) {
        TRY(port_range_parse("the end of --at", colon + 1, ports));
        *dash = '\0';
    }
    TRY(address_parse(first, address));
    *ports = dash ? *ports : (struct port_range){address->port, address->port};
    if (ports->last - ports->first >= MOST_PORTS)
        return error_set(COVEY_ERR_ARGUMENT, "--at has more than %d ports", MOST_PORTS);
    return COVEY_OK;
}

static covey_status leads_at(const char *place, struct leads *leads)
{
    struct address address;
    struct port_range ports;
    struct params params;
    struct way_in way = {0};
    TRY(parse_place(place, &address, &ports));
    TRY(params_read(&params));
    if (!params.secret[0])
        return error_set(COVEY_ERR_ARGUMENT,
                         "--at needs the job's COVEY_SECRET in the environment");
    TRY(auth_derive_key(params.secret, BOOTH_PLACE, way.key));
    TRY(address_resolve(&address, &way.endpoint));
    for (unsigned port = ports.first; port <= ports.last; port++) {
        way.endpoint.port = (uint16_t)port;
        APPEND(*leads)->way = way;
    }
    return COVEY_OK;
}

static covey_status explain_silence(const struct canvass *canvass, struct leads leads)
{
    const struct lead *telling = leads.at;
    EACH_OF (lead, leads)
        if (lead->reply != REPLY_REFUSED)
            telling = lead;
    if (telling && telling->booth)
        return error_set(
            COVEY_ERR_PEER_LOST, "no rank answers: pid %d %s; ask through another rank of its job",
            telling->booth->pid,
            process_is_stopped(telling->booth->pid) ? "is stopped" : "is silent or gone");
    return error_set(COVEY_ERR_PEER_LOST, "no rank answers at %s: %s", canvass->whence->at,
                     !telling || telling->reply == REPLY_REFUSED
                         ? "nobody listens there; the job needs those ports in COVEY_WHY_PORTS"
                     : telling->reply == REPLY_WRONG_KEY ? "its COVEY_SECRET is another"
                                                         : "it is stopped or out of reach");
}

static covey_status inquire(struct canvass *canvass, struct leads *leads)
{
    TRY(canvass->whence->at ? leads_at(canvass->whence->at, leads) : leads_here(canvass, leads));
    TRY(follow(canvass, *leads));
    if (!canvass->evidence->dumps.count)
        return explain_silence(canvass, *leads);
    for (struct heard guide; (guide = next_guide(canvass)).size;)
        TRY(look_up(canvass, guide));
    EACH_OF (lead, *leads)
        if (lead->booth && lead->reply == REPLY_NONE)
            evidence_note(canvass->evidence, "pid %d does not answer%s", lead->booth->pid,
                          process_is_stopped(lead->booth->pid) ? ": it is stopped" : "");
    return COVEY_OK;
}

covey_status live_ask(const struct whence *whence, struct evidence *evidence)
{
    struct canvass canvass = {.whence = whence, .evidence = evidence};
    struct leads leads = {0};
    covey_status status = inquire(&canvass, &leads);
    free(leads.at);
    free(canvass.booths.at);
    free(canvass.ways.at);
    free(canvass.heard.at);
    free(canvass.looked_up.at);
    free(canvass.failed.at);
    return status;
}
