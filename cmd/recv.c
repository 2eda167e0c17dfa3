#include <stdio.h>
#include <string.h>

#include "cmd/await.h"
#include "cmd/commands.h"
#include "cmd/options.h"
#include "src/base/units.h"
#include "src/fs/job.h"

enum {
    OUTPUT = 'o',
    DIRECTORY = KEYS_COMMAND,
    TAG,
};

static const struct argp_option option_list[] = {
    {"output", OUTPUT, "FILE", 0, "write to FILE, which appears when complete (default: stdout)",
     0},
    {"dir", DIRECTORY, "DIR", 0, "take files and trees into DIR, under their own names", 0},
    {"tag", TAG, "N[/MASK]", 0, "refuse a sender whose tag differs in the bits of MASK", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct await_arguments *arguments = state->input;
    struct oneshot_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case OUTPUT:
        options->output = arg;
        break;
    case DIRECTORY:
        options->directory = arg;
        break;
    case TAG:
        units_parse_masked(arg, &options->tag, &options->tag_mask, &err);
        break;
    case ARGP_KEY_ARG:
        error_set(&err, ERROR_USAGE, "recv takes no argument; write %s %s",
                  options_is_port(arg) ? "-p" : "-o", arg);
        break;
    case ARGP_KEY_END:
        if (options->output != NULL && options->directory != NULL)
            error_set(&err, ERROR_USAGE, "-o and --dir cannot be given together");
        if (options->output == NULL && options->directory == NULL)
            options->output = "-";
        output_refuse_overwrite(&arguments->output, state, options->output, "/dev/stdout");
        break;
    default:
        return await_parse(key, state);
    }
    return options_check(state, option_list, key, &err);
}

int cmd_recv(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .doc = "Wait for one 'ucxtool send', and write what it sends.",
        .children = await_children,
    };
    struct await_arguments arguments = {0};
    const struct oneshot_options *options = &arguments.options;
    options_parse(&argp, argc, argv, &arguments);
    arguments.output.has_payload = options->output != NULL && job_names_stdout(options->output);
    return await_finish(&arguments, "recv", oneshot_recv);
}
