/* The examples that lead each command's --help. */
#ifndef CMD_EXAMPLES_H
#define CMD_EXAMPLES_H

/* Returns lines of at most 76 characters, or "" for an unknown command. */
const char *examples_of(const char *command);

#endif
