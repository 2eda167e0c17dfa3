#include <strings.h>

#include "cmd/options.h"
#include "src/base/cpus.h"
#include "src/base/units.h"
#include "src/peer/settings.h"

enum {
    PORT = 'p',
    PEER_DEVICE = KEYS_CLIENT,
    PEER_CPU,
    MEM,
    PEER_MEM,
    WAIT,
    TUNED,
    EXPECT_TRANSPORT,
};

static const struct argp_option option_list[] = {
    {"port", PORT, "PORT", 0, "the listener's port, if HOST has none (default: 13370)", 0},
    {"peer-device", PEER_DEVICE, "LIST", 0, "the peer's network devices", 0},
    {"peer-cpu", PEER_CPU, "LIST", 0, "pin the peer to these CPUs", 0},
    {"mem", MEM, "MEM", 0, "where this end's buffers are: host", 0},
    {"peer-mem", PEER_MEM, "MEM", 0, "where the peer's are (default: the same)", 0},
    {"wait", WAIT, "spin|sleep", 0, "how to wait for messages", 0},
    {"tuned", TUNED, NULL, 0, "use faster settings than UCX's defaults", 0},
    {"expect-transport", EXPECT_TRANSPORT, "NAME", 0,
     "exit 1 unless all data went over NAME: a UCX transport, or shm, rdma, rc, dc or ud", 0},
    {0},
};

static const struct memory *parse_memory(const char *name, struct error *err)
{
    const struct memory *memory = memory_named(name);
    if (memory != NULL)
        return memory;
    error_set(err, ERROR_USAGE, "'%s' is not a memory type of this release, which has:", name);
    for (const struct memory *const *known = memories; *known != NULL; known++)
        error_append(err, " %s", (*known)->name);
    return NULL;
}

static void set_port(struct address *address, uint16_t port, struct error *err)
{
    if (port != 0 && address->port != 0 && address->port != port)
        error_set(err, ERROR_USAGE, "two ports were given, %u and %u", address->port, port);
    if (port != 0)
        address->port = port;
}

static void set_host(struct session_options *options, const char *text, struct error *err)
{
    const uint16_t port = options->address.port;
    if (options->peer == PEER_LISTENER)
        error_set(err, ERROR_USAGE, "only one HOST can be given, and '%s' is a second", text);
    else if (address_parse(&options->address, text, err) == 0)
        set_port(&options->address, port, err);
    options->peer = PEER_LISTENER;
}

static void finish(struct session_options *options, struct error *err)
{
    if (options->memory[SIDE_PEER] == NULL)
        options->memory[SIDE_PEER] = options->memory[SIDE_LOCAL];
    if (options->peer != PEER_LISTENER && options->address.port != 0)
        error_set(err, ERROR_USAGE, "--port needs a HOST");
    if (options->peer == PEER_NONE && options->expected_transport != NULL)
        error_set(err, ERROR_USAGE, "--expect-transport needs a HOST");
    if (options->address.port == 0)
        options->address.port = DEFAULT_PORT;
    /* A peer on this machine has this end's devices and ports, unless it was given its own. */
    if (options->peer == PEER_LOCAL) {
        cJSON *inherited = cJSON_Duplicate(options->own_settings[SIDE_LOCAL], true);
        json_merge(inherited, options->own_settings[SIDE_PEER]);
        cJSON_Delete(options->own_settings[SIDE_PEER]);
        options->own_settings[SIDE_PEER] = inherited;
    }
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct session_options *options = state->input;
    struct error err = {0};
    cpu_set_t cpus;
    uint64_t port = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options;
        options->memory[SIDE_LOCAL] = &memory_host;
        break;
    case ARGP_KEY_ARG:
        set_host(options, arg, &err);
        break;
    case PORT:
        if (units_parse_count(arg, 1, UINT16_MAX, &port, &err) == 0)
            set_port(&options->address, (uint16_t)port, &err);
        break;
    case PEER_DEVICE:
        settings_add_list(options->own_settings[SIDE_PEER], "UCX_NET_DEVICES", arg, &err);
        break;
    case PEER_CPU:
        cpus_parse(arg, &cpus, &err);
        options->cpus[SIDE_PEER] = arg;
        break;
    case MEM:
    case PEER_MEM:
        options->memory[key == MEM ? SIDE_LOCAL : SIDE_PEER] = parse_memory(arg, &err);
        break;
    case WAIT:
        options->sleeps = strcasecmp(arg, "sleep") == 0;
        if (!options->sleeps && strcasecmp(arg, "spin") != 0)
            error_set(&err, ERROR_USAGE, "'%s' is neither spin nor sleep", arg);
        break;
    case TUNED:
        options->tuned = true;
        break;
    case EXPECT_TRANSPORT:
        options->expected_transport = arg;
        break;
    case ARGP_KEY_END:
        finish(options, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static const struct argp_child children[] = {{.argp = &options_end}, {0}};

const struct argp options_client = {.options = option_list, .parser = parse, .children = children};
