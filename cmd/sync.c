/* The arguments of `sync`, which are rsync's. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/suggestions.h"
#include "cmd/transfer.h"
#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/cluster/chain.h"
#include "src/cluster/hostlist.h"
#include "src/host/settings.h"

enum {
    ARCHIVE = 'a',
    HARD_LINKS = 'H',
    RSH = 'e',
    DELETE = KEYS_COMMAND,
    ALLOW_EMPTY_SOURCE,
    PAIRS,
    PEER_DEVICE,
    ALWAYS_ON,
    FIRST_LACKING,
};

#define ALWAYS_ON_LETTERS "rlptSP"
#define LACKING_LETTERS "zuhiLKkogDAXxbRdWmyCEIJNUBTfFMs0468"

static const char *const lacking_names[] = {
    "acls",
    "append",
    "append-verify",
    "backup",
    "backup-dir",
    "chmod",
    "chown",
    "compress",
    "copy-dirlinks",
    "copy-links",
    "del",
    "delay-updates",
    "delete-after",
    "delete-before",
    "delete-delay",
    "delete-during",
    "delete-excluded",
    "devices",
    "existing",
    "files-from",
    "filter",
    "group",
    "human-readable",
    "ignore-existing",
    "ignore-times",
    "include-from",
    "info",
    "inplace",
    "itemize-changes",
    "link-dest",
    "max-size",
    "min-size",
    "mkpath",
    "numeric-ids",
    "one-file-system",
    "owner",
    "partial-dir",
    "port",
    "prune-empty-dirs",
    "relative",
    "remove-source-files",
    "rsync-path",
    "size-only",
    "specials",
    "stats",
    "update",
    "whole-file",
    "xattrs",
};

#define ALWAYS_ON_OPTION(name, key)             \
    {                                           \
        name, key, NULL, OPTION_HIDDEN, NULL, 0 \
    }

static const struct argp_option own_options[] = {
    {"delete", DELETE, NULL, 0, "delete what the source directories lack, unless it is excluded",
     0},
    {"allow-empty-source", ALLOW_EMPTY_SOURCE, NULL, 0, "let --delete empty the destination", 0},
    {"hard-links", HARD_LINKS, NULL, 0, "keep hard links", 0},
    {"pairs", PAIRS, "N", 0, "use N connections (default: by the work and the CPUs)", 0},
    {"archive", ARCHIVE, NULL, 0,
     "keep groups, and as root owners; trees, symlinks, modes, times and holes are always kept, so "
     "-r, -l, -p, -t, -S and -P change nothing",
     0},
    {NULL, 0, NULL, 0, "Connection:", 3},
    {"rsh", RSH, "COMMAND", 0, "use this instead of ssh, such as 'ssh -p 2222'", 0},
    {"peer-device", PEER_DEVICE, "LIST", 0, "the peer's network devices", 0},
    ALWAYS_ON_OPTION("recursive", 'r'),
    ALWAYS_ON_OPTION("links", 'l'),
    ALWAYS_ON_OPTION("perms", 'p'),
    ALWAYS_ON_OPTION("times", 't'),
    ALWAYS_ON_OPTION("sparse", 'S'),
    ALWAYS_ON_OPTION("progress", 'P'),
    ALWAYS_ON_OPTION("partial", ALWAYS_ON),
    {0},
};

struct arguments {
    struct transfer_arguments transfer;
    char **operands;
    size_t count;
    char hosts[PATH_MAX];
    char destination[2 * PATH_MAX];
    char *remote_sources;
};

/* Returns the colon of HOST:PATH, or NULL for a local path. Brackets may hold colons. */
static const char *find_colon(const char *operand)
{
    bool in_brackets = false;
    for (const char *at = operand; *at != '\0' && (*at != '/' || operand[0] == '@'); at++) {
        if (*at == ':' && !in_brackets)
            return at == operand ? NULL : at;
        in_brackets = *at == '[' || (in_brackets && *at != ']');
    }
    return NULL;
}

/* Returns the path, and notes the host, which must be that of any earlier operand. */
static const char *split(struct arguments *arguments, const char *operand, struct error *err)
{
    const char *colon = find_colon(operand);
    char host[sizeof(arguments->hosts)];
    snprintf(host, sizeof(host), "%.*s", (int)(colon - operand), operand);
    if (colon[1] == ':' || text_starts(operand, "rsync://"))
        error_set(err, ERROR_USAGE, "'%s' names an rsync daemon; write HOST:PATH, for ssh",
                  operand);
    if (text_starts(operand, "scp://") || text_starts(operand, "sftp://") ||
        text_starts(operand, "ssh://"))
        error_set(err, ERROR_USAGE, "'%s' is a URL; write HOST:PATH", operand);
    if (arguments->hosts[0] != '\0' && strcmp(host, arguments->hosts) != 0)
        error_set(err, ERROR_USAGE, "all sources must be on one host, and '%s' is not", operand);
    memcpy(arguments->hosts, host, sizeof(host));
    return colon[1] == '\0' ? "." : colon + 1;
}

