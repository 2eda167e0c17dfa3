/* The commands that connect for a transfer: send, put, get, am, stream and cat. */
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/options.h"
#include "lib/clock.h"
#include "src/base/alloc.h"
#include "src/base/units.h"
#include "src/listen/admit.h"

#define PROBE_TIMEOUT (5 * NS_PER_S)

int run_transfer(struct arguments *arguments, transfer_command *command)
{
    struct transfer_options *options = &arguments->transfer;
    struct error err = {0};
    options->session = arguments->session;
    options->sources.excludes = arguments->excludes;
    options->shows_progress = !arguments->output.quiet;
    if (output_begin(&arguments->output, arguments->command->name, &err) == 0)
        command(options, &arguments->output.report, &err);
    return output_end(&arguments->output, &err);
}

/* Takes the first operand as HOST. */
static void check_host(struct arguments *arguments, struct error *err)
{
    arguments->session.peer = PEER_LOCAL;
    check_client(arguments, MIN(arguments->operand_count, 1), err);
    if (arguments->operand_count == 0)
        error_set(err, ERROR_USAGE, "HOST is missing");
}

/* Takes HOST, and then what the help calls `noun`. */
static void check_host_and_name(struct arguments *arguments, const char *noun, struct error *err)
{
    const char *name = arguments->operand_count > 1 ? arguments->operands[1] : "";
    check_host(arguments, err);
    if (name[0] == '\0')
        error_set(err, ERROR_USAGE, "%s is missing", noun);
    arguments->transfer.name = name;
}

/* Takes HOST, a name and an optional FILE, which is stdin by default. */
static void check_input(struct arguments *arguments, const char *noun, struct error *err)
{
    const char *input = arguments->operand_count > 2 ? arguments->operands[2] : NULL;
    check_operand_count(arguments, 3, err);
    check_host_and_name(arguments, noun, err);
    output_refuse_overwrite(&arguments->output, input == NULL ? "-" : input, "/dev/stdin", err);
    arguments->transfer.input = input;
}

static void refuse_ssh(const struct arguments *arguments, struct error *err)
{
    if (arguments->session.ssh.enabled)
        error_set(err, ERROR_USAGE,
                  "--ssh does not work for this command; it needs a listener on HOST");
}

static void check_manifest(const struct arguments *arguments, struct error *err)
{
    const struct transfer_options *options = &arguments->transfer;
    const struct policy *policy = &options->policy;
    if (job_names_stdout(options->sources.manifest))
        error_set(err, ERROR_USAGE, "--manifest: stdout carries the report; give a file");
    if (policy->skips_unchanged || policy->compares_contents || policy->is_dry_run)
        error_set(err, ERROR_USAGE,
                  "--manifest lists the files that are sent, so it cannot go with "
                  "--skip-unchanged, --checksum or --dry-run");
    if (policy->no_file_checksum)
        error_set(err, ERROR_USAGE,
                  "--manifest needs each file's checksum; leave out --no-file-checksum");
    output_refuse_overwrite(&arguments->output, options->sources.manifest, "-", err);
}

