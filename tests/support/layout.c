/* The words that describe a network, and where they put each process. */
#include <stdlib.h>
#include <string.h>

#include "support/network.h"

static bool place_next(struct network *network, int machine)
{
    if (network->length == NETWORK_MAX_LAYOUT || machine < 0 || machine >= NETWORK_MAX_MACHINES)
        return false;
    network->layout[network->length++] = machine;
    return true;
}

static bool parse_letters(const char *word, struct network *network)
{
    while (*word && place_next(network, *word - 'A'))
        word++;
    return !*word;
}

static bool parse_numbers(char *word, struct network *network)
{
    network->counted = true;
    for (int machine = 0;; machine++, word++) {
        long processes = strtol(word, &word, 10);
        if (processes < 1)
            return false;
        while (processes-- > 0)
            if (!place_next(network, machine))
                return false;
        if (*word != '+')
            return !*word;
    }
}

static bool parse_rails(char *counts, struct network *network)
{
    int given = 0;
    do {
        long rails = strtol(counts, &counts, 10);
        if (rails < 1 || rails > NETWORK_MAX_RAILS || given == NETWORK_MAX_MACHINES)
            return false;
        network->rails[given++] = (int)rails;
    } while (*counts++ == '+');
    for (int machine = given; machine < NETWORK_MAX_MACHINES; machine++)
        network->rails[machine] = network->rails[machine - given];
    return !counts[-1];
}

/* A plus stands for the separator, which the words themselves or CMake would take for their own. */
static bool parse_list(const char *value, char separator, char *out)
{
    size_t length = strlen(value);
    if (length == 0 || length >= NETWORK_MAX_WORD)
        return false;
    for (size_t i = 0; i <= length; i++)
        out[i] = value[i] == '+' ? separator : value[i];
    return true;
}

static bool parse_setting(char *value, struct network *network)
{
    const char *name = strsep(&value, "=");
    if (strcmp(name, "rails") == 0)
        return parse_rails(value, network);
    if (strcmp(name, "provider") == 0)
        return parse_list(value, ';', network->provider);
    if (strcmp(name, "strict") == 0)
        return parse_list(value, '+', network->strict);
    return strcmp(name, "faults") == 0 && parse_list(value, ',', network->faults);
}

static bool parse_word(char *word, struct network *network)
{
    const struct {
        const char *word;
        bool *flag;
    } flags[] = {{"shm", &(bool){false}},
                 {"tcp", &network->tcp},
                 {"ipv4", &network->ipv4},
                 {"ipv6", &network->ipv6},
                 {"reproducible", &network->reproducible},
                 {"apart", &network->apart},
                 {"hasty", &network->hasty},
                 {"ofi", &network->ofi},
                 {"tagged", &network->tagged},
                 {"write", &network->write},
                 {"fallback", &network->fallback}};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strcmp(word, flags[i].word) == 0)
            return *flags[i].flag = true;
    if (strchr(word, '='))
        return parse_setting(word, network);
    if (network->length)
        return false;
    if (strcmp(word, "interleaved") == 0)
        return parse_letters("ABABCAC", network);
    return *word >= 'A' ? parse_letters(word, network) : parse_numbers(word, network);
}

static bool is_coherent(const struct network *network)
{
    bool needs_layout = network->ipv6 || network->rails[0] || network->apart;
    return (network->length || !needs_layout) && !(network->apart && network->ipv6) &&
           !(network->tcp && network->ofi) && !(network->tagged && network->write) &&
           (*network->strict ? !*network->provider : !*network->faults);
}

bool network_parse(const char *words, struct network *out)
{
    char *copy = strdup(words), *rest = copy;
    bool valid = copy;
    *out = (struct network){0};
    for (char *word; valid && (word = strsep(&rest, " ,"));)
        valid = !*word || parse_word(word, out);
    free(copy);
    out->ipv4 |= !out->ipv6;
    out->ofi |= out->tagged || out->write || *out->provider || *out->strict;
    return valid && is_coherent(out);
}

int network_rails_of(const struct network *network, int machine)
{
    return network->rails[machine] ? network->rails[machine] : 1;
}

int network_most_rails(const struct network *network, int machines)
{
    int most = 1;
    for (int machine = 0; machine < machines; machine++)
        if (network->rails[machine] > most)
            most = network->rails[machine];
    return most;
}

int network_machine_of(const struct network *network, int process, int processes)
{
    int length = network->length;
    if (length == 0 || process == 0)
        return network->layout[0];
    if (!network->counted)
        return network->layout[process % length];
    if (processes < length)
        return network->layout[process * (length - 1) / (processes - 1)];
    int first = process / length * (network->layout[length - 1] + 1);
    return (first + network->layout[process % length]) % NETWORK_MAX_MACHINES;
}
