#include "chaos/judge.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

__attribute__((format(printf, 3, 4))) static bool object(int actor, const struct entry *entry,
                                                         const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "actor %d, generation %d: ", actor, entry->generation);
    vfprintf(stderr, format, arguments);
    fprintf(stderr, "%s%s\n", entry->event == FAILED ? ": " : "", entry->sentence);
    va_end(arguments);
    return false;
}

static int count(actor_set set)
{
    return __builtin_popcount(set);
}

/* ---- One history ---- */

/* A rank that was killed may have learnt a result that nobody else lived to hear. */
static bool check_agreement(const struct board *board, int actor, const struct entry *entry)
{
    EACH_ENTRY (board, other, theirs) {
        if (other >= actor || theirs->event != entry->event ||
            theirs->generation != entry->generation || theirs->round != entry->round ||
            (entry->event != ROLL_CALLED && board->killed & (ONLY(actor) | ONLY(other))))
            continue;
        if (entry->event == AGREED && theirs->value != entry->value)
            return object(actor, entry, "agreement %d gave it %#" PRIx64 ", but actor %d %#" PRIx64,
                          entry->round, entry->value, other, theirs->value);
        int order = board->posts[actor].seniority - board->posts[other].seniority;
        if (theirs->size != entry->size || (entry->rank - theirs->rank) * order <= 0 ||
            theirs->value != entry->value)
            return object(actor, entry,
                          "two successors: it is rank %d of %d, and actor %d is %d of %d",
                          entry->rank, entry->size, other, theirs->rank, theirs->size);
    }
    return true;
}

/* ---- Culprits ---- */

/* NOBODY if that rank never came to know its number. */
static int actor_at(const struct board *board, int generation, int rank)
{
    EACH_ENTRY (board, actor, entry)
        if (entry->event == BORN && entry->generation == generation && entry->rank == rank)
            return actor;
    return NOBODY;
}

static int actor_with(const struct board *board, pid_t pid)
{
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        if (board->posts[actor].pid == pid)
            return actor;
    return NOBODY;
}

static actor_set across_from(int actor, const struct harm *harm)
{
    return harm->cut & ONLY(actor) ? ~harm->cut : harm->cut;
}

/* Those that were lost to `actor` by then, through no fault of the library's. */
static actor_set lost_to(const struct board *board, int actor, const struct harm *harm)
{
    return ((harm->killed | harm->frozen) & (board->killed | board->frozen)) | harm->quit |
           across_from(actor, harm);
}

/* The connections across a cut come back one by one. Meanwhile a vote may span both sides, and a
 * rank of either is truly silent to some voter. */
static bool is_vote_across_cut(const struct entry *entry)
{
    return entry->harm.mending &&
           (strstr(entry->sentence, " has no quorum: ") ||
            (strstr(entry->sentence, " has found that ") && strstr(entry->sentence, " is silent")));
}

/* A newcomer that comes after its grow has failed finds the id closed, and nobody to ask. */
static bool finds_id_spent(const struct board *board, int actor, const struct entry *entry)
{
    if (entry->phase != PHASE_JOIN || !strstr(entry->sentence, "maker cannot be reached"))
        return false;
    EACH_ENTRY (board, other, theirs)
        if (other == board->posts[actor].inviter && theirs->event == FAILED &&
            theirs->phase == PHASE_GROW && theirs->generation == entry->generation)
            return true;
    return false;
}

static bool check_culprit(const struct board *board, int actor, const struct entry *entry)
{
    actor_set lost = lost_to(board, actor, &entry->harm);
    int finder = actor_at(board, entry->generation, entry->finder);
    if (!lost)
        return object(actor, entry, "an error, with nobody harmed");
    /* What a rank says that has been frozen, or beyond a cut, is no fault of those who pass it on.
     */
    actor_set misled = (lost & (~board->killed | board->frozen)) | across_from(actor, &entry->harm);
    if (lost & ONLY(actor) || (finder != NOBODY && misled & ONLY(finder)))
        return true;
    if (entry->culprit == NOBODY)
        return entry->phase == PHASE_GROW || entry->phase == PHASE_JOIN ||
               object(actor, entry, "no culprit");
    int culprit = entry->culprit_pid != NOBODY ? actor_with(board, entry->culprit_pid)
                                               : actor_at(board, entry->generation, entry->culprit);
    if (culprit == NOBODY ? entry->culprit_pid == NOBODY : lost & ONLY(culprit))
        return true;
    return object(actor, entry, "the wrong culprit, actor %d", culprit);
}

/* ---- Majorities ---- */

static actor_set members_of(const struct board *board, int generation)
{
    actor_set members = 0;
    EACH_ENTRY (board, actor, entry)
        if (entry->generation == generation && entry->event == BORN)
            members |= ONLY(actor);
    return members;
}

static actor_set retired_in(const struct board *board, actor_set members, int generation)
{
    actor_set retired = 0;
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        if (board->posts[actor].stage == RETIRED)
            retired |= ONLY(actor);
    return retired & members & ~members_of(board, generation + 1);
}

