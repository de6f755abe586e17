/* Connections as the mesh has them. Each keeps its order, stalls in a partition, and loses its tail
 * if it is reset. A rank learns of a death only when it calls and is refused. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "sim/world.h"
#include "support/dice.h"

/* Up to here, letters travel as bytes. Beyond, all ranks share one copy of each roll. */
#define MOST_RANKS_IN_BYTES 64
/* A rank that looks past a long row of lost ones does so again at each event. */
#define MANY_PEERS 128

struct parcel {
    struct parcel *next;
    enum parcel_kind { WELCOME, GREETING, LETTER, NOTICE, CLOSE, BREAK } kind;
    bool lost;
    uint64_t connection;
    struct letter letter;
};

/* One rank's end of its connections to another. */
struct peer {
    struct peer *next, *next_in_bucket;
    struct node *owner, *other;
    struct peer *twin; /* once they have been connected */
    struct acquaintance acquaintance;
    uint64_t connection; /* or 0 */
    bool open, greeted, severed, calling, ended_in_order, gone;
    struct parcel *inbox, **tail;
};

static struct peer **bucket_of(const struct node *owner, int rank)
{
    return &world.buckets[dice_mix((uint64_t)rank_of(owner), (uint64_t)rank) % world.n_buckets];
}

static struct peer *peer_if_known(const struct node *owner, int rank)
{
    if (owner->by_rank)
        return owner->by_rank[rank];
    struct peer *peer = *bucket_of(owner, rank);
    while (peer && (peer->owner != owner || peer->other != &world.nodes[rank]))
        peer = peer->next_in_bucket;
    return peer;
}

static struct peer *peer_get(struct node *owner, int rank)
{
    struct peer *peer = peer_if_known(owner, rank);
    if (peer)
        return peer;
    struct peer **bucket = bucket_of(owner, rank);
    peer = allocate(1, sizeof *peer);
    *peer = (struct peer){owner->peers, *bucket, owner, &world.nodes[rank], .tail = &peer->inbox};
    owner->peers = peer;
    *(owner->by_rank ? &owner->by_rank[rank] : bucket) = peer;
    if (++owner->n_peers == MANY_PEERS) {
        owner->by_rank = allocate((size_t)world.schedule.size, sizeof(struct peer *));
        for (struct peer *each = peer; each; each = each->next)
            owner->by_rank[rank_of(each->other)] = each;
    }
    return peer;
}

static int64_t roll_delay(const struct peer *peer)
{
    bool lags = peer->owner->lags || peer->other->lags;
    return 1 + roll_time(lags ? 2 * world.schedule.patience : world.schedule.latency);
}

static bool is_held_up(const struct peer *peer)
{
    return peer->owner->freezes || peer->owner->sides != peer->other->sides;
}

/* ---- Parcels ---- */

static bool arrive(void *subject);
static void call(struct peer *peer);

static struct parcel *post(struct peer *from, enum parcel_kind kind)
{
    struct peer *to = from->twin;
    struct parcel *parcel = allocate(1, sizeof *parcel);
    *parcel = (struct parcel){
        .kind = kind, .connection = from->connection, .lost = from->severed && kind != BREAK};
    *to->tail = parcel;
    to->tail = &parcel->next;
    later(roll_delay(to), arrive, to);
    return parcel;
}

static void greet(struct peer *peer)
{
    peer->open = true;
    peer->greeted = peer->ended_in_order = false;
    council_greet(&peer->owner->council, rank_of(peer->other));
    if (peer->owner->fate == RUNS)
        post(peer, GREETING);
}

static void part(struct peer *peer)
{
    tell(peer->owner, "finds rank %d gone", rank_of(peer->other));
    peer->gone = true;
    council_part(&peer->owner->council, rank_of(peer->other), peer->ended_in_order);
}

static void unpack(struct peer *peer, const struct parcel *parcel)
{
    const struct heading *heading = &parcel->letter.heading;
    static const char *const names[LETTER_END] = {"state", "ping", "request", "report"};
    switch (parcel->kind) {
    case WELCOME:
        greet(peer);
        break;
    case GREETING:
        peer->greeted = true;
        break;
    case LETTER:
        if (world.schedule.size <= MOST_RANKS_IN_BYTES)
            tell(peer->owner, "hears rank %d's %s: round %" PRIu64 ", promised %" PRIx64 "%s",
                 rank_of(peer->other), names[heading->kind], heading->round, heading->promised,
                 heading->out ? ", out" : "");
        council_hear(&peer->owner->council, rank_of(peer->other), &parcel->letter);
        break;
    case NOTICE:
        peer->ended_in_order = true;
        part(peer);
        break;
    case CLOSE:
    case BREAK:
        peer->ended_in_order = peer->greeted && parcel->kind == CLOSE;
        peer->connection = 0;
        peer->open = peer->greeted = peer->severed = false;
        call(peer);
    }
}

static void free_first(struct peer *peer)
{
    struct parcel *parcel = peer->inbox;
    if (!(peer->inbox = parcel->next))
        peer->tail = &peer->inbox;
    letter_free(&parcel->letter);
    free(parcel);
}

static bool arrive(void *subject)
{
    struct peer *peer = subject;
    const struct parcel *parcel = peer->inbox;
    if (peer->owner->fate == RUNS && is_held_up(peer))
        return false;
    if (peer->owner->fate == RUNS && !parcel->lost && parcel->connection == peer->connection) {
        unpack(peer, parcel);
        caller_follow(peer->owner);
    }
    free_first(peer);
    return true;
}

/* ---- Calls ---- */

