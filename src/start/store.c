#include "start/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/error.h"
#include "net/socket.h"
#include "start/offer.h"

#define LONGEST_WAIT (60 * SECOND) /* of one `get` */
#define FIRST_LOOK (100 * MILLISECOND)
#define RAREST_LOOK (5 * SECOND)

struct visit {
    struct start *start;
    const covey_store *store;
    struct notice notice;
    struct lookout lookout;
    int64_t look_at, look_every;
    bool inherited; /* the offer was there before this rank */
};

struct key {
    char text[STORE_PREFIX_MAX + 64];
};

static struct key notice_key(const struct visit *visit)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%s/covey/notice", visit->start->prefix);
    return key;
}

static struct key numbered_key(const struct visit *visit, const char *word, uint64_t number)
{
    struct key key;
    snprintf(key.text, sizeof key.text, "%s/covey/%s-%" PRIu64, visit->start->prefix, word, number);
    return key;
}

static covey_status blame(const struct visit *visit, const char *callback, const struct key *key,
                          covey_status status)
{
    const covey_store *store = visit->store;
    const char *why = store->error ? store->error(store->context) : NULL;
    bool known = error_is_known(status);
    char code[32];
    snprintf(code, sizeof code, "it returned %d", (int)status);
    if (!why || !*why)
        why = known ? covey_status_name(status) : code;
    return error_set(known ? status : COVEY_ERR_SYSTEM,
                     "comm \"%s\": the store's `%s` of \"%s\" failed: %s", visit->start->name,
                     callback, key->text, why);
}

static covey_status set(const struct visit *visit, struct key key, const void *value, size_t bytes)
{
    covey_status status = visit->store->set(visit->store->context, key.text, value, bytes);
    return status == COVEY_OK ? status : blame(visit, "set", &key, status);
}

/* COVEY_PENDING if there is no such key. */
static covey_status get(const struct visit *visit, struct key key, int64_t wait, void *value,
                        size_t *bytes)
{
    int64_t wait_ms = (wait + MILLISECOND - 1) / MILLISECOND;
    covey_status status = visit->store->get(visit->store->context, key.text, wait_ms, value, bytes);
    return status == COVEY_OK || status == COVEY_PENDING ? status
                                                         : blame(visit, "get", &key, status);
}

static covey_status get_notice(const struct visit *visit, struct notice *out)
{
    char value[sizeof *out] = {0};
    size_t bytes = sizeof value;
    *out = notice_blank();
    covey_status status = get(visit, notice_key(visit), 0, value, &bytes);
    if (status != COVEY_OK)
        return status == COVEY_PENDING ? COVEY_OK : status;
    status = notice_read(value, bytes, out);
    if (status != COVEY_OK)
        return error_set(status, "comm \"%s\": the store's key \"%s\": %s", visit->start->name,
                         notice_key(visit).text, covey_last_error());
    return COVEY_OK;
}

static covey_status set_notice(const struct visit *visit)
{
    return set(visit, notice_key(visit), &visit->notice, sizeof visit->notice);
}

/* ---- Rank 0 ---- */

static covey_status begin_turn(struct visit *visit)
{
    struct notice last;
    TRY(get_notice(visit, &last));
    visit->notice = notice_blank();
    visit->notice.turn = last.turn + 1;
    visit->notice.last_ended = last.kind == NOTICE_OFFER ? last.last_ended : last.turn;
    visit->notice.attempt = visit->start->attempt;
    return COVEY_OK;
}

static covey_status publish(const struct visit *visit)
{
    uint64_t turn = visit->notice.turn;
    TRY(set_notice(visit));
    /* The last turn's rank 0 may have died between its two keys. */
    if (turn > 1)
        TRY(set(visit, numbered_key(visit, "turn", turn - 1), "1", 1));
    return set(visit, numbered_key(visit, "turn", turn), "1", 1);
}

/* The outcome stands whatever the store does now. A rank that is merely late waits for the next
 * turn, since it cannot be told from one of the job's next attempt. */
static covey_status end_turn(struct visit *visit, covey_status status)
{
    char error[ERROR_MAX];
    snprintf(error, sizeof error, "%s", covey_last_error());
    bool published = visit->notice.kind != NOTICE_NONE;
    if (status != COVEY_OK && visit->notice.kind == NOTICE_OFFER)
        venue_withdraw(&visit->notice.id);
    bool over = published && (status == COVEY_OK || status == COVEY_ERR_TIMEOUT);
    notice_close(&visit->notice, over ? NOTICE_OVER : NOTICE_FAILURE, status);
    (void)(published ? set_notice(visit) : publish(visit));
    return error_set(status, "%s", error);
}

static covey_status host(struct visit *visit)
{
    TRY(begin_turn(visit));
    covey_status status = offer_make(visit->start, &visit->notice);
    if (status != COVEY_OK)
        visit->notice.kind = NOTICE_NONE;
    if (status == COVEY_OK)
        status = publish(visit);
    if (status == COVEY_OK)
        status = offer_take(visit->start, &visit->notice, NULL);
    return end_turn(visit, status);
}

void store_give_up(struct start *start, const covey_store *store, covey_status status)
{
    struct visit visit = {.start = start, .store = store};
    if (begin_turn(&visit) == COVEY_OK)
        end_turn(&visit, status);
}

