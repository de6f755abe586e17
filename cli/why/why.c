/* `covey why`: the verdict on a job, from its dumps or as it runs. */
#include <stdlib.h>

#include "base/error.h"
#include "base/escape.h"
#include "base/files.h"
#include "commands.h"
#include "why/inquest.h"
#include "why/report.h"

static covey_status save_dump(const struct dump *dump, const char *folder)
{
    struct buffer bytes = {0};
    char name[NAME_MAX];
    struct text text = TEXT(name);
    dump_name_file(&text, &dump->process);
    text_add(&text, DUMP_SUFFIX);
    covey_status status = dump_write(dump, &bytes)
                              ? files_replace(folder, name, bytes.bytes, bytes.end)
                              : error_no_memory();
    buffer_free(&bytes);
    return status;
}

/* What the command has seen for itself goes into the dump of the communicator's first rank. */
static void add_sightings(const struct scene *scene)
{
    EACH_OF (band, scene->bands) {
        struct dump_member *member = (struct dump_member *)band->views.at->seen;
        free(member->peers.at);
        member->peers.at = NULL;
        member->peers.count = 0;
        EACH_OF (sighting, band->sightings)
            *APPEND(member->peers) = sighting->peer;
    }
}

static bool save(const struct inquest *inquest, const char *typed)
{
    char folder[PATH_MAX];
    files_resolve(typed, folder);
    EACH_OF (scene, inquest->scenes)
        add_sightings(scene);
    EACH_OF (dump, inquest->evidence.dumps)
        if (save_dump(dump, folder) != COVEY_OK) {
            fprintf(stderr, "covey why: %s\n", escaped(covey_last_error(), FOR_TERMINAL).text);
            return false;
        }
    return true;
}

int why_main(int argc, char **argv)
{
    struct whence whence = WHENCE_INIT;
    int64_t after = USUAL_AFTER;
    const char *folder = NULL;
    bool as_json = false;
    const struct option_spec options[] = {
        WHENCE_OPTIONS(whence),
        {0, "after", OPTION_DURATION, &after, "a call that stands still this long is stuck (1s)", 0,
         0},
        {0, "save", OPTION_FOLDER, &folder, "also write the running job's dumps into this folder",
         0, 0},
        {0, "json", OPTION_SWITCH, &as_json, "print one JSON document", 0, 0},
    };
    const struct usage usage = {
        .command = "why",
        .synopsis = "[OPTION]... [FOLDER]...",
        .about =
            "Says in its first line which rank keeps a job from going on, or slows it, and how.\n"
            "It reads the dumps in FOLDER, or else asks your jobs on this machine, and through\n"
            "them their ranks on others. It exits with 0 if the job is healthy, with 1 if it is\n"
            "not, and with 2 if there is none.",
        .examples = "  covey why\n  covey why $COVEY_DUMP_DIR\n  covey why --pid 4711 --json\n",
        .options = options,
        .option_count = LENGTH(options),
    };
    int first = options_read(&usage, argc, argv);
    whence.paths = argv + first;
    whence.path_count = argc - first;
    if (folder && whence.path_count)
        options_refuse(&usage, "--save is for a running job, so give no folder to read with it");
    struct inquest *inquest = inquest_open(usage.command, &whence);
    if (!inquest)
        return EXIT_USAGE;
    int status =
        report_print(stdout, &inquest->scenes, after, as_json) ? EXIT_SUCCESS : EXIT_FAILURE;
    if (folder && !save(inquest, folder))
        status = EXIT_USAGE;
    inquest_close(inquest);
    return status;
}
