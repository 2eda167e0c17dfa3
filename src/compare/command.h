/*
 * One run of a command that prints a report, and the orders to a bench or coll in it that offers to
 * take turns. src/measure/turns.c is the other end of those.
 */
#ifndef SRC_COMPARE_COMMAND_H
#define SRC_COMPARE_COMMAND_H

#include "src/base/process.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "src/report/archive.h"

struct command {
    char *text;                   /* for the shell; or NULL, and then */
    char *const *arguments;       /* those of a program, from its path on */
    const char *variable, *value; /* for its environment; or NULL */
    const char *source;           /* what a message calls its output */
    int64_t timeout;  /* for one run, without the time in which it waits for a turn; 0 for none */
    int64_t deadline; /* of the whole comparison; after it, a wait fails with CAUSE_TIMED_OUT */
};

/* Where a command can offer to take turns. */
struct offer_socket {
    char *path;
    int fd;
    int handle; /* of the socket's file, through which `path` leads; or -1 */
};

/*
 * A run is zeroed until it starts, apart from the first three members. The functions for turns fail
 * either with an error, which ends the comparison, or with an `obstacle` and no error. After that
 * the command cannot take turns, but may still run whole.
 */
struct command_run {
    const struct command *command;
    enum compare_side side;
    const struct offer_socket *offers; /* NULL if it is to run whole */
    struct child child;
    struct read_buffer output;
    int64_t waited;
    struct channel channel; /* to the bench or coll that has made an offer */
    bool is_ready;          /* that one has reached its peers */
    struct texts ids;       /* of its rows, once it is ready */
    const char *obstacle;   /* follows the command's name in a sentence */
    bool has_left;          /* it ended its turns by itself, so its report may say why */
};

int command_start(struct command_run *run, struct error *err);

/* Returns 1 once a bench or coll has made an offer, 0 if the command exits instead, or -1. */
int command_await_offer(struct command_run *run, int64_t until, struct error *err);

/* Accepts the offer, and waits until the command has reached its peers and is ready. */
int command_accept(struct command_run *run, struct msg_paired terms, int64_t until,
                   struct error *err);

/* Gives an order, and waits until it is done and the command is asleep again. */
int command_order(struct command_run *run, const struct message *order, struct message *reply,
                  struct error *err);

/* For example, COMMAND_ORDER(run, err, MSG_END_REPEAT), where the reply says nothing. */
#define COMMAND_ORDER(run, err, msg_type, ...)                                 \
    command_order(run, &(const struct message){.type = msg_type, __VA_ARGS__}, \
                  &(struct message){0}, err)

/* Tells the bench or coll to leave its peers. It prints its report after command_hang_up(). */
void command_end_turns(struct command_run *run);
void command_hang_up(struct command_run *run);

/* Notes why the command cannot take turns, and returns -1. The second also sets `has_left`. */
int command_obstruct(struct command_run *run, const char *obstacle);
int command_leave(struct command_run *run, const char *obstacle);

/* Refuses the offers of both until this one has exited, so that a script can clean up. */
int command_await_exit(struct command_run *run, const struct command_run *other, struct error *err);

/* Waits for its exit, and adds one report with the rows of all the reports that it printed. */
int command_finish(struct command_run *run, struct archive *archive, struct error *err);

/* Kills whatever is left of it. */
void command_close(struct command_run *run);

#endif
