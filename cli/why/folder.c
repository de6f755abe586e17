/* Evidence from files. A dump is known by its first bytes, so it may have been renamed, and it may
 * lie in a folder below, as when each machine's were copied into one of their own. */
#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/files.h"
#include "why/evidence.h"

#define DEEPEST 3
#define MOST_ENTRIES (4 * EVIDENCE_FILES)

struct path {
    char *text;
};

struct search {
    struct evidence *evidence;
    DUMP_ARRAY(path) paths;
    size_t entries, others;
};

static bool is_named_as_dump(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, DUMP_SUFFIX) == 0;
}

static void consider(struct search *search, const FTSENT *entry)
{
    char start[8];
    int fd = open(entry->fts_accpath, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, start, sizeof start);
    size_t bytes = (size_t)entry->fts_statp->st_size;
    bool is_meant = is_named_as_dump(entry->fts_name) || entry->fts_level == FTS_ROOTLEVEL;
    bool is_one = length > 0 && dump_is_one(start, (size_t)length);
    if (is_one && bytes <= DUMP_BYTES_MOST)
        APPEND(search->paths)->text =
            memcpy(allocate(entry->fts_pathlen + 1U, 1), entry->fts_path, entry->fts_pathlen);
    else if (is_one)
        evidence_note(search->evidence, "%s has more than the %zu MiB that a dump can have",
                      entry->fts_path, DUMP_BYTES_MOST / MIB);
    else if (is_meant)
        evidence_note(search->evidence, "%s is left out: %s", entry->fts_path,
                      length < 0 ? strerror(errno)
                      : length   ? "it is no dump of Covey's"
                                 : "it is empty");
    else
        search->others++;
    if (fd >= 0)
        close(fd);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static covey_status visit(struct search *search, FTS *tree, FTSENT *entry)
{
    if (++search->entries > MOST_ENTRIES || search->paths.count > EVIDENCE_FILES)
        return error_set(COVEY_ERR_ARGUMENT,
                         "there are more than %zu dumps or %zu files; give the folder of one job",
                         EVIDENCE_FILES, MOST_ENTRIES);
    errno = entry->fts_errno;
    if (errno && entry->fts_level == FTS_ROOTLEVEL)
        return error_system("cannot read %s", entry->fts_path);
    if (errno)
        evidence_note(search->evidence, "%s is left out: %s", entry->fts_path, strerror(errno));
    else if (entry->fts_info == FTS_F)
        consider(search, entry);
    else if (entry->fts_info == FTS_D && entry->fts_level >= DEEPEST)
        fts_set(tree, entry, FTS_SKIP);
    return COVEY_OK;
}

static covey_status search_under(struct search *search, const char *typed)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", typed);
    if (typed[0] == '~')
        files_resolve(typed, path);
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_LOGICAL, by_name);
    if (!tree)
        return error_system("cannot read \"%s\"", path);
    covey_status status = COVEY_OK;
    for (FTSENT *entry; status == COVEY_OK && (entry = fts_read(tree));)
        status = visit(search, tree, entry);
    fts_close(tree);
    return status;
}

static covey_status read_file(const struct path *path, size_t most_calls, struct dump *out)
{
    FILE *file = fopen(path->text, "rbe");
    if (!file)
        return error_system("it cannot be opened");
    /* It may have been replaced since it was found. */
    struct stat now;
    size_t room =
        fstat(fileno(file), &now) == 0 ? min_size((size_t)now.st_size, DUMP_BYTES_MOST) : 0;
    char *bytes = allocate(room, 1);
    size_t length = fread(bytes, 1, room, file);
    covey_status status = dump_read(bytes, length, most_calls, out);
    free(bytes);
    fclose(file);
    return status;
}

static void read_all(const struct search *search)
{
    struct evidence *evidence = search->evidence;
    EACH_OF (path, search->paths) {
        struct dump dump = {0};
        if (read_file(path, EVIDENCE_CALLS / search->paths.count, &dump) != COVEY_OK) {
            evidence_note(evidence, "%s is left out: %s", path->text, covey_last_error());
            continue;
        }
        if (!dump.is_whole)
            evidence_note(evidence, "%s is cut short or damaged; what it still has is used",
                          path->text);
        *APPEND(evidence->dumps) = dump;
    }
    if (search->others)
        evidence_note(evidence, "%zu other file%s no dump", search->others,
                      search->others == 1 ? " is" : "s are");
}

covey_status folder_read(const struct whence *whence, struct evidence *evidence)
{
    struct search search = {.evidence = evidence};
    covey_status status = COVEY_OK;
    for (int i = 0; i < whence->path_count && status == COVEY_OK; i++)
        status = search_under(&search, whence->paths[i]);
    if (status == COVEY_OK)
        read_all(&search);
    EACH_OF (path, search.paths)
        free(path->text);
    free(search.paths.at);
    if (status != COVEY_OK || evidence->dumps.count)
        return status;
    return error_set(COVEY_ERR_ARGUMENT,
                     "%s has no dump that can be read; a job writes them if COVEY_DUMP_DIR is set",
                     whence->paths[0]);
}
