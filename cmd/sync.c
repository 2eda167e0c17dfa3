/* The command sync, whose operands are those of rsync. */
#include <string.h>
#include <unistd.h>

#include "cmd/options.h"
#include "src/base/alloc.h"
#include "src/base/text.h"
#include "src/cluster/hostlist.h"
#include "src/cluster/session.h"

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
    char host[sizeof(arguments->remote_hosts)];
    snprintf(host, sizeof(host), "%.*s", (int)(colon - operand), operand);
    if (colon[1] == ':' || text_starts(operand, "rsync://"))
        error_set(err, ERROR_USAGE, "'%s' names an rsync daemon; write HOST:PATH, for ssh",
                  operand);
    if (text_starts(operand, "scp://") || text_starts(operand, "sftp://") ||
        text_starts(operand, "ssh://"))
        error_set(err, ERROR_USAGE, "'%s' is a URL; write HOST:PATH", operand);
    if (arguments->remote_hosts[0] != '\0' && strcmp(host, arguments->remote_hosts) != 0)
        error_set(err, ERROR_USAGE, "all sources must be on one host, and '%s' is not", operand);
    memcpy(arguments->remote_hosts, host, sizeof(host));
    return colon[1] == '\0' ? "." : colon + 1;
}

static void take_remote_sources(struct arguments *arguments, struct error *err)
{
    size_t size = 0;
    FILE *lines = open_memstream(&arguments->made_path, &size);
    for (size_t i = 0; i + 1 < arguments->operand_count && lines != NULL; i++) {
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
    arguments->transfer.remote_sources = arguments->made_path;
}

/* One host gets a plain session, in which ssh may ask for a password. */
static void take_hosts(struct arguments *arguments, struct error *err)
{
    struct transfer_options *options = &arguments->transfer;
    struct texts hosts;
    if (hostlist_read(&hosts, arguments->remote_hosts, CHAIN_MAX_HOSTS, err) == 0 &&
        hosts.count == 1)
        address_parse(&arguments->session.address, hosts.each[0], err);
    else if (options->remote_sources != NULL)
        error_set(err, ERROR_USAGE, "the sources must be on one host, and '%s' is not one",
                  arguments->remote_hosts);
    else
        options->hosts = arguments->remote_hosts;
    texts_close(&hosts);
}

/* The other end starts in the home directory, so a destination on this host is made absolute. */
static void take_local_destination(struct arguments *arguments, const char *path, struct error *err)
{
    struct session_options *session = &arguments->session;
    char directory[PATH_MAX] = "";
    if (path[0] != '/' && getcwd(directory, sizeof(directory)) == NULL)
        error_set(err, ERROR_SYSTEM, "cannot find the working directory: %m");
    arguments->made_path = xasprintf("%s%s%s", directory, path[0] == '/' ? "" : "/", path);
    arguments->transfer.destination = arguments->made_path;
    session->ssh.stays_here = true;
    session->ssh.directory = "/";
    snprintf(session->address.host, sizeof(session->address.host), "localhost");
}

static void take_operands(struct arguments *arguments, struct error *err)
{
    struct transfer_options *options = &arguments->transfer;
    const size_t source_count = arguments->operand_count - 1;
    const char *destination = arguments->operands[source_count];
    bool pulls = false;
    for (size_t i = 0; i <= source_count; i++) {
        const char *operand = arguments->operands[i];
        if (operand[0] == '\0')
            error_set(err, ERROR_USAGE, "an argument is empty; write . for the working directory");
        if (find_colon(operand) == NULL)
            output_refuse_overwrite(&arguments->output, operand, "-", err);
        else if (i < source_count)
            pulls = true;
    }
    options->destination = destination;
    options->sources.paths = (const char *const *)arguments->operands;
    options->sources.count = source_count;
    if (pulls && find_colon(destination) != NULL)
        error_set(err, ERROR_USAGE, "the source and the destination cannot both be on other hosts");
    else if (pulls)
        take_remote_sources(arguments, err);
    else if (find_colon(destination) != NULL)
        options->destination = split(arguments, destination, err);
    else
        take_local_destination(arguments, destination, err);
    if (err->kind == ERROR_NONE && arguments->remote_hosts[0] != '\0')
        take_hosts(arguments, err);
}

static void check_sync(struct arguments *arguments, struct error *err)
{
    arguments->session.peer = PEER_REMOTE;
    arguments->session.ssh.enabled = true;
    arguments->transfer.sources.follows_rsync = true;
    if (arguments->operand_count < 2)
        error_set(err, ERROR_USAGE, "give a SOURCE and a DESTINATION");
    else
        take_operands(arguments, err);
}

static int run_sync(struct arguments *arguments)
{
    return run_transfer(arguments, transfer_sync);
}

const struct subcommand command_sync = {
    .name = "sync",
    .bit = FOR_SYNC,
    .summary = "make a copy of a tree the same as the source, on one host or many",
    .operands = "SOURCE... [[USER@]HOSTS:]DESTINATION\n[USER@]HOST:SOURCE... DESTINATION",
    .description =
        "Make DESTINATION the same as the sources, as 'rsync -rlpt' does, and send only what has "
        "changed. A SOURCE that ends in / stands for its contents. HOSTS may be many, such as "
        "node[1-64]. It logs in with ssh; the data goes over UCX, encrypted and checked.",
    .examples = "  ucxtool sync data/ node2:/scratch/data     # copy what has changed\n"
                "  ucxtool sync -n --delete data/ node2:data  # show what would change\n"
                "  ucxtool sync model/ 'node[1-8]:model'      # to many hosts at once\n",
    .check = check_sync,
    .run = run_sync,
};
