#include <ctype.h>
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
     "start ucxtool there through ssh, or $UCXTOOL_SSH, with no listener; the data bypasses ssh, "
     "and a transfer encrypts it only with --encrypt; not for am or stream",
     0},
    {"peer-program", PEER_PROGRAM, "PATH", 0,
     "with --ssh: the ucxtool there (default: this one's path, else the one on PATH)", 0},
    {"peer-env", PEER_ENV, "NAME[=VALUE]", 0,
     "with --ssh: set this variable there (default: to its value here)", 0},
    {0},
};

static void add_variable(struct ssh_options *options, const char *arg, struct argp_state *state)
{
    char *words = options->environment;
    char assignment[SSH_ENVIRONMENT_SIZE];
    size_t length = 0;
    while (isalnum((unsigned char)arg[length]) || arg[length] == '_')
        length++;
    if (length == 0 || (arg[length] != '=' && arg[length] != '\0'))
        argp_error(state, "--peer-env: '%s' is not NAME or NAME=VALUE", arg);
    const char *value = arg[length] == '=' ? arg + length + 1 : getenv(arg);
    if (value == NULL)
        argp_error(state, "--peer-env: %s is not set here; give NAME=VALUE", arg);
    snprintf(assignment, sizeof(assignment), "%.*s=%s", (int)length, arg,
             value == NULL ? "" : value);
    text_append(words, SSH_ENVIRONMENT_SIZE, " ");
    text_append_quoted(words, SSH_ENVIRONMENT_SIZE, assignment);
    if (strlen(words) + 1 >= SSH_ENVIRONMENT_SIZE)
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
