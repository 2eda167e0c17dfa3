/* The commands that connect for a transfer: sync, send, put, get, am and stream. */
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cmd/options.h"
#include "src/base/alloc.h"
#include "src/base/text.h"
#include "src/cluster/hostlist.h"
#include "src/cluster/negotiate.h"
#include "src/transfer/io.h"
#include "src/transfer/many_hosts.h"

/* `command` completes the job and the request, and runs them. Returns the exit status. */
static int run_transfer(struct arguments *arguments, const struct mode *mode,
                        int (*command)(struct transfer *transfer, struct error *err))
{
    struct transfer_options *options = &arguments->transfer;
    const enum encryption wish = encryption_wish(&arguments->session);
    struct error err = {0};
    struct transfer transfer = {
        options,
        &arguments->session,
        &arguments->output.report,
        job_new(mode, arguments->session.timeout),
        .request = {.encrypts = wish == ENCRYPTION_REQUIRED || wish == ENCRYPTION_DEFAULT,
                    .name = options->name,
                    .offset = options->offset,
                    .has_offset = options->has_offset},
        .shows_progress = !arguments->output.quiet};
    options->sources.excludes = arguments->excludes;
    transfer.job.policy = options->policy;
    transfer.job.must_encrypt = wish == ENCRYPTION_REQUIRED;
    if (output_begin(&arguments->output, arguments->command->name, &err) == 0)
        command(&transfer, &err);
    job_close(&transfer.job);
    return output_end(&arguments->output, &err);
}

/* Skipping unchanged files implies resuming, so that unchanged blocks are not sent either. */
static void ask_for_files(struct transfer *transfer)
{
    const struct transfer_options *options = transfer->options;
    struct policy *policy = &transfer->job.policy;
    struct msg_transfer *request = &transfer->request;
    policy->keeps_partial = policy->resumes;
    policy->skips_unchanged |= policy->compares_contents;
    policy->resumes |= policy->skips_unchanged;
    policy_complete(policy);
    request->tag = transfer->job.tag = options->tag;
    request->stripes = options->stripes;
    request->chooses_stripes = options->stripes == 0;
    if (request->sources != NULL || policy->deletes)
        request->excludes = options->sources.excludes;
}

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

/*
 * One host gets a plain session, in which ssh may ask for a password. But a pull from a list of one
 * still gathers. Otherwise, with --delete, it would delete what came from other hosts before.
 */
