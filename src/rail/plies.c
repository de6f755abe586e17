/* Which NICs a ply joins, and how its two ends come to have a strand. The leading end numbers the
 * tries. For TCP it calls the other's gate. For libfabric it offers its card in a note, and gets
 * the other's back. A try that gets nowhere is dropped like any strand. */
#include <string.h>

#include "base/error.h"
#include "net/tcp.h"
#include "rail/braid.h"

#define STAND_IN_NAME "the plain connection"

enum note_kind { NOTE_CALL, NOTE_OFFER, NOTE_ACCEPT };

/* In a hello's spare bytes. */
struct knock {
    uint16_t ply, generation;
};

static int number_of(const struct braid *braid, const struct ply *ply)
{
    return (int)(ply - braid->plies);
}

/* With unequal counts, the machine with fewer NICs uses some of them twice. */
bool braid_wants(const struct braid *braid, const struct ply *ply)
{
    const struct rails *rails = braid->rails;
    int number = number_of(braid, ply);
    if (!rails_use_fabric(rails))
        return number < rails->survey.tcp.own.count;
    return number < rails->survey.ofi.own.count ||
           (rails->crossing != CROSS_OFF && number < braid->card.count);
}

/* Takes a strand, or if that is NULL, the last error as the try's failure. */
static void splice_in(struct braid *braid, struct ply *ply, struct strand *strand,
                      const struct nic *nic)
{
    ply->name = nic ? nic->name : STAND_IN_NAME;
    ply->place = -1;
    ply->pace = pace_begin(nic ? nic->mbit : 0);
    ply->now = (struct splice){.strand = strand, .must_ask = true};
    if (strand) {
        strand->stirred = &braid->rails->stirred;
        strand->node = &braid->stirred;
        strand_stir(strand);
    } else {
        braid_note_failure(braid, ply, covey_last_error(), clock_now());
    }
    braid_alert(braid);
}

static struct strand *unless_short(struct strand *strand)
{
    if (!strand)
        (void)error_no_memory();
    return strand;
}

static void tell(struct braid *braid, struct braid_note *note)
{
    for (size_t i = 0; i < BRAID_PLIES; i++)
        note->buried[i] = braid->plies[i].buried;
    braid->rails->keeper->tell(braid->owner, note);
}

void braid_call(struct braid *braid)
{
    tell(braid, &(struct braid_note){.kind = NOTE_CALL});
}

static void bury(struct ply *ply)
{
    ply->now.is_buried = true;
    strand_break(ply->now.strand, "the other end has given it up");
}

void braid_bury(struct braid *braid, const uint16_t *buried)
{
    each_ply (ply, braid) {
        uint16_t last = buried[number_of(braid, ply)];
        if (ply->now.strand && !generation_is_after(ply->generation, last)) {
            bury(ply);
            braid_alert(braid);
        } else if (!ply->now.strand && !braid->leads && generation_is_after(last, ply->buried)) {
            ply->generation = ply->buried = last;
        }
    }
}

/* At the following end. Gives the ply, with no strand, unless that try is stale. */
static struct ply *make_way(struct braid *braid, unsigned number, uint16_t generation)
{
    if (braid->leads || braid->ended || number >= BRAID_PLIES)
        return NULL;
    struct ply *ply = &braid->plies[number];
    if (!generation_is_after(generation, ply->generation))
        return NULL;
    if (ply->now.strand) {
        bury(ply);
        braid_drop(braid, ply, clock_now());
    }
    ply->generation = generation;
    return ply;
}

/* ---- TCP ---- */

/* The peer's addresses in the adapter's subnet, or if there are none, all of its family. Those of
 * like interfaces come first. */
static struct endpoint aim(const struct endpoint *peer, const struct adapter *adapter, int place)
{
    struct endpoint near = {.port = peer->port}, routed = near;
    for (int i = 0; i < peer->count; i++) {
        const struct in6_addr *ip = &peer->ips[(i + place) % peer->count];
        if (adapter_reaches(adapter, ip))
            endpoint_add(&near, ip);
        if (IN6_IS_ADDR_V4MAPPED(ip) == IN6_IS_ADDR_V4MAPPED(&adapter->ip))
            endpoint_add(&routed, ip);
    }
    return near.count ? near : routed;
}

static void dial_out(struct braid *braid, struct ply *ply)
{
    struct rails *rails = braid->rails;
    const struct nic *nic = NULL;
    struct dial dial = {.endpoint = braid->endpoint, .hello = braid->hello};
    struct knock knock = {(uint16_t)number_of(braid, ply), ply->generation};
    if (knock.ply != STAND_IN) {
        int place = rails->survey.tcp.own.first + knock.ply;
        nic = &rails->survey.tcp.all[place];
        const struct adapter *adapter = &rails->survey.adapters.all[nic->index];
        dial.endpoint = aim(&braid->endpoint, adapter, rails->is_chosen ? place : nic->index);
        dial.from = adapter->ip;
    }
    memcpy(dial.key, braid->key, sizeof dial.key);
    memcpy(dial.hello.spare, &knock, sizeof knock);
    const struct interfaces *own = braid->near ? NULL : rails->interfaces;
    splice_in(braid, ply, unless_short(socket_strand_call(&rails->board, &dial, own)), nic);
}

