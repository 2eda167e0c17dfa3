#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "cmd/options.h"
#include "lib/clock.h"
#include "src/base/cpus.h"
#include "src/base/units.h"
#include "src/host/settings.h"

#define DEFAULT_TIMEOUT (30 * NS_PER_S)

enum {
    TLS = KEYS_END,
    UCX,
    DEVICE,
    CPU,
    DATA_PORTS,
    TIMEOUT,
};

static const struct argp_option option_list[] = {
    {"tls", TLS, "LIST", 0, "the transports that UCX may use, such as tcp, shm or rc", 0},
    {"ucx", UCX, "NAME=VALUE", 0, "a UCX setting; may be repeated", 0},
    {"device", DEVICE, "LIST", 0,
     "this end's network devices (default: every RDMA port, and the interface of the control "
     "connection)",
     0},
    {"cpu", CPU, "LIST", 0, "pin this end to these CPUs", 0},
    {"data-ports", DATA_PORTS, "MIN-MAX", 0, "the ports that UCX's tcp transport may open here", 0},
    {"timeout", TIMEOUT, "DURATION", 0,
     "how long the peer may be silent or unreachable, or UCX stall (default: 30s)", 0},
    {0},
};

error_t options_check(const struct argp_state *state, const struct argp_option *options, int key,
                      const struct error *err)
{
    if (err->kind == ERROR_NONE)
        return 0;
    while (options->key != key && (options->name != NULL || options->doc != NULL))
        options++;
    if (options->key == key && options->name != NULL)
        argp_error(state, "--%s: %s", options->name, err->message);
    else
        argp_error(state, "%s", err->message);
    return EINVAL;
}

bool options_is_port(const char *argument)
{
    uint64_t port = 0;
    struct error ignored = {0};
    return units_parse_count(argument, 1, UINT16_MAX, &port, &ignored) == 0;
}

static void set_data_ports(cJSON *settings, const char *range, struct error *err)
{
    const char *dash = strchrnul(range, '-');
    char text[32];
    uint64_t first = 0;
    uint64_t last = 0;
    struct error bad = {0};
    snprintf(text, sizeof(text), "%.*s", (int)(dash - range), range);
    if (units_parse_count(text, 1, UINT16_MAX, &first, &bad) != 0 ||
        units_parse_count(*dash == '-' ? dash + 1 : text, first, UINT16_MAX, &last, &bad) != 0) {
        error_set(err, ERROR_USAGE, "'%s' is not a range of ports; write one like 20000-20100",
                  range);
        return;
    }
    snprintf(text, sizeof(text), "%" PRIu64 "-%" PRIu64, first, last);
    json_set_text(settings, "UCX_TCP_PORT_RANGE", text);
}

static void set_tls(cJSON *settings, const char *list, struct error *err)
{
    if (settings_add_list(settings, "UCX_TLS", list, err) != 0)
        return;
    for (char *letter = json_get(settings, "UCX_TLS")->valuestring; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct session_options *options = state->input;
    struct error err = {0};
    cpu_set_t cpus;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &options->key;
        options->timeout = DEFAULT_TIMEOUT;
        options->settings = cJSON_CreateObject();
        for (size_t side = 0; side < SIDE_COUNT; side++)
            options->own_settings[side] = cJSON_CreateObject();
        break;
    case TLS:
        set_tls(options->settings, arg, &err);
        break;
    case UCX:
        settings_add(options->settings, arg, &err);
        break;
    case DEVICE:
        settings_add_list(options->own_settings[SIDE_LOCAL], "UCX_NET_DEVICES", arg, &err);
        break;
    case CPU:
        cpus_parse(arg, &cpus, &err);
        options->cpus[SIDE_LOCAL] = arg;
        break;
    case DATA_PORTS:
        set_data_ports(options->own_settings[SIDE_LOCAL], arg, &err);
        break;
    case TIMEOUT:
        options->timeout_given = true;
        units_parse_duration(arg, &options->timeout, &err);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

void options_release(struct session_options *options)
{
    cJSON_Delete(options->settings);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_Delete(options->own_settings[side]);
}

static const struct argp_child children[] = {{.argp = &options_key}, {0}};

const struct argp options_end = {.options = option_list, .parser = parse, .children = children};
