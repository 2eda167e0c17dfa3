#include "cmd/commands.h"
#include "cmd/transfer.h"
#include "src/base/units.h"

enum {
    OUTPUT = 'o',
    OFFSET = KEYS_COMMAND,
    LENGTH,
};

static const struct argp_option option_list[] = {
    {"output", OUTPUT, "FILE", 0, "write to FILE, which appears when complete (default: stdout)",
     0},
    {"offset", OFFSET, "SIZE", 0, "start here (default: 0)", 0},
    {"length", LENGTH, "SIZE", 0, "read this much (default: to the end)", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct transfer_arguments *arguments = state->input;
    struct transfer_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case OUTPUT:
        options->output = arg;
        break;
    case OFFSET:
        options->has_offset = true;
        units_parse_size(arg, &options->offset, &err);
        break;
    case LENGTH:
        options->has_length = true;
        units_parse_size(arg, &options->length, &err);
        break;
    case ARGP_KEY_END:
        arguments->output.has_payload = job_names_stdout(options->output);
        return transfer_parse(key, arg, state, "NAME", false);
    default:
        return transfer_parse(key, arg, state, "NAME", false);
    }
    return options_check(state, option_list, key, &err);
}

int cmd_get(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "HOST NAME",
        .doc = "Read NAME, a --region of 'ucxtool listen' on HOST or a file under its --dir.",
        .children = transfer_children,
    };
    struct transfer_arguments arguments = {.options.output = "-"};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);
    return transfer_finish(&arguments, "get", transfer_get);
}