/* ---- The others ---- */

static bool is_current(const struct visit *visit, uint64_t taken)
{
    const struct notice *notice = &visit->notice;
    struct attempt mine = visit->start->attempt;
    if (mine.counter == notice->attempt.counter && mine.restarts != notice->attempt.restarts)
        return false;
    return notice->turn != taken && notice->kind != NOTICE_NONE && notice->kind != NOTICE_OVER;
}

static covey_status await_next_turn(const struct visit *visit, struct patience *patience)
{
    char whom[ERROR_MAX], value[8];
    struct text text = TEXT(whom);
    text_add(&text, "rank 0 has not arrived: it has offered nothing at the store's key \"%s\"",
             notice_key(visit).text);
    if (visit->notice.cause[0])
        text_add(&text, " since its last attempt, which ended so: %s", visit->notice.cause);
    for (;;) {
        TRY(offer_check_clock(patience, whom));
        int64_t now = clock_now(), until = clock_earlier(patience->deadline, patience->warn_at);
        int64_t wait = until > now ? clock_earlier(until - now, LONGEST_WAIT) : 0;
        size_t bytes = sizeof value;
        covey_status status =
            get(visit, numbered_key(visit, "turn", visit->notice.turn + 1), wait, value, &bytes);
        if (status != COVEY_PENDING)
            return status;
        patience_pause(patience);
    }
}

static struct key own_key(const struct visit *visit)
{
    return numbered_key(visit, "rank", (uint64_t)visit->start->launcher.rank);
}

static covey_status take_turn(struct visit *visit, struct patience *patience, uint64_t taken)
{
    TRY(get_notice(visit, &visit->notice));
    visit->inherited = is_current(visit, taken);
    for (int round = 0; !is_current(visit, taken); round++) {
        if (round > 0) /* keys that were left behind must not make this spin */
            patience_pause(patience);
        TRY(await_next_turn(visit, patience));
        TRY(get_notice(visit, &visit->notice));
    }
    visit->look_every = FIRST_LOOK;
    visit->look_at = clock_now() + FIRST_LOOK;
    return set(visit, own_key(visit), &visit->notice.turn, sizeof visit->notice.turn);
}

enum fate { STILL_OPEN, ENDED, ORPHANED };

/* What has become of the offer. A store that fails now has no news. */
static enum fate look(struct visit *visit)
{
    struct notice latest;
    visit->look_every = clock_earlier(2 * visit->look_every, RAREST_LOOK);
    visit->look_at = clock_now() + visit->look_every;
    if (get_notice(visit, &latest) != COVEY_OK)
        return ENDED;
    if (latest.turn == visit->notice.turn)
        return latest.kind == NOTICE_OFFER ? STILL_OPEN : ENDED;
    return latest.last_ended < visit->notice.turn ? ORPHANED : ENDED;
}

static covey_status look_for_successor(struct lookout *lookout)
{
    struct visit *visit = CONTAINER(lookout, struct visit, lookout);
    if (clock_now() < visit->look_at || look(visit) != ORPHANED)
        return COVEY_OK;
    return error_set(COVEY_ERR_STALE, "rank 0 has died, and another has taken its place");
}

/* After a failed join; keeps its error. If rank 0 cannot be reached, that is reported at once,
 * unless the job has been restarted and the offer may be the last attempt's. */
static enum fate look_back(struct visit *visit, struct patience *patience, covey_status status)
{
    char error[ERROR_MAX];
    snprintf(error, sizeof error, "%s", covey_last_error());
    bool restarted = visit->start->attempt.restarts || visit->notice.attempt.restarts;
    bool patient = restarted && visit->inherited && status == COVEY_ERR_PEER_LOST;
    int64_t until = patient ? patience->deadline : clock_now() + FIRST_LOOK;
    enum fate fate;
    while ((fate = look(visit)) == STILL_OPEN && clock_now() < until) {
        if (patience_should_warn(patience, clock_now()))
            patience_warn(patience, error);
        socket_poll(NULL, 0, clock_earlier(visit->look_at, until));
    }
    error_describe("%s", error);
    return fate;
}

static covey_status attend(struct visit *visit, struct patience *patience)
{
    uint64_t taken = 0;
    size_t bytes = sizeof taken;
    covey_status status = get(visit, own_key(visit), 0, &taken, &bytes);
    if (status != COVEY_OK && status != COVEY_PENDING)
        return status;
    visit->lookout = (struct lookout){.check = look_for_successor, .until_seated = true};
    for (;; taken = visit->notice.turn) {
        TRY(take_turn(visit, patience, taken));
        status = offer_take(visit->start, &visit->notice, &visit->lookout);
        enum fate fate = status == COVEY_OK ? ENDED : look_back(visit, patience, status);
        /* Whoever is turned away while the meeting goes on has not used up the rank's turn. */
        if (fate == STILL_OPEN && status == COVEY_ERR_MISMATCH)
            TRY(set(visit, own_key(visit), &taken, sizeof taken));
        if (fate != ORPHANED)
            return status;
    }
}

covey_status store_meet(struct start *start, const covey_store *store, struct patience *patience)
{
    struct visit visit = {.start = start, .store = store};
    return start->launcher.rank == 0 ? host(&visit) : attend(&visit, patience);
}
