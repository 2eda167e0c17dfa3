#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/status.h"
#include "src/base/signals.h"
#include "src/base/units.h"
#include "src/listen/listener.h"
#include "src/measure/turns.h"

enum {
    QUIET = 'q',
    ONCE = KEYS_COMMAND,
    MAX_CLIENTS,
    JSON,
    LABEL,
    DIRECTORY,
    READ_ONLY,
    REQUIRE_ENCRYPTION,
    REGION,
    HANDLER,
    HANDLER_TIMEOUT,
};

static const struct argp_option option_list[] = {
    {"once", ONCE, NULL, 0, "exit after one client", 1},
    {"max-clients", MAX_CLIENTS, "N", 0, "refuse clients beyond N at a time (default: 64)", 0},
    {"json", JSON, NULL, 0, "print the reports as JSON, as is the default", 0},
    {"label", LABEL, "TEXT", 0, "put this name in every report", 0},
    {"quiet", QUIET, NULL, 0, "leave out the reports on stdout", 0},
    {NULL, 0, NULL, 0, "For transfers:", 2},
    {"dir", DIRECTORY, "DIR", 0, "let send and put write under DIR, and get read from it", 0},
    {"read-only", READ_ONLY, NULL, 0, "allow only get under DIR", 0},
    {"require-encryption", REQUIRE_ENCRYPTION, NULL, 0, "refuse transfers in clear text", 0},
    {"region", REGION, "NAME=SIZE[:MEM]", 0, "hold memory for put and get; may be repeated", 0},
    {"handler", HANDLER, "NAME=COMMAND", 0, "run COMMAND for each message of am; may be repeated",
     0},
    {"handler-timeout", HANDLER_TIMEOUT, "DURATION", 0,
     "kill a handler that takes longer for one message (default: 1m)", 0},
    {0},
};

struct arguments {
    struct listener_options listener;
    struct session_options end;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct listener_options *options = &arguments->listener;
    struct error err = {0};
    uint64_t number = 0;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = options;
        state->child_inputs[1] = &arguments->end;
        break;
    case ARGP_KEY_ARG:
        error_set(&err, ERROR_USAGE, "it takes no arguments; write %s %s",
                  options_is_port(arg) ? "-p" : "--bind ADDRESS or --dir", arg);
        break;
    case DIRECTORY:
        options->service->directory = arg;
        break;
    case READ_ONLY:
        options->service->read_only = true;
        break;
    case REQUIRE_ENCRYPTION:
        options->service->encryption = ENCRYPTION_REQUIRED;
        break;
    case REGION:
        service_add_region(options->service, arg, &err);
        break;
    case HANDLER:
        service_add_handler(options->service, arg, &err);
        break;
    case HANDLER_TIMEOUT:
        units_parse_duration(arg, &options->service->handler_timeout, &err);
        break;
    case ARGP_KEY_END:
        if (options->service->read_only && options->service->directory == NULL)
            error_set(&err, ERROR_USAGE, "--read-only needs --dir");
        if (options->service->encryption == ENCRYPTION_REQUIRED && arguments->end.key.no_auth)
            error_set(&err, ERROR_USAGE,
                      "--require-encryption needs a key, so it cannot go with --no-auth");
        break;
    case ONCE:
        options->once = true;
        break;
    case MAX_CLIENTS:
        units_parse_count(arg, 1, LISTENER_MAX_CLIENTS, &number, &err);
        options->max_clients = number;
        break;
    case LABEL:
        options->label = arg;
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
        {&options_server, 0, NULL, 1},
        {&options_end, 0, "This end; a client's own choices override the UCX settings:", 3},
        {0},
    };
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .doc =
            "Serve bench, tune, info, send, am, put and get, and print one JSON report a line for "
            "each client. The client decides what is measured.",
        .children = children,
    };
    struct service service = {.handler_timeout = DEFAULT_HANDLER_TIMEOUT};
    struct arguments arguments = {
        .listener = {.service = &service, .max_clients = DEFAULT_MAX_CLIENTS}};
    struct listener_options *options = &arguments.listener;
    struct error err = {0};
    options_parse(&argp, argc, argv, &arguments);

    options_to_listener(options, &arguments.end);
    signals_catch();
    listener_run(options, &err);
    if (err.cause == CAUSE_PORT_TAKEN)
        turns_report_taken_port();
    options_release(&arguments.end);
    return status_of(&err);
}