static const struct nic *nic_at(const struct survey *survey, struct in6_addr ip)
{
    for (const struct nic *nic = survey->tcp.all; nic < survey->tcp.all + survey->tcp.count; nic++)
        if (IN6_ARE_ADDR_EQUAL(&survey->adapters.all[nic->index].ip, &ip))
            return nic;
    return NULL;
}

void braid_take_call(struct braid *braid, const struct hello *hello, int socket)
{
    struct rails *rails = braid->rails;
    struct knock knock;
    memcpy(&knock, hello->spare, sizeof knock);
    rails_enter(rails);
    struct ply *ply = make_way(braid, knock.ply, knock.generation);
    const struct nic *nic =
        knock.ply == STAND_IN ? NULL : nic_at(&rails->survey, tcp_own_ip(socket));
    if (ply)
        splice_in(braid, ply, unless_short(socket_strand_take(&rails->board, socket)), nic);
    else
        socket_close(socket);
    rails_leave(rails);
}

/* ---- libfabric ---- */

static struct strand *open_strand(struct braid *braid, struct ply *ply, int place,
                                  struct strand_card *card)
{
    struct rails *rails = braid->rails;
    struct port *port;
    struct strand *strand = NULL;
    if (rails_port(rails, place, ROLE_TALKER, &port) == COVEY_OK)
        rails->survey.fabric.calls->open_strand(port, braid->source, WINDOW_BYTES, card, &strand);
    splice_in(braid, ply, strand, &rails->survey.ofi.all[place]);
    ply->place = place;
    return strand;
}

/* Each end uses its own NICs. Where rails do not cross, the other end uses those of its machine
 * that are in the same places as this one's. If nobody knows, the two ways take turns. */
static void offer(struct braid *braid, struct ply *ply)
{
    const struct rails *rails = braid->rails;
    const struct rail_card *theirs = &braid->card;
    struct nic_span own = rails->survey.ofi.own;
    int number = number_of(braid, ply), place = own.first + number % own.count;
    bool crosses = rails->crossing == CROSS_ON || number >= own.count ||
                   (rails->crossing == CROSS_AUTO && ply->tries % 2 == 0);
    struct braid_note note = {
        .kind = NOTE_OFFER,
        .ply = (uint8_t)number,
        .nic = (uint8_t)(crosses ? theirs->first + number % theirs->count : place % theirs->total),
        .generation = ply->generation};
    if (open_strand(braid, ply, place, &note.card))
        tell(braid, &note);
}

static void accept_offer(struct braid *braid, const struct braid_note *offered)
{
    const struct survey *survey = &braid->rails->survey;
    struct braid_note note = {
        .kind = NOTE_ACCEPT, .ply = offered->ply, .generation = offered->generation};
    struct ply *ply = offered->nic < survey->ofi.count
                          ? make_way(braid, offered->ply, offered->generation)
                          : NULL;
    struct strand *strand = ply ? open_strand(braid, ply, offered->nic, &note.card) : NULL;
    if (!strand)
        return;
    ply->now.theirs = offered->card;
    survey->fabric.calls->connect(strand, &offered->card, false);
    tell(braid, &note);
}

static void take_acceptance(struct braid *braid, const struct braid_note *note)
{
    struct ply *ply = &braid->plies[note->ply % RAILS_MOST];
    if (!braid->leads || !rails_use_fabric(braid->rails) || !ply->now.strand ||
        ply->now.is_accepted || ply->generation != note->generation)
        return;
    ply->now.is_accepted = true;
    ply->now.theirs = note->card;
    braid->rails->survey.fabric.calls->connect(ply->now.strand, &note->card, true);
    braid_alert(braid);
}

void braid_hear(struct braid *braid, const struct braid_note *note)
{
    rails_enter(braid->rails);
    braid_bury(braid, note->buried);
    if (note->kind == NOTE_OFFER)
        accept_offer(braid, note);
    else if (note->kind == NOTE_ACCEPT)
        take_acceptance(braid, note);
    rails_leave(braid->rails);
}

void braid_attempt(struct braid *braid, struct ply *ply)
{
    ply->generation++;
    if (rails_use_fabric(braid->rails) && number_of(braid, ply) != STAND_IN)
        offer(braid, ply);
    else
        dial_out(braid, ply);
}
