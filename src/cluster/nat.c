#include "src/cluster/nat.h"

#include <sys/param.h>

#include "lib/clock.h"

/* Through NAT, UCX either connects at once or waits for ever. */
#define CONNECT_STALL_NS (3 * NS_PER_S)

static const struct node *find_translated(const struct node_set *set)
{
    FOR_EACH_NODE (node, set)
        if (node->interface.translated_own[0] != '\0')
            return node;
    return NULL;
}

bool nat_is_seen(const struct node_set *set)
{
    return find_translated(set) != NULL;
}

/* A large collective may need longer to start, so there --timeout decides if it is given. */
int64_t nat_stall_limit(const struct node_set *set, int64_t usual)
{
    return set->is_group && set->options->timeout_given ? usual : MIN(usual, CONNECT_STALL_NS);
}

bool nat_explain(const struct node_set *set, struct error *err)
{
    const struct node *node = find_translated(set);
    if (node == NULL || err->kind != ERROR_PEER ||
        (err->cause != CAUSE_STALLED && err->cause != CAUSE_UCX))
        return false;
    const struct interface *seen = &node->interface;
    error_hint(err, "an address is translated on the way, by NAT or a jump host: ");
    if (set->is_group)
        error_append(err, "%s", node->name);
    else
        error_append(err, node->side == SIDE_LOCAL ? THIS_END : THE_PEER);
    error_append(err,
                 " sees its control connection go from %s to %s, and the other end sees %s and %s; "
                 "UCX connects in both directions, so put the hosts on one routed network, such as "
                 "with --network host for a container, or a VPN",
                 seen->own, seen->peer, seen->translated_own, seen->translated_peer);
    return true;
}
