/* The commands, and the one struct that holds a parsed command line. */
#ifndef CMD_COMMANDS_H
#define CMD_COMMANDS_H

#include "cmd/output.h"
#include "src/cluster/launcher.h"
#include "src/compare/compare.h"
#include "src/compare/tune.h"
#include "src/listen/listener.h"
#include "src/measure/collective.h"
#include "src/mesh/mesh.h"
#include "src/transfer/cat.h"
#include "src/transfer/client.h"

/* A bit for each command, by which the option table says which commands take an option. */
enum command_bit {
    FOR_BENCH = 1 << 0,
    FOR_LISTEN = 1 << 1,
    FOR_INFO = 1 << 2,
    FOR_KEY = 1 << 3,
    FOR_SYNC = 1 << 4,
    FOR_SEND = 1 << 5,
    FOR_RECV = 1 << 6,
    FOR_STREAM = 1 << 7,
    FOR_STREAM_LISTEN = 1 << 8,
    FOR_AM = 1 << 9,
    FOR_PUT = 1 << 10,
    FOR_GET = 1 << 11,
    FOR_COMPARE = 1 << 12,
    FOR_REPORT = 1 << 13,
    FOR_COLL = 1 << 14,
    FOR_MESH = 1 << 15,
    FOR_TUNE = 1 << 16,
    FOR_CAT = 1 << 17,
    FOR_ALL = (1 << 18) - 1,
};

/*
 * The rows of the option table point into this. Several commands share `session` and `plan`.
 * Where a command's own options have a session, that command's check copies it there.
 */
struct arguments {
    const struct subcommand *command;
    char **words;    /* as they were typed, from the command's name on, and ended by NULL */
    char **operands; /* ended by NULL */
    size_t operand_count;

    struct output output;
    struct session_options session;
    struct plan plan;

    struct group_options group;
    struct collective_options coll;
    struct mesh_options mesh;

    struct comparison comparison;
    struct tune_options tune;
    const char *report_tests;

    struct transfer_options transfer;
    char *excludes;     /* see excludes.h */
    char *listed_paths; /* see path_list.h */
    char *made_path;    /* the destination or the remote sources, if no operand has them as such */
    char remote_hosts[PATH_MAX]; /* what is before the colon in the operands of sync */

    struct listener_options listener;
    struct service service;

    struct cat_options cat;
    struct address cat_bind;
    uint64_t cat_port;

    bool finds_trend;
    bool chooses_files; /* an option was given that only a tree can use */
    bool listens;       /* of stream and cat */
    bool has_root, has_cat_port, has_am_id;
};

struct subcommand {
    const char *name;
    enum command_bit bit;
    const char *summary;  /* for the list of commands */
    const char *operands; /* a line for each form */
    const char *description;
    const char *examples; /* lines of at most 79 characters */
    /* The command takes other options with --listen, and is then this one. */
    const struct subcommand *listening;
    /* Takes the operands, and applies the rules between options. An error is one of usage. */
    void (*check)(struct arguments *arguments, struct error *err);
    /* Returns the exit status. */
    int (*run)(struct arguments *arguments);
};

extern const struct subcommand command_bench, command_listen, command_info, command_key,
    command_sync, command_send, command_recv, command_stream, command_stream_listen, command_am,
    command_put, command_get, command_compare, command_report, command_coll, command_mesh,
    command_tune, command_cat;

/* The commands that have a name of their own, in the order of the help, and ended by NULL. */
extern const struct subcommand *const commands[];

/* What --ssh starts on the other host. Returns the exit status. */
int cmd_peer(void);

#endif
