#include "cmd/await.h"

#include "cmd/transfer.h"
#include "src/cluster/encryption.h"

const struct argp_child await_children[] = {
    {&options_server, 0, "Listening:", 2},
    {&options_path, 0, "This end; the client's own choices override the UCX settings:", 3},
    {&options_output, 0, "Output:", 4},
    {&options_sync, 0, NULL, 0},
    {&options_encrypt, 0, NULL, 0},
    {0},
};

error_t await_parse(int key, struct argp_state *state)
{
    struct await_arguments *arguments = state->input;
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    arguments->end.sleeps = true;
    state->child_inputs[0] = &arguments->options.listener;
    state->child_inputs[1] = &arguments->end;
    state->child_inputs[2] = &arguments->output;
    state->child_inputs[3] = &arguments->options.no_sync;
    state->child_inputs[4] = &arguments->end.encryption;
    return 0;
}

int await_finish(struct await_arguments *arguments, const char *name, oneshot_command *command)
{
    struct oneshot_options *options = &arguments->options;
    struct error err = {0};
    options_to_listener(&options->listener, &arguments->end);
    options->listener.quiet = arguments->output.quiet;
    options->expected = arguments->end.expected;
    options->memory = arguments->end.memory[SIDE_LOCAL];
    options->fixes_memory = arguments->end.memory_given[SIDE_LOCAL];
    options->spins = !arguments->end.sleeps;
    options->encryption = encryption_wish(&arguments->end);
    if (options->encryption == ENCRYPTION_REQUIRED && arguments->end.key.no_auth)
        error_set(&err, ERROR_USAGE, "--encrypt needs a key, so it cannot go with --no-auth");
    if (output_begin(&arguments->output, name, &err) == 0 && err.kind == ERROR_NONE)
        command(options, &arguments->output.report, &err);
    options_release(&arguments->end);
    return output_end(&arguments->output, &err);
}
