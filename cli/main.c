#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/common.h"
#include "base/parse.h"
#include "commands.h"

static const struct command {
    const char *name;
    int (*main)(int, char **);
    const char *purpose, *example;
} commands[] = {
    {"run", run_main, "Start a program as several ranks on this machine", "-n 4 -- ./train"},
    {"why", why_main, "Say why a job is stuck or slow, as it runs or from its dumps", "dumps"},
    {"top", top_main, "Watch each rank's call, rate and waiting time", "--interval 2s"},
    {"trace", trace_main, "Put all ranks' latest calls on one timeline, for Perfetto",
     "dumps -o trace.json"},
    {"info", info_main, "Show this build, this machine and the parameters", ""},
    {"bench", bench_main, "Time operations, and check their results",
     "allreduce -n 4 -b 1k -e 64M"},
    {"tune", tune_main, "Measure this machine or cluster, and write a profile", "-n 8 --bind"},
    {"explain", explain_main, "Show the plan for a call, and why it is picked",
     "allreduce -n 8 --bytes 1MiB"},
};

static void print_help(FILE *file)
{
    fputs("Usage: covey COMMAND [OPTION]...\n\n", file);
    for (size_t i = 0; i < LENGTH(commands); i++)
        fprintf(file, "  %-9s%s\n  %-9s  covey %s%s%s\n", commands[i].name, commands[i].purpose, "",
                commands[i].name, *commands[i].example ? " " : "", commands[i].example);
    fputs("\n`covey COMMAND --help` lists a command's options, `covey --version` the version.\n",
          file);
}

static const struct command *command_nearest(const char *name)
{
    const struct command *nearest = commands;
    for (size_t i = 1; i < LENGTH(commands); i++)
        if (parse_distance(name, commands[i].name) < parse_distance(name, nearest->name))
            nearest = &commands[i];
    return nearest;
}

static int command_run(int argc, char **argv)
{
    const struct command *command = command_nearest(argv[0]);
    int distance = parse_distance(argv[0], command->name);
    if (distance == 0)
        return command->main(argc, argv);
    fprintf(stderr, "covey: there is no command \"%s\"; ", argv[0]);
    if (distance <= MOST_SLIPS)
        fprintf(stderr, "did you mean `covey %s`?\n", command->name);
    else
        fputs("`covey --help` lists them\n", stderr);
    return EXIT_USAGE;
}

static bool is_one_of(const char *word, const char *choices)
{
    int index;
    return parse_choice("", word, choices, &index) == COVEY_OK;
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (is_one_of(argv[1], "--version|version|-V")) {
        puts("covey " VERSION_TEXT);
        return EXIT_SUCCESS;
    }
    if (!is_one_of(argv[1], "--help|help|-h"))
        return command_run(argc - 1, argv + 1);
    if (argc > 2)
        return command_run(2, (char *[]){argv[2], "--help", NULL});
    print_help(stdout);
    return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    fprintf(stderr, "covey: cannot write the output: %s\n", strerror(errno));
    return status ? status : EXIT_FAILURE;
}
