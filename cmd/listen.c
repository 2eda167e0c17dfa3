#include <stdio.h>
#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/status.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/serve/listener.h"

enum {
    PORT = 'p',
    QUIET = 'q',
    BIND = KEYS_COMMAND,
    PORT_FILE,
    ONCE,
    MAX_CLIENTS,
    JSON,
};

static const struct argp_option option_list[] = {
    {"bind", BIND, "ADDR", 0, "listen on this address (default: every one)", 1},
    {"port", PORT, "PORT", 0, "listen on this port; 0 picks a free one (default: 13370)", 0},
    {"port-file", PORT_FILE, "FILE", 0, "write the port to FILE once clients are accepted", 0},
    {"once", ONCE, NULL, 0, "exit after one client", 0},
    {"max-clients", MAX_CLIENTS, "N", 0, "refuse clients beyond N at a time (default: 64)", 0},
    {"json", JSON, NULL, 0, "print the reports as JSON, as is the default", 0},
    {"quiet", QUIET, NULL, 0, "leave out the reports on stdout", 0},
    {0},
};

struct arguments {
    struct listener_options listener;
    struct session_options end;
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
    struct arguments *arguments = state->input;
    struct listener_options *options = &arguments->listener;
    struct error err = {0};
    uint64_t number = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->end;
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
    case ONCE:
        options->once = true;
        break;
    case MAX_CLIENTS:
        units_parse_count(arg, 1, LISTENER_MAX_CLIENTS, &number, &err);
        options->max_clients = number;
        break;
    case QUIET:
        options->quiet = true;
        break;
    case JSON:
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

int cmd_listen(int argc, char **argv)
{
    static const struct argp_child children[] = {
        {&options_end, 0, "This end; a client's own choices override the UCX settings:", 2},
        {0},
    };
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .doc = "Serve 'ucxtool bench HOST' and 'ucxtool info HOST', and print one JSON report a "
               "line for each client. The client decides what is measured.",
        .children = children,
    };
    struct arguments arguments = {
        .listener = {.address.port = DEFAULT_PORT, .max_clients = DEFAULT_MAX_CLIENTS}};
    struct listener_options *options = &arguments.listener;
    struct error err = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    json_merge(arguments.end.settings, arguments.end.own_settings[SIDE_LOCAL]);
    options->settings = arguments.end.settings;
    options->cpus = arguments.end.cpus[SIDE_LOCAL];
    options->key = arguments.end.key;
    options->timeout = arguments.end.timeout;
    signals_catch();
    listener_run(options, &err);
    options_release(&arguments.end);
    return status_of(&err);
}