static void check_send(struct arguments *arguments, struct error *err)
{
    static const char *const stdin_alone[] = {"-"};
    struct sources *sources = &arguments->transfer.sources;
    const size_t first = arguments->transfer.hosts == NULL ? 1 : 0;
    if (arguments->transfer.hosts == NULL) {
        check_host(arguments, err);
    } else {
        arguments->session.peer = PEER_REMOTE;
        check_client(arguments, 0, err);
    }
    sources->is_implicit = arguments->operand_count <= first;
    sources->paths =
        sources->is_implicit ? stdin_alone : (const char *const *)arguments->operands + first;
    sources->count = sources->is_implicit ? 1 : arguments->operand_count - first;
    if (sources->manifest != NULL)
        check_manifest(arguments, err);
    for (size_t i = 0; i < sources->count; i++)
        output_refuse_overwrite(&arguments->output, sources->paths[i], "/dev/stdin", err);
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

static int run_send(struct arguments *arguments)
{
    return run_transfer(arguments, send_or_advise);
}

const struct subcommand command_send = {
    .name = "send",
    .bit = FOR_SEND,
    .summary = "send files, trees or stdin, by tag matching",
    .operands = "HOST [FILE|DIR|-]...\n--hosts LIST FILE|DIR...",
    .description =
        "Send files, directory trees or stdin to 'ucxtool recv' or 'ucxtool listen --dir' on HOST. "
        "Status 0 means that all has been checked there, and is on the disk.",
    .examples = "  ucxtool send node2 file dir              # to 'ucxtool recv --dir .'\n"
                "  tar c dir | ucxtool send node2           # to 'ucxtool recv | tar x'\n"
                "  ucxtool send --ssh node2 file            # into the home there\n",
    .check = check_send,
    .run = run_send,
};

/* A user who types this like `send HOST FILE` would empty the peer's file of that name. */
static bool forgot_file(const struct transfer_options *options)
{
    struct stat input;
    struct stat null;
    struct stat namesake;
    if (options->input != NULL || stat(options->name, &namesake) != 0)
        return false;
    if (!S_ISREG(namesake.st_mode) || namesake.st_size == 0)
        return false;
    if (isatty(STDIN_FILENO))
        return true;
    if (fstat(STDIN_FILENO, &input) != 0 || stat("/dev/null", &null) != 0)
        return false;
    return S_ISCHR(input.st_mode) && input.st_rdev == null.st_rdev;
}

static void check_put(struct arguments *arguments, struct error *err)
{
    check_input(arguments, "NAME", err);
    if (forgot_file(&arguments->transfer))
        error_set(err, ERROR_USAGE,
                  "'%s' is the NAME to write to; give the FILE after it, or - for stdin",
                  arguments->transfer.name);
}

static int run_put(struct arguments *arguments)
{
    return run_transfer(arguments, transfer_put);
}

const struct subcommand command_put = {
    .name = "put",
    .bit = FOR_PUT,
    .summary = "write to a listener's region or file",
    .operands = "HOST NAME [FILE|-]",
    .description = "Write FILE or stdin to NAME, a --region of 'ucxtool listen' on HOST or a file "
                   "under its --dir.",
    .examples = "  ucxtool put node2 cache file                 # into the region 'cache'\n"
                "  ucxtool put node2 disk.img --offset 1G part  # into part of a file\n",
    .check = check_put,
    .run = run_put,
};

/* Without --dir, get writes one file: to stdout, to the path of -o, or into that directory. */
static void choose_output(struct arguments *arguments, struct error *err)
{
    struct transfer_options *options = &arguments->transfer;
    struct output *output = &arguments->output;
    struct stat status;
    if (arguments->chooses_files || options->policy.resumes || options->stripes > 0)
        error_set(err, ERROR_USAGE,
                  "--resume, --pairs and the options that choose files need --dir");
    if (options->output == NULL)
        options->output = "-";
    const bool exists = strcmp(options->output, "-") != 0 && stat(options->output, &status) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        arguments->made_path = xasprintf("%s/%s", options->output, basename(options->name));
        options->output = arguments->made_path;
    }
    output->has_payload = job_names_stdout(options->output);
    if (output->has_payload)
        output_carry_stdio(output, err);
    else
        output_refuse_overwrite(output, options->output, "/dev/stdout", err);
}

static void check_get(struct arguments *arguments, struct error *err)
{
    const struct transfer_options *options = &arguments->transfer;
    if (arguments->operand_count > 2)
        error_set(err, ERROR_USAGE,
                  "'%s' is one argument too many; give the destination to -o or --dir",
                  arguments->operands[2]);
    check_host_and_name(arguments, "NAME", err);
    if (options->directory == NULL)
        choose_output(arguments, err);
    else if (options->output != NULL || options->has_offset || options->has_length)
        error_set(err, ERROR_USAGE,
                  "--dir takes whole files, so it cannot go with -o, --offset or --length");
}

