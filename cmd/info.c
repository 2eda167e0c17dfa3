#include "src/measure/info.h"

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"

struct arguments {
    struct session_options session;
    struct output output;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_END && arguments->output.format == &format_csv)
        argp_error(state, "--format: info has no rows to print as csv; choose text or json");
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    state->child_inputs[0] = &arguments->session;
    state->child_inputs[1] = &arguments->output;
    return 0;
}

int cmd_info(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_client, 0, "Connection:", 1},
        {&options_output, 0, "Output:", 2},
        {0},
    };
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "[HOST]",
        .doc = "Show versions, transports, devices, GPUs, memory types and causes of trouble. With "
               "HOST, show them for its listener too, and the paths that UCX chooses to it.",
        .children = children,
    };
    struct arguments arguments = {.session = {.peer = PEER_NONE, .lists_gpus = true}};
    struct error err = {0};
    options_parse(&argp, argc, argv, &arguments);

    if (output_begin(&arguments.output, "info", &err) == 0)
        info_run(&arguments.session, &arguments.output.report, &err);
    options_release(&arguments.session);
    return output_end(&arguments.output, &err);
}
