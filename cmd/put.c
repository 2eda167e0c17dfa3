#include <sys/stat.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/transfer.h"
#include "src/base/units.h"

enum {
    OFFSET = KEYS_COMMAND
};

static const struct argp_option option_list[] = {
    {"offset", OFFSET, "SIZE", 0,
     "write in place from here (default: a region from 0; a file is replaced whole)", 0},
    {0},
};

/* A user who types this like `send HOST FILE` would empty the peer's file of that name. */
static bool forgot_file(const struct transfer_options *options)
{
    struct stat input;
    struct stat null;
    struct stat namesake;
    return options->input == NULL && options->name != NULL && stat(options->name, &namesake) == 0 &&
           S_ISREG(namesake.st_mode) && namesake.st_size > 0 &&
           (isatty(STDIN_FILENO) ||
            (fstat(STDIN_FILENO, &input) == 0 && stat("/dev/null", &null) == 0 &&
             S_ISCHR(input.st_mode) && input.st_rdev == null.st_rdev));
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct transfer_options *options = &((struct transfer_arguments *)state->input)->options;
    struct error err = {0};
    if (key == ARGP_KEY_END && forgot_file(options))
        argp_error(state, "'%s' is the NAME to write to; give the FILE after it, or - for stdin",
                   options->name);
    if (key != OFFSET)
        return transfer_parse(key, arg, state, "NAME", true);
    options->has_offset = true;
    units_parse_size(arg, &options->offset, &err);
    return options_check(state, option_list, key, &err);
}

int cmd_put(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "HOST NAME [FILE|-]",
        .doc =
            "Write FILE or stdin to NAME, a --region of 'ucxtool listen' on HOST or a file under "
            "its --dir.",
        .children = transfer_children,
    };
    struct transfer_arguments arguments = {0};
    options_parse(&argp, argc, argv, &arguments);
    return transfer_finish(&arguments, "put", transfer_put);
}
