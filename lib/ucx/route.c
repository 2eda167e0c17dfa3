#include "lib/ucx/route.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* From a line like "lane[2]:  4:cma/memory.0 md[4] -> md[4]/cma/sysdev[255] rma_bw#0 am". */
struct lane {
    char name[ROUTE_NAME_SIZE];
    char roles[160]; /* with a space before and after each */
    unsigned long remote_domain;
};

struct lanes {
    size_t count;
    struct lane lane[ROUTE_MAX_LANES];
};

static void parse_lanes(struct lanes *lanes, const char *text)
{
    static const char arrow[] = "-> md[";
    lanes->count = 0;
    while (lanes->count < ROUTE_MAX_LANES && (text = strstr(text, " lane[")) != NULL) {
        struct lane *lane = &lanes->lane[lanes->count];
        const char *end = strchrnul(text, '\n');
        const char *remote = strstr(text, arrow);
        if (remote != NULL && remote < end &&
            sscanf(text, " lane[%*[0-9]]: %*[0-9]:%63s", lane->name) == 1) {
            char *path_index = strrchr(lane->name, '.');
            if (path_index != NULL && path_index != lane->name)
                *path_index = '\0';
            lane->remote_domain = strtoul(remote + strlen(arrow), NULL, 10);
            snprintf(lane->roles, sizeof(lane->roles), "%.*s ", (int)(end - remote), remote);
            lanes->count++;
        }
        text = end;
    }
}

static void add_name(struct route *route, const char name[static ROUTE_NAME_SIZE])
{
    for (size_t i = 0; i < route->count; i++)
        if (strcmp(route->names[i], name) == 0)
            return;
    if (route->count < ROUTE_MAX_LANES)
        memcpy(route->names[route->count++], name, ROUTE_NAME_SIZE);
}

void route_merge(struct route *into, const struct route *from)
{
    into->bounce = bounce_merge(into->bounce, from->bounce);
    if (from->protocol.name != NULL)
        into->protocol = from->protocol;
    for (size_t i = 0; i < from->count; i++)
        add_name(into, from->names[i]);
}

static void add_role(struct route *route, const struct lanes *lanes, const char *role)
{
    for (size_t i = 0; i < lanes->count; i++)
        if (strstr(lanes->lane[i].roles, role) != NULL)
            add_name(route, lanes->lane[i].name);
}

/* A lane through shared memory, or through a GPU's own links, has no other rails. */
static bool is_rail(const char *name)
{
    return strstr(name, "/memory") == NULL && strstr(name, "_ipc/") == NULL &&
           strstr(name, "_copy/") == NULL;
}

/* Adds the other rails with that role. UCX leaves a tcp lane idle if it has RDMA. */
static void add_rails(struct route *route, const struct lanes *lanes, const char *role)
{
    const bool over_tcp = route->count > 0 && strncmp(route->names[0], "tcp/", 4) == 0;
    for (const struct lane *lane = lanes->lane; lane < lanes->lane + lanes->count; lane++)
        if (strstr(lane->roles, role) != NULL && is_rail(lane->name) &&
            (over_tcp || strncmp(lane->name, "tcp/", 4) != 0))
            add_name(route, lane->name);
}

/* With its newer protocols, UCX names the lanes in the request's description. */
static void add_named(struct route *route, const struct lanes *lanes, const char *request_text)
{
    for (size_t i = 0; i < lanes->count; i++) {
        const char *name = lanes->lane[i].name;
        for (const char *at = request_text; (at = strstr(at, name)) != NULL; at++)
            if (at > request_text && at[-1] == ' ' && strchr(" ,/", at[strlen(name)]) != NULL)
                add_name(route, lanes->lane[i].name);
    }
}

/* UCX cuts its list of lanes at 128 bytes. Then their shares, as in "12% on", do not add up. */
static void add_cut_off(struct route *route, const struct lanes *lanes, const char *request_text)
{
    const unsigned long nearly_all = 92;
    unsigned long sum = 0;
    for (const char *at = request_text; (at = strchr(at, ' ')) != NULL;) {
        char *end = NULL;
        const unsigned long share = strtoul(++at, &end, 10);
        sum += strncmp(end, "% on ", strlen("% on ")) == 0 && *at != ' ' ? share : 0;
    }
    if (route->count > 0 && sum > 0 && sum < nearly_all)
        add_rails(route, lanes, strstr(request_text, "eager") != NULL ? " am_bw#" : " rma_bw#");
}

