#include "why/asking.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define PATIENCE_MS SCALED(20000, 100000)
#define AFTER "--after 200ms"

struct answer covey_says(const char *environment, const char *format, ...)
{
    char arguments[1024], command[2048];
    struct answer answer;
    va_list list;
    va_start(list, format);
    vsnprintf(arguments, sizeof arguments, format, list);
    va_end(list);
    snprintf(command, sizeof command, "%s '" COMMAND_FILE "' %s 2>&1", environment, arguments);
    FILE *output = popen(command, "re");
    CHECK(output);
    answer.text[fread(answer.text, 1, sizeof answer.text - 1, output)] = '\0';
    while (fgetc(output) != EOF)
        continue;
    int status = pclose(output);
    if (!WIFEXITED(status) || WEXITSTATUS(status) > 2 || strstr(answer.text, "Sanitizer"))
        FAIL("`covey %s` has crashed:\n%s", arguments, answer.text);
    answer.status = WEXITSTATUS(status);
    return answer;
}

bool verdict_is(const struct answer *answer, const char *start, const char *phrase)
{
    const char *found = strstr(answer->text, phrase);
    return strncmp(answer->text, start, strlen(start)) == 0 && found &&
           found < strchrnul(answer->text, '\n') &&
           answer->status == (strstr(start, "healthy") ? 0 : 1);
}

struct answer await_verdict(const char *start, const char *phrase)
{
    for (int64_t deadline = now_ms() + PATIENCE_MS;; sleep_ms(50)) {
        struct answer answer = covey_says("", "why --pid %d --timeout %s " AFTER, (int)getpid(),
                                          SCALED("500ms", "2s"));
        if (verdict_is(&answer, start, phrase))
            return answer;
        if (now_ms() > deadline) {
            fputs(answer.text, stderr);
            FAIL("the verdict is not \"%s ... %s\"", start, phrase);
        }
    }
}

void assert_verdict(const char *folder, const char *start, const char *phrase)
{
    struct answer answer = covey_says("", "why '%s' " AFTER, folder);
    if (!verdict_is(&answer, start, phrase))
        fail_msg("the dumps' verdict is not \"%s ... %s\":\n%s", start, phrase, answer.text);
}

static char folder[64];
static pid_t owner;

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
                        UNUSED struct FTW *place)
{
    return remove(path);
}

__attribute__((destructor)) static void remove_folder(void)
{
    if (owner == getpid())
        nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

const char *fresh_folder(void)
{
    remove_folder();
    owner = getpid();
    snprintf(folder, sizeof folder, "/tmp/covey-why-XXXXXX");
    CHECK(mkdtemp(folder));
    return folder;
}

const char *dumping_into(const char *place, const char *more)
{
    static char words[512];
    snprintf(words, sizeof words, "COVEY_DUMP_DIR=%s %s", place, more);
    return words;
}
