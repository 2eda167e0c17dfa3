#include "src/transfer/cat.h"

#include <stdio.h>
#include <string.h>

#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "lib/clock.h"
#include "lib/ucx/inbox.h"
#include "src/base/units.h"

#define PROBE_TIMEOUT (5 * NS_PER_S)

enum {
    LISTEN = 'l',
    MODE = 'm',
    PORT = 'p',
    DIALECT = KEYS_COMMAND,
    PROBE,
    TAG,
    AM_ID,
    MESSAGE_SIZE,
    LINES,
    REPLIES,
    BIND,
    PORT_FILE,
    KEY_FILE,
    NO_AUTH,
};

struct arguments {
    struct cat_options cat;
    struct address host, bind;
    uint64_t port;
    bool has_port, has_am_id;
    struct output output;
};

static const struct argp_option option_list[] = {
    {"probe", PROBE, NULL, 0, "only connect, and report the time, the dialect and the transports",
     0},
    {"mode", MODE, "stream|tag|am", 0, "the kind of messages (default: stream, or tag for ucxx)",
     0},
    {"dialect", DIALECT, "raw|ucxx", 0, "ucxx is for UCXX, hip-ucxx and ucx-py (default: raw)", 0},
    {"replies", REPLIES, "N", 0, "end once N messages have come back", 0},
    {NULL, 0, NULL, 0, "Messages:", 1},
    {"lines", LINES, NULL, 0, "send each line as a message", 0},
    {"message-size", MESSAGE_SIZE, "SIZE", 0, "send messages of SIZE (default: each read is one)",
     0},
    {"tag", TAG, "N[/MASK]", 0, "the tag to send and to receive (default: send 0, receive any)", 0},
    {"am-id", AM_ID, "N", 0, "the id of active messages (default: 0)", 0},
    {NULL, 0, NULL, 0, "Listening:", 2},
    {"listen", LISTEN, NULL, 0, "wait for one client", 0},
    {"port", PORT, "PORT", 0, "the port; with --listen, 0 picks a free one", 0},
    {"bind", BIND, "ADDR", 0, "listen on this address (default: 127.0.0.1)", 0},
    {"port-file", PORT_FILE, "FILE", 0, "write the port to FILE once clients are accepted", 0},
    /* cat knows these two only so that it can refuse them with advice. */
    {"key-file", KEY_FILE, "FILE", OPTION_HIDDEN, NULL, 0},
    {"no-auth", NO_AUTH, NULL, OPTION_HIDDEN, NULL, 0},
    {0},
};

static void check_messages(struct arguments *arguments, struct error *err)
{
    struct cat_options *cat = &arguments->cat;
    const struct msg_cat_open *order = &cat->order;
    if (cat->mode == NULL)
        cat->mode = order->speaks_ucxx || order->probes ? &mode_tag : &mode_stream;
    if (order->speaks_ucxx && cat->mode == &mode_stream)
        error_set(err, ERROR_USAGE,
                  "UCXX uses the stream only for its hello; give -m tag or -m am");
    if (order->speaks_ucxx && order->has_tag && order->tag_mask != UINT64_MAX)
        error_set(err, ERROR_USAGE,
                  "UCXX hashes its tags, so with --dialect ucxx a tag has no mask");
    if (order->has_tag && cat->mode != &mode_tag)
        error_set(err, ERROR_USAGE, "--tag needs -m tag");
    if (arguments->has_am_id && cat->mode != &mode_am)
        error_set(err, ERROR_USAGE, "--am-id needs -m am");
    if (order->by_line && order->message_size > 0)
        error_set(err, ERROR_USAGE, "--lines and --message-size cannot be given together");
}

static void choose_address(struct arguments *arguments, struct error *err)
{
    struct cat_options *cat = &arguments->cat;
    struct address *address = &cat->session.address;
    const bool listens = cat->order.listens;
    *address = listens ? arguments->bind : arguments->host;
    if (listens == (arguments->host.host[0] != '\0'))
        error_set(err, ERROR_USAGE, "give either HOST:PORT or --listen%s",
                  listens ? "; to listen on an address, give it to --bind" : "");
    if (listens && cat->order.probes)
        error_set(err, ERROR_USAGE, "--probe needs a HOST:PORT, and cannot listen");
    if (!listens && (arguments->bind.host[0] != '\0' || cat->port_file != NULL))
        error_set(err, ERROR_USAGE, "--bind and --port-file need --listen");
    if (arguments->has_port && address->port != 0 && address->port != arguments->port)
        error_set(err, ERROR_USAGE, "two different ports were given");
    if (arguments->has_port)
        address->port = (uint16_t)arguments->port;
    if (address->port == 0 && !(listens && arguments->has_port))
        error_set(err, ERROR_USAGE, "other programs have no usual port, so give %s",
                  listens ? "-p PORT" : "HOST:PORT");
    if (address->host[0] == '\0')
        snprintf(address->host, sizeof(address->host), "127.0.0.1");
}

