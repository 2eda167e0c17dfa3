#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/transfer.h"
#include "src/base/units.h"

enum {
    OUTPUT = 'o',
    PAIRS = 'P',
    OFFSET = KEYS_COMMAND,
    LENGTH,
    DIRECTORY,
    RESUME,
};

static const struct argp_option option_list[] = {
    {"output", OUTPUT, "FILE", 0, "write to FILE, which appears when complete (default: stdout)",
     0},
    {"offset", OFFSET, "SIZE", 0, "start here (default: 0)", 0},
    {"length", LENGTH, "SIZE", 0, "read this much (default: to the end)", 0},
    {"dir", DIRECTORY, "DIR", 0, "pull a tree or a file into DIR, with its modes and times", 0},
    {"resume", RESUME, NULL, 0,
     "with --dir: check what an earlier attempt left, and get only the rest", 0},
    {"pairs", PAIRS, "N", 0, "with --dir: spread the work over N connections (default: 1)", 0},
    {0},
};

/* If `output` is a directory, returns the path of the file in it. */
static const char *inside_directory(const char *output, const char *name)
{
    static char path[2 * PATH_MAX];
    struct stat status;
    if (strcmp(output, "-") == 0 || stat(output, &status) != 0 || !S_ISDIR(status.st_mode))
        return output;
    snprintf(path, sizeof(path), "%s/%s", output, basename(name));
    return path;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct transfer_arguments *arguments = state->input;
    struct transfer_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case DIRECTORY:
        options->directory = arg;
        break;
    case RESUME:
        options->resume = true;
        break;
    case PAIRS:
        transfer_parse_stripes(options, arg, &err);
        break;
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
    case ARGP_KEY_ARG:
        if (options->name != NULL)
            argp_error(state, "'%s' is one argument too many; give the destination to -o or --dir",
                       arg);
        return transfer_parse(key, arg, state, "NAME", false);
    case ARGP_KEY_END:
        if (options->directory != NULL &&
            (options->output != NULL || options->has_offset || options->has_length))
            argp_error(state,
                       "--dir takes whole files, so it cannot go with -o, --offset or --length");
        if (options->directory == NULL &&
            (arguments->chooses_files || options->resume || options->stripes > 0))
            argp_error(state, "--resume, --pairs and the options that choose files need --dir");
        if (options->directory == NULL && options->output == NULL)
            options->output = "-";
        if (options->name != NULL && options->output != NULL)
            options->output = inside_directory(options->output, options->name);
        arguments->output.has_payload =
            options->output != NULL && job_names_stdout(options->output);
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
        .doc = "Read NAME, a --region of 'ucxtool listen' on HOST or a file or a tree under its "
               "--dir.",
        .children = transfer_children_with_files,
    };
    struct transfer_arguments arguments = {.takes_files = true};
    options_parse(&argp, argc, argv, &arguments);
    return transfer_finish(&arguments, "get", transfer_get);
}
