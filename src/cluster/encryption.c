#include "src/cluster/encryption.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "lib/p2p/chunk_cipher.h"
#include "src/base/identity.h"
#include "src/base/text.h"

/* The items of UCX_TLS that name only memory. Any other may lead to a network. */
#define MEMORY_TRANSPORTS                                                                       \
    "self,shm,sm,mm,posix,sysv,cma,knem,xpmem,cuda,cuda_copy,cuda_ipc,gdr_copy,rocm,rocm_copy," \
    "rocm_ipc"

enum encryption encryption_wish(const struct session_options *options)
{
    if (options->encryption != ENCRYPTION_DEFAULT)
        return options->encryption;
    if (options->key.no_auth && !options->ssh.enabled)
        return ENCRYPTION_NO_KEY;
    return options->expected.direct ? ENCRYPTION_DIRECT : ENCRYPTION_DEFAULT;
}

void encryption_describe(cJSON *capabilities)
{
    cJSON *ciphers = json_set(capabilities, "ciphers", cJSON_CreateObject());
    for (size_t i = 0; i < CHUNK_CIPHER_COUNT; i++)
        json_set_real(ciphers, chunk_cipher_names[i], chunk_cipher_speed(chunk_cipher_names[i]));
}

static double speed_at(const struct node *node, const char *cipher)
{
    const double speed = json_number(json_get(node->capabilities, "ciphers"), cipher);
    return speed > 0 ? speed : 0;
}

/* A link is as fast as its slower end. Returns NULL if the ends have no cipher in common. */
static const char *fastest_cipher(const struct node *from, const struct node *to)
{
    const char *fastest = NULL;
    double best = 0;
    for (size_t i = 0; i < CHUNK_CIPHER_COUNT; i++) {
        const char *cipher = chunk_cipher_names[i];
        const double speed = fmin(speed_at(from, cipher), speed_at(to, cipher));
        if (speed > best) {
            fastest = cipher;
            best = speed;
        }
    }
    return fastest;
}

static bool has_only(const struct node *node, const char *setting, const char *allowed)
{
    const char *rest = or_empty(node_setting(node, setting));
    for (char item[64]; text_next_item(&rest, item, sizeof(item));)
        if (item[0] == '\0' || !text_list_has(allowed, item))
            return false;
    return true;
}

/* The kernel also loops back what goes from an address to that same address. */
static bool has_only_loopback(const struct node *node)
{
    const struct interface *control = &node->interface;
    const bool loops_back = control->own[0] != '\0' && strcmp(control->own, control->peer) == 0;
    return has_only(node, "UCX_NET_DEVICES", "lo") ||
           (loops_back && has_only(node, "UCX_NET_DEVICES", control->name));
}

/*
 * Returns the setting that leaves UCX no path out of this kernel between the two, or NULL. The
 * control connection alone proves nothing, since it may be a tunnel.
 */
static const char *find_confinement(const struct node *from, const struct node *to)
{
    if (node_shares_machine(from, to) && has_only(from, "UCX_TLS", MEMORY_TRANSPORTS) &&
        has_only(to, "UCX_TLS", MEMORY_TRANSPORTS))
        return "UCX_TLS";
    if (identity_shares_network(from->identity, to->identity) && has_only_loopback(from) &&
        has_only_loopback(to))
        return "UCX_NET_DEVICES";
    return NULL;
}

/* The value may come from a file that UCX reads differently, so it goes into the environment. */
static void enforce(struct node *node, const char *setting)
{
    json_set_text(node->settings, setting, node_setting(node, setting));
}

/* A server's wish to leave the data open counts only if it is the sole receiver. */
static const char *reason_to_leave_open(const struct node_set *set, struct node *from,
                                        struct node *to)
{
    static const char *const reasons[] = {[ENCRYPTION_DIRECT] = "expect-direct",
                                          [ENCRYPTION_OFF] = "no-encrypt",
                                          [ENCRYPTION_NO_KEY] = "no-auth",
                                          [ENCRYPTION_REQUIRED] = NULL};
    const enum encryption ends = MAX(from->encryption, to->encryption);
    const bool ends_count = set->count == SIDE_COUNT || ends == ENCRYPTION_REQUIRED;
    const enum encryption wish = ends_count ? ends : set->nodes->encryption;
    if (wish != ENCRYPTION_DEFAULT)
        return reasons[wish];
    const char *setting = find_confinement(from, to);
    if (setting == NULL)
        return NULL;
    enforce(from, setting);
    enforce(to, setting);
    return "local";
}

int encryption_settle(const struct node_set *set, struct error *err)
{
    const enum encryption asked = set->nodes[SIDE_PEER].encryption;
    if (set->nodes->encryption == ENCRYPTION_NO_KEY)
        report_warn(set->report, "the data is not encrypted, because --no-auth leaves no key");
    if (set->count == SIDE_COUNT && set->nodes->encryption == ENCRYPTION_DEFAULT &&
        (asked == ENCRYPTION_OFF || asked == ENCRYPTION_DIRECT))
        report_warn(set->report,
                    "the data is not encrypted, as the peer has asked; to insist, give --encrypt");
    for (struct node *to = set->nodes + 1; to < set->nodes + set->count; to++) {
        struct node *from = to - 1;
        to->link.unencrypted_reason = reason_to_leave_open(set, from, to);
        if (to->link.unencrypted_reason != NULL)
            continue;
        to->link.cipher = fastest_cipher(from, to);
        if (to->link.cipher != NULL)
            continue;
        node_begin_error(set, to, ERROR_REFUSED, err);
        error_append(err, " has no cipher in common with %s; check OpenSSL's configuration on both",
                     from->name);
        return -1;
    }
    return 0;
}
