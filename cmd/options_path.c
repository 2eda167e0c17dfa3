#include <strings.h>

#include "cmd/options.h"

enum {
    MEM = KEYS_PATH,
    WAIT,
    EXPECT_TRANSPORT,
    EXPECT_DIRECT,
};

static const struct argp_option option_list[] = {
    {"mem", MEM, "MEM", 0,
     "where this end's buffers are: host, cuda[:N], cuda-managed[:N] or rocm[:N]", 0},
    {"wait", WAIT, "spin|sleep", 0,
     "how to wait for messages (default: spin to measure, sleep in transfers)", 0},
    {"expect-transport", EXPECT_TRANSPORT, "NAME", 0,
     "exit 1 unless all data went over NAME: a UCX transport, or shm, rdma, rc, dc or ud", 0},
    {"expect-direct", EXPECT_DIRECT, NULL, 0,
     "exit 1 unless GPU data is known to have bypassed host memory", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct session_options *options = state->input;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options;
        break;
    case MEM:
        memory_parse(arg, &options->memory[SIDE_LOCAL], &err);
        options->memory_given[SIDE_LOCAL] = true;
        break;
    case WAIT:
        options->sleeps = strcasecmp(arg, "sleep") == 0;
        if (!options->sleeps && strcasecmp(arg, "spin") != 0)
            error_set(&err, ERROR_USAGE, "'%s' is neither spin nor sleep", arg);
        break;
    case EXPECT_TRANSPORT:
        options->expected.transport = arg;
        break;
    case EXPECT_DIRECT:
        options->expected.direct = true;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static const struct argp_child children[] = {{.argp = &options_end}, {0}};

const struct argp options_path = {.options = option_list, .parser = parse, .children = children};