static void connect_to_twin(struct peer *peer, struct peer *twin)
{
    peer->twin = twin;
    twin->twin = peer;
    peer->connection = twin->connection = ++world.connections;
}

static bool knock(void *subject)
{
    struct peer *peer = subject;
    struct node *other = peer->other;
    bool wanted = peer->owner->fate == RUNS && !peer->connection && !peer->gone;
    if (wanted && (is_held_up(peer) || (other->fate == RUNS ? other->freezes : other->epitaph)))
        return false;
    peer->calling = false;
    if (!wanted)
        return true;
    if (other->fate != RUNS) {
        part(peer);
        caller_follow(peer->owner);
        return true;
    }
    struct peer *twin = peer_get(other, rank_of(peer->owner));
    if (twin->connection) { /* it has yet to see the last one end */
        call(peer);
        return true;
    }
    connect_to_twin(peer, twin);
    post(twin, WELCOME);
    greet(twin);
    caller_follow(other);
    return true;
}

static void call(struct peer *peer)
{
    if (peer->connection || peer->calling || peer->gone)
        return;
    peer->calling = true;
    later(roll_delay(peer) + world.schedule.latency, knock, peer);
}

/* ---- Ends ---- */

static void sever(struct peer *peer)
{
    struct peer *ends[] = {peer, peer->twin};
    if (peer->severed || peer->twin->connection != peer->connection)
        return;
    for (size_t i = 0; i < LENGTH(ends); i++) {
        bool losing = false;
        for (struct parcel *parcel = ends[i]->inbox; parcel; parcel = parcel->next) {
            losing |= roll(2);
            parcel->lost |=
                losing && parcel->connection == peer->connection && parcel->kind < CLOSE;
        }
        ends[i]->severed = true;
        post(ends[i], BREAK);
    }
}

void network_reset(struct node *node)
{
    int odds = 1 + roll(3);
    for (struct peer *peer = node->peers; peer; peer = peer->next)
        if (peer->connection && roll(odds) == 0)
            sever(peer);
}

/* What a rank sent before it left is lost only where it could not wait for the delivery. */
void network_unplug(struct node *node)
{
    bool abrupt = node->fate == DEAD && roll(2);
    for (struct peer *peer = node->peers; peer; peer = peer->next) {
        if (!peer->connection)
            continue;
        if (node->fate == LEFT && peer->open)
            post(peer, NOTICE);
        if ((abrupt || node->sides != peer->other->sides) && roll(2))
            sever(peer);
        else
            post(peer, CLOSE);
    }
}

/* ---- As a council's host ---- */

static struct node *node_of(struct council *council)
{
    return CONTAINER(council, struct node, council);
}

static int64_t tell_time(struct council *council)
{
    return clock_of(node_of(council));
}

static struct acquaintance *reach(struct council *council, int rank)
{
    struct peer *peer = peer_get(node_of(council), rank);
    call(peer);
    return &peer->acquaintance;
}

/* The library is quicker to give up on a rank that it has found silent before. */
static int64_t patience_with(struct council *council, int rank)
{
    bool suspect = dice_mix(world.schedule.seed, (uint64_t)rank) % 4 == 0;
    return suspect ? SECOND : council->patience;
}

static void copy_letter(const struct letter *letter, int sender, struct letter *out)
{
    int size = world.schedule.size;
    struct buffer bytes = {0};
    if (size > MOST_RANKS_IN_BYTES)
        *out = (struct letter){letter->heading, roll_hold(letter->tally),
                               roll_hold(letter->proposal), rankset_hold(letter->excluded)};
    else if (!letter_write(letter, &bytes) || buffer_length(&bytes) > letter_most_bytes(size) ||
             letter_read(buffer_front(&bytes), buffer_length(&bytes), sender, size, out))
        judge_object("rank %d has written a letter that cannot be read", sender);
    buffer_free(&bytes);
}

/* A rank that dies in the middle of a step finishes it unheard. */
static void send_to(struct peer *peer, const struct letter *letter)
{
    if (!peer || !peer->open || peer->owner->fate != RUNS)
        return;
    faults_before(peer->owner, letter);
    if (peer->owner->fate != RUNS)
        return;
    world.saw[SAW_LETTER]++;
    copy_letter(letter, rank_of(peer->owner), &post(peer, LETTER)->letter);
}

static void send_letter(struct council *council, int rank, const struct letter *letter)
{
    send_to(peer_if_known(node_of(council), rank), letter);
}

static void flood(struct council *council, const struct letter *letter)
{
    for (struct peer *peer = node_of(council)->peers; peer; peer = peer->next)
        send_to(peer, letter);
}

const struct council_host network_host = {tell_time, reach, patience_with, send_letter, flood};

void network_open(void)
{
    int size = world.schedule.size;
    world.n_buckets = 64 * (size_t)size;
    world.buckets = allocate(world.n_buckets, sizeof(struct peer *));
    for (int rank = 0; rank < size; rank++)
        for (int distance = 1; distance < size; distance *= 2) {
            int other = (rank + distance) % size;
            struct peer *peer = peer_get(&world.nodes[rank], other);
            connect_to_twin(peer, peer_get(&world.nodes[other], rank));
            peer->open = peer->greeted = peer->twin->open = peer->twin->greeted = true;
        }
}

void network_free(void)
{
    for (int rank = 0; rank < world.schedule.size; rank++) {
        for (struct peer *peer = world.nodes[rank].peers, *next; peer; peer = next) {
            while (peer->inbox)
                free_first(peer);
            next = peer->next;
            free(peer);
        }
        free((void *)world.nodes[rank].by_rank);
    }
    free((void *)world.buckets);
}
