/* The help, and the advice for what other tools have taught users to type or for a slip. */
#ifndef CMD_HELP_H
#define CMD_HELP_H

#include <stdio.h>

#include "cmd/options.h"

#define EQUIVALENTS_PAGE "ucxtool-equivalents(7) translates the options of other tools"

/* Prints on stdout what an option of the types from OPTION_HELP on asks for. */
void help_print(const struct subcommand *command, enum option_type what);

void help_print_version(FILE *out);

/* Returns an option's line of help, with its default. The caller frees it. */
char *help_describe(const struct option_row *option);

/*
 * The long options of rsync that sync lacks, ended by NULL. The parser must know them, or it would
 * take some for abbreviations.
 */
extern const char *const help_rsync_options[];

/* Explains why `typed`, which is "-x" or "--name" and was found in `word`, is no option. */
void help_refuse_option(const struct subcommand *command, const char *typed, const char *word,
                        struct error *err);

/* Explains why a word is no command. */
void help_refuse_command(const char *typed, struct error *err);

/* Returns the advice for a word that stands in the place of a command, or NULL. */
const char *help_advice_for(const char *typed);

#endif
