/* A command that measures in slices, as `compare` sees it. src/measure/turns.c is the other end. */
#ifndef SRC_COMPARE_SLICED_COMMAND_H
#define SRC_COMPARE_SLICED_COMMAND_H

#include <limits.h>

#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "src/compare/command_run.h"

/*
 * The functions fail either with an error, which ends the comparison, or with an `obstacle` and no
 * error. After that the command cannot take turns, but may still run whole.
 */
struct sliced_command {
    char socket_path[PATH_MAX];
    int socket_fd;
    struct command_run run;
    struct channel channel; /* to the bench or coll that has made an offer */
    cJSON *ids;             /* of that one's rows, once it is ready; else NULL */
    const char *obstacle;   /* follows the command's name in a sentence */
    bool has_left;          /* it ended its turns by itself, so its report may say why */
};

/* Starts a run. The socket must be listening. */
int sliced_start(struct sliced_command *sliced, const struct command *command, struct error *err);

/* Returns 1 once a bench or coll has made an offer, 0 if the command exits instead, or -1. */
int sliced_await_offer(struct sliced_command *sliced, int64_t until, struct error *err);

/* Accepts the offer, and waits until the command has reached its peers and is ready. */
int sliced_accept(struct sliced_command *sliced, struct msg_paired terms, int64_t until,
                  struct error *err);

/* Gives an order, and waits until it is done and the command is asleep again. */
int sliced_order(struct sliced_command *sliced, const struct message *order, struct message *reply,
                 struct error *err);

/* For example, SLICED_ORDER(sliced, err, MSG_END_REPEAT), where the reply says nothing. */
#define SLICED_ORDER(sliced, err, msg_type, ...)                                 \
    sliced_order(sliced, &(const struct message){.type = msg_type, __VA_ARGS__}, \
                 &(struct message){0}, err)

/* Tells the bench or coll to leave its peers. It then waits for sliced_go_on(). */
void sliced_end(struct sliced_command *sliced);

/* Lets the bench or coll print its report, and then returns as sliced_await_offer() does. */
int sliced_go_on(struct sliced_command *sliced, struct error *err);

/* Gives no more turns. */
void sliced_hang_up(struct sliced_command *sliced);

/* Refuses the offers of both until this one has exited, so that a script can clean up. */
int sliced_await_exit(struct sliced_command *sliced, const struct sliced_command *other,
                      struct error *err);

#endif
