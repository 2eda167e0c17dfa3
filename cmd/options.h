/* The groups of options that commands share, as argp children. Each names its input. */
#ifndef CMD_OPTIONS_H
#define CMD_OPTIONS_H

#include <argp.h>

#include "src/cluster/node.h"
#include "src/listen/listener.h"

/* Option keys above those of single letters, in a range for each parser. */
enum {
    KEYS_COMMAND = 0x100,
    KEYS_KEY = 0x200,
    KEYS_END = 0x300,
    KEYS_CLIENT = 0x400,
    KEYS_OUTPUT = 0x500,
    KEYS_PATH = 0x600,
    KEYS_SERVER = 0x700,
    KEYS_TRANSFER = 0x800,
    KEYS_SSH = 0x900,
    KEYS_PLAN = 0xa00,
    KEYS_GROUP = 0xb00,
    KEYS_FILES = 0xc00,
    KEYS_AWAIT = 0xd00,
    KEYS_PROFILE = 0xe00,
};

/*
 * Parses a command's arguments, as argp_parse() does. It also adds the command's examples to the
 * help, takes -h, and answers an unknown option with what was probably meant.
 */
void options_parse(const struct argp *argp, int argc, char **argv, void *input);

/* Where the key comes from. Input: struct key_options. */
extern const struct argp options_key;

/*
 * Options that any end can set for itself, including options_key. Input: struct session_options,
 * zeroed.
 */
extern const struct argp options_end;

/* Options for an end that moves data itself, including options_end. Input: the same. */
extern const struct argp options_path;

/* Starting other ends through ssh. Input: struct ssh_options. */
extern const struct argp options_ssh;

/*
 * HOST, and what a client sets for both ends, with options_path and options_ssh. Input: struct
 * session_options.
 */
extern const struct argp options_client;

/* Measuring as another library does. Input: struct session_options. */
extern const struct argp options_profile;

/* Sizes, times and repeats. Input: struct plan, with its defaults. */
extern const struct argp options_plan_without_limits;

/* The same with limits. */
extern const struct argp options_plan;

/* Modes, tests and pairs. Input: the same. */
extern const struct argp options_modes;

/* A run of a set length, with a timeline. Input: the same. */
extern const struct argp options_duration;

/* Where to listen. Input: struct listener_options. */
extern const struct argp options_server;

/* Gives a listener what options_end has parsed. */
void options_to_listener(struct listener_options *listener, const struct session_options *end);

/* Whether an argument looks like a port number, given separately as for netcat. */
bool options_is_port(const char *argument);

/* Frees what options_end allocated. */
void options_release(struct session_options *options);

/* Ends the program with a usage error about the option `key` of `options`, if `err` is set. */
error_t options_check(const struct argp_state *state, const struct argp_option *options, int key,
                      const struct error *err);

#endif
