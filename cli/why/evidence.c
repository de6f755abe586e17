#include "why/evidence.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "commands.h"

static void *or_exit(void *memory)
{
    if (memory)
        return memory;
    fputs("covey: out of memory\n", stderr);
    exit(EXIT_USAGE);
}

void *allocate(size_t count, size_t size)
{
    return or_exit(calloc(max_size(count, 1), size));
}

/* The room doubles at each power of two. */
void *append_to(void *items, size_t count, size_t size)
{
    if (!(count & (count - 1)))
        items = or_exit(reallocarray(items, max_size(2 * count, 1), size));
    memset((char *)items + count * size, 0, size);
    return items;
}

void evidence_note(struct evidence *evidence, const char *format, ...)
{
    if (evidence->note_count++ >= EVIDENCE_NOTES)
        return;
    struct note *note = &evidence->notes[evidence->note_count - 1];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(note->text, sizeof note->text, format, arguments);
    va_end(arguments);
}

covey_status evidence_gather(const struct whence *whence, struct evidence *out)
{
    *out = (struct evidence){.is_live = !whence->path_count};
    if (whence->at && (whence->path_count || whence->pid))
        return error_set(COVEY_ERR_ARGUMENT,
                         "--at names a running job by itself; give no folder or --pid with it");
    return out->is_live ? live_ask(whence, out) : folder_read(whence, out);
}

void evidence_free(struct evidence *evidence)
{
    EACH_OF (dump, evidence->dumps)
        dump_free(dump);
    free(evidence->dumps.at);
    free(evidence->sightings.at);
    *evidence = (struct evidence){0};
}
