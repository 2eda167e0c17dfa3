#include "lib/ucx/outbox.h"

#include <stdlib.h>
#include <string.h>

#define MOST_IN_FLIGHT ((size_t)4 << 20)

bool outbox_has_room(const struct outbox *outbox)
{
    return outbox->posted - outbox->completed < OUTBOX_SLOTS &&
           outbox->bytes_in_flight < MOST_IN_FLIGHT;
}

static ucs_status_ptr_t post(const struct outbox *outbox, const void *data, size_t length)
{
    static const ucp_request_param_t plain;
    /* With this flag, the peer's handler learns which endpoint to answer. */
    static const ucp_request_param_t with_reply = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
                                                   .flags = UCP_AM_SEND_FLAG_REPLY};
    if (outbox->operation == ROUTE_TAG)
        return endpoint_tag_send(outbox->endpoint, data, length, outbox->tag, &plain);
    if (outbox->operation == ROUTE_STREAM)
        return endpoint_stream_send(outbox->endpoint, data, length, &plain);
    return endpoint_am_send(outbox->endpoint, outbox->am_id, outbox->am_header.bytes,
                            outbox->am_header.length, data, length, &with_reply);
}

int outbox_send(struct outbox *outbox, const void *data, size_t length, struct error *err)
{
    void *copy = malloc(length);
    if (copy == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for a message of %zu bytes", length);
    memcpy(copy, data, length);
    outbox->slots[outbox->posted++ % OUTBOX_SLOTS] =
        (struct outgoing){copy, post(outbox, copy, length), length};
    outbox->bytes_in_flight += length;
    return 0;
}

bool outbox_collect(struct outbox *outbox)
{
    const uint64_t before = outbox->completed;
    for (; !outbox_is_empty(outbox); outbox->completed++) {
        const struct outgoing *oldest = &outbox->slots[outbox->completed % OUTBOX_SLOTS];
        const bool has_request = UCS_PTR_IS_PTR(oldest->request);
        const ucs_status_t status = has_request ? ucp_request_check_status(oldest->request)
                                                : UCS_PTR_STATUS(oldest->request);
        if (status == UCS_INPROGRESS)
            break;
        if (has_request)
            ucp_request_free(oldest->request);
        if (status != UCS_OK) {
            outbox->has_lost = true;
            worker_fail(outbox->endpoint->worker, status);
        }
        outbox->bytes_in_flight -= oldest->length;
        free(oldest->data);
    }
    return outbox->completed != before;
}
