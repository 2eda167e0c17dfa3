#include "lib/ucx/request.h"

static void on_done(void *request, ucs_status_t status, void *context)
{
    struct requests *group = context;
    if (unlikely(status != UCS_OK))
        worker_fail(group->worker, status);
    requests_count(group, -1);
    ucp_request_free(request);
}

static void on_tag(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                   void *context)
{
    (void)info;
    on_done(request, status, context);
}

static void on_data(void *request, ucs_status_t status, size_t length, void *context)
{
    (void)length;
    on_done(request, status, context);
}

ucp_request_param_t requests_params(struct requests *group, enum request_kind kind)
{
    ucp_request_param_t params = {
        .op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA,
        .user_data = group,
    };
    switch (kind) {
    case REQUEST_SEND:
        params.cb.send = on_done;
        break;
    case REQUEST_TAG_RECV:
        params.cb.recv = on_tag;
        break;
    case REQUEST_STREAM_RECV:
        params.cb.recv_stream = on_data;
        params.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
        params.flags = UCP_STREAM_RECV_FLAG_WAITALL;
        break;
    case REQUEST_AM_RECV:
        params.cb.recv_am = on_data;
        break;
    }
    return params;
}

int request_await(struct worker *worker, ucs_status_ptr_t posted)
{
    ucs_status_t status = UCS_PTR_STATUS(posted);
    if (UCS_PTR_IS_PTR(posted)) {
        uint32_t idle = 0;
        while ((status = ucp_request_check_status(posted)) == UCS_INPROGRESS &&
               worker_step(worker, &idle, true) == 0)
            continue;
    }
    return status == UCS_OK ? 0 : worker_fail(worker, status);
}

int request_finish(struct worker *worker, ucs_status_ptr_t posted)
{
    const int result = request_await(worker, posted);
    if (UCS_PTR_IS_PTR(posted))
        ucp_request_free(posted);
    return result;
}
