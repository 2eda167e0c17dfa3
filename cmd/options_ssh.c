#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cmd/options.h"
#include "src/base/text.h"

enum {
    SSH = KEYS_SSH,
    PEER_PROGRAM,
    PEER_ENV,
};

static const struct argp_option option_list[] = {
    {"ssh", SSH, NULL, 0,
     "start ucxtool there through ssh, or $UCXTOOL_SSH, with no listener; the data bypasses ssh; "
     "not for am or stream",
     0},
    {"peer-program", PEER_PROGRAM, "PATH", 0,
     "with --ssh: the ucxtool there (default: this one's path, else the one on PATH)", 0},
    {"peer-env", PEER_ENV, "NAME[=VALUE]", 0,
     "with --ssh: set this variable there (default: to its value here)", 0},
    {0},
};

/*
 * Other users can read a command line, so a value moves from there into the environment. A copy of
 * the shortened command line, as tune makes one, then still finds it.
 */
static void add_variable(struct ssh_options *options, char *arg, struct argp_state *state)
{
    char kept_as[256];
    size_t length = 0;
    while (isalnum((unsigned char)arg[length]) || arg[length] == '_')
        length++;
    if (length == 0 || isdigit((unsigned char)arg[0]) ||
        (arg[length] != '=' && arg[length] != '\0'))
        argp_error(state, "--peer-env: '%s' is not NAME or NAME=VALUE", arg);
    snprintf(kept_as, sizeof(kept_as), "UCXTOOL_PEER_ENV_%.*s", (int)length, arg);
    if (arg[length] == '=' && setenv(kept_as, arg + length + 1, 1) != 0)
        argp_error(state, "--peer-env: out of memory");
    explicit_bzero(arg + length, strlen(arg + length));
    const char *value = getenv(getenv(kept_as) != NULL ? kept_as : arg);
    if (value == NULL)
        argp_error(state, "--peer-env: %s is not set here; give NAME=VALUE", arg);
    else if (!ssh_add_variable(options, arg, value))
        argp_error(state, "--peer-env: the variables are longer than %d bytes together",
                   SSH_ENVIRONMENT_SIZE);
}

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
    case PEER_ENV:
        add_variable(options, arg, state);
        return 0;
    case ARGP_KEY_END:
        if (!options->enabled && options->environment[0] != '\0')
            argp_error(state, "--peer-env needs --ssh");
        if (!options->enabled && (options->program != NULL || options->directory != NULL))
            argp_error(state, "--peer-%s needs --ssh",
                       options->program != NULL ? "program" : "dir");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp options_ssh = {.options = option_list, .parser = parse};