/* On one host every death is known. Elsewhere one may pass for silence while others are silent. */
static bool check_no_quorum(const struct board *board, int actor, const struct entry *entry)
{
    actor_set lost = lost_to(board, actor, &entry->harm);
    actor_set members = members_of(board, entry->generation);
    actor_set retired = retired_in(board, members, entry->generation);
    if (lost & ONLY(actor))
        return true;
    if (!entry->harm.cut && !(entry->harm.frozen & board->frozen))
        return object(actor, entry, "no quorum, with nobody silent");
    int voters = entry->size, side = count(members & ~lost & ~retired);
    if (board->scenario.link == LINK_SHM)
        voters -= count(members & entry->harm.killed & board->killed & ~board->frozen);
    return 2 * side <= voters ||
           object(actor, entry, "no quorum, although %d of %d were with it", side, voters);
}

/* ---- Errors ---- */

/* The timeout is many silences long, so it is for ranks that never came to a meeting. */
static bool may_time_out(const struct board *board, int actor, const struct entry *entry)
{
    return entry->phase == PHASE_CREATE || entry->phase == PHASE_GROW ||
           entry->phase == PHASE_JOIN || entry->harm.frozen & board->frozen & ONLY(actor);
}

static bool check_error(const struct board *board, int actor, const struct entry *entry)
{
    bool deciding = entry->phase == PHASE_AGREE || entry->phase == PHASE_SHRINK ||
                    entry->phase == PHASE_PLANNED_SHRINK;
    bool growing = entry->phase == PHASE_GROW || entry->phase == PHASE_JOIN;
    if (is_vote_across_cut(entry) || finds_id_spent(board, actor, entry))
        return true;
    if (entry->status == COVEY_ERR_NO_QUORUM && (deciding || growing))
        return entry->phase == PHASE_JOIN || check_no_quorum(board, actor, entry);
    /* A quick rank may abort a child that others are still making. */
    uint64_t revoked = board->revoked | (entry->phase == PHASE_SPLIT ? board->child_aborted : 0);
    if (entry->status == COVEY_ERR_REVOKED && !deciding)
        return revoked >> entry->generation % 64 & 1 || object(actor, entry, "nobody has revoked");
    if (!deciding && (entry->status == COVEY_ERR_PEER_LOST ||
                      (entry->status == COVEY_ERR_TIMEOUT && may_time_out(board, actor, entry))))
        return check_culprit(board, actor, entry);
    return object(actor, entry, "%s in %s", covey_status_name(entry->status),
                  phase_name(entry->phase));
}

/* With the word that the silent will not go on, any rank that is unharmed does. */
static bool check_end(const struct board *board, int actor)
{
    const struct post *post = &board->posts[actor];
    if (post->stage != QUIT || !board->scenario.fences || board->frozen & ONLY(actor))
        return true;
    return object(actor, &post->journal[post->n_entries - 1], "it excluded the silent in vain");
}

bool judge(const struct board *board)
{
    bool kept = true;
    EACH_ENTRY (board, actor, entry)
        kept &= (entry->event == FAILED ? check_error : check_agreement)(board, actor, entry);
    for (int actor = 0; actor < MOST_ACTORS; actor++)
        kept &= check_end(board, actor);
    return kept;
}

/* ---- The story ---- */

struct line {
    int actor;
    const struct entry *entry;
};

static int by_time(const void *first, const void *second)
{
    const struct entry *a = ((const struct line *)first)->entry;
    const struct entry *b = ((const struct line *)second)->entry;
    return a->at_ms != b->at_ms ? (a->at_ms > b->at_ms) - (a->at_ms < b->at_ms) : (a > b) - (a < b);
}

static void tell_entry(const struct board *board, int actor, const struct entry *entry)
{
    fprintf(stderr, "%7" PRId64 " ms  actor %d, rank %d of %d in generation %d: ",
            entry->at_ms - board->start_ms, actor, entry->rank, entry->size, entry->generation);
    if (entry->event == FAILED)
        fprintf(stderr, "%s gave %s: %s\n", phase_name(entry->phase),
                covey_status_name(entry->status), entry->sentence);
    else if (entry->event == AGREED)
        fprintf(stderr, "agreement %d gave %#" PRIx64 "\n", entry->round, entry->value);
    else
        fputs("has the communicator\n", stderr);
}

void judge_tell_story(const struct board *board)
{
    static struct line lines[MOST_ACTORS * JOURNAL_LENGTH];
    size_t length = 0;
    int64_t since = INT64_MAX;
    for (const struct trap *trap = board->traps; trap < board->traps + MOST_FAULTS; trap++)
        if (trap->state == TRAP_SPRUNG) {
            fprintf(stderr, "%7" PRId64 " ms  actor %d is hit in %s\n",
                    trap->at_ms - board->start_ms, trap->actor, phase_name(trap->hit));
            since = since < trap->at_ms ? since : trap->at_ms;
        }
    EACH_ENTRY (board, actor, entry)
        if (entry->event != ROLL_CALLED &&
            (entry->at_ms >= since - 20 ||
             (entry->event == FAILED && entry->status != COVEY_ERR_REVOKED)))
            lines[length++] = (struct line){actor, entry};
    qsort(lines, length, sizeof *lines, by_time);
    for (size_t i = 0; i < length; i++)
        tell_entry(board, lines[i].actor, lines[i].entry);
    for (int actor = 0; actor < board->n_actors; actor++)
        fprintf(stderr, "actor %d (pid %d)%s%s%s: %s\n", actor, board->posts[actor].pid,
                board->killed & ONLY(actor) ? ", killed" : "",
                board->frozen & ONLY(actor) ? ", frozen" : "",
                board->cut & ONLY(actor) ? ", cut off" : "", board->posts[actor].note);
}