static void take_remote_sources(struct arguments *arguments, struct error *err)
{
    size_t size = 0;
    FILE *lines = open_memstream(&arguments->remote_sources, &size);
    for (size_t i = 0; i + 1 < arguments->count && lines != NULL; i++) {
        const char *operand = arguments->operands[i];
        if (find_colon(operand) == NULL)
            error_set(err, ERROR_USAGE, "the sources must all be here or all on one host");
        else if (strchr(operand, '\n') != NULL)
            error_set(err, ERROR_USAGE,
                      "a source on another host cannot have a line break; write ? in its place");
        else
            fprintf(lines, "%s%s", i == 0 ? "" : "\n", split(arguments, operand, err));
    }
    if (lines == NULL || fclose(lines) != 0)
        error_set(err, ERROR_SYSTEM, "out of memory");
    arguments->transfer.options.remote_sources = arguments->remote_sources;
}

/* One host gets a plain session, in which ssh may ask for a password. */
static void take_hosts(struct arguments *arguments, struct error *err)
{
    struct transfer_options *options = &arguments->transfer.options;
    cJSON *hosts = cJSON_CreateArray();
    if (hostlist_parse(hosts, arguments->hosts, CHAIN_MAX_HOSTS, err) == 0 &&
        cJSON_GetArraySize(hosts) == 1)
        address_parse(&options->session.address, json_as_text(hosts->child), err);
    else if (options->remote_sources != NULL)
        error_set(err, ERROR_USAGE, "the sources must be on one host, and '%s' is not one",
                  arguments->hosts);
    else
        options->hosts = arguments->hosts;
    cJSON_Delete(hosts);
}

/* The other end starts in the home directory, so a destination on this host is made absolute. */
static void take_local_destination(struct arguments *arguments, const char *path, struct error *err)
{
    struct session_options *session = &arguments->transfer.options.session;
    if (path[0] != '/' && getcwd(arguments->destination, PATH_MAX) == NULL)
        error_set(err, ERROR_SYSTEM, "cannot find the working directory: %m");
    text_append(arguments->destination, sizeof(arguments->destination), "%s%s",
                path[0] == '/' ? "" : "/", path);
    arguments->transfer.options.destination = arguments->destination;
    session->ssh.stays_here = true;
    session->ssh.directory = "/";
    snprintf(session->address.host, sizeof(session->address.host), "localhost");
}

static void take_operands(struct arguments *arguments, const struct argp_state *state,
                          struct error *err)
{
    struct transfer_options *options = &arguments->transfer.options;
    const char *destination = arguments->operands[arguments->count - 1];
    bool pulls = false;
    for (size_t i = 0; i < arguments->count; i++) {
        if (arguments->operands[i][0] == '\0')
            error_set(err, ERROR_USAGE, "an argument is empty; write . for the working directory");
        pulls |= i + 1 < arguments->count && find_colon(arguments->operands[i]) != NULL;
        if (find_colon(arguments->operands[i]) == NULL)
            output_refuse_overwrite(&arguments->transfer.output, state, arguments->operands[i],
                                    "-");
    }
    options->destination = destination;
    options->sources.paths = (const char *const *)(const void *)arguments->operands;
    options->sources.count = arguments->count - 1;
    if (pulls && find_colon(destination) != NULL)
        error_set(err, ERROR_USAGE, "the source and the destination cannot both be on other hosts");
    else if (pulls)
        take_remote_sources(arguments, err);
    else if (find_colon(destination) != NULL)
        options->destination = split(arguments, destination, err);
    else
        take_local_destination(arguments, destination, err);
    if (err->kind == ERROR_NONE && arguments->hosts[0] != '\0')
        take_hosts(arguments, err);
}

static void begin(struct transfer_arguments *transfer, struct argp_state *state)
{
    struct transfer_options *options = &transfer->options;
    options->session.peer = PEER_REMOTE;
    options->session.sleeps = options->session.ssh.enabled = true;
    options->sources.follows_rsync = true;
    state->child_inputs[0] = transfer;
    state->child_inputs[1] = options;
    state->child_inputs[2] = &options->no_sync;
    state->child_inputs[3] = &options->session;
    state->child_inputs[4] = &options->session.ssh;
    state->child_inputs[5] = &transfer->output;
}

