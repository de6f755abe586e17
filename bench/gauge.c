#include "gauge.h"

#include <dirent.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

static FILE *open_file(const char *path)
{
    FILE *file = fopen(path, "r");
    if (!file)
        err(1, "%s", path);
    return file;
}

double gauge_resident_mib(void)
{
    FILE *file = open_file("/proc/self/smaps_rollup");
    double kib = 0;
    for (char line[128]; fgets(line, sizeof line, file);)
        if (strncmp(line, "Pss_Anon:", 9) == 0 || strncmp(line, "Pss_Shmem:", 10) == 0)
            kib += strtod(strchr(line, ':') + 1, NULL);
    fclose(file);
    return kib / 1024;
}

int gauge_connections(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        err(1, "/proc/self/fd");
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct sockaddr_storage peer;
        int descriptor = (int)strtol(entry->d_name, NULL, 10);
        count += descriptor > 2 &&
                 getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
    }
    closedir(folder);
    return count;
}

double gauge_bytes_sent(const char *interface)
{
    enum { SENT_COLUMN = 8 };
    FILE *file = open_file("/proc/self/net/dev");
    for (char line[512]; fgets(line, sizeof line, file);) {
        char *rest = line + strspn(line, " ");
        if (strcmp(strsep(&rest, ":"), interface) != 0)
            continue;
        double bytes = 0;
        for (int column = 0; column <= SENT_COLUMN; column++)
            bytes = strtod(rest, &rest);
        fclose(file);
        return bytes;
    }
    errx(1, "there is no interface %s", interface);
}

double gauge_rail_bytes(int rail)
{
    char name[16];
    snprintf(name, sizeof name, "eth%d", rail);
    return gauge_bytes_sent(name);
}
