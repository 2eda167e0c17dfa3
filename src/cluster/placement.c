#include "src/cluster/placement.h"

#include <stdio.h>

#include "src/base/text.h"

/* Before this release, UCX emulates put and get with plain memcpy(3), whatever the memory. */
enum {
    FIRST_UCX_WITH_GPU_RMA = 16
};

/*
 * UCX's memory type cache treats an address as host memory unless it saw the allocation. It sees
 * GPU allocations only through a module that needs the vendor's runtime library as well as the
 * driver.
 */
void placement_prepare(struct node *node)
{
    if (memory_is_gpu(node->memory) && node_setting(node, "UCX_MEMTYPE_CACHE") == NULL)
        node_set(node, "UCX_MEMTYPE_CACHE", "n");
}

static bool ucx_knows(const struct node *node, enum memory_type type)
{
    return texts_have(&node->capabilities.memory_types, memory_type_name(type));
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

/*
 * `--tls rc` is meant to choose the link. UCX also needs the copy transport to recognise GPU
 * memory, and gdr_copy, where it has that, to copy small messages quickly.
 */
void placement_allow_copies(struct node *node, enum memory_type type)
{
    const char *tls = node_setting(node, "UCX_TLS");
    char more[1024];
    if (type == MEMORY_HOST || tls == NULL || tls[0] == '^' || !ucx_knows(node, type) ||
        may_copy(node, type))
        return;
    snprintf(more, sizeof(more), "%s,%s", tls, copy_transport(type).text);
    FOR_EACH (transport, &node->capabilities.transports)
        if (memory_runtime(type) == GPU_CUDA && text_is(transport->name, "gdr_copy") &&
            !text_list_has(more, "gdr_copy"))
            text_append(more, sizeof(more), ",gdr_copy");
    node_set(node, "UCX_TLS", more);
}

void placement_settle(const struct node_set *set)
{
    for (size_t side = 0; side < SIDE_COUNT && !set->options->staged; side++)
        for (size_t owner = 0; owner < SIDE_COUNT; owner++)
            placement_allow_copies(&set->nodes[side], set->nodes[owner].memory.type);
}

bool placement_has_gpu(const struct node_set *set)
{
    return memory_is_gpu(set->nodes[SIDE_LOCAL].memory) ||
           memory_is_gpu(set->nodes[SIDE_PEER].memory);
}

/* Returns the reason why this end must use the staged path, or NULL. */
static const char *reason_to_stage(const struct node_set *set, enum side side,
                                   const struct mode *mode)
{
    const struct node *node = &set->nodes[side];
    const enum memory_type type = set->nodes[side].memory.type;
    const struct node *other = &set->nodes[side_other(side)];
    const bool has_gpu_rdma =
        node_set_may_use(set, "rdma") &&
        texts_have(&node->capabilities.rdma_memory_types, memory_type_name(type));
    if (type == MEMORY_HOST)
        return NULL;
    if (set->options->staged)
        return "--staged was given; leave it out for the direct path";
    if (set->nodes[SIDE_PEER].link.cipher != NULL)
        return "it is encrypted, which the CPU does; for the direct path, give --no-encrypt";
    if (!ucx_knows(node, type) && capabilities_module_fault(&node->capabilities, type) != NULL)
        return "its UCX could not load its module for that memory; 'ucxtool info' there says why";
    if (!ucx_knows(node, type))
        return "its UCX was built without support for it; for the direct path, build ucxtool with "
               "UCX_PREFIX set to a UCX that has it, as ucxtool-gpu(7) shows";
    if (!may_copy(node, type))
        return "UCX_TLS rules out its copy transport; allow that for the direct path";
    /*
     * The other end's UCX also computes the protocol for this end. It finds no protocol for a
     * memory type that it cannot copy.
     */
    if (!may_copy(other, type) && !has_gpu_rdma)
        return "the other end's UCX has no support for it; the direct path needs that, or "
               "GPUDirect RDMA";
    if (mode->flow != FLOW_MESSAGES && !host_has_ucx(node->host, FIRST_UCX_WITH_GPU_RMA))
        return "its UCX cannot put or get such memory; the direct path needs UCX 1.16";
    if (mode == &mode_stream && set->options->params.tuned)
        return "in the stream mode UCX itself would do so, in small pieces and more slowly; "
               "tag and am have a direct path";
    if (mode->flow != FLOW_MESSAGES && set->options->params.tuned &&
        !memory_is_gpu(other->memory) && !has_gpu_rdma)
        return "without GPUDirect RDMA, UCX itself would do so for put and get with host memory, "
               "in small pieces and more slowly";
    return NULL;
}

/* Whether GPU data goes through host buffers in `mode`. If one end must, both do. */
static bool is_staged(const struct node_set *set, const struct mode *mode)
{
    return reason_to_stage(set, SIDE_LOCAL, mode) != NULL ||
           reason_to_stage(set, SIDE_PEER, mode) != NULL;
}

bool placement_is_direct(const struct node_set *set, const struct mode *mode)
{
    return placement_has_gpu(set) && !is_staged(set, mode);
}

struct msg_placement placement_order(const struct node_set *set, const struct mode *mode,
                                     const struct memory_text *memory)
{
    return (struct msg_placement){memory->text, is_staged(set, mode),
                                  placement_is_direct(set, mode)};
}

void placement_note(const struct node_set *set, const struct mode *mode)
{
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        const char *reason = reason_to_stage(set, side, mode);
        node_take_gpu(&set->nodes[side]);
        if (reason != NULL)
            report_warn(set->report, "%s memory is staged through host buffers on %s, because %s",
                        memory_type_name(set->nodes[side].memory.type), set->nodes[side].name,
                        reason);
    }
    const char *uuid = or_empty(set->nodes[SIDE_LOCAL].host->gpu.uuid);
    if (uuid[0] == '\0' || !text_is(set->nodes[SIDE_PEER].host->gpu.uuid, uuid) ||
        set->nodes->gpu.is_for_rail)
        return;
    const struct phrase remedy =
        set->failure != NULL ? phrase_of("start one rank for each GPU")
                             : phrase_of("choose another with --peer-mem %s:N",
                                         memory_type_name(set->nodes[SIDE_PEER].memory.type));
    report_warn(set->report,
                "both ends are on one GPU, %s, so no link between GPUs was measured; %s", uuid,
                remedy.text);
}

