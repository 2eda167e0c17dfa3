#include "cmd/options.h"
#include "src/base/cpus.h"
#include "src/base/units.h"
#include "src/host/settings.h"

enum {
    PORT = 'p',
    PEER_DEVICE = KEYS_CLIENT,
    PEER_CPU,
    PEER_MEM,
    PEER_DIR,
    STAGED,
    TUNED,
};

static const struct argp_option option_list[] = {
    {"port", PORT, "PORT", 0, "the listener's port, if HOST has none (default: 13370)", 0},
    {"peer-device", PEER_DEVICE, "LIST", 0, "the peer's network devices", 0},
    {"peer-cpu", PEER_CPU, "LIST", 0, "pin the peer to these CPUs", 0},
    {"peer-mem", PEER_MEM, "MEM", 0, "where the peer's buffers are (default: as --mem)", 0},
    {"peer-dir", PEER_DIR, "DIR", 0, "with --ssh: the directory of a transfer (default: the home)",
     0},
    {"staged", STAGED, NULL, 0, "take GPU data through host buffers, even where UCX can reach it",
     0},
    {"tuned", TUNED, NULL, 0, "use faster settings than UCX's defaults, as transfers do", 0},
    {0},
};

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
    if (options->peer == PEER_REMOTE && options_is_port(text))
        error_set(err, ERROR_USAGE,
                  "only one HOST can be given; a port goes in HOST:PORT or after -p");
    else if (options->peer == PEER_REMOTE)
        error_set(err, ERROR_USAGE, "only one HOST can be given, and '%s' is a second", text);
    else if (address_parse(&options->address, text, err) == 0)
        set_port(&options->address, port, err);
    options->peer = PEER_REMOTE;
}

static void finish(struct session_options *options, struct error *err)
{
    if (!options->memory_given[SIDE_PEER])
        options->memory[SIDE_PEER] = options->memory[SIDE_LOCAL];
    if (options->peer != PEER_REMOTE && options->address.port != 0)
        error_set(err, ERROR_USAGE, "--port needs a HOST");
    if (options->peer == PEER_NONE &&
        (options->expected.transport != NULL || options->expected.direct))
        error_set(err, ERROR_USAGE, "--expect-%s needs a HOST",
                  options->expected.direct ? "direct" : "transport");
    if (options->ssh.enabled && options->peer != PEER_REMOTE)
        error_set(err, ERROR_USAGE, "--ssh needs a HOST");
    if (options->address.port == 0 && !options->ssh.enabled)
        options->address.port = DEFAULT_PORT;
    /* A peer on this machine uses this end's devices and ports, unless it was given its own. */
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
        state->child_inputs[1] = &options->ssh;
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
    case PEER_MEM:
        memory_parse(arg, &options->memory[SIDE_PEER], &err);
        options->memory_given[SIDE_PEER] = true;
        break;
    case PEER_DIR:
        options->ssh.directory = arg;
        break;
    case STAGED:
        options->staged = true;
        break;
    case TUNED:
        options->tuned = true;
        break;
    case ARGP_KEY_END:
        finish(options, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static const struct argp_child children[] = {{.argp = &options_path}, {.argp = &options_ssh}, {0}};

const struct argp options_client = {.options = option_list, .parser = parse, .children = children};
