#include "nccl/settings.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "nccl/error.h"

#define PREFIX "NCCL_"
#define SPACES " \t\r\n"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

#define SETTING_ROW(name, is_flag) {PREFIX #name, is_flag, NCCL_UNSET, NULL},
static struct nccl_setting table[] = {SETTINGS(SETTING_ROW)};

static char ignored[SENTENCE_BYTES] = " "; /* names, each between spaces */
static char mistake[SENTENCE_BYTES];       /* the first bad value */
static enum say_level level;
static FILE *log_file;

#define NOTE_MISTAKE(...) ((void)(mistake[0] || snprintf(mistake, sizeof mistake, __VA_ARGS__)))

/* ---- Reading ---- */

/* Drops the spaces around a text, and then one pair of quotes. */
static char *trim(char *text)
{
    text += strspn(text, SPACES);
    char *end = text + strlen(text);
    while (end > text && strchr(SPACES, end[-1]))
        end--;
    bool quoted = end - text >= 2 && strchr("\"'", *text) && end[-1] == *text;
    end[quoted ? -1 : 0] = '\0';
    return text + quoted;
}

static void note_ignored(const char *key)
{
    char word[128];
    snprintf(word, sizeof word, " %.120s ", key);
    size_t length = strlen(ignored);
    if (!strstr(ignored, word))
        snprintf(ignored + length, sizeof ignored - length, "%s", word + 1);
}

/* Takes a KEY=VALUE, which it may change. The first value of a key stays. */
static void take_entry(char *entry)
{
    char *sign = strchr(entry, '=');
    if (!sign)
        return;
    *sign = '\0';
    const char *key = trim(entry), *value = trim(sign + 1);
    if (strncmp(key, PREFIX, strlen(PREFIX)) != 0 || !*value)
        return;
    for (size_t i = 0; i < LENGTH(table); i++)
        if (strcmp(table[i].key, key) == 0) {
            table[i].text = table[i].text ? table[i].text : strdup(value);
            return;
        }
    note_ignored(key);
}

static bool read_file(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, file) > 0;)
        take_entry(line + (strncmp(line, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0));
    free(line);
    fclose(file);
    return true;
}

static void read_sources(void)
{
    for (char **entry = environ; entry && *entry; entry++) {
        char *copy = strncmp(*entry, PREFIX, strlen(PREFIX)) == 0 ? strdup(*entry) : NULL;
        if (copy)
            take_entry(copy);
        free(copy);
    }
    char path[PATH_MAX];
    const char *named = table[SETTING_CONF_FILE].text, *home = getenv("HOME");
    snprintf(path, sizeof path, "%s/.nccl.conf", home ? home : "");
    if (!read_file(named ? named : path) && named)
        fprintf(stderr, "covey warning: NCCL_CONF_FILE is \"%s\", which cannot be read: %s\n",
                named, strerror(errno));
    read_file("/etc/nccl.conf");
}

/* The word's place among the words, or -1. */
static int find_word(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcasecmp(word, words[i]) == 0)
            return (int)i;
    return -1;
}

static void parse_flag(struct nccl_setting *setting)
{
    static const char *const words[] = {"off", "on", "false", "true", "no", "yes"};
    int place = find_word(setting->text, words, LENGTH(words));
    char *end = NULL;
    long number = strtol(setting->text, &end, 10);
    if (place >= 0 || !*end)
        setting->flag = place >= 0 ? place % 2 : number != 0;
    else
        NOTE_MISTAKE("%s is \"%s\"; give 0 or 1", setting->key, setting->text);
}

/* As in NCCL, any other word means silence. */
static enum say_level parse_level(const char *text)
{
    static const char *const words[] = {"NONE", "VERSION", "WARN", "INFO", "ABORT", "TRACE"};
    int place = text ? find_word(text, words, LENGTH(words)) : -1;
    return place < 0 ? SAY_ALWAYS : place > SAY_INFO ? SAY_INFO : (enum say_level)place;
}

/* %h is the host, and %p the process. */
static void open_log(const char *pattern)
{
    char host[HOST_NAME_MAX + 1] = "", path[PATH_MAX] = "";
    gethostname(host, sizeof host - 1);
    for (const char *at = pattern; *at; at++) {
        size_t length = strlen(path), room = sizeof path - length;
        int code = *at == '%' && at[1] && strchr("hp%", at[1]) ? *++at : 0;
        if (code == 'p')
            snprintf(path + length, room, "%d", (int)getpid());
        else if (code == 'h')
            snprintf(path + length, room, "%s", host);
        else
            snprintf(path + length, room, "%c", *at);
    }
    if (!(log_file = fopen(path, "ae")))
        fprintf(stderr,
                "covey warning: NCCL_DEBUG_FILE gives \"%s\", which cannot be written: %s\n", path,
                strerror(errno));
}

static void read_all(void)
{
    read_sources();
    for (size_t i = 0; i < LENGTH(table); i++)
        if (table[i].is_flag && table[i].text)
            parse_flag(&table[i]);
    level = parse_level(table[SETTING_DEBUG].text);
    if (table[SETTING_DEBUG_FILE].text)
        open_log(table[SETTING_DEBUG_FILE].text);
}

const struct nccl_setting *settings(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_all);
    return table;
}

/* ---- The log ---- */

static void write_line(void *file, const char *line)
{
    fputs(line, file);
    fflush(file);
}

void say(enum say_level at, const char *format, ...)
{
    settings();
    if (at > level)
        return;
    char message[2 * SENTENCE_BYTES], line[sizeof message + 32];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    snprintf(line, sizeof line, "covey %s: %s\n", at == SAY_WARN ? "warning" : "info", message);
    write_line(log_file ? log_file : stderr, line);
}

/* ---- Applying ---- */

static void hand_over(enum setting_name name, const char *parameter, const char *value)
{
    if (covey_set_default(parameter, value) != COVEY_OK)
        NOTE_MISTAKE("%s cannot be honoured: %s", table[name].key, covey_last_error());
}

static void apply_all(void)
{
    if (log_file)
        covey_set_log(write_line, log_file);
    if (level == SAY_INFO)
        hand_over(SETTING_DEBUG, "COVEY_DEBUG", "info");
    if (table[SETTING_SOCKET_IFNAME].text)
        hand_over(SETTING_SOCKET_IFNAME, "COVEY_IFNAME", table[SETTING_SOCKET_IFNAME].text);
    bool without_p2p = table[SETTING_P2P_DISABLE].flag == 1;
    if (without_p2p)
        hand_over(SETTING_P2P_DISABLE, "COVEY_GPU_PATH", "host");
    if (without_p2p && table[SETTING_SHM_DISABLE].flag == 1)
        hand_over(SETTING_SHM_DISABLE, "COVEY_LINKS", "tcp");

    Dl_info library = {.dli_fname = "libnccl.so.2"};
    dladdr(table, &library);
    unsigned version = covey_version();
    say(SAY_VERSION, "Covey %u.%u.%u stands in for NCCL %d.%d.%d, from %s", version / 10000,
        version / 100 % 100, version % 100, NCCL_VERSION / 10000, NCCL_VERSION / 100 % 100,
        NCCL_VERSION % 100, library.dli_fname);
    if (ignored[1])
        say(SAY_INFO, "these variables mean nothing here, and are ignored:%.*s",
            (int)strlen(ignored) - 1, ignored);
}

ncclResult_t settings_apply(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    settings();
    pthread_once(&once, apply_all);
    return mistake[0] ? FAIL(ncclInvalidArgument, "%s", mistake) : ncclSuccess;
}
