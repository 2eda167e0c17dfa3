/* What the commands that connect for a transfer have in common. */
#ifndef CMD_TRANSFER_H
#define CMD_TRANSFER_H

#include "cmd/options.h"
#include "cmd/output.h"
#include "src/transfer/transfer.h"

struct transfer_arguments {
    struct transfer_options options;
    struct output output;
    char *excludes;     /* see excludes.h */
    bool chooses_files; /* an option of options_files was given */
    bool takes_files;   /* the command has that group of options */
    bool refuses_ssh;
};

/* --no-sync. Input: the bool that it sets. */
extern const struct argp options_sync;

/* --encrypt and --no-encrypt. Input: the enum encryption that they set. */
extern const struct argp options_encrypt;

/* Those two and --bwlimit. Input: struct transfer_options. */
extern const struct argp options_payload;

/* Which files are sent. Input: struct transfer_arguments. */
extern const struct argp options_files;

/*
 * The argp children for such a command, without and with options_files. Its parser passes unknown
 * keys to transfer_parse().
 */
extern const struct argp_child transfer_children[], transfer_children_with_files[];

/* The input is a struct transfer_arguments. It takes HOST, and then NAME and FILE as allowed. */
error_t transfer_parse(int key, char *arg, struct argp_state *state, const char *name,
                       bool takes_file);

/* Takes the argument of --pairs. */
void transfer_parse_stripes(struct transfer_options *options, const char *text, struct error *err);

/* For a parser's ARGP_KEY_ARG: whether HOST has not been seen yet. A child parser takes HOST. */
bool transfer_lacks_host(const struct transfer_arguments *arguments);

/* Runs the command on what was parsed. Returns the exit status. */
int transfer_finish(struct transfer_arguments *arguments, const char *name,
                    transfer_command *command);

#endif
