#include "src/measure/bench.h"

#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "src/base/text.h"

struct arguments {
    struct plan plan;
    struct session_options session;
    struct output output;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    (void)arg;
    struct arguments *arguments = state->input;
    struct error err = {0};
    if (key == ARGP_KEY_END && plan_finish(&arguments->plan, &err) != 0)
        argp_error(state, "%s", err.message);
    if (key != ARGP_KEY_INIT)
        return ARGP_ERR_UNKNOWN;
    state->child_inputs[0] = state->child_inputs[1] = state->child_inputs[2] = &arguments->plan;
    state->child_inputs[3] = state->child_inputs[4] = &arguments->session;
    state->child_inputs[5] = &arguments->output;
    return 0;
}

static char *list_modes(int key, const char *text, void *input)
{
    (void)input;
    if (key != ARGP_KEY_HELP_POST_DOC)
        return text == NULL ? NULL : strdup(text);
    char list[1024] = "Modes:\n";
    for (size_t i = 0; i < MODE_COUNT; i++)
        text_append(list, sizeof(list), "  %-8s %s\n", modes[i]->name, modes[i]->summary);
    return strdup(list);
}

int cmd_bench(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_modes, 0, "What to measure:", 1},
        {&options_plan, 0,
         "How (by default at 8,64,512,4K,16K,64K,256K,1M,4M, with 5 repeats and a window of 32):",
         2},
        {&options_duration, 0, "Over time:", 3},
        {&options_profile, 0, "As another library does:", 4},
        {&options_client, 0, "Connection:", 5},
        {&options_output, 0, "Output:", 6},
        {0},
    };
    static const struct argp argp = {
        .parser = parse,
        .args_doc = "[HOST]",
        .doc = "Measure latency and bandwidth to 'ucxtool listen' on HOST, or to a peer that is "
               "started on this machine.",
        .children = children,
        .help_filter = list_modes,
    };
    struct arguments arguments = {.session.peer = PEER_LOCAL};
    struct error err = {0};
    plan_init(&arguments.plan);
    options_parse(&argp, argc, argv, &arguments);

    if (output_begin(&arguments.output, "bench", &err) == 0)
        bench_run(&arguments.plan, &arguments.session, !arguments.output.quiet,
                  &arguments.output.report, &err);
    options_release(&arguments.session);
    return output_end(&arguments.output, &err);
}
