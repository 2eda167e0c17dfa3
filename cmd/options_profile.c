#include <strings.h>

#include "cmd/options.h"
#include "src/cluster/profile.h"

enum {
    LIKE = KEYS_PROFILE,
    ERROR_HANDLING,
};

static const struct argp_option option_list[] = {
    {"like", LIKE, "ucxx|nixl", 0, "use that library's error handling and UCX settings", 0},
    {"error-handling", ERROR_HANDLING, "none|peer", 0,
     "whether UCX must notice a dead peer (default: none)", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct session_options *options = state->input;
    struct error err = {0};
    switch (key) {
    case LIKE:
        profile_parse(arg, &options->profile, &err);
        break;
    case ERROR_HANDLING:
        options->error_handling_given = true;
        options->handles_peer_errors = strcasecmp(arg, "peer") == 0;
        if (!options->handles_peer_errors && strcasecmp(arg, "none") != 0)
            error_set(&err, ERROR_USAGE, "'%s' is neither none nor peer", arg);
        break;
    case ARGP_KEY_END:
        profile_finish(options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

const struct argp options_profile = {.options = option_list, .parser = parse};
