/* Command lines from a table, which also gives --help. Values go through base/parse.h, so they
 * read as they do in the environment. A long option cannot be cut short, or one that is added later
 * would break the scripts that do so. */
#ifndef CLI_OPTIONS_H
#define CLI_OPTIONS_H

#include "base/common.h"

/* With the type that `target` points to. */
enum option_kind {
    OPTION_SWITCH,  /* bool; takes no value */
    OPTION_INTEGER, /* int, from `least` to `most` */
    OPTION_BYTES,   /* size_t */
    OPTION_TEXT,    /* const char *, like the next two */
    OPTION_FILE,
    OPTION_FOLDER,
    OPTION_DURATION, /* int64_t */
    OPTION_DEVICE,   /* int */
    OPTION_DTYPE,    /* covey_dtype */
    OPTION_OP,       /* covey_op */
};

struct option_spec {
    char letter; /* or 0 */
    const char *name;
    enum option_kind kind;
    void *target;
    const char *help; /* NULL hides the option */
    int least, most;
};

struct usage {
    const char *command, *synopsis, *about, *examples;
    const struct option_spec *options;
    size_t option_count;
    bool ends_at_operand; /* what follows the first operand belongs to another program */
};

/* Gives the index in `argv` from which the operands follow. After --help or a mistake, it prints
 * that and exits. */
int options_read(const struct usage *usage, int argc, char **argv);

/* Prints a mistake on the command line, and exits. */
_Noreturn void options_refuse(const struct usage *usage, const char *format, ...) PRINTF(2, 3);

#endif
