#include "lib/mode/verify.h"

ucs_status_ptr_t verify_trace(struct rig *rig, const struct verify_hooks *hooks)
{
    /* UCX describes only an operation that has a request. */
    ucp_request_param_t params = rig->send_params;
    params.op_attr_mask &= ~(uint32_t)UCP_OP_ATTR_FIELD_CALLBACK;
    params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    /* With that flag and no datatype, UCX 1.22 takes a stream send to be empty. */
    if ((params.op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) == 0)
        params.datatype = ucp_dt_make_contig(1);
    params.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE;
    return hooks->start(rig, 0, &params);
}

int verify_finish(struct rig *rig, const struct verify_hooks *hooks, ucs_status_ptr_t traced,
                  struct route *route)
{
    const struct route_query query = {
        .operation = hooks->operation,
        .length = rig->row.size,
        .remote_domains = rig->remote.domains,
        .with_gpu = rig->with_gpu,
    };
    if (request_await(&rig->worker, traced) != 0)
        return -1;
    route_describe(route, &rig->endpoint, traced, &query);
    return request_finish(&rig->worker, traced);
}

static int move_window(struct rig *rig, const struct verify_hooks *hooks, size_t length,
                       struct route *route)
{
    const size_t size = rig->row.size;
    if (hooks->expect != NULL && rig_starts(rig, SIDE_PEER))
        for (size_t offset = 0; offset < length; offset += size)
            if (hooks->expect(rig, offset) != 0)
                return -1;
    if (rig_sync(rig) != 0)
        return -1;

    if (rig_starts(rig, SIDE_LOCAL)) {
        ucs_status_ptr_t first = verify_trace(rig, hooks);
        for (size_t offset = size; offset < length; offset += size)
            requests_add(&rig->sends, hooks->start(rig, offset, &rig->send_params));
        if (verify_finish(rig, hooks, first, route) != 0 || requests_wait(&rig->sends, 0) != 0 ||
            endpoint_flush(&rig->endpoint) != 0)
            return -1;
    }
    return requests_wait(&rig->receives, 0) != 0 ? -1 : rig_sync(rig);
}

int verify_payload(struct rig *rig, const struct verify_hooks *hooks, struct route *route,
                   struct error *err)
{
    const size_t size = rig->row.size;
    const size_t length = size * rig_verified_messages(rig);
    const bool delivered = rig->started + rig->peer_started > 0;
    if (delivered && rig_check(rig, hooks->marked, size - hooks->marked, false, err) != 0)
        return -1;
    if (rig_load(rig, length, true, err) != 0 || move_window(rig, hooks, length, route) != 0)
        return -1;
    return rig_check(rig, 0, length, true, err);
}
