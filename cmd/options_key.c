#include "cmd/options.h"

enum {
    KEY_FILE = KEYS_KEY,
    NO_AUTH,
};

static const struct argp_option option_list[] = {
    {"key-file", KEY_FILE, "FILE", 0,
     "read the key from FILE (default: $UCXTOOL_KEY, else ~/.config/ucxtool/key)", 0},
    {"no-auth", NO_AUTH, NULL, 0, "use no key; both ends must be given this", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct key_options *options = state->input;
    switch (key) {
    case KEY_FILE:
        options->file = arg;
        return 0;
    case NO_AUTH:
        options->no_auth = true;
        return 0;
    case ARGP_KEY_END:
        if (options->no_auth && options->file != NULL)
            argp_error(state, "--no-auth and --key-file cannot be given together");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp options_key = {.options = option_list, .parser = parse};
