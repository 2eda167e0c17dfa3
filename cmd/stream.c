#include <string.h>

#include "cmd/await.h"
#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/transfer.h"

enum {
    LISTEN = 'l'
};

static const struct argp_option option_list[] = {
    {"listen", LISTEN, NULL, 0,
     "wait for one client, with the options of 'ucxtool stream --listen --help'", 0},
    {0},
};

static const char args_doc[] = "HOST\n--listen";
static const char doc[] =
    "Join stdin and stdout to those of the other end, both ways at once. The "
    "end of one input closes only that direction. Both ends exit when both are closed.";

static error_t parse_connecting(int key, char *arg, struct argp_state *state)
{
    if (key == LISTEN)
        argp_error(state, "write --listen in full, or -l by itself");
    if (key == ARGP_KEY_END && transfer_lacks_host(state->input))
        argp_error(state, "give either HOST or --listen");
    return transfer_parse(key, arg, state, NULL, false);
}

static error_t parse_listening(int key, char *arg, struct argp_state *state)
{
    if (key == ARGP_KEY_ARG)
        argp_error(state, "give either HOST or --listen; to listen on '%s', give it to %s", arg,
                   options_is_port(arg) ? "-p" : "--bind");
    if (key == ARGP_KEY_END) {
        const struct await_arguments *arguments = state->input;
        output_refuse_overwrite(&arguments->output, state, "-", "/dev/stdin");
        output_refuse_overwrite(&arguments->output, state, "-", "/dev/stdout");
    }
    return key == LISTEN ? 0 : await_parse(key, state);
}

/* The two forms take different options, and -p differs between them, so each has its own parser. */
static bool listens(int argc, char *const *argv)
{
    for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
        if (strcmp(argv[i], "--listen") == 0 || strcmp(argv[i], "-l") == 0)
            return true;
    return false;
}

int cmd_stream(int argc, char **argv)
{
    static const struct argp connecting = {option_list, parse_connecting, args_doc, doc,
                                           .children = transfer_children};
    static const struct argp listening = {option_list, parse_listening, args_doc, doc,
                                          .children = await_children};
    if (listens(argc, argv)) {
        struct await_arguments arguments = {.output.has_payload = true};
        options_parse(&listening, argc, argv, &arguments);
        return await_finish(&arguments, "stream", oneshot_stream);
    }
    struct transfer_arguments arguments = {.output.has_payload = true, .refuses_ssh = true};
    options_parse(&connecting, argc, argv, &arguments);
    return transfer_finish(&arguments, "stream", transfer_stream);
}
