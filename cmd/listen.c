/* The commands that serve: listen, recv, stream --listen and the peer of ssh; and key. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cmd/options.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/cluster/group.h"
#include "src/cluster/message.h"
#include "src/cluster/negotiate.h"
#include "src/fs/file_list.h"
#include "src/listen/server.h"
#include "src/measure/checks.h"
#include "src/measure/turns.h"

/* Gives the listener the options that any end has. */
static void take_end(struct arguments *arguments)
{
    struct listener_options *listener = &arguments->listener;
    const struct session_options *end = &arguments->session;
    json_merge(end->settings, end->own_settings[SIDE_LOCAL]);
    listener->settings = end->settings;
    listener->cpus = end->cpus[SIDE_LOCAL];
    listener->service = &arguments->service;
    listener->key = end->key;
    listener->timeout = end->timeout;
    listener->quiet = arguments->output.quiet;
}

static void check_listen(struct arguments *arguments, struct error *err)
{
    struct service *service = &arguments->service;
    const char *operand = arguments->operands[0];
    service->encryption = arguments->session.encryption;
    if (operand != NULL)
        error_set(err, ERROR_USAGE, "it takes no arguments; write %s %s",
                  options_is_port(operand) ? "-p" : "--bind ADDRESS or --dir", operand);
    if (service->read_only && service->directory == NULL)
        error_set(err, ERROR_USAGE, "--read-only needs --dir");
    if (service->encryption == ENCRYPTION_REQUIRED && arguments->session.key.no_auth)
        error_set(err, ERROR_USAGE,
                  "--require-encryption needs a key, so it cannot go with --no-auth");
    take_end(arguments);
    arguments->listener.label = arguments->output.label;
}

static int run_listen(struct arguments *arguments)
{
    struct error err = {0};
    signals_catch();
    listener_run(&arguments->listener, &err);
    if (err.cause == CAUSE_PORT_TAKEN)
        turns_report_taken_port();
    return status_of(&err);
}

const struct subcommand command_listen = {
    .name = "listen",
    .bit = FOR_LISTEN,
    .summary = "serve clients on other hosts",
    .description = "Serve bench, tune, info, send, am, put and get, and print one JSON report a "
                   "line for each client. The client decides what is measured, and its UCX "
                   "settings override those given here.",
    .examples = "  ucxtool listen              # serve bench, tune and info\n"
                "  ucxtool listen --dir /data  # and send, put and get\n",
    .check = check_listen,
    .run = run_listen,
};

/* Waits for one client. `open_job` gives the job its role and its files. Returns the exit status.
 */
static int run_oneshot(struct arguments *arguments, const struct mode *mode,
                       int (*open_job)(struct job *job, const struct transfer_options *options,
                                       struct error *err))
{
    const struct session_options *end = &arguments->session;
    struct output *output = &arguments->output;
    struct job job = job_new(mode, end->timeout);
    struct error err = {0};
    take_end(arguments);
    job.memory = end->memory[SIDE_LOCAL];
    job.fixes_memory = end->memory_given[SIDE_LOCAL];
    job.spins = !end->params.sleeps;
    job.policy.no_sync = arguments->transfer.policy.no_sync;
    arguments->service.encryption = encryption_wish(end);
    if (arguments->service.encryption == ENCRYPTION_REQUIRED && end->key.no_auth)
        error_set(&err, ERROR_USAGE, "--encrypt needs a key, so it cannot go with --no-auth");
    if (output_begin(output, arguments->command->name, &err) == 0 && err.kind == ERROR_NONE) {
        struct checks checks;
        checks_open(&checks, &output->report, &end->expected);
        checks_add_transfer(&checks, NULL);
        open_job(&job, &arguments->transfer, &err);
        listener_run_job(&arguments->listener, &job, &output->report, &err);
        checks_close(&checks, &output->report.data.results, &err);
    }
    return output_end(output, &err);
}

static void check_recv(struct arguments *arguments, struct error *err)
{
    struct transfer_options *options = &arguments->transfer;
    const char *operand = arguments->operands[0];
    if (operand != NULL)
        error_set(err, ERROR_USAGE, "recv takes no argument; write %s %s",
                  options_is_port(operand) ? "-p" : "-o", operand);
    if (options->output != NULL && options->directory != NULL)
        error_set(err, ERROR_USAGE, "-o and --dir cannot be given together");
    if (options->output == NULL && options->directory == NULL)
        options->output = "-";
    output_refuse_overwrite(&arguments->output, options->output, "/dev/stdout", err);
    arguments->output.has_payload = options->output != NULL && job_names_stdout(options->output);
}

/* A tree can be merged into one of those, even if the directory itself cannot be written to. */
static bool has_subdirectory(int directory)
{
    const int cause = errno;
    DIR *stream = fd_list_directory(directory, ".");
    const struct dirent *found = NULL;
    while (stream != NULL && (found = readdir(stream)) != NULL &&
           !(file_list_allows_name(found->d_name) &&
             (found->d_type == DT_DIR || found->d_type == DT_UNKNOWN)))
        continue;
    const bool has_one = found != NULL;
    if (stream != NULL)
        closedir(stream);
    errno = cause;
    return has_one;
}

