/* The orders of the runner of `cat`. */
#include "src/cluster/orders.h"
#include "src/cluster/tcp_sockets.h"
#include "src/transfer/forward.h"
#include "src/transfer/runners.h"

static struct cat_connection own_connection;

static int handle_open(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    runner->state = RUNNER_PREPARED;
    runner_allow_time(runner, 0);
    if (cat_connection_open(&own_connection, runner->shm, &order->cat_open, err) != 0)
        return -1;
    runner->reply = MSG_ENCODE(MSG_CAT_OPENED, .cat_opened = {own_connection.address.port});
    return 0;
}

static int handle_connect(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    const struct cat_connection *cat = &own_connection;
    char address[ADDRESS_TEXT_SIZE];
    cJSON *transports = NULL;
    runner->state = RUNNER_CONNECTED;
    if (cat_connection_establish(&own_connection, err) != 0 ||
        tcp_sockets_close_ports(&runner->shm->job, err) != 0)
        return -1;
    runner->reply =
        MSG_ENCODE(MSG_CAT_CONNECTED,
                   .cat_connected = {runner_describe_route(runner, &cat->route, &transports),
                                     address_format(&cat->address, address),
                                     (uint64_t)cat->connect_ns, cat->hello});
    cJSON_Delete(transports);
    return 0;
}

static int handle_move(void *role, const struct message *order, struct error *err)
{
    (void)order;
    struct runner *runner = role;
    struct cat_connection *cat = &own_connection;
    const struct inbox *inbox = &cat->inbox;
    struct msg_cat_moved totals = {0};
    uint64_t tag = 0;
    runner->state = RUNNER_MOVED;
    if (!cat->options.probes && forward_run(cat, &totals, err) != 0)
        return -1;
    endpoint_close(&cat->endpoint);
    totals.hello = ucxx_read_hello(inbox->greeting, inbox->greeting_length, &tag);
    runner->reply = MSG_ENCODE(MSG_CAT_MOVED, .cat_moved = totals);
    return 0;
}

static const struct msg_handler cat_orders[] = {
    {MSG_CAT_OPEN, RUNNER_NEW, handle_open},
    {MSG_CAT_CONNECT, RUNNER_PREPARED, handle_connect},
    {MSG_CAT_MOVE, RUNNER_CONNECTED, handle_move},
    {0},
};

static void close_runner(const struct runner *runner)
{
    (void)runner;
    cat_connection_close(&own_connection);
}

void cat_runner_start(struct runner *runner)
{
    runner->orders = cat_orders;
    runner->close = close_runner;
}