static int run_get(struct arguments *arguments)
{
    return run_transfer(arguments, transfer_get);
}

const struct subcommand command_get = {
    .name = "get",
    .bit = FOR_GET,
    .summary = "read from a listener's region or file",
    .operands = "HOST NAME",
    .description =
        "Read NAME, a --region of 'ucxtool listen' on HOST or a file or a tree under its --dir.",
    .examples = "  ucxtool get node2 model.bin -o .   # one file\n"
                "  ucxtool get node2 results --dir .  # a tree\n",
    .check = check_get,
    .run = run_get,
};

static void check_am(struct arguments *arguments, struct error *err)
{
    const struct transfer_options *options = &arguments->transfer;
    if (options->header != NULL && strlen(options->header) > HEADER_LIMIT)
        error_set(err, ERROR_USAGE, "--header: the limit is %d bytes; put more in the payload",
                  HEADER_LIMIT);
    check_input(arguments, "HANDLER", err);
    if (options->data != NULL && options->input != NULL)
        error_set(err, ERROR_USAGE, "--data and a FILE cannot be given together");
    refuse_ssh(arguments, err);
    output_refuse_overwrite(&arguments->output, "-", "/dev/stdout", err);
    arguments->output.has_payload = true;
}

static int run_am(struct arguments *arguments)
{
    return run_transfer(arguments, transfer_am);
}

const struct subcommand command_am = {
    .name = "am",
    .bit = FOR_AM,
    .summary = "send active messages to a handler, and print the replies",
    .operands = "HOST HANDLER [FILE|-]",
    .description = "Send FILE or stdin to a handler of 'ucxtool listen' on HOST, and print its "
                   "reply. Every listener has the handler 'echo'.",
    .examples = "  ucxtool am node2 echo --data hello     # one request\n"
                "  ucxtool am node2 upper --lines <words  # a request for each line\n",
    .check = check_am,
    .run = run_am,
};

static void check_stream(struct arguments *arguments, struct error *err)
{
    if (arguments->listens)
        error_set(err, ERROR_USAGE, "write --listen in full, or -l by itself");
    if (arguments->operand_count == 0)
        error_set(err, ERROR_USAGE, "give either HOST or --listen");
    check_operand_count(arguments, 1, err);
    check_host(arguments, err);
    refuse_ssh(arguments, err);
    output_carry_stdio(&arguments->output, err);
}

static int run_stream(struct arguments *arguments)
{
    return run_transfer(arguments, transfer_stream);
}

const struct subcommand command_stream = {
    .name = "stream",
    .bit = FOR_STREAM,
    .summary = "join stdin and stdout to the peer's, both ways at once",
    .operands = "HOST\n--listen",
    .description = "Join stdin and stdout to those of the other end, both ways at once. The end of "
                   "one input closes only that direction. Both ends exit when both are closed.",
    .examples = "  ucxtool stream --listen >out  # on node2\n"
                "  ucxtool stream node2 <in      # on another host\n",
    .listening = &command_stream_listen,
    .check = check_stream,
    .run = run_stream,
};

/* As for netcat, the port may be an operand of its own. Dask writes ucx:// before an address. */
static void take_cat_operand(struct arguments *arguments, const char *text, struct error *err)
{
    struct address *host = &arguments->session.address;
    const char *scheme_end = strstr(text, "://");
    if (options_is_port(text) && !arguments->has_cat_port) {
        arguments->has_cat_port = true;
        units_parse_count(text, 0, UINT16_MAX, &arguments->cat_port, err);
    } else if (host->host[0] != '\0') {
        error_set(err, ERROR_USAGE, "only one HOST can be given, and '%s' is a second", text);
    } else {
        address_parse(host, scheme_end == NULL ? text : scheme_end + strlen("://"), err);
    }
}

