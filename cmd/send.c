#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/transfer.h"
#include "src/base/units.h"

enum {
    PAIRS = 'P',
    TAG = KEYS_COMMAND,
    AS,
    RESUME,
    NO_CLOBBER,
    MANIFEST,
    NO_FILE_CHECKSUM,
    HOSTS,
};

static const struct argp_option option_list[] = {
    {"hosts", HOSTS, "LIST|@FILE", 0,
     "send to many hosts, such as node[1-64], which relay the data", 0},
    {"tag", TAG, "N", 0, "the 64-bit tag that a recv may match (default: 0)", 0},
    {"as", AS, "NAME", 0, "store it under NAME; stdin needs this to go into a directory", 0},
    {"resume", RESUME, NULL, 0, "check what an earlier attempt left, and send only the rest", 0},
    {"no-clobber", NO_CLOBBER, NULL, 0, "refuse if any file would be replaced", 0},
    {"manifest", MANIFEST, "FILE", 0, "list each file's checksum in FILE, for 'xxhsum -c'", 0},
    {"no-file-checksum", NO_FILE_CHECKSUM, NULL, 0,
     "with -P: check each connection's part, and report no checksum of the whole file", 0},
    {"pairs", PAIRS, "N", 0, "spread the work over N connections (default: 1)", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct transfer_arguments *arguments = state->input;
    struct transfer_options *options = &arguments->options;
    struct error err = {0};
    switch (key) {
    case HOSTS:
        options->hosts = arg;
        options->session.peer = PEER_REMOTE;
        break;
    case ARGP_KEY_END:
        if (options->sources.manifest != NULL &&
            (options->selecting.skips_unchanged || options->selecting.compares_contents ||
             options->selecting.is_dry_run))
            argp_error(state, "--manifest lists the files that are sent, so it cannot go with "
                              "--skip-unchanged, --checksum or --dry-run");
        if (options->sources.manifest != NULL && options->no_file_checksum)
            argp_error(state,
                       "--manifest needs each file's checksum; leave out --no-file-checksum");
        return transfer_parse(key, arg, state, NULL, false);
    case TAG:
        units_parse_bits(arg, &options->tag, &err);
        break;
    case AS:
        options->sources.as = arg;
        break;
    case RESUME:
        options->resume = true;
        break;
    case NO_CLOBBER:
        options->no_clobber = true;
        break;
    case MANIFEST:
        if (job_names_stdout(arg))
            error_set(&err, ERROR_USAGE, "stdout carries the report; give a file");
        options->sources.manifest = arg;
        break;
    case NO_FILE_CHECKSUM:
        options->no_file_checksum = true;
        break;
    case PAIRS:
        transfer_parse_stripes(options, arg, &err);
        break;
    case ARGP_KEY_ARG:
        if (transfer_lacks_host(arguments))
            return ARGP_ERR_UNKNOWN;
        /* By now argp has moved every option ahead of these. */
        options->sources.paths = (const char *const *)(const void *)(state->argv + state->next - 1);
        options->sources.count = (size_t)state->argc - (size_t)state->next + 1;
        options->sources.is_implicit = false;
        state->next = state->argc;
        break;
    default:
        return transfer_parse(key, arg, state, NULL, false);
    }
    return options_check(state, option_list, key, &err);
}

/* scp and rsync have taught users to start with the file. */
static int send_or_advise(const struct transfer_options *options, struct report *report,
                          struct error *err)
{
    if (transfer_send(options, report, err) == 0)
        return 0;
    if (err->kind == ERROR_SYSTEM && !err->has_hint &&
        access(options->session.address.host, F_OK) == 0 &&
        access(options->sources.paths[options->sources.count - 1], F_OK) != 0)
        error_hint(err, "send takes HOST first, and then the files");
    return -1;
}

int cmd_send(int argc, char **argv)
{
    static const char *const stdin_alone[] = {"-"};
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "HOST [FILE|DIR|-]...\n--hosts LIST FILE|DIR...",
        .doc =
            "Send files, directory trees or stdin to 'ucxtool recv' or 'ucxtool listen --dir' on "
            "HOST. Status 0 means that all has been checked there, and is on the disk.",
        .children = transfer_children_with_files,
    };
    struct transfer_arguments arguments = {
        .options.sources = {.paths = stdin_alone, .count = 1, .is_implicit = true},
        .takes_files = true};
    options_parse(&argp, argc, argv, &arguments);
    return transfer_finish(&arguments, "send", send_or_advise);
}
