#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/transfer.h"
#include "src/listen/admit.h"

enum {
    DATA = KEYS_COMMAND,
    HEADER,
    LINES,
};

static const struct argp_option option_list[] = {
    {"data", DATA, "TEXT", 0, "send TEXT instead of a file or stdin", 0},
    {"header", HEADER, "TEXT", 0, "give the handler TEXT in $UCXTOOL_HEADER", 0},
    {"lines", LINES, NULL, 0, "send each line as a message; the replies come in order", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct transfer_options *options = &((struct transfer_arguments *)state->input)->options;
    if (key == DATA)
        options->data = arg;
    else if (key == HEADER && strlen(arg) > HEADER_LIMIT)
        argp_error(state, "--header: the limit is %d bytes; put more in the payload", HEADER_LIMIT);
    else if (key == HEADER)
        options->header = arg;
    else if (key == LINES)
        options->by_line = true;
    else if (key == ARGP_KEY_END && options->data != NULL && options->input != NULL)
        argp_error(state, "--data and a FILE cannot be given together");
    else
        return transfer_parse(key, arg, state, "HANDLER", true);
    return 0;
}

int cmd_am(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "HOST HANDLER [FILE|-]",
        .doc = "Send FILE or stdin to a handler of 'ucxtool listen' on HOST, and print its reply. "
               "Every listener has the handler 'echo'.",
        .children = transfer_children,
    };
    struct transfer_arguments arguments = {.output.has_payload = true, .refuses_ssh = true};
    options_parse(&argp, argc, argv, &arguments);
    return transfer_finish(&arguments, "am", transfer_am);
}
