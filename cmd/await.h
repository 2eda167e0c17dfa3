/* What `recv` and `stream --listen` have in common. */
#ifndef CMD_AWAIT_H
#define CMD_AWAIT_H

#include "cmd/output.h"
#include "src/cluster/node.h"
#include "src/listen/oneshot.h"

struct await_arguments {
    struct oneshot_options options;
    struct session_options end;
    struct output output;
};

/* The argp children for such a command. Its parser passes unknown keys to await_parse(). */
extern const struct argp_child await_children[];

/* The input is a struct await_arguments. */
error_t await_parse(int key, struct argp_state *state);

/* Runs the command on what was parsed. Returns the exit status. */
int await_finish(struct await_arguments *arguments, const char *name, oneshot_command *command);

#endif
