#include <stdio.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/status.h"

static const struct argp_option option_list[] = {
    {"key-file", KEYS_COMMAND, "FILE", 0, "print the key in FILE", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct key_options *options = state->input;
    if (key != KEYS_COMMAND)
        return ARGP_ERR_UNKNOWN;
    options->file = arg;
    return 0;
}

int cmd_key(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .doc = "Print this user's key, making one if there is none.\v"
               "On the other host, put it in $UCXTOOL_KEY or ~/.config/ucxtool/key. "
               "Whoever holds it can act as this user on a listener.",
    };
    struct key_options options = {0};
    struct error err = {0};
    struct key key;
    options_parse(&argp, argc, argv, &options);

    if (key_load(&key, &options, &err) == 0) {
        puts(key.text);
        status_flush_stdout(&err);
    }
    return status_of(&err);
}
