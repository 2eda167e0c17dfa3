#include <string.h>

#include "cmd/options.h"
#include "src/base/units.h"

enum {
    PORT = 'p',
    BIND = KEYS_SERVER,
    PORT_FILE,
};

static const struct argp_option option_list[] = {
    {"bind", BIND, "ADDR", 0, "listen on this address (default: every one)", 0},
    {"port", PORT, "PORT", 0, "listen on this port; 0 picks a free one (default: 13370)", 0},
    {"port-file", PORT_FILE, "FILE", 0, "write the port to FILE once clients are accepted", 0},
    {0},
};

static void set_bind(struct address *address, const char *text, struct error *err)
{
    struct address given;
    if (address_parse(&given, text, err) != 0)
        return;
    memcpy(address->host, given.host, sizeof(address->host));
    if (given.port != 0)
        address->port = given.port;
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct listener_options *options = state->input;
    struct error err = {0};
    uint64_t number = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        options->address.port = DEFAULT_PORT;
        break;
    case BIND:
        set_bind(&options->address, arg, &err);
        break;
    case PORT:
        units_parse_count(arg, 0, UINT16_MAX, &number, &err);
        options->address.port = (uint16_t)number;
        break;
    case PORT_FILE:
        options->port_file = arg;
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

const struct argp options_server = {.options = option_list, .parser = parse};

void options_to_listener(struct listener_options *listener, const struct session_options *end)
{
    json_merge(end->settings, end->own_settings[SIDE_LOCAL]);
    listener->settings = end->settings;
    listener->cpus = end->cpus[SIDE_LOCAL];
    listener->key = end->key;
    listener->timeout = end->timeout;
}
