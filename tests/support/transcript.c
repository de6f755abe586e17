#include "support/transcript.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/fabric.h"

#define INFO_LINE "covey info: "
#define FALLBACK "falls back to TCP"
#define USUAL_MOST_RAILS 4 /* COVEY_RAILS */

/* What one line must have. An empty phrase is in every line. */
struct phrases {
    char links[32], hosts[32], fabric[160], rails[32];
};

static int own_file = -1;
static bool hides_info;

int transcript_make_file(void)
{
    int file = memfd_create("job log", MFD_CLOEXEC);
    CHECK_EQUAL(fcntl(file, F_SETFL, O_APPEND), 0);
    return file;
}

char *transcript_read_file(int file)
{
    static char *text;
    size_t bytes = (size_t)lseek(file, 0, SEEK_END);
    free(text);
    text = check_alloc(bytes + 1);
    CHECK_EQUAL(pread(file, text, bytes, 0), bytes);
    return text;
}

int transcript_renew(bool hide_info)
{
    if (own_file >= 0)
        close(own_file);
    hides_info = hide_info;
    return own_file = transcript_make_file();
}

const char *transcript_text(void)
{
    char *text = transcript_read_file(own_file), *end = text;
    for (const char *line = text, *next; *line; line = next) {
        next = strchrnul(line, '\n');
        next += *next != '\0';
        if (!hides_info || strncmp(line, INFO_LINE, strlen(INFO_LINE)) != 0)
            end = (char *)memmove(end, line, (size_t)(next - line)) + (next - line);
    }
    *end = '\0';
    return text;
}

/* The phrases end with NULL. */
static bool has_line(const char *text, const char *const *phrases)
{
    for (const char *line = text; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        const char *const *phrase = phrases;
        while (*phrase && memmem(line, length, *phrase, strlen(*phrase)))
            phrase++;
        if (!*phrase)
            return true;
        line += length;
    }
    return false;
}

bool transcript_has(const char *phrase, const char *other)
{
    return has_line(transcript_text(), (const char *[]){phrase, other, NULL});
}

struct paths paths_of(const struct network *network, const char *only_link, int machine)
{
    struct paths paths = {.link = only_link ? only_link : network->ofi ? "ofi" : "tcp"};
    int rails = network_rails_of(network, machine);
    if (network->ofi && strcmp(paths.link, "ofi") == 0) {
        paths.provider = fabric_provider(network);
        paths.protocol = network->tagged ? "tagged" : network->write ? "write" : NULL;
    }
    if (paths.provider || rails > 1)
        paths.rails = rails < USUAL_MOST_RAILS ? rails : USUAL_MOST_RAILS;
    return paths;
}

static struct phrases phrases_of(const struct paths *paths)
{
    struct phrases wanted = {0};
    const char *lead = !paths->hosts ? "" : paths->shm ? "links shm and" : "link";
    snprintf(wanted.links, sizeof wanted.links, "%s %s (", lead, paths->link);
    if (paths->hosts)
        snprintf(wanted.hosts, sizeof wanted.hosts, "%d hosts", paths->hosts);
    if (paths->provider)
        snprintf(wanted.fabric, sizeof wanted.fabric, "provider %s, protocol %s", paths->provider,
                 paths->protocol ? paths->protocol : "");
    if (paths->rails)
        snprintf(wanted.rails, sizeof wanted.rails, "%d rail%s: ", paths->rails,
                 paths->rails > 1 ? "s" : "");
    return wanted;
}

bool paths_are_in(const struct paths *paths, const char *text)
{
    struct phrases wanted = phrases_of(paths);
    return has_line(
        text, (const char *[]){wanted.links, wanted.hosts, wanted.fabric, wanted.rails, NULL});
}

bool transcript_shows(const struct paths *paths)
{
    if (paths_are_in(paths, transcript_read_file(own_file)))
        return true;
    struct phrases wanted = phrases_of(paths);
    dprintf(own_file, "no rank logged all of \"%s\", \"%s\", \"%s\" and \"%s\"\n", wanted.links,
            wanted.hosts, wanted.fabric, wanted.rails);
    hides_info = false;
    return false;
}

bool transcript_lacks_fallback(void)
{
    if (!strstr(transcript_read_file(own_file), FALLBACK))
        return true;
    dprintf(own_file, "a rank fell back to TCP, and the network lacks the word `fallback`\n");
    return false;
}

void transcript_print_tail(const char *text)
{
    enum { TAIL = 8192 };
    size_t length = strlen(text);
    fputs(length > TAIL ? text + length - TAIL : text, stderr);
}