static void set_port(struct arguments *arguments, const char *text, struct error *err)
{
    arguments->has_port = units_parse_count(text, 0, UINT16_MAX, &arguments->port, err) == 0;
}

/* As for netcat, the port may be an argument of its own. Dask writes ucx:// before an address. */
static void add_argument(struct arguments *arguments, const char *text, struct error *err)
{
    const char *scheme_end = strstr(text, "://");
    if (options_is_port(text) && !arguments->has_port)
        set_port(arguments, text, err);
    else if (arguments->host.host[0] != '\0')
        error_set(err, ERROR_USAGE, "only one HOST can be given, and '%s' is a second", text);
    else
        address_parse(&arguments->host, scheme_end == NULL ? text : scheme_end + strlen("://"),
                      err);
}

static void parse_message_option(int key, const char *arg, struct arguments *arguments,
                                 struct error *err)
{
    struct msg_cat_open *order = &arguments->cat.order;
    if (key == MODE) {
        const struct mode *mode = arguments->cat.mode = mode_named(arg);
        if (mode == NULL || mode->flow != FLOW_MESSAGES)
            error_set(err, ERROR_USAGE, "'%s' is not stream, tag or am", arg);
    } else if (key == DIALECT) {
        order->speaks_ucxx = strcasecmp(arg, "ucxx") == 0;
        if (!order->speaks_ucxx && strcasecmp(arg, "raw") != 0)
            error_set(err, ERROR_USAGE, "'%s' is neither raw nor ucxx", arg);
    } else if (key == TAG) {
        order->has_tag = units_parse_masked(arg, &order->tag, &order->tag_mask, err) == 0;
    } else if (key == AM_ID) {
        arguments->has_am_id = units_parse_count(arg, 0, UINT16_MAX, &order->am_id, err) == 0;
    } else if (key == REPLIES) {
        order->has_replies = units_parse_count(arg, 0, UINT32_MAX, &order->replies, err) == 0;
    } else if (units_parse_size(arg, &order->message_size, err) == 0 &&
               (order->message_size == 0 || order->message_size > INBOX_LARGEST_MESSAGE)) {
        error_set(err, ERROR_USAGE, "'%s' is not from 1 byte to %s", arg,
                  units_size(INBOX_LARGEST_MESSAGE).text);
    }
}

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct msg_cat_open *order = &arguments->cat.order;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &arguments->cat.session;
        state->child_inputs[1] = &arguments->output;
        break;
    case ARGP_KEY_ARG:
        add_argument(arguments, arg, &err);
        break;
    case LISTEN:
        order->listens = true;
        break;
    case PROBE:
        order->probes = true;
        break;
    case LINES:
        order->by_line = true;
        break;
    case MODE:
    case DIALECT:
    case TAG:
    case AM_ID:
    case REPLIES:
    case MESSAGE_SIZE:
        parse_message_option(key, arg, arguments, &err);
        break;
    case PORT:
        set_port(arguments, arg, &err);
        break;
    case BIND:
        address_parse(&arguments->bind, arg, &err);
        break;
    case PORT_FILE:
        arguments->cat.port_file = arg;
        break;
    case KEY_FILE:
    case NO_AUTH:
        error_set(&err, ERROR_USAGE, "cat has no key; for that, use 'ucxtool stream'");
        break;
    case ARGP_KEY_END:
        choose_address(arguments, &err);
        check_messages(arguments, &err);
        output_refuse_overwrite(&arguments->output, state, order->probes ? NULL : "-",
                                "/dev/stdin");
        output_refuse_overwrite(&arguments->output, state, order->probes ? NULL : "-",
                                "/dev/stdout");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

int cmd_cat(int argc, char **argv)
{
    /* This is options_end without the key's options. Its parser needs a child, even if empty. */
    static const struct argp empty;
    static const struct argp_child no_key[] = {{.argp = &empty}, {0}};
    const struct argp connection = {options_end.options, options_end.parser, .children = no_key};
    const struct argp_child children[] = {
        {&connection, 0, "Connection:", 3}, {&options_output, 0, "Output:", 4}, {0}};
    const struct argp argp = {option_list, parse, "HOST:PORT\n--listen -p PORT",
                              "Join stdin and stdout to another program that uses UCX, as netcat "
                              "does for TCP. Nothing is authenticated or checked.",
                              .children = children};
    struct arguments arguments = {0};
    struct cat_options *cat = &arguments.cat;
    struct error err = {0};
    options_parse(&argp, argc, argv, &arguments);

    if (cat->order.probes && !cat->session.timeout_given)
        cat->session.timeout = PROBE_TIMEOUT;
    cat->quiet = arguments.output.quiet;
    arguments.output.has_payload = !cat->order.probes;
    if (output_begin(&arguments.output, "cat", &err) == 0)
        cat_run(cat, &arguments.output.report, &err);
    options_release(&cat->session);
    return output_end(&arguments.output, &err);
}
