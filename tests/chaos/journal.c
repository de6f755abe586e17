/* Writes down what a rank saw, with whom its errors name and who had been harmed by then. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "chaos/actor.h"

#define REPORTED "(reported by rank "
#define MAKER "the id's maker" /* always rank 0 here */

/* A victim dies before the supervisor can know, so one that has set a trap counts already. */
static struct harm harm_now(const struct board *board)
{
    actor_set doomed = 0;
    for (const struct trap *trap = board->traps; trap < board->traps + MOST_FAULTS; trap++)
        if (trap->state == TRAP_SET)
            doomed |= ONLY(trap->actor);
    return (struct harm){board->killed | doomed, board->frozen | doomed, board->cut, board->quit,
                         now_ms() < board->mended_ms};
}

void journal_add(struct actor *self, struct entry entry)
{
    entry.generation = self->generation;
    entry.rank = covey_rank(self->comm);
    entry.size = covey_size(self->comm);
    entry.harm = harm_now(self->board);
    entry.at_ms = now_ms();
    CHECK(self->post->n_entries < JOURNAL_LENGTH);
    self->post->journal[self->post->n_entries] = entry;
    self->post->n_entries++;
}

/* What follows the first "rank " that has a number, or NULL. */
static const char *first_rank(const char *sentence)
{
    while ((sentence = strstr(sentence, "rank ")) && !isdigit(*(sentence += strlen("rank "))))
        continue;
    return sentence;
}

static int in_world(long rank, const int *ranks)
{
    return rank >= MOST_RANKS ? NOBODY : ranks ? ranks[rank] : (int)rank;
}

static void read_names(struct entry *entry, const char *sentence, const int *ranks)
{
    const char *named = first_rank(sentence), *maker = strstr(sentence, MAKER);
    const char *reported = strstr(sentence, REPORTED);
    char *rest;
    if (reported)
        entry->finder = in_world(strtol(reported + strlen(REPORTED), NULL, 10), ranks);
    if (strstr(sentence, "(reported by " MAKER))
        entry->finder = 0;
    if (maker && (!named || maker < named)) {
        entry->culprit = 0;
    } else if (named && (!reported || named < reported)) {
        entry->culprit = in_world(strtol(named, &rest, 10), ranks);
        if (strncmp(rest, " (pid ", strlen(" (pid ")) == 0)
            entry->culprit_pid = (int)strtol(rest + strlen(" (pid "), NULL, 10);
    }
}

bool journal_check(struct actor *self, enum phase phase, covey_status status, const int *ranks)
{
    if (status == COVEY_OK)
        return true;
    const char *sentence = covey_last_error();
    struct entry entry = {.event = FAILED,
                          .phase = phase,
                          .status = status,
                          .culprit = NOBODY,
                          .culprit_pid = NOBODY,
                          .finder = NOBODY};
    read_names(&entry, sentence, strstr(sentence, "comm \"child\"") == sentence ? ranks : NULL);
    snprintf(entry.sentence, sizeof entry.sentence, "%s", sentence);
    journal_add(self, entry);
    return false;
}
