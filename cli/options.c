#include "options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/parse.h"
#include "commands.h"

#define OPTIONS_MAX 32
#define LETTERLESS 256 /* getopt's code for an option without a letter is this plus its index */

void options_refuse(const struct usage *usage, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char mistake[1024];
    vsnprintf(mistake, sizeof mistake, format, arguments);
    va_end(arguments);
    fprintf(stderr, "covey %s: %s\nTry `covey %s --help`.\n", usage->command, mistake,
            usage->command);
    exit(EXIT_USAGE);
}

static void print_option(const struct option_spec *option)
{
    static const char *const placeholders[] = {
        [OPTION_SWITCH] = "",       [OPTION_INTEGER] = "N",     [OPTION_BYTES] = "SIZE",
        [OPTION_DURATION] = "TIME", [OPTION_DEVICE] = "DEVICE", [OPTION_DTYPE] = "TYPE",
        [OPTION_OP] = "OP",         [OPTION_TEXT] = "TEXT",     [OPTION_FILE] = "FILE",
        [OPTION_FOLDER] = "FOLDER"};
    char form[64];
    struct text text = TEXT(form);
    text_add(&text, option->letter ? "-%c, " : "    ", option->letter);
    text_add(&text, "--%s %s", option->name, placeholders[option->kind]);
    printf("  %-24s%s\n", form, option->help);
}

static _Noreturn void print_help(const struct usage *usage)
{
    printf("Usage: covey %s %s\n\n%s\n\n", usage->command, usage->synopsis, usage->about);
    for (size_t i = 0; i < usage->option_count; i++)
        if (usage->options[i].help)
            print_option(&usage->options[i]);
    print_option(&(struct option_spec){'h', "help", .help = "show this"});
    printf("\nExamples:\n%s", usage->examples);
    exit(EXIT_SUCCESS);
}

static covey_status option_take(const struct option_spec *option, const char *value)
{
    char what[64];
    struct text text = TEXT(what);
    text_add(&text, option->letter ? "--%s (-%c)" : "--%s", option->name, option->letter);
    switch (option->kind) {
    case OPTION_INTEGER:
        return parse_integer(what, value, option->least, option->most, option->target);
    case OPTION_BYTES:
        return parse_bytes(what, value, option->target);
    case OPTION_DURATION:
        return parse_duration(what, value, option->target);
    case OPTION_DEVICE:
        return parse_device(what, value, option->target);
    case OPTION_DTYPE:
        return parse_dtype(what, value, option->target);
    case OPTION_OP:
        return parse_op(what, value, option->target);
    case OPTION_TEXT:
    case OPTION_FILE:
    case OPTION_FOLDER:
        *(const char **)option->target = value;
        return COVEY_OK;
    case OPTION_SWITCH:
        break;
    }
    *(bool *)option->target = true;
    return COVEY_OK;
}

static int option_code(const struct usage *usage, size_t index)
{
    return usage->options[index].letter ? usage->options[index].letter : LETTERLESS + (int)index;
}

static const struct option_spec *option_find(const struct usage *usage, int code)
{
    for (size_t i = 0; i < usage->option_count; i++)
        if (option_code(usage, i) == code)
            return &usage->options[i];
    return NULL;
}

/* The table as getopt_long wants it. */
struct getopt_table {
    char letters[2 * OPTIONS_MAX + 4];
    struct option names[OPTIONS_MAX + 2];
};

static void getopt_table_fill(struct getopt_table *table, const struct usage *usage)
{
    assert(usage->option_count <= OPTIONS_MAX);
    struct text letters = TEXT(table->letters);
    text_add(&letters, usage->ends_at_operand ? "+:h" : ":h");
    for (size_t i = 0; i < usage->option_count; i++) {
        const struct option_spec *option = &usage->options[i];
        bool valued = option->kind != OPTION_SWITCH;
        table->names[i] = (struct option){option->name, valued, NULL, option_code(usage, i)};
        if (option->letter)
            text_add(&letters, valued ? "%c:" : "%c", option->letter);
    }
    table->names[usage->option_count] = (struct option){"help", no_argument, NULL, 'h'};
    table->names[usage->option_count + 1] = (struct option){0};
}

static _Noreturn void refuse_long_option(const struct usage *usage, const char *word)
{
    char typed[64];
    snprintf(typed, sizeof typed, "%.*s", (int)strcspn(word + 2, "="), word + 2);
    const char *nearest = NULL;
    int least = MOST_SLIPS + 1;
    for (size_t i = 0; i < usage->option_count; i++) {
        const char *name = usage->options[i].name;
        int slips = strncmp(name, typed, strlen(typed)) == 0 ? 0 : parse_distance(typed, name);
        if (usage->options[i].help && slips < least) {
            nearest = name;
            least = slips;
        }
    }
    if (nearest)
        options_refuse(usage, "there is no option --%s; did you mean --%s?", typed, nearest);
    options_refuse(usage, "there is no option --%s", typed);
}

/* After getopt_long has taken `found`, which it does for any beginning of its name. */
static void check_spelt_out(const struct usage *usage, char **argv, const struct option *found)
{
    const char *word = argv[optind - (found->has_arg && optarg == argv[optind - 1] ? 2 : 1)];
    if (strcspn(word + 2, "=") != strlen(found->name))
        refuse_long_option(usage, word);
}

/* `word` is the last that getopt_long has passed. */
static _Noreturn void refuse_option(const struct usage *usage, const char *word)
{
    const struct option_spec *known = option_find(usage, optopt);
    if (known)
        options_refuse(usage, "%s %s", word,
                       known->kind == OPTION_SWITCH ? "takes no value" : "needs a value");
    if (optopt == 'h')
        options_refuse(usage, "%s takes no value", word);
    if (optopt)
        options_refuse(usage, "there is no option -%c", optopt);
    refuse_long_option(usage, word);
}

int options_read(const struct usage *usage, int argc, char **argv)
{
    struct getopt_table table;
    getopt_table_fill(&table, usage);
    for (;;) {
        int named = -1, code = getopt_long(argc, argv, table.letters, table.names, &named);
        if (code == -1)
            return optind;
        if (named >= 0)
            check_spelt_out(usage, argv, &table.names[named]);
        if (code == 'h')
            print_help(usage);
        const struct option_spec *option = option_find(usage, code);
        if (!option)
            refuse_option(usage, argv[optind - 1]);
        if (option_take(option, optarg) != COVEY_OK)
            options_refuse(usage, "%s", covey_last_error());
    }
}
