#include "src/config/placement.h"

#include <stdio.h>
#include <string.h>

#include "src/base/text.h"

/* Before this release, UCX emulates put and get with plain memcpy(3), whatever the memory. */
enum {
    FIRST_UCX_WITH_GPU_RMA = 16
};

/*
 * UCX's cache takes an address that it has not seen allocated for the host's. It sees GPU
 * allocations only through a module that needs the vendor's runtime library besides the driver.
 */
void placement_prepare(struct node *node, struct memory_choice memory)
{
    if (memory_is_gpu(memory) && node_setting(node, "UCX_MEMTYPE_CACHE") == NULL)
        node_set(node, "UCX_MEMTYPE_CACHE", "n");
}

static bool ucx_knows(const struct node *node, enum memory_type type)
{
    return json_has_text(json_get(node->capabilities, "memory_types"), memory_type_name(type));
}

static struct memory_text copy_transport(enum memory_type type)
{
    struct memory_text name;
    snprintf(name.text, sizeof(name.text), "%s_copy", gpu_runtime_name(memory_runtime(type)));
    return name;
}

static bool may_copy(const struct node *node, enum memory_type type)
{
    return ucx_knows(node, type) && node_may_use(node, copy_transport(type).text);
}

/* `--tls rc` is a choice of link. Without its copy transport, UCX would not know GPU memory at all.
 */
void placement_allow_copies(struct node *node, enum memory_type type)
{
    const char *tls = node_setting(node, "UCX_TLS");
    char more[1024];
    if (type == MEMORY_HOST || tls == NULL || tls[0] == '^' || !ucx_knows(node, type) ||
        may_copy(node, type))
        return;
    snprintf(more, sizeof(more), "%s,%s", tls, copy_transport(type).text);
    node_set(node, "UCX_TLS", more);
}

void placement_settle(struct session *session)
{
    for (size_t side = 0; side < SIDE_COUNT && !session->options->staged; side++)
        for (size_t owner = 0; owner < SIDE_COUNT; owner++)
            placement_allow_copies(&session->node[side], session->memory[owner].type);
}

bool placement_has_gpu(const struct session *session)
{
    return memory_is_gpu(session->memory[SIDE_LOCAL]) || memory_is_gpu(session->memory[SIDE_PEER]);
}

/* Why the end is staged, or NULL. */
static const char *reason_to_stage(const struct session *session, enum side side,
                                   const struct mode *mode)
{
    const struct node *node = &session->node[side];
    const enum memory_type type = session->memory[side].type;
    if (type == MEMORY_HOST)
        return NULL;
    if (session->options->staged)
        return "--staged was given; leave it out for the direct path";
    if (!ucx_knows(node, type))
        return "its UCX was built without support for it; for the direct path, build ucxtool with "
               "UCX_PREFIX set to a UCX that has it, as ucxtool-gpu(7) shows";
    if (!may_copy(node, type))
        return "UCX_TLS rules out its copy transport; allow that for the direct path";
    /* The other end works out this one's protocol, and finds none for memory that it cannot copy.
     */
    if (!may_copy(&session->node[side_other(side)], type) &&
        !(node_set_may_use(&session->set, "rdma") &&
          json_has_text(json_get(node->capabilities, "rdma_memory_types"), memory_type_name(type))))
        return "the other end's UCX has no support for it; the direct path needs that, or "
               "GPUDirect RDMA";
    if (mode->flow != FLOW_MESSAGES && !node_has_ucx(node, FIRST_UCX_WITH_GPU_RMA))
        return "its UCX cannot put or get such memory; the direct path needs UCX 1.16";
    if (mode == &mode_stream && session->options->tuned)
        return "in the stream mode UCX itself would do so, in small pieces and more slowly; "
               "tag and am have a direct path";
    return NULL;
}

/* Whether GPU data goes through host buffers in `mode`. If one end must, both do. */
static bool is_staged(const struct session *session, const struct mode *mode)
{
    return reason_to_stage(session, SIDE_LOCAL, mode) != NULL ||
           reason_to_stage(session, SIDE_PEER, mode) != NULL;
}

bool placement_is_direct(const struct session *session, const struct mode *mode)
{
    return placement_has_gpu(session) && !is_staged(session, mode);
}

void placement_order(cJSON *order, const struct session *session, enum side side,
                     const struct mode *mode)
{
    json_set_text(order, "memory", memory_format(session->memory[side]).text);
    json_set_flag(order, "staged", is_staged(session, mode));
    json_set_flag(order, "with_gpu", placement_is_direct(session, mode));
}

void placement_note(struct session *session, const struct mode *mode)
{
    const char *uuids[SIDE_COUNT];
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        const cJSON *gpu = json_get(session->replies[side][0], "gpu");
        const char *reason = reason_to_stage(session, side, mode);
        uuids[side] = json_text(gpu, "uuid");
        if (cJSON_IsObject(gpu))
            json_set_copy(session->node[side].host, "gpu", gpu);
        if (reason != NULL)
            report_warn(session->report,
                        "%s memory is staged through host buffers on %s, because %s",
                        memory_type_name(session->memory[side].type), side_name(side), reason);
    }
    if (uuids[SIDE_LOCAL][0] != '\0' && strcmp(uuids[SIDE_LOCAL], uuids[SIDE_PEER]) == 0)
        report_warn(session->report,
                    "both ends are on one GPU, %s, so no link between GPUs was measured; choose "
                    "another with --peer-mem %s:N",
                    uuids[SIDE_LOCAL], memory_type_name(session->memory[SIDE_PEER].type));
}

enum bounce placement_bounce(const struct session *session, const struct mode *mode)
{
    enum bounce all = is_staged(session, mode) ? BOUNCE_YES : BOUNCE_UNSEEN;
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        for (size_t pair = 0; pair < session->pairs; pair++) {
            const uint64_t told = json_count(session->replies[side][pair], "bounce");
            all = bounce_merge(all, told <= BOUNCE_YES ? (enum bounce)told : BOUNCE_UNKNOWN);
        }
    }
    return all;
}

void placement_describe(cJSON *row, const struct session *session, const struct mode *mode,
                        enum bounce bounce)
{
    /* Managed pages may be in the host's memory at any moment. */
    const bool managed = session->memory[SIDE_LOCAL].type == MEMORY_CUDA_MANAGED ||
                         session->memory[SIDE_PEER].type == MEMORY_CUDA_MANAGED;
    json_set_flag(row, "staged", is_staged(session, mode));
    if (placement_has_gpu(session) && (bounce == BOUNCE_YES || (bounce == BOUNCE_NO && !managed)))
        json_set_flag(row, "gpu_direct", bounce == BOUNCE_NO);
    else
        json_set_copy(row, "gpu_direct", NULL);
}