/* Ends the program if `key` is an option of rsync or scp that sync does not have. */
static void refuse_lacking(int key, const struct argp_state *state)
{
    const char *next = state->next < state->argc ? state->argv[state->next] : "";
    char typed[32];
    if (key == 'h' && state->argc == 2)
        argp_state_help(state, stdout, ARGP_HELP_STD_HELP);
    if (key == 'P' && options_is_port(next) && access(next, F_OK) != 0)
        argp_error(state, "-P is not the port here; give -e 'ssh -p %s'", next);
    if (key > 0 && key <= 'z' && strchr(LACKING_LETTERS, key) != NULL)
        snprintf(typed, sizeof(typed), "-%c", key);
    else if (key >= FIRST_LACKING && key < FIRST_LACKING + (int)COUNT_OF(lacking_names))
        snprintf(typed, sizeof(typed), "--%s", lacking_names[key - FIRST_LACKING]);
    else
        return;
    const char *advice = suggestions_find("sync", typed);
    argp_error(state,
               "rsync's option %s is not supported; %s%sucxtool-sync(1) lists the differences",
               typed, or_empty(advice), advice == NULL ? "" : "; ");
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct transfer_options *options = &arguments->transfer.options;
    struct error err = {0};
    refuse_lacking(key, state);
    if (key == ALWAYS_ON || (key > 0 && key <= 'z' && strchr(ALWAYS_ON_LETTERS, key) != NULL))
        return 0;
    switch (key) {
    case ARGP_KEY_INIT:
        begin(&arguments->transfer, state);
        break;
    case DELETE:
        options->selecting.deletes = true;
        break;
    case ALLOW_EMPTY_SOURCE:
        options->selecting.allows_empty_source = true;
        break;
    case ARCHIVE:
        options->keeping.owner = options->keeping.group = true;
        break;
    case HARD_LINKS:
        options->sources.keeps_hard_links = true;
        break;
    case PAIRS:
        transfer_parse_stripes(options, arg, &err);
        break;
    case RSH:
        setenv("UCXTOOL_SSH", arg, 1);
        break;
    case PEER_DEVICE:
        settings_add_list(options->session.own_settings[SIDE_PEER], "UCX_NET_DEVICES", arg, &err);
        break;
    case ARGP_KEY_ARGS:
        arguments->operands = state->argv + state->next;
        arguments->count = (size_t)(state->argc - state->next);
        break;
    case ARGP_KEY_END:
        if (arguments->count < 2)
            argp_error(state, "give a SOURCE and a DESTINATION");
        take_operands(arguments, state, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, own_options, key, &err);
}

int cmd_sync(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_files, 0, "Which files:", 2},
        {&options_payload, 0, NULL, 0},
        {&options_sync, 0, NULL, 0},
        {&options_path, 0, NULL, 3},
        {&options_ssh, 0, NULL, 3},
        {&options_output, 0, "Output:", 4},
        {0},
    };
    struct argp_option option_list[COUNT_OF(own_options) + sizeof(LACKING_LETTERS) +
                                   COUNT_OF(lacking_names)] = {0};
    struct argp_option *next = option_list + COUNT_OF(own_options) - 1;
    memcpy(option_list, own_options, sizeof(own_options));
    for (const char *letter = LACKING_LETTERS; *letter != '\0'; letter++)
        *next++ = (struct argp_option){.key = *letter, .flags = OPTION_HIDDEN};
    for (size_t i = 0; i < COUNT_OF(lacking_names); i++)
        *next++ = (struct argp_option){lacking_names[i],
                                       FIRST_LACKING + (int)i,
                                       "VALUE",
                                       OPTION_HIDDEN | OPTION_ARG_OPTIONAL,
                                       NULL,
                                       0};
    const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "SOURCE... [[USER@]HOSTS:]DESTINATION\n[USER@]HOST:SOURCE... DESTINATION",
        .doc =
            "Make DESTINATION the same as the sources, as 'rsync -rlpt' does, and send only what "
            "has changed. A SOURCE that ends in / stands for its contents. HOSTS may be many, such "
            "as node[1-64]. It logs in with ssh; the data goes over UCX, encrypted and checked.",
        .children = children,
    };
    struct arguments arguments = {0};
    options_parse(&argp, argc, argv, &arguments);
    const int status = transfer_finish(&arguments.transfer, "sync", transfer_sync);
    free(arguments.remote_sources);
    return status;
}