/* From a line like "tag_send: 0..<egr/short>..93..<egr/bcopy>..8256..<rndv>..(inf)". */
static void read_threshold(struct route_protocol *protocol, const char *text, const char *label,
                           size_t length)
{
    const char *at = strstr(text, label);
    char *end = NULL;
    for (at = at == NULL ? "" : at + strlen(label);
         strtoull(at, &end, 10) <= length && end > at && strncmp(end, "..<", 3) == 0;) {
        const char *name = end + strlen("..<");
        const size_t name_length = strcspn(name, ">\n");
        snprintf(protocol->detail, sizeof(protocol->detail), "%.*s", (int)name_length, name);
        protocol->name = strcmp(protocol->detail, "rndv") == 0 ? "rendezvous" : "eager";
        at = name + name_length + strspn(name + name_length, ">.");
    }
}

static bool is_one_sided(const struct route_query *query)
{
    return query->operation == ROUTE_RMA || query->operation == ROUTE_ATOMIC;
}

/* From a text like "... length 8 eager short sysv/memory 688.0 MB/s 0.01 us". */
static void read_request(struct route *route, const char *text, const struct route_query *query)
{
    static const char label[] = " length ";
    const char *start = strstr(text, label);
    if (start == NULL)
        return;
    start += strlen(label);
    start += strspn(start, "0123456789 ");
    const char *end = start + strcspn(start, "0123456789");
    for (size_t i = 0; i < route->count; i++) {
        const char *lane = strstr(start, route->names[i]);
        end = lane != NULL && lane < end ? lane : end;
    }
    while (end > start && strchr(" ,", end[-1]) != NULL)
        end--;
    snprintf(route->protocol.detail, sizeof(route->protocol.detail), "%.*s", (int)(end - start),
             start);
    if (strstr(text, "rendezvous") != NULL || strstr(text, "rndv") != NULL)
        route->protocol.name = "rendezvous";
    else if (!is_one_sided(query))
        route->protocol.name = "eager";
    else
        route->protocol.name = strstr(text, "emulation") != NULL ? "emulated" : "direct";
}

static bool reaches(const struct lane *lane, uint64_t domains)
{
    return lane->remote_domain < 64 && (domains >> lane->remote_domain & 1) != 0;
}

/* The older protocols take the best lane that the remote key covers. */
static void add_one_sided(struct route *route, const struct lanes *lanes, const char *text,
                          const struct route_query *query)
{
    for (size_t rank = 0; rank < lanes->count; rank++) {
        char label[32];
        snprintf(label, sizeof(label), query->operation == ROUTE_RMA ? " put[%zu]:" : " amo#%zu ",
                 rank);
        for (size_t i = 0; i < lanes->count; i++) {
            const bool ranked = query->operation == ROUTE_RMA
                                    ? i == rank && strstr(text, label) != NULL
                                    : strstr(lanes->lane[i].roles, label) != NULL;
            if (ranked && reaches(&lanes->lane[i], query->remote_domains)) {
                add_name(route, lanes->lane[i].name);
                return;
            }
        }
    }
}

static void add_by_thresholds(struct route *route, const struct lanes *lanes, const char *text,
                              const struct route_query *query)
{
    const bool tag = query->operation == ROUTE_TAG;
    route->protocol.name = query->operation == ROUTE_STREAM ? "eager" : NULL;
    if (tag || query->operation == ROUTE_AM)
        read_threshold(&route->protocol, text, tag ? " tag_send:" : " am_send:", query->length);
    if (is_one_sided(query)) {
        add_one_sided(route, lanes, text, query);
        route->protocol.name = route->count > 0 ? "direct" : "emulated";
    } else if (strcmp(route->protocol.detail, "rndv") == 0) {
        add_role(route, lanes, " rkey_ptr ");
        if (route->count == 0) {
            add_role(route, lanes, " rma_bw#0 ");
            add_rails(route, lanes, " rma_bw#");
        }
    } else if (tag) {
        add_role(route, lanes, " tag_offload ");
    }
}

static size_t count_named(const struct route *route, const char *part)
{
    size_t count = 0;
    for (size_t i = 0; i < route->count; i++)
        count += strstr(route->names[i], part) != NULL;
    return count;
}

/*
 * In a rendezvous over RDMA, the receiver may fetch into a host buffer without the sender knowing.
 */