static void choose_cat_address(struct arguments *arguments, struct error *err)
{
    struct address *address = &arguments->session.address;
    const bool listens = arguments->listens;
    const bool has_port = arguments->has_cat_port;
    if (listens == (address->host[0] != '\0'))
        error_set(err, ERROR_USAGE, "give either HOST:PORT or --listen%s",
                  listens ? "; to listen on an address, give it to --bind" : "");
    if (listens && arguments->cat.order.probes)
        error_set(err, ERROR_USAGE, "--probe needs a HOST:PORT, and cannot listen");
    if (listens)
        *address = arguments->cat_bind;
    else if (arguments->cat_bind.host[0] != '\0' || arguments->listener.port_file != NULL)
        error_set(err, ERROR_USAGE, "--bind and --port-file need --listen");
    if (has_port && address->port != 0 && address->port != arguments->cat_port)
        error_set(err, ERROR_USAGE, "two different ports were given");
    if (has_port)
        address->port = (uint16_t)arguments->cat_port;
    if (address->port == 0 && !(listens && has_port))
        error_set(err, ERROR_USAGE, "other programs have no usual port, so give %s",
                  listens ? "-p PORT" : "HOST:PORT");
    if (address->host[0] == '\0')
        snprintf(address->host, sizeof(address->host), "127.0.0.1");
}

static void check_cat_messages(struct arguments *arguments, struct error *err)
{
    struct cat_options *cat = &arguments->cat;
    const struct msg_cat_open *order = &cat->order;
    if (cat->mode == NULL)
        cat->mode = order->speaks_ucxx || order->probes ? &mode_tag : &mode_stream;
    if (order->speaks_ucxx && cat->mode == &mode_stream)
        error_set(err, ERROR_USAGE,
                  "UCXX uses the stream only for its hello; give -m tag or -m am");
    if (order->speaks_ucxx && order->has_tag && order->tag_mask != UINT64_MAX)
        error_set(err, ERROR_USAGE,
                  "UCXX hashes its tags, so with --dialect ucxx a tag has no mask");
    if (order->has_tag && cat->mode != &mode_tag)
        error_set(err, ERROR_USAGE, "--tag needs -m tag");
    if (arguments->has_am_id && cat->mode != &mode_am)
        error_set(err, ERROR_USAGE, "--am-id needs -m am");
    if (order->by_line && order->message_size > 0)
        error_set(err, ERROR_USAGE, "--lines and --message-size cannot be given together");
}

static void check_cat(struct arguments *arguments, struct error *err)
{
    struct cat_options *cat = &arguments->cat;
    for (size_t i = 0; i < arguments->operand_count; i++)
        take_cat_operand(arguments, arguments->operands[i], err);
    choose_cat_address(arguments, err);
    check_cat_messages(arguments, err);
    if (!cat->order.probes)
        output_carry_stdio(&arguments->output, err);
    else if (!arguments->session.timeout_given)
        arguments->session.timeout = PROBE_TIMEOUT;
    cat->session = arguments->session;
    cat->order.listens = arguments->listens;
    cat->port_file = arguments->listener.port_file;
    cat->quiet = arguments->output.quiet;
}

static int run_cat(struct arguments *arguments)
{
    struct error err = {0};
    if (output_begin(&arguments->output, "cat", &err) == 0)
        cat_run(&arguments->cat, &arguments->output.report, &err);
    return output_end(&arguments->output, &err);
}

const struct subcommand command_cat = {
    .name = "cat",
    .bit = FOR_CAT,
    .summary = "talk to, or probe, another program that uses UCX",
    .operands = "HOST:PORT\n--listen -p PORT",
    .description = "Join stdin and stdout to another program that uses UCX, as netcat does for "
                   "TCP. Nothing is authenticated or checked.",
    .examples = "  ucxtool cat --probe node2:8786                # does UCX connect there?\n"
                "  echo hi | ucxtool cat node2:5000 --replies 1  # one message each way\n"
                "  ucxtool cat --listen -p 5000 -m tag >out      # be the server\n",
    .check = check_cat,
    .run = run_cat,
};
