/* The command cat, whose operands are those of netcat. */
#include <string.h>

#include "cmd/options.h"
#include "lib/clock.h"
#include "src/base/units.h"

#define PROBE_TIMEOUT (5 * NS_PER_S)

/* As for netcat, the port may be an operand of its own. Dask writes ucx:// before an address. */
static void take_cat_operand(struct arguments *arguments, const char *text, struct error *err)
{
    struct address *host = &arguments->session.address;
    const char *scheme_end = strstr(text, "://");
    if (options_is_port(text) && !arguments->has_cat_port) {
        arguments->has_cat_port = true;
        units_parse_count(text, 0, UINT16_MAX, &arguments->cat_port, err);
    } else if (host->host[0] != '\0') {
        error_set(err, ERROR_USAGE, "only one HOST can be given, and '%s' is a second", text);
    } else {
        address_parse(host, scheme_end == NULL ? text : scheme_end + strlen("://"), err);
    }
}

static void choose_cat_address(struct arguments *arguments, struct error *err)
{
    struct address *address = &arguments->session.address;
    const bool listens = arguments->listens;
    const bool has_port = arguments->has_cat_port;
    if (listens == (address->host[0] != '\0'))
        error_set(err, ERROR_USAGE, "give either HOST:PORT or --listen%s",
                  listens ? "; to listen on an address, give it to --bind" : "");
    if (listens && arguments->cat.order.probes)
        error_set(err, ERROR_USAGE, "--probe needs a HOST:PORT, and cannot listen");
    if (listens)
        *address = arguments->cat_bind;
    else if (arguments->cat_bind.host[0] != '\0' || arguments->listener.port_file != NULL)
        error_set(err, ERROR_USAGE, "--bind and --port-file need --listen");
    if (has_port && address->port != 0 && address->port != arguments->cat_port)
        error_set(err, ERROR_USAGE, "two different ports were given");
    if (has_port)
        address->port = (uint16_t)arguments->cat_port;
    if (address->port == 0 && !(listens && has_port))
        error_set(err, ERROR_USAGE, "other programs have no usual port, so give %s",
                  listens ? "-p PORT" : "HOST:PORT");
    if (address->host[0] == '\0')
        snprintf(address->host, sizeof(address->host), "127.0.0.1");
}

static void check_cat_messages(struct arguments *arguments, struct error *err)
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

static void check_cat(struct arguments *arguments, struct error *err)
{
    struct cat_options *cat = &arguments->cat;
    for (size_t i = 0; i < arguments->operand_count; i++)
        take_cat_operand(arguments, arguments->operands[i], err);
    choose_cat_address(arguments, err);
    check_cat_messages(arguments, err);
    if (!cat->order.probes)
        output_carry_stdio(&arguments->output, err);
    else if (!arguments->session.timeout_given)
        arguments->session.timeout = PROBE_TIMEOUT;
    cat->session = arguments->session;
    cat->order.listens = arguments->listens;
    cat->port_file = arguments->listener.port_file;
    cat->quiet = arguments->output.quiet;
}

static int run_cat(struct arguments *arguments)
{
    struct error err = {0};
    if (output_begin(&arguments->output, "cat", &err) == 0)
        cat_run(&arguments->cat, &arguments->output.report, &err);
    return output_end(&arguments->output, &err);
}

const struct subcommand command_cat = {
    .name = "cat",
    .bit = FOR_CAT,
    .summary = "talk to, or probe, another program that uses UCX",
    .operands = "HOST:PORT\n--listen -p PORT",
    .description = "Join stdin and stdout to another program that uses UCX, as netcat does for "
                   "TCP. Nothing is authenticated or checked.",
    .examples = "  ucxtool cat --probe node2:8786                # does UCX connect there?\n"
                "  echo hi | ucxtool cat node2:5000 --replies 1  # one message each way\n"
                "  ucxtool cat --listen -p 5000 -m tag >out      # be the server\n",
    .check = check_cat,
    .run = run_cat,
};