static enum bounce find_bounce(const struct route *route, const char *request_text,
                               const struct route_query *query)
{
    static const char *const copies[] = {"copy-in", "copy-out", "emulation", "frag host", "short"};
    if (count_named(route, "tcp/") + count_named(route, "/memory") > 0)
        return BOUNCE_YES;
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        if (strstr(request_text, copies[i]) != NULL)
            return BOUNCE_YES;
    if (route->count == 0 || strstr(request_text, "zero-copy") == NULL ||
        strstr(request_text, "frag ") != NULL)
        return BOUNCE_UNKNOWN;
    return query->operation == ROUTE_RMA || count_named(route, "_ipc/") == route->count
               ? BOUNCE_NO
               : BOUNCE_UNKNOWN;
}

/*
 * The older protocols print thresholds only for host memory, so a GPU's route is known only if
 * there is a single lane.
 */
static void add_if_only_lane(struct route *route, const struct lanes *lanes)
{
    for (size_t i = 0; i < lanes->count; i++)
        if (strstr(lanes->lane[i].name, "_copy/") == NULL)
            add_name(route, lanes->lane[i].name);
    if (route->count > 1)
        route->count = 0;
}

/* Only the older protocols print their thresholds, which end in "(inf)". */
static bool uses_older_protocols(const char *endpoint_text)
{
    return strstr(endpoint_text, "..(inf)") != NULL;
}

/*
 * Whether a request whose lane was not found may be taken for an active message. It may not if it
 * is zero-copy, or names a lane as "transport/device". Only the older form has "lane[".
 */
static bool may_be_active_message(const char *request_text)
{
    const char *protocol = strstr(request_text, " length ");
    const char *slash = protocol == NULL ? NULL : strchr(protocol, '/');
    if (strstr(request_text, "lane[") != NULL)
        return true;
    return strstr(request_text, "zero-copy") == NULL &&
           (slash == NULL || strncmp(slash, "/s ", strlen("/s ")) == 0);
}

void route_parse(struct route *route, const char *endpoint_text, const char *request_text,
                 const struct route_query *query)
{
    struct lanes lanes;
    parse_lanes(&lanes, endpoint_text);
    *route = (struct route){0};

    const bool older = uses_older_protocols(endpoint_text);
    if (older && query->with_gpu)
        add_if_only_lane(route, &lanes);
    else if (older)
        add_by_thresholds(route, &lanes, endpoint_text, query);
    else
        add_named(route, &lanes, request_text);
    add_cut_off(route, &lanes, request_text);
    if (route->count == 0 && strstr(request_text, "mapped remote memory") != NULL)
        add_role(route, &lanes, " rkey_ptr ");
    /* Everything else, emulated RMA included, travels as active messages. */
    if (route->count == 0 && !(older && query->with_gpu) && may_be_active_message(request_text))
        add_role(route, &lanes, " am ");
    route->bounce = find_bounce(route, request_text, query);
    read_request(route, request_text, query);
}

void route_require_request(ucp_request_param_t *params)
{
    /* With NO_IMM_CMPL and no datatype, UCX 1.22 treats a stream send as empty. */
    if ((params->op_attr_mask & UCP_OP_ATTR_FIELD_DATATYPE) == 0)
        params->datatype = ucp_dt_make_contig(1);
    params->op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL | UCP_OP_ATTR_FIELD_DATATYPE;
    params->op_attr_mask &= ~(uint32_t)UCP_OP_ATTR_FIELD_CALLBACK;
}

void route_describe(struct route *route, const struct endpoint *endpoint, void *request,
                    const struct route_query *query)
{
    char request_text[1024] = "";
    ucp_request_attr_t attributes = {
        .field_mask = UCP_REQUEST_ATTR_FIELD_INFO_STRING | UCP_REQUEST_ATTR_FIELD_INFO_STRING_SIZE,
        .debug_string = request_text,
        .debug_string_size = sizeof(request_text),
    };
    char *endpoint_text = NULL;
    size_t length = 0;
    *route = (struct route){.bounce = BOUNCE_UNKNOWN};
    FILE *stream = open_memstream(&endpoint_text, &length);
    if (stream == NULL)
        return;
    ucp_ep_print_info(endpoint->handle, stream);
    if (fclose(stream) == 0) {
        if (UCS_PTR_IS_PTR(request) && !uses_older_protocols(endpoint_text))
            ucp_request_query(request, &attributes);
        route_parse(route, endpoint_text, request_text, query);
    }
    free(endpoint_text);
}
