#include "why/inquest.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/escape.h"

static void print_error(const char *command, const char *sentence)
{
    fprintf(stderr, "covey %s: %s\n", command, escaped(sentence, FOR_TERMINAL).text);
}

void inquest_print_notes(const char *command, const struct inquest *inquest)
{
    for (size_t i = 0; i < min_size(inquest->evidence.note_count, EVIDENCE_NOTES); i++)
        print_error(command, inquest->evidence.notes[i].text);
}

struct inquest *inquest_open(const char *command, const struct whence *whence)
{
    struct inquest *inquest = allocate(1, sizeof *inquest);
    if (evidence_gather(whence, &inquest->evidence) == COVEY_OK &&
        scenes_stage(&inquest->evidence, whence, &inquest->scenes) == COVEY_OK)
        return inquest;
    print_error(command, covey_last_error());
    inquest_print_notes(command, inquest);
    inquest_close(inquest);
    return NULL;
}

void inquest_close(struct inquest *inquest)
{
    if (!inquest)
        return;
    scenes_free(&inquest->scenes);
    evidence_free(&inquest->evidence);
    free(inquest);
}
