#include "run/preload.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/parse.h"

#define NAME "libnccl.so.2"

/* Patterns for the folder of libcovey.so, from that of the command. A wheel serves every version
 * of Python. */
static const char *const libdirs[] = {
#ifdef INSTALLED_LIBDIR
    "../lib", /* the build tree */
    INSTALLED_LIBDIR,
#else
    "../lib*/python3*/*-packages/covey/lib", /* pip install */
    "../covey/lib",                          /* pip install --target */
#endif
};

/* ---- Finding the library ---- */

/* Writes the pattern that matches `path` alone. */
static void quote(char pattern[2 * PATH_MAX], const char *path)
{
    for (; *path; *pattern++ = *path++)
        if (strchr("*?[\\", *path))
            *pattern++ = '\\';
    *pattern = '\0';
}

/* Several versions of Python may share a folder of commands, where the last install wins. */
static bool find_newest(const char *pattern, char library[PATH_MAX])
{
    glob_t matches = {0};
    const char *newest = NULL;
    time_t installed = 0;
    glob(pattern, 0, NULL, &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        struct stat file;
        if (stat(matches.gl_pathv[i], &file) == 0 && (!newest || file.st_ctime > installed)) {
            newest = matches.gl_pathv[i];
            installed = file.st_ctime;
        }
    }
    bool found = newest && realpath(newest, library);
    globfree(&matches);
    return found;
}

static covey_status find_library(char library[PATH_MAX])
{
    char folder[PATH_MAX], quoted[2 * PATH_MAX], pattern[3 * PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return error_system("cannot find this command's own file, beside which " NAME " lies");
    strrchr(folder, '/')[1] = '\0';
    quote(quoted, folder);
    for (size_t i = 0; i < LENGTH(libdirs); i++) {
        snprintf(pattern, sizeof pattern, "%s%s/covey/" NAME, *libdirs[i] == '/' ? "" : quoted,
                 libdirs[i]);
        if (find_newest(pattern, library))
            return COVEY_OK;
    }
    return error_set(COVEY_ERR_ARGUMENT,
                     "--nccl needs covey/" NAME ", which is not in %s or %s, seen from %s; install "
                     "Covey again, and link to the command instead of copying it",
                     libdirs[0], libdirs[1], folder);
}

/* ---- Naming it to the loader ---- */

/* LD_PRELOAD ends a path at a space or a colon and expands $NAME, with no way to escape them. So
 * such a path goes through a descriptor of its folder, which stays open in this process. */
static covey_status name_for_loader(const char *library, char name[PATH_MAX])
{
    snprintf(name, PATH_MAX, "%s", library);
    if (!strpbrk(library, " :$"))
        return COVEY_OK;

    *strrchr(name, '/') = '\0';
    int opened = open(name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (opened < 0)
        return error_system("cannot open %s", name);
    int folder = fcntl(opened, F_DUPFD_CLOEXEC, STDERR_FILENO + 1); /* a stream may be closed */
    close(opened);
    snprintf(name, PATH_MAX, "/proc/%d/fd/%d%s", getpid(), folder, strrchr(library, '/'));
    if (access(name, R_OK) < 0)
        return error_set(COVEY_ERR_SYSTEM,
                         "LD_PRELOAD cannot name %s, and %s does not lead there: %s; install Covey "
                         "under a path with no space, colon or dollar sign",
                         library, name, strerror(errno));
    return COVEY_OK;
}

covey_status preload_nccl(char library[PATH_MAX])
{
    TRY(find_library(library));
    /* The loader would only warn, and go on to NVIDIA's. */
    if (access(library, R_OK) < 0)
        return error_system("cannot read %s", library);
    char name[PATH_MAX], *list;
    TRY(name_for_loader(library, name));

    const char *others = getenv("LD_PRELOAD");
    bool alone = parse_is_blank(others);
    if (asprintf(&list, "%s%s%s", name, alone ? "" : ":", alone ? "" : others) < 0)
        return error_no_memory();
    bool set = setenv("LD_PRELOAD", list, 1) == 0 && setenv("VLLM_NCCL_SO_PATH", library, 1) == 0;
    free(list);
    return set ? COVEY_OK : error_no_memory();
}
