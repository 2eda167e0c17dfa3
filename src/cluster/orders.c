#include "src/cluster/orders.h"

#include <string.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/cluster/encryption.h"
#include "src/cluster/tcp_sockets.h"
#include "src/host/capabilities.h"
#include "src/host/gpus.h"
#include "src/host/transport.h"

void runner_allow_time(const struct runner *runner, size_t bytes)
{
    /* A GPU's driver can take many seconds to start. */
    const bool has_gpu = access("/dev/nvidiactl", F_OK) == 0 || access("/dev/kfd", F_OK) == 0;
    const int64_t base_ns = (has_gpu ? 30 : 2) * NS_PER_S;
    const int64_t ns_per_byte = 4;
    runner->shm->busy_until = clock_ns() + base_ns + (int64_t)bytes * ns_per_byte;
}

/* In a transfer, only the first runner describes the capabilities. */
int handle_describe(void *role, const struct message *order, struct error *err)
{
    struct runner *runner = role;
    runner->state = RUNNER_DESCRIBED;
    runner->reply = MSG_ENCODE(MSG_CAPABILITIES);
    runner_allow_time(runner, 0);
    if (runner->shm->index == 0 && capabilities_describe(runner->reply, err) != 0)
        return -1;
    if (runner->shm->index == 0 && runner->shm->job.role != ROLE_NONE &&
        runner->shm->job.role != ROLE_CAT)
        encryption_describe(runner->reply);
    if (order->describe.lists_gpus)
        gpus_list(runner->reply);
    return 0;
}

int handle_take_turns(void *role, const struct message *order, struct error *err)
{
    (void)err;
    struct runner *runner = role;
    runner->takes_turns = true;
    runner->worker->owns_cpu = order->take_turns.owns_cpu;
    return 0;
}

static char *to_hex(struct blob blob)
{
    char *hex = xmalloc(2 * blob.length + 1);
    text_to_hex(hex, blob.bytes, blob.length);
    return hex;
}

int runner_reply_opened(struct runner *runner, const struct worker *worker,
                        const struct buffer *exposed, const struct memory *memory,
                        struct error *err)
{
    char *address = to_hex(worker->address);
    char *key = exposed == NULL ? NULL : to_hex(exposed->key);
    runner->state = RUNNER_OPEN;
    runner->reply = MSG_ENCODE(
        MSG_OPENED, .opened.address = {.worker = address,
                                       .address = exposed == NULL ? 0 : (uintptr_t)exposed->data,
                                       .has_address = exposed != NULL,
                                       .key = key});
    free(address);
    free(key);
    return gpus_describe(runner->reply, memory, err);
}

/* UCX names the tcp device whose address it offers, but the kernel's routes choose the real one. */
struct msg_route runner_describe_route(const struct runner *runner, const struct route *route,
                                       cJSON **transports)
{
    cJSON *used = NULL;
    *transports = cJSON_CreateArray();
    for (size_t i = 0; i < route->count; i++) {
        const char *name = route->names[i];
        const char *device = transport_tcp_device(name);
        char corrected[ROUTE_NAME_SIZE];
        if (device != NULL && used == NULL)
            used = tcp_sockets_interfaces(&runner->shm->job);
        if (device != NULL && used->child != NULL && !json_has_text(used, device)) {
            snprintf(corrected, sizeof(corrected), "tcp/%s", json_as_text(used->child));
            name = corrected;
        }
        json_push_unique(*transports, name);
    }
    cJSON_Delete(used);
    return (struct msg_route){*transports, route->bounce, route->protocol.name,
                              route->protocol.detail};
}

void runner_reply_verified(struct runner *runner, const struct route *route)
{
    cJSON *transports = NULL;
    runner->reply = MSG_ENCODE(MSG_VERIFIED,
                               .verified.route = runner_describe_route(runner, route, &transports));
    cJSON_Delete(transports);
}

struct blob runner_read_blob(const char *hex)
{
    struct blob blob = {.length = strlen(or_empty(hex)) / 2};
    blob.bytes = xmalloc(blob.length + 1);
    if (!text_from_hex(blob.bytes, blob.length, or_empty(hex)))
        blob.length = 0;
    return blob;
}

int runner_read_worker(struct blob *worker, const char *hex, struct error *err)
{
    *worker = runner_read_blob(hex);
    return worker->length == 0 ? fail(err, ERROR_PEER, THE_PEER "'s UCX address is not valid") : 0;
}