static int open_recv(struct job *job, const struct transfer_options *options, struct error *err)
{
    job->tag = options->tag;
    job->tag_mask = options->tag_mask;
    if (options->directory == NULL)
        return job_write_to(job, options->output, err);
    job->role = ROLE_UNPACK;
    if (job_hold_target(job, options->directory, err) != 0)
        return -1;
    const int target = job->fd[JOB_TARGET];
    return attributes_allow_writing(target) || has_subdirectory(target)
               ? 0
               : job_fail_to_write(job, err);
}

static int run_recv(struct arguments *arguments)
{
    return run_oneshot(arguments, &mode_tag, open_recv);
}

const struct subcommand command_recv = {
    .name = "recv",
    .bit = FOR_RECV,
    .summary = "wait for one sender",
    .description = "Wait for one 'ucxtool send', and write what it sends. The sender's UCX "
                   "settings override those given here.",
    .examples = "  ucxtool recv --dir incoming  # files and trees\n"
                "  ucxtool recv | tar x         # one payload, to stdout\n",
    .check = check_recv,
    .run = run_recv,
};

static void check_stream_listen(struct arguments *arguments, struct error *err)
{
    const char *operand = arguments->operands[0];
    if (operand != NULL)
        error_set(err, ERROR_USAGE,
                  "give either HOST or --listen; to listen on '%s', give it to %s", operand,
                  options_is_port(operand) ? "-p" : "--bind");
    output_carry_stdio(&arguments->output, err);
}

static int open_stream(struct job *job, const struct transfer_options *options, struct error *err)
{
    (void)options;
    return job_stream(job, err);
}

static int run_stream_listen(struct arguments *arguments)
{
    return run_oneshot(arguments, &mode_stream, open_stream);
}

const struct subcommand command_stream_listen = {
    .name = "stream",
    .bit = FOR_STREAM_LISTEN,
    .operands = "--listen",
    .description = "Wait for one 'ucxtool stream HOST', and join stdin and stdout to its own. The "
                   "client's UCX settings override those given here.",
    .examples = "  ucxtool stream --listen >out  # on node2\n"
                "  ucxtool stream node2 <in      # on another host\n",
    .check = check_stream_listen,
    .run = run_stream_listen,
};

static void check_key(struct arguments *arguments, struct error *err)
{
    check_operand_count(arguments, 0, err);
}

static int run_key(struct arguments *arguments)
{
    struct error err = {0};
    struct key key;
    if (key_load(&key, &arguments->session.key, &err) == 0) {
        puts(key.text);
        status_flush_stdout(&err);
    }
    return status_of(&err);
}

const struct subcommand command_key = {
    .name = "key",
    .bit = FOR_KEY,
    .summary = "print this user's key, for a host with another home",
    .description = "Print this user's key, making one if there is none. On the other host, put it "
                   "in $UCXTOOL_KEY or ~/.config/ucxtool/key. Whoever holds it can act as this "
                   "user on a listener.",
    .examples = "  ucxtool key                     # print the key\n"
                "  UCXTOOL_KEY=... ucxtool listen  # use it on another host\n",
    .check = check_key,
    .run = run_key,
};

/* This command prints no error. It sends the error to the other end, which prints it. */
/* A chain starts again when one of its hosts fails, and needs no new login for that. */
static void serve_sessions(struct channel *channel, cJSON **serve, struct error *err)
{
    struct message message;
    while (msg_decode(&message, MSG_SERVE, *serve, err) == 0) {
        remote_serve(channel, &message.serve, err);
        if (!message.serve.may_repeat || !channel->is_open || err->kind == ERROR_NONE ||
            err->kind == ERROR_INTERRUPTED || err->cause == CAUSE_TIMED_OUT)
            return;
        struct error gone = {0};
        cJSON_Delete(*serve);
        if ((*serve = ssh_answer_again(channel, &gone)) == NULL)
            return;
        *err = (struct error){0};
    }
}

int cmd_peer(void)
{
    struct channel channel = {0};
    struct error err = {0};
    if (isatty(STDIN_FILENO)) {
        say("%s is for ucxtool's own use, through ssh without a terminal", SSH_PEER_COMMAND);
        return SSH_STATUS_HAS_TERMINAL;
    }
    signals_catch();
    /* A client on this host has asked for SIGKILL at its death, which would cut a merge short. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    cJSON *first = ssh_answer(&channel, &err);
    struct message message;
    if (msg_is(first, MSG_SERVE))
        serve_sessions(&channel, &first, &err);
    else if (msg_decode(&message, MSG_ENLIST, first, &err) == 0)
        group_join_enlisted(&channel, &message.enlist, &err);
    cJSON_Delete(first);
    channel_close(&channel);
    return err.kind == ERROR_NONE ? STATUS_OK : STATUS_PEER;
}
