#include "cmd/options.h"

enum {
    SSH = KEYS_SSH,
    PEER_PROGRAM,
};

static const struct argp_option option_list[] = {
    {"ssh", SSH, NULL, 0, "start ucxtool there through ssh, or $UCXTOOL_SSH, with no listener", 0},
    {"peer-program", PEER_PROGRAM, "PATH", 0,
     "with --ssh: the ucxtool there (default: this one's path, else the one on PATH)", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct ssh_options *options = state->input;
    switch (key) {
    case SSH:
        options->enabled = true;
        return 0;
    case PEER_PROGRAM:
        options->program = arg;
        return 0;
    case ARGP_KEY_END:
        if (!options->enabled && (options->program != NULL || options->directory != NULL))
            argp_error(state, "--peer-%s needs --ssh",
                       options->program != NULL ? "program" : "dir");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp options_ssh = {.options = option_list, .parser = parse};
