#include "src/config/node.h"

#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/config/host.h"
#include "src/config/transport.h"

void node_begin(struct node *node, const cJSON *shared, const cJSON *own)
{
    node->settings = cJSON_CreateObject();
    json_merge(node->settings, shared);
    json_merge(node->settings, own);
    json_merge(json_get(node->host, "ucx_config"), node->settings);
}

void node_close(struct node *node)
{
    cJSON_Delete(node->hello);
    cJSON_Delete(node->capabilities);
    cJSON_Delete(node->settings);
}

const char *node_setting(const struct node *node, const char *name)
{
    return cJSON_GetStringValue(json_get(json_get(node->host, "ucx_config"), name));
}

void node_set(struct node *node, const char *name, const char *value)
{
    json_set_text(node->settings, name, value);
    json_set_text(json_get(node->host, "ucx_config"), name, value);
}

bool node_has_ucx(const struct node *node, unsigned minor)
{
    char *rest = NULL;
    const unsigned long major = strtoul(json_text(node->host, "ucx"), &rest, 10);
    return major > 1 || (*rest == '.' && strtoul(rest + 1, NULL, 10) >= minor);
}

/* Whether a list in UCX's form, which "^" inverts, lets `name` through. */
static bool list_allows(const char *list, const char *name, text_matcher *matches)
{
    if (list == NULL || text_list_has(list, "all"))
        return true;
    const bool negated = list[0] == '^';
    return text_list_matches(list + (negated ? 1 : 0), name, matches) != negated;
}

bool node_may_use(const struct node *node, const char *family)
{
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(node->capabilities, "transports")) {
        const char *name = json_text(transport, "name");
        if (transport_matches(name, family) &&
            list_allows(node_setting(node, "UCX_TLS"), name, transport_matches) &&
            (!json_is(transport, "type", "network") ||
             list_allows(node_setting(node, "UCX_NET_DEVICES"), json_text(transport, "device"),
                         device_matches)))
            return true;
    }
    return false;
}

bool node_shares_machine(const struct node *left, const struct node *right)
{
    return left == right || host_shares_machine(json_get(left->hello, "identity"),
                                                json_get(right->hello, "identity"));
}

const struct node *node_set_neighbour(const struct node_set *set, const struct node *node)
{
    const struct node *first = set->nodes;
    while (!node_shares_machine(first, node))
        first++;
    return first;
}

size_t node_set_machines(const struct node_set *set)
{
    size_t machines = 0;
    for (size_t i = 0; i < set->count; i++)
        machines += node_set_neighbour(set, &set->nodes[i]) == &set->nodes[i];
    return machines;
}

bool node_set_may_use(const struct node_set *set, const char *family)
{
    for (size_t i = 0; i < set->count; i++)
        if (!node_may_use(&set->nodes[i], family))
            return false;
    return strcmp(family, "shm") != 0 || node_set_machines(set) < set->count;
}
