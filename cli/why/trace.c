/* `covey trace`: a job's latest calls, for other tools to show. */
#include <errno.h>
#include <stdlib.h>

#include "base/escape.h"
#include "commands.h"
#include "why/inquest.h"
#include "why/timeline.h"
#include "why/torch.h"

static bool write_timeline(const struct scene *scene, const char *path)
{
    bool is_piped = strcmp(path, "-") == 0;
    FILE *file = is_piped ? stdout : fopen(path, "we");
    size_t calls = file ? timeline_print(file, scene) : 0;
    if (is_piped)
        return true;
    if (!file || (ferror(file) | fclose(file))) {
        fprintf(stderr, "covey trace: cannot write %s: %s\n", escaped(path, FOR_TERMINAL).text,
                strerror(errno));
        return false;
    }
    printf("%s has %zu calls of %zu ranks; open it at https://ui.perfetto.dev\n",
           escaped(path, FOR_TERMINAL).text, calls, scene->actors.count);
    return true;
}

int trace_main(int argc, char **argv)
{
    struct whence whence = WHENCE_INIT;
    const char *path = "covey-trace.json", *torch_folder = NULL;
    const struct option_spec options[] = {
        {'o', "output", OPTION_FILE, &path, "the file to write, or - (covey-trace.json)", 0, 0},
        {0, "torch", OPTION_FOLDER, &torch_folder, "instead, fill this folder for torchfrtrace", 0,
         0},
        WHENCE_OPTIONS(whence),
    };
    const struct usage usage = {
        .command = "trace",
        .synopsis = "[OPTION]... [FOLDER]...",
        .about = "Puts the latest calls of all ranks on one timeline, with their clocks aligned.\n"
                 "It reads the dumps in FOLDER, or else asks a running job as `covey why` does.",
        .examples = "  covey trace -o trace.json\n"
                    "  COVEY_DUMP_DIR=dumps COVEY_DUMP_AT_END=1 covey run -n 4 ./train; covey "
                    "trace dumps\n"
                    "  covey trace --torch traces dumps; torchfrtrace traces\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    whence.paths = argv + first;
    whence.path_count = argc - first;
    struct inquest *inquest = inquest_open(usage.command, &whence);
    if (!inquest)
        return EXIT_USAGE;
    inquest_print_notes(usage.command, inquest);
    if (inquest->scenes.count > 1)
        fprintf(stderr, "covey trace: this is the latest of %zu jobs; --pid picks another\n",
                inquest->scenes.count);
    bool is_written = torch_folder ? torch_write(inquest->scenes.at, torch_folder)
                                   : write_timeline(inquest->scenes.at, path);
    inquest_close(inquest);
    return is_written ? EXIT_SUCCESS : EXIT_FAILURE;
}