void placement_add_route(struct taken_route *taken, const struct msg_route *route)
{
    const cJSON *name = NULL;
    cJSON_ArrayForEach (name, route->transports)
        texts_add_unique(&taken->transports, json_as_text(name));
    taken->bounce = bounce_merge(
        taken->bounce, route->bounce <= BOUNCE_YES ? (enum bounce)route->bounce : BOUNCE_UNKNOWN);
    if (taken->protocol[0] != '\0' || route->protocol == NULL)
        return;
    snprintf(taken->protocol, sizeof(taken->protocol), "%s", route->protocol);
    snprintf(taken->detail, sizeof(taken->detail), "%s", or_empty(route->detail));
}

static bool sees_gpu_of(const struct node *node, const struct node *other)
{
    return texts_have(&node->visible_gpus, or_empty(other->host->gpu.uuid));
}

/*
 * A sender describes the path that it expects a message to take, but the receiver chooses it. That
 * can fetch from the sender's GPU only if it has a GPU of its own, and sees the sender's.
 */
static bool receivers_can_fetch(const struct node_set *set)
{
    return sees_gpu_of(&set->nodes[SIDE_LOCAL], &set->nodes[SIDE_PEER]) &&
           sees_gpu_of(&set->nodes[SIDE_PEER], &set->nodes[SIDE_LOCAL]);
}

void placement_describe_route(const struct taken_route *taken, const struct node_set *set,
                              const struct mode *mode, struct result *result)
{
    const bool staged = mode != NULL && is_staged(set, mode);
    const enum bounce bounce = staged ? BOUNCE_YES : taken->bounce;
    struct texts *transports = RECORD_PUT(result, transports);
    FOR_EACH (name, &taken->transports)
        texts_add(transports, *name);
    RECORD_SET(result, staged, staged);
    RECORD_SET_NULL(result, gpu_direct);
    if (mode == NULL)
        return;
    RECORD_SET(result, protocol, taken->protocol[0] == '\0' ? NULL : taken->protocol);
    RECORD_SET(result, protocol_detail, taken->detail[0] == '\0' ? NULL : taken->detail);
    if (!placement_has_gpu(set))
        return;
    /* Managed pages may be in the host's memory at any moment. */
    const bool managed = set->nodes[SIDE_LOCAL].memory.type == MEMORY_CUDA_MANAGED ||
                         set->nodes[SIDE_PEER].memory.type == MEMORY_CUDA_MANAGED;
    const bool is_certain = !managed && (mode->flow != FLOW_MESSAGES || receivers_can_fetch(set));
    if (bounce == BOUNCE_YES || (bounce == BOUNCE_NO && is_certain))
        RECORD_SET(result, gpu_direct, bounce == BOUNCE_NO);
}

void taken_route_close(struct taken_route *taken)
{
    texts_close(&taken->transports);
}
