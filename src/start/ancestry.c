#include "start/ancestry.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ENVIRONMENT_MAX (2 * MIB) /* what exec allows under the usual stack limit */
#define LIBRARY_DEPTH 4           /* room for a few wrappers between launcher and rank */

static FILE *open_entry(pid_t pid, const char *entry)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, entry);
    return pid > 0 ? fopen(path, "re") : NULL;
}

/* 0 if there is none. The line is "pid (name) state parent ...", with anything in the name. */
static pid_t parent_of(pid_t pid)
{
    char line[256] = "";
    FILE *file = open_entry(pid, "stat");
    if (!file)
        return 0;
    size_t length = fread(line, 1, sizeof line - 1, file);
    fclose(file);
    const char *end = memrchr(line, ')', length);
    return end && strlen(end) > 4 ? (pid_t)strtol(end + 4, NULL, 10) : 0;
}

bool ancestor_next(struct ancestor *ancestor)
{
    ancestor->pid = ancestor->environment ? parent_of(ancestor->pid) : getpid();
    if (!ancestor->environment)
        ancestor->environment = malloc(ENVIRONMENT_MAX + 1);
    FILE *file = ancestor->environment ? open_entry(ancestor->pid, "environ") : NULL;
    if (!file)
        return false;
    ancestor->bytes = fread(ancestor->environment, 1, ENVIRONMENT_MAX, file);
    ancestor->environment[ancestor->bytes] = '\0';
    bool whole = feof(file);
    fclose(file);
    return whole;
}

void ancestor_free(struct ancestor *ancestor)
{
    free(ancestor->environment);
}

const char *ancestor_value(const struct ancestor *ancestor, const char *variable)
{
    size_t length = strlen(variable);
    for (size_t at = 0; at < ancestor->bytes; at += strlen(ancestor->environment + at) + 1) {
        const char *entry = ancestor->environment + at;
        if (strncmp(entry, variable, length) == 0 && entry[length] == '=')
            return entry + length + 1;
    }
    return NULL;
}

bool ancestor_agrees(const struct ancestor *ancestor, const char *variable)
{
    const char *theirs = ancestor_value(ancestor, variable), *ours = getenv(variable);
    return theirs && ours ? strcmp(theirs, ours) == 0 : theirs == ours;
}

static bool find_mapping(pid_t pid, const char *stem, char path[PATH_MAX])
{
    char line[PATH_MAX];
    bool found = false;
    FILE *file = open_entry(pid, "maps");
    while (file && !found && fgets(line, sizeof line, file)) {
        line[strcspn(line, "\n")] = '\0';
        const char *last = strrchr(line, '/');
        found = last && strncmp(last + 1, stem, strlen(stem)) == 0;
    }
    if (found)
        snprintf(path, PATH_MAX, "%s", strchr(line, '/'));
    if (file)
        fclose(file);
    return found;
}

bool ancestry_find_library(const char *stem, char path[PATH_MAX])
{
    pid_t pid = getppid();
    for (int depth = 0; depth < LIBRARY_DEPTH; depth++, pid = parent_of(pid))
        if (find_mapping(pid, stem, path))
            return true;
    return false;
}
