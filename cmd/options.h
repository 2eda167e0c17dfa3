/*
 * The option table, from which come the parser, the help, the completion and the manual's
 * summaries. A plain option is one row of it, and a member of struct arguments.
 */
#ifndef CMD_OPTIONS_H
#define CMD_OPTIONS_H

#include "cmd/commands.h"

/* The sets of commands that share options. */
enum {
    FOR_GROUPS = FOR_COLL | FOR_MESH,
    FOR_PAIRS = FOR_BENCH | FOR_TUNE | FOR_MESH, /* they measure between two processes */
    FOR_MEASURING = FOR_PAIRS | FOR_COLL,
    FOR_TREES = FOR_SYNC | FOR_SEND | FOR_GET,
    FOR_SENDERS = FOR_TREES | FOR_PUT | FOR_AM | FOR_STREAM, /* the connecting ends of transfers */
    FOR_ONESHOTS = FOR_RECV | FOR_STREAM_LISTEN,
    FOR_TRANSFERS = FOR_SENDERS | FOR_ONESHOTS,
    FOR_SERVERS = FOR_LISTEN | FOR_ONESHOTS,
    FOR_CLIENTS = FOR_BENCH | FOR_TUNE | FOR_INFO | (FOR_SENDERS & ~FOR_SYNC), /* of a listener */
    FOR_STARTERS = FOR_CLIENTS | FOR_SYNC | FOR_GROUPS, /* they know --ssh, if only to refuse it */
    FOR_SSH = FOR_STARTERS & ~(FOR_AM | FOR_STREAM),
    FOR_PATHS = FOR_STARTERS | FOR_ONESHOTS, /* they move data themselves */
    FOR_KEYED = FOR_PATHS | FOR_LISTEN,
    FOR_ENDS = FOR_KEYED | FOR_CAT,
    FOR_OUTPUT = FOR_PATHS | FOR_CAT | FOR_COMPARE,
};

enum option_type {
    OPTION_IGNORED,
    OPTION_FLAG,     /* bool */
    OPTION_EITHER,   /* bool: the argument is written "one|other", and the other is true */
    OPTION_TEXT,     /* const char * */
    OPTION_COUNT,    /* uint64_t, from `min` to `max` */
    OPTION_SIZE,     /* uint64_t */
    OPTION_DURATION, /* int64_t, in nanoseconds, from `min` */
    OPTION_PERCENT,  /* double, as a fraction */
    OPTION_ADDRESS,  /* struct address */
    OPTION_MEMORY,   /* struct memory_choice */
    OPTION_CPUS,     /* const char * */
    OPTION_CALL,     /* `set` takes it */
    /* These print something, and end the program. */
    OPTION_HELP,
    OPTION_HELP_ALL,
    OPTION_USAGE,
    OPTION_VERSION,
};

/* A row is an option, or a heading for the options that follow it. */
struct option_row {
    const char *name;     /* NULL for a heading */
    int letter;           /* or 0 */
    const char *argument; /* its name in the help, or NULL if the option takes none */
    unsigned commands;    /* those that take it */
    unsigned brief;       /* those whose short help shows it */
    enum option_type type;
    bool yields;   /* it is newer than the others, which keep their abbreviations */
    bool writes;   /* the file that it names */
    size_t offset; /* in struct arguments */
    size_t given;  /* the offset of a bool that notes that the option was given, or 0 */
    uint64_t min, max;
    void (*set)(struct arguments *arguments, const char *text, struct error *err);
    void (*advise)(const char *text, struct error *err); /* may add a hint to a bad value's error */
    const char *preset; /* the default, as a user would write it, or NULL */
    const char *words;  /* for completion, unless `argument` lists them */
    const char *help;   /* NULL hides the option */
};

extern const struct option_row option_table[];
extern const size_t option_count;

static inline bool option_is_for(const struct option_row *option, const struct subcommand *command)
{
    return (option->commands & command->bit) != 0;
}

/* Returns the first option of the command from `row` on, or NULL. */
const struct option_row *option_find(const struct option_row *row,
                                     const struct subcommand *command);

/* NOLINTBEGIN(bugprone-macro-parentheses): the macro declares `option`. */
#define FOR_EACH_OPTION(option, command)                                                         \
    for (const struct option_row *option = option_find(option_table, command); (option) != NULL; \
         (option) = option_find((option) + 1, command))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Whether an argument looks like a port number, given separately as for netcat. */
bool options_is_port(const char *argument);

/* These are in parse.c. */

/*
 * Parses and checks the words of a command, of which the first is its name. It ends the program
 * after the help, or after an error of usage.
 */
struct arguments *arguments_parse(const struct subcommand *command, int argc, char **argv);
void arguments_free(struct arguments *arguments);

/* For a command's check: fails if there are more than `most` operands. */
void check_operand_count(const struct arguments *arguments, size_t most, struct error *err);

/* For a command's check: the rules of the options for ssh, which `option` turns on. */
void check_ssh(const struct ssh_options *ssh, const char *option, struct error *err);

/*
 * For the check of a command that connects: takes `count` operands as its HOST, of which a second
 * is an error, and applies the rules of the connection. With none, `session.peer` stays as it is.
 */
void check_client(struct arguments *arguments, size_t count, struct error *err);

/* Finishes and checks what bench and tune are to measure. */
void check_workload(struct arguments *arguments, struct error *err);

#endif