static void take_hosts(struct arguments *arguments, struct error *err)
{
    struct transfer_options *options = &arguments->transfer;
    struct texts hosts;
    if (hostlist_read(&hosts, arguments->remote_hosts, CHAIN_MAX_HOSTS, err) == 0 &&
        hosts.count == 1 &&
        (options->remote_sources == NULL || strcmp(hosts.each[0], arguments->remote_hosts) == 0))
        address_parse(&arguments->session.address, hosts.each[0], err);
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
    arguments->transfer.sources.destination = arguments->transfer.destination =
        arguments->made_path;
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
        error_set(err, ERROR_USAGE,
                  "the source and the destination cannot both be on other hosts; "
                  "for several destinations, write one list, as in node1,node2:PATH");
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

static int sync_trees(struct transfer *transfer, struct error *err)
{
    const struct key_options *key = &transfer->session->key;
    if (key->file != NULL || key->no_auth)
        report_warn(transfer->report, "--%s has no effect, because sync logs in with ssh",
                    key->no_auth ? "no-auth" : "key-file");
    transfer->request.sources = transfer->options->remote_sources;
    if (transfer->request.sources != NULL)
        transfer->request.paths = transfer->options->sources.listed;
    transfer->job.policy.is_live = true;
    transfer->job.policy.changes_kinds = transfer->job.policy.skips_unchanged = true;
    ask_for_files(transfer);
    if (transfer->request.sources == NULL)
        return client_push(transfer, err);
    return (transfer->options->hosts != NULL ? many_hosts_run : client_run)(transfer, err);
}

static int run_sync(struct arguments *arguments)
{
    return run_transfer(arguments, &mode_tag, sync_trees);
}

const struct subcommand command_sync = {
    .name = "sync",
    .bit = FOR_SYNC,
    .summary = "make a copy of a tree the same as the source, on one host or many",
    .operands = "SOURCE... [[USER@]HOSTS:]DESTINATION\n[USER@]HOSTS:SOURCE... DESTINATION",
    .description =
        "Make DESTINATION the same as the sources, as 'rsync -rlpt' does, and send only what has "
        "changed. A SOURCE that ends in / stands for its contents. HOSTS may be many, such as "
        "node[1-64]. It logs in with ssh; the data goes over UCX, encrypted and checked.",
    .examples = "  ucxtool sync data/ node2:/scratch/data     # copy what has changed\n"
                "  ucxtool sync -n --delete data/ node2:data  # show what would change\n"
                "  ucxtool sync model/ 'node[1-8]:model'      # to many hosts at once\n"
                "  ucxtool sync 'node[1-8]:results/' out/     # into out/node1/ and so on\n",
    .check = check_sync,
    .run = run_sync,
};

/* Takes the first operand as HOST. */
static void check_host(struct arguments *arguments, struct error *err)
{
    const size_t count = arguments->operand_count;
    if (count > 1 && strchr(arguments->operands[0], '/') != NULL &&
        find_colon(arguments->operands[0]) == NULL &&
        find_colon(arguments->operands[count - 1]) != NULL)
        error_set(
            err, ERROR_USAGE,
            "%s takes HOST first; to copy to HOST:PATH, as with rsync or scp, use 'ucxtool sync'",
            arguments->command->name);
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

static int send_files(struct transfer *transfer, struct error *err)
{
    const struct sources *sources = &transfer->options->sources;
    ask_for_files(transfer);
    if (client_push(transfer, err) == 0)
        return 0;
    /* scp and rsync have taught users to start with the file. */
    if (err->kind == ERROR_SYSTEM && !err->has_hint &&
        access(transfer->session->address.host, F_OK) == 0 &&
        access(sources->paths[sources->count - 1], F_OK) != 0)
        error_hint(err, "send takes HOST first, and then the files");
    return -1;
}

static int run_send(struct arguments *arguments)
{
    return run_transfer(arguments, &mode_tag, send_files);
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

static int put_input(struct transfer *transfer, struct error *err)
{
    const char *input = transfer->options->input;
    transfer->job.role = ROLE_READ;
    if (job_read_from(&transfer->job, input == NULL ? "-" : input, err) != 0)
        return -1;
    transfer->request.input = scan_input(&transfer->job);
    transfer->request.input.is_implicit = input == NULL;
    transfer->request.has_input = true;
    return client_run(transfer, err);
}

static int run_put(struct arguments *arguments)
{
    return run_transfer(arguments, &mode_put, put_input);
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

static int get_range(struct transfer *transfer, struct error *err)
{
    const struct transfer_options *options = transfer->options;
    transfer->job.size = options->has_length ? options->length : UNKNOWN_SIZE;
    return job_write_to(&transfer->job, options->output, err) != 0 ? -1 : client_run(transfer, err);
}

static int get_tree(struct transfer *transfer, struct error *err)
{
    const struct transfer_options *options = transfer->options;
    transfer->request.sources = options->name;
    ask_for_files(transfer);
    return job_hold_target(&transfer->job, options->directory, err) != 0
               ? -1
               : client_run(transfer, err);
}

static int run_get(struct arguments *arguments)
{
    return arguments->transfer.directory != NULL ? run_transfer(arguments, &mode_tag, get_tree)
                                                 : run_transfer(arguments, &mode_get, get_range);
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

static int read_from_text(struct job *job, const char *text, struct error *err)
{
    snprintf(job->input_label, sizeof(job->input_label), "--data");
    job->size = strlen(text);
    if (job_hold_scratch(job, JOB_INPUT, err) != 0)
        return -1;
    if (writer_write_at(job->fd[JOB_INPUT], (const uint8_t *)text, job->size, 0, NULL) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

static int send_requests(struct transfer *transfer, struct error *err)
{
    const struct transfer_options *options = transfer->options;
    const char *input = options->input == NULL ? "-" : options->input;
    struct job *job = &transfer->job;
    const int opened = options->data != NULL ? read_from_text(job, options->data, err)
                                             : job_read_from(job, input, err);
    if (opened != 0 || job_write_to(job, "-", err) != 0)
        return -1;
    job->role = ROLE_REQUEST;
    transfer->request.header = or_empty(options->header);
    return client_run(transfer, err);
}

static int run_am(struct arguments *arguments)
{
    return run_transfer(arguments, &mode_am, send_requests);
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

static int join_stdio(struct transfer *transfer, struct error *err)
{
    return job_stream(&transfer->job, err) != 0 ? -1 : client_run(transfer, err);
}

static int run_stream(struct arguments *arguments)
{
    return run_transfer(arguments, &mode_stream, join_stdio);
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
