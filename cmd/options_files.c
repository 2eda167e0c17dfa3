/* The options that choose which files a transfer sends. */
#include "cmd/transfer.h"
#include "src/fs/excludes.h"

enum {
    CHECKSUM = 'c',
    DRY_RUN = 'n',
    OMIT_DIR_TIMES = 'O',
    VERBOSE = 'v',
    EXCLUDE = KEYS_FILES,
    INCLUDE,
    EXCLUDE_FROM,
    SKIP_UNCHANGED,
    OMIT_DIR_MODES,
    EXACT_MODES,
};

static const struct argp_option option_list[] = {
    {"skip-unchanged", SKIP_UNCHANGED, NULL, 0,
     "skip unchanged files, and send only the changed blocks of large ones", 0},
    {"checksum", CHECKSUM, NULL, 0, "as --skip-unchanged, but compare contents instead of times",
     0},
    {"exclude", EXCLUDE, "PATTERN", 0, "leave out what matches, as rsync does; may be repeated", 0},
    {"include", INCLUDE, "PATTERN", 0, "keep what matches, whatever a later --exclude says", 0},
    {"exclude-from", EXCLUDE_FROM, "FILE", 0, "read patterns from FILE, one on each line", 0},
    {"omit-dir-times", OMIT_DIR_TIMES, NULL, 0, "do not set the times of directories", 0},
    {"omit-dir-modes", OMIT_DIR_MODES, NULL, 0, "let existing directories keep their modes", 0},
    {"exact-modes", EXACT_MODES, NULL, 0, "keep modes even if that opens a copy to another group",
     0},
    {"dry-run", DRY_RUN, NULL, 0, "list what would change, and change nothing", 0},
    {"verbose", VERBOSE, NULL, 0, "list what has changed", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct transfer_arguments *arguments = state->input;
    struct selecting *selecting = &arguments->options.selecting;
    struct error err = {0};
    switch (key) {
    case SKIP_UNCHANGED:
        selecting->skips_unchanged = true;
        break;
    case CHECKSUM:
        selecting->compares_contents = true;
        break;
    case OMIT_DIR_TIMES:
        arguments->options.keeping.omits_directory_times = true;
        break;
    case OMIT_DIR_MODES:
        arguments->options.keeping.omits_directory_modes = true;
        break;
    case EXACT_MODES:
        arguments->options.keeping.exact_modes = true;
        break;
    case DRY_RUN:
        selecting->is_dry_run = true;
        break;
    case VERBOSE:
        selecting->lists_changes = true;
        break;
    case EXCLUDE:
    case INCLUDE:
        excludes_add(&arguments->excludes, arg, key == INCLUDE, &err);
        break;
    case EXCLUDE_FROM:
        excludes_add_file(&arguments->excludes, arg, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    arguments->options.sources.excludes = arguments->excludes;
    arguments->chooses_files = true;
    return options_check(state, option_list, key, &err);
}

const struct argp options_files = {.options = option_list, .parser = parse};
