#include "why/booths.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "why/evidence.h"

#define SOCKETS "/proc/net/unix"
#define LISTENING " 00010000 "

static void consider(struct booths *booths, char *line)
{
    char *name = strstr(line, " @" BOOTH_NAME), *rest;
    if (!name || !strstr(line, LISTENING))
        return;
    name += strlen(" @");
    name[strcspn(name, "\n")] = '\0';
    if (strtoul(name + strlen(BOOTH_NAME), &rest, 10) != geteuid()) {
        booths->others++;
    } else if (*rest == '.') {
        struct booth *booth = APPEND(*booths);
        booth->pid = (int)strtol(rest + 1, NULL, 10);
        snprintf(booth->way.booth, sizeof booth->way.booth, "%s", name);
    }
}

covey_status booths_find(struct booths *out)
{
    FILE *file = fopen(SOCKETS, "re");
    *out = (struct booths){0};
    if (!file)
        return error_system("cannot look for running jobs in " SOCKETS);
    for (char line[512]; fgets(line, sizeof line, file);)
        consider(out, line);
    fclose(file);
    return COVEY_OK;
}

/* The fields follow the program's name, which may hold anything. */
static char read_state(int pid, int *parent)
{
    char path[32], line[512] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", pid);
    FILE *file = fopen(path, "re");
    if (file) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        fclose(file);
    }
    const char *end = strrchr(line, ')');
    *parent = end && strlen(end) > 4 ? (int)strtol(end + 4, NULL, 10) : 0;
    return end && end[1] ? end[2] : '?';
}

bool process_is_stopped(int pid)
{
    char state = read_state(pid, &(int){0});
    return state == 'T' || state == 't';
}

bool process_is_under(int pid, int ancestor)
{
    while (pid > 1 && pid != ancestor)
        read_state(pid, &pid);
    return pid == ancestor;
}
