#include "cmd/transfer.h"

#include <stdlib.h>

#include "src/base/units.h"

enum {
    NO_SYNC = KEYS_TRANSFER,
    ENCRYPT,
    NO_ENCRYPT,
    BWLIMIT,
};

static const struct argp_option sync_options[] = {
    {"no-sync", NO_SYNC, NULL, 0, "succeed before what was written is on the disk", 0},
    {0},
};

static error_t parse_sync(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    if (key != NO_SYNC)
        return ARGP_ERR_UNKNOWN;
    *(bool *)state->input = true;
    return 0;
}

const struct argp options_sync = {.options = sync_options, .parser = parse_sync};

static const struct argp_option encrypt_options[] = {
    {"encrypt", ENCRYPT, NULL, 0, "insist on encryption, even within one machine", 0},
    {"no-encrypt", NO_ENCRYPT, NULL, 0, "send the data in clear text", 0},
    {0},
};

static error_t parse_encrypt(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    if (key != ENCRYPT && key != NO_ENCRYPT)
        return ARGP_ERR_UNKNOWN;
    *(enum encryption *)state->input = key == ENCRYPT ? ENCRYPTION_REQUIRED : ENCRYPTION_OFF;
    return 0;
}

const struct argp options_encrypt = {.options = encrypt_options, .parser = parse_encrypt};

static const struct argp_option payload_options[] = {
    {"bwlimit", BWLIMIT, "RATE", 0,
     "send no faster than this, such as 100MB/s; a bare number is KiB/s", 0},
    {0},
};

static error_t parse_payload(int key, char *arg, struct argp_state *state)
{
    struct transfer_options *options = state->input;
    struct error err = {0};
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &options->session.encryption;
    else if (key == BWLIMIT)
        units_parse_rate_limit(arg, &options->most_bytes_per_s, &err);
    else
        return ARGP_ERR_UNKNOWN;
    return options_check(state, payload_options, key, &err);
}

static const struct argp_child payload_children[] = {{.argp = &options_encrypt}, {0}};

const struct argp options_payload = {
    .options = payload_options, .parser = parse_payload, .children = payload_children};

const struct argp_child transfer_children[] = {
    {&options_client, 0, "Connection:", 3},
    {&options_output, 0, "Output:", 4},
    {&options_sync, 0, NULL, 0},
    {&options_payload, 0, NULL, 0},
    {0},
};

const struct argp_child transfer_children_with_files[] = {
    {&options_client, 0, "Connection:", 3},
    {&options_output, 0, "Output:", 4},
    {&options_sync, 0, NULL, 0},
    {&options_payload, 0, NULL, 0},
    {&options_files, 0, "Which files:", 2},
    {0},
};

void transfer_parse_stripes(struct transfer_options *options, const char *text, struct error *err)
{
    uint64_t number = 0;
    if (units_parse_count(text, 1, JOB_MAX_STRIPES, &number, err) != 0 && options_is_port(text) &&
        !options->sources.follows_rsync)
        error_hint(err, "it counts connections, and a port goes in HOST:PORT or after -p");
    options->stripes = (uint32_t)number;
}

bool transfer_lacks_host(const struct transfer_arguments *arguments)
{
    return arguments->options.session.peer != PEER_REMOTE;
}

static void refuse_overwrites(const struct transfer_arguments *arguments,
                              const struct argp_state *state, bool reads)
{
    const struct transfer_options *options = &arguments->options;
    const struct output *output = &arguments->output;
    for (size_t i = 0; i < options->sources.count; i++)
        output_refuse_overwrite(output, state, options->sources.paths[i], "/dev/stdin");
    output_refuse_overwrite(output, state, options->sources.manifest, "-");
    output_refuse_overwrite(output, state, reads && options->input == NULL ? "-" : options->input,
                            "/dev/stdin");
    output_refuse_overwrite(output, state, output->has_payload ? "-" : options->output,
                            "/dev/stdout");
}

error_t transfer_parse(int key, char *arg, struct argp_state *state, const char *name,
                       bool takes_file)
{
    struct transfer_arguments *arguments = state->input;
    struct transfer_options *options = &arguments->options;
    switch (key) {
    case ARGP_KEY_INIT:
        options->session.peer = PEER_LOCAL;
        options->session.sleeps = true;
        state->child_inputs[0] = &options->session;
        state->child_inputs[1] = &arguments->output;
        state->child_inputs[2] = &options->no_sync;
        state->child_inputs[3] = options;
        if (arguments->takes_files)
            state->child_inputs[4] = arguments;
        return 0;
    case ARGP_KEY_ARG:
        if (transfer_lacks_host(arguments))
            return ARGP_ERR_UNKNOWN;
        if (name != NULL && options->name == NULL)
            options->name = arg;
        else if (takes_file && options->input == NULL)
            options->input = arg;
        else
            argp_error(state, "'%s' is one argument too many%s", arg,
                       options_is_port(arg) ? "; a port goes in HOST:PORT or after -p" : "");
        return 0;
    case ARGP_KEY_END:
        if (transfer_lacks_host(arguments))
            argp_error(state, "HOST is missing");
        if (name != NULL && (options->name == NULL || options->name[0] == '\0'))
            argp_error(state, "%s is missing", name);
        if (options->session.ssh.enabled && arguments->refuses_ssh)
            argp_error(state, "--ssh does not work for this command; it needs a listener on HOST");
        refuse_overwrites(arguments, state, takes_file || arguments->output.has_payload);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

int transfer_finish(struct transfer_arguments *arguments, const char *name,
                    transfer_command *command)
{
    struct error err = {0};
    arguments->options.shows_progress = !arguments->output.quiet;
    if (output_begin(&arguments->output, name, &err) == 0)
        command(&arguments->options, &arguments->output.report, &err);
    options_release(&arguments->options.session);
    free(arguments->excludes);
    return output_end(&arguments->output, &err);
}
