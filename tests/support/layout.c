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

static bool parse_word(char *word, struct network *network)
{
    const struct {
        const char *word;
        bool *flag;
    } flags[] = {{"shm", &(bool){false}},
                 {"tcp", &network->tcp},
                 {"ipv4", &network->ipv4},
                 {"ipv6", &network->ipv6},
                 {"reproducible", &network->reproducible}};
    for (size_t i = 0; i < COUNT_OF(flags); i++)
        if (strcmp(word, flags[i].word) == 0)
            return *flags[i].flag = true;
    if (network->length)
        return false;
    if (strcmp(word, "interleaved") == 0)
        return parse_letters("ABABCAC", network);
    return *word >= 'A' ? parse_letters(word, network) : parse_numbers(word, network);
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
    return valid && (out->length || !out->ipv6);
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
