#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/text.h"

void files_resolve(const char *typed, char out[PATH_MAX])
{
    char here[PATH_MAX];
    struct text text = text_over(out, PATH_MAX);
    if (typed[0] == '~' && (!typed[1] || typed[1] == '/') && getenv("HOME"))
        text_add(&text, "%s%s", getenv("HOME"), typed + 1);
    else if (typed[0] && typed[0] != '/' && getcwd(here, sizeof here))
        text_add(&text, "%s/%s", here, typed);
    else
        text_add(&text, "%s", typed);
}

/* A failure shows when the folder is opened. */
static void make_folders(const char *folder)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s", folder);
    for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0777);
        *slash = '/';
    }
    mkdir(path, 0777);
}

static int open_folder(const char *folder)
{
    int fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 || errno != ENOENT)
        return fd;
    make_folders(folder);
    int why = errno;
    fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    errno = fd < 0 ? why : errno;
    return fd;
}

static bool write_and_close(int file, const char *bytes, size_t length)
{
    for (ssize_t written = 0; length && (written >= 0 || errno == EINTR);)
        if ((written = write(file, bytes, length)) > 0) {
            bytes += written;
            length -= (size_t)written;
        }
    int why = errno;
    bool is_closed = close(file) == 0;
    errno = length ? why : errno;
    return is_closed && !length;
}

covey_status files_replace(const char *folder, const char *name, const void *bytes, size_t length)
{
    char draft[NAME_MAX + 1];
    struct text text = TEXT(draft);
    text_add(&text, ".%.200s.%d.part", name, (int)gettid());
    int place = open_folder(folder);
    if (place < 0)
        return error_system("cannot use the folder %s", folder);
    unlinkat(place, draft, 0);
    int file = openat(place, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    covey_status status = COVEY_OK;
    if (file < 0 || !write_and_close(file, bytes, length) || renameat(place, draft, place, name)) {
        status = error_system("cannot write %s/%s", folder, name);
        unlinkat(place, draft, 0);
    }
    close(place);
    return status;
}
