#include "src/cluster/negotiate.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "lib/compiler.h"
#include "lib/p2p/chunk_cipher.h"
#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/host/settings.h"

/* The length field of a shared-memory message has 16 bits, and UCX does not check. */
#define LARGEST_SHM_SEGMENT 65535

/* Says why two ends on one machine cannot share memory. UCX may try it anyway, and then fail. */
static bool find_shm_obstacle(const struct identity *first, const struct identity *second,
                              bool sleeps, char *text, size_t size)
{
    if (first->uid != second->uid)
        snprintf(text, size, "run as different users (uid %" PRIu64 " and %" PRIu64 ")", first->uid,
                 second->uid);
    else if (first->gid != second->gid)
        snprintf(text, size, "run as different users (gid %" PRIu64 " and %" PRIu64 ")", first->gid,
                 second->gid);
    else if (first->ipc != second->ipc)
        snprintf(text, size, "are in different IPC namespaces");
    else if (first->pid != second->pid)
        snprintf(text, size, "are in different PID namespaces");
    else if (first->net != second->net && sleeps)
        snprintf(text, size, "are in different network namespaces, so cannot wake each other");
    else
        return false;
    return true;
}

/* Adds an item of UCX_TLS to `tls`. An alias that includes `family` becomes its other members. */
static void add_unless_of(char *tls, size_t size, const struct node *node, const char *item,
                          const char *family)
{
    if (transport_matches(item, family) || strcmp(item, "self") == 0)
        return;
    if (!transport_matches(family, item)) {
        text_append(tls, size, "%s%s", tls[0] == '\0' ? "" : ",", item);
        return;
    }
    FOR_EACH (transport, &node->capabilities.transports)
        if (transport_matches(transport->name, item) && !transport_matches(transport->name, family))
            text_append(tls, size, "%s%s", tls[0] == '\0' ? "" : ",", transport->name);
}

bool negotiate_rule_out(struct node *node, const char *family)
{
    const char *rest = node_setting(node, "UCX_TLS");
    char tls[1024] = "";
    if (rest == NULL || text_list_has(rest, "all"))
        snprintf(tls, sizeof(tls), "^%s", family);
    else if (rest[0] == '^')
        snprintf(tls, sizeof(tls), "%s,%s", rest, family);
    else
        for (char item[64]; text_next_item(&rest, item, sizeof(item));)
            add_unless_of(tls, sizeof(tls), node, item, family);
    if (tls[0] != '\0')
        node_set(node, "UCX_TLS", tls);
    return tls[0] != '\0';
}

/* UCX 1.13 fails to start if it has no room there. The sysv transport does the same job. */
static void avoid_full_dev_shm(const struct node_set *set)
{
    FOR_EACH_NODE (node, set)
        if (node->capabilities.dev_shm_is_full && node_may_use(node, "posix"))
            negotiate_rule_out(node, "posix");
}

static int settle_shm(const struct node_set *set, struct error *err)
{
    char obstacle[128] = "";
    if (!node_set_may_use(set, "shm"))
        return 0;
    FOR_EACH_NODE (node, set)
        if (find_shm_obstacle(&node_set_neighbour(set, node)->identity, &node->identity,
                              set->options->params.sleeps, obstacle, sizeof(obstacle)))
            break;
    if (obstacle[0] == '\0')
        return 0;
    FOR_EACH_NODE (node, set)
        if (!negotiate_rule_out(node, "sm"))
            return fail(
                err, ERROR_PEER,
                "shared memory cannot be used, because the ends %s; allow another transport",
                obstacle);
    report_warn(set->report, "shared memory is not used, because the ends %s", obstacle);
    return 0;
}

static uint64_t largest_wire_size(const struct node_set *set, const char *name)
{
    uint64_t largest = 0;
    FOR_EACH_NODE (node, set)
        largest = MAX(largest, named_count_find(&node->capabilities.sizes, name));
    return largest;
}

/* Raises the setting `name` on all nodes to the largest value that the setting `floor` has. */
static void raise_to(const struct node_set *set, const char *name, const char *floor)
{
    const uint64_t needed = largest_wire_size(set, floor);
    char value[24];
    snprintf(value, sizeof(value), "%" PRIu64, needed);
    FOR_EACH_NODE (node, set) {
        const uint64_t had = named_count_find(&node->capabilities.sizes, name);
        if (had == 0 || had >= needed)
            continue;
        node_set(node, name, value);
        report_warn(set->report, "raised %s from %" PRIu64 " to %s on %s, so that the ends agree",
                    name, had, value, node->name);
    }
}

/* UCX hangs or aborts if the ends have different values for these settings. */
static int settle_wire_sizes(const struct node_set *set, struct error *err)
{
    /* A sender also takes its own receive segment for the size of the other end's. */
    static const char rx[] = "UCX_TCP_RX_SEG_SIZE";
    static const char tx[] = "UCX_TCP_TX_SEG_SIZE";
    if (node_set_may_use(set, "tcp"))
        raise_to(set, rx, largest_wire_size(set, tx) > largest_wire_size(set, rx) ? tx : rx);
    if (!node_set_may_use(set, "shm"))
        return 0;
    FOR_EACH (size, &set->nodes->capabilities.sizes) {
        const char *name = size->name;
        if (text_starts(name, "UCX_TCP_"))
            continue;
        if (strstr(name, "_SEG_SIZE") != NULL && largest_wire_size(set, name) > LARGEST_SHM_SEGMENT)
            return fail(err, ERROR_USAGE,
                        "%s (or UCX_MM_SEG_SIZE) must be under 64K; UCX crashes or hangs on more",
                        name);
        raise_to(set, name, name);
    }
    return 0;
}

/*
 * If these differ, the ends misread each other's addresses or messages. Each value here works
 * anywhere.
 */
static void settle_formats(const struct node_set *set)
{
    static const struct {
        const char *name, *value; /* NULL for the value of the first node that has one */
    } formats[] = {{"UCX_UNIFIED_MODE", "n"}, {"UCX_PROTO_ENABLE", NULL}};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const char *name = formats[i].name;
        char value[64] = "";
        bool differs = false;
        FOR_EACH_NODE (node, set) {
            const char *own = or_empty(node_setting(node, name));
            differs |= strcmp(own, or_empty(node_setting(set->nodes, name))) != 0;
            if (value[0] == '\0')
                snprintf(value, sizeof(value), "%s",
                         formats[i].value != NULL ? formats[i].value : own);
        }
        if (!differs)
            continue;
        FOR_EACH_NODE (node, set)
            node_set(node, name, value);
        report_warn(set->report, "set %s to %s on every end, so that they agree", name, value);
    }
}

static int check_network(const struct node_set *set, struct error *err)
{
    if (node_set_may_use(set, "shm") && node_set_machines(set) == 1)
        return 0;
    FOR_EACH_NODE (node, set) {
        if (devices_require_one(set, node, err) != 0)
            return -1;
        if (!address_is_link_local(node->interface.own) || node_may_use(node, "tcp") ||
            node_may_use(node, "rdma"))
            continue;
        node_begin_error(set, node, ERROR_PEER, err);
        error_append(err,
                     " has only a link-local address on %s, which UCX cannot use; give the "
                     "interface an IPv4 or a routable IPv6 address",
                     node->interface.name);
        return -1;
    }
    return 0;
}

int negotiate(const struct node_set *set, struct error *err)
{
    FOR_EACH_NODE (node, set) {
        if (devices_choose(set, node, err) != 0)
            return -1;
        devices_describe(node, NULL);
    }
    devices_open_all_adapters(set);
    avoid_full_dev_shm(set);
    settle_formats(set);
    if (settle_shm(set, err) != 0 || check_network(set, err) != 0)
        return -1;
    return settle_wire_sizes(set, err);
}

enum {
    HOST = TUNING_FOR_BENCH | TUNING_FOR_CHUNKS,
    GPU = TUNING_FOR_GPU,
    SMALL = TUNING_FOR_SMALL,
};

#define SEGMENT_ALIASES "UCX_MM_SEG_SIZE,UCX_SEG_SIZE"
#define FIFO_ALIASES "UCX_MM_FIFO_SIZE"
#define GROWTH_ALIASES "UCX_MM_RX_BUFS_GROW"
#define QUEUE_ALIASES FIFO_ALIASES "," GROWTH_ALIASES
#define CMA_ALIASES "UCX_SCOPY_SEG_SIZE,UCX_SEG_SIZE"
#define TCP_SEGMENTS "UCX_TCP_TX_SEG_SIZE,UCX_TCP_RX_SEG_SIZE"

/* A row is applied in full to all nodes, unless any node already has one of its settings. */
static const struct tuning {
    const char *family;    /* NULL for any */
    const char *transport; /* UCX warns about settings for a transport that it does not open */
    unsigned uses;
    unsigned from_ucx; /* the first UCX release 1.x in which the row helps */
    const char *names, *value;
    const char *aliases; /* other variables that control the same settings, or NULL */
} tunings[] = {
    {"tcp", "tcp", HOST, 0, TCP_SEGMENTS, "512K", NULL},
    /* With GPU memory, each segment needs one synchronous copy. */
    {"tcp", "tcp", GPU, 0, TCP_SEGMENTS, "1M", NULL},
    /* The first of these that applies is taken. On UCX 1.13, a rendezvous pays sooner. */
    {"tcp", "tcp", HOST, 16, "UCX_RNDV_THRESH", "512K", NULL},
    {"tcp", "tcp", TUNING_FOR_BENCH, 0, "UCX_RNDV_THRESH", "128K", NULL},
    {"tcp", "tcp", TUNING_FOR_CHUNKS, 0, "UCX_RNDV_THRESH", "512K", NULL},
    {"tcp", "tcp", HOST, 16, "UCX_RNDV_SCHEME", "put_zcopy", NULL},
    /* A 32 KiB message and its headers fit in one segment. */
    {"shm", "posix", HOST | GPU, 0, "UCX_POSIX_SEG_SIZE", "33K", SEGMENT_ALIASES},
    {"shm", "sysv", HOST | GPU, 0, "UCX_SYSV_SEG_SIZE", "33K", SEGMENT_ALIASES},
    {"shm", "posix", HOST | GPU, 0, "UCX_POSIX_FIFO_SIZE", "256", FIFO_ALIASES},
    {"shm", "sysv", HOST | GPU, 0, "UCX_SYSV_FIFO_SIZE", "256", FIFO_ALIASES},
    /* Just enough for the queue: UCX writes to all of a posix pool as it starts. */
    {"shm", "posix", HOST | GPU, 0, "UCX_POSIX_RX_BUFS_GROW", "272", GROWTH_ALIASES},
    {"shm", "shm", HOST, 0, "UCX_RNDV_THRESH", "33K", NULL},
    {"shm", "cma", HOST | GPU, 0, "UCX_CMA_SEG_SIZE", "4M", CMA_ALIASES},
    /* This stops put and small gets from using cma, because plain copies are faster. */
    {"shm", "shm", HOST, 16, "UCX_ZCOPY_THRESH", "inf", NULL},
    /* UCX writes to every buffer of its queues as it starts. */
    {"shm", "posix", SMALL, 0, "UCX_POSIX_FIFO_SIZE,UCX_POSIX_RX_BUFS_GROW", "16", QUEUE_ALIASES},
    {"shm", "sysv", SMALL, 0, "UCX_SYSV_FIFO_SIZE,UCX_SYSV_RX_BUFS_GROW", "16", QUEUE_ALIASES},
    /* For each protocol that UCX weighs, it asks the kernel about the device again. */
    {"tcp", "tcp", SMALL, 22, "UCX_PROTOS", "^*rndv*", "UCX_RNDV_THRESH,UCX_RNDV_SCHEME"},
    /* UCX disables this for a GPU without NVLink, and then emulates get through host memory. */
    {NULL, "cuda_ipc", GPU, 0, "UCX_CUDA_IPC_ENABLE_GET_ZCOPY", "on", NULL},
    /* Without peer access, UCX takes fragments of 4 MiB from the GPU, by default 128 at a time. */
    {NULL, "cuda_ipc", GPU, 0, "UCX_RNDV_FRAG_ALLOC_COUNT", "cuda:8", NULL},
};

static bool has_any_setting(const struct node *node, const char *names)
{
    for (char name[64]; text_next_item(&names, name, sizeof(name));)
        if (node_setting(node, name) != NULL)
            return true;
    return false;
}

static void tune(const struct node_set *set, const struct tuning *tuning)
{
    FOR_EACH_NODE (node, set)
        if (!host_has_ucx(node->host, tuning->from_ucx) || has_any_setting(node, tuning->names) ||
            has_any_setting(node, tuning->aliases))
            return;
    const char *rest = tuning->names;
    for (char name[64]; text_next_item(&rest, name, sizeof(name));)
        FOR_EACH_NODE (node, set)
            node_set(node, name, tuning->value);
}

/* For RDMA, UCX's defaults are kept. */
static const char *expected_family(const struct node_set *set)
{
    if (node_set_machines(set) == 1 && node_set_may_use(set, "shm"))
        return "shm";
    return node_set_may_use(set, "tcp") && !node_set_may_use(set, "rdma") ? "tcp" : "rdma";
}

bool tuning_expects_tcp(const struct node_set *set)
{
    return strcmp(expected_family(set), "tcp") == 0;
}

void tuning_apply(const struct node_set *set, enum tuning_use use, const char *only_transport)
{
    const char *family = expected_family(set);
    for (const struct tuning *each = tunings; each < tunings + COUNT_OF(tunings); each++) {
        const bool fits_family = each->family == NULL || text_is(each->family, family);
        const bool is_wanted = only_transport == NULL || text_is(each->transport, only_transport);
        if (fits_family && is_wanted && (each->uses & use) != 0 &&
            node_set_may_use(set, each->transport))
            tune(set, each);
    }
}

/* These follow the sources of UCXX 0.52, hip-ucxx and NIXL 1.4. */
static const struct profile {
    const char *name;
    bool handles_peer_errors, frees_requests;
    struct profile_setting {
        const char *name, *value;
        const char *transport; /* or NULL; UCX warns of settings for one that it does not open */
        unsigned from_ucx, before_ucx; /* the releases 1.x for which it is set; 0 is no limit */
    } settings[7];
} profiles[] = {
    {"ucxx",
     true,
     false,
     {{.name = "UCX_RNDV_THRESH", "8192"},
      {.name = "UCX_MAX_RNDV_RAILS", "1"},
      {.name = "UCX_MEMTYPE_CACHE", "n"},
      {.name = "UCX_RNDV_FRAG_MEM_TYPE", "cuda", "cuda_copy"},
      {.name = "UCX_RNDV_FRAG_MEM_TYPE", "rocm", "rocm_copy"},
      {.name = "UCX_PROTO_ENABLE", "n", .before_ucx = 18}}},
    {"nixl",
     true,
     true,
     {{.name = "UCX_RNDV_THRESH", "inf"},
      {.name = "UCX_MAX_RMA_RAILS", "2", .from_ucx = 14},
      {.name = "UCX_IB_PCI_RELAXED_ORDERING", "try", "rdma", .from_ucx = 15},
      {.name = "UCX_RC_FENCE", "none", "rc"},
      {.name = "UCX_RNDV_PIPELINE_ERROR_HANDLING", "y", .from_ucx = 22}}},
};

int profile_parse(const char *name, const struct profile **profile, struct error *err)
{
    for (*profile = profiles; *profile < profiles + COUNT_OF(profiles); (*profile)++)
        if (strcasecmp(name, (*profile)->name) == 0)
            return 0;
    *profile = NULL;
    return fail(err, ERROR_USAGE, "'%s' is neither ucxx nor nixl; for hip-ucxx, give ucxx", name);
}

void profile_finish(struct session_options *options)
{
    options->params.frees_requests = options->profile != NULL && options->profile->frees_requests;
    if (options->profile != NULL && !options->error_handling_given)
        options->params.handles_peer_errors = options->profile->handles_peer_errors;
}

static bool applies(const struct profile_setting *setting, const struct node *node)
{
    return node_setting(node, setting->name) == NULL &&
           host_has_ucx(node->host, setting->from_ucx) &&
           (setting->before_ucx == 0 || !host_has_ucx(node->host, setting->before_ucx)) &&
           (setting->transport == NULL || node_may_use(node, setting->transport));
}

void profile_apply(const struct node_set *set)
{
    const struct profile *profile = set->options->profile;
    if (profile == NULL)
        return;
    FOR_EACH_NODE (node, set)
        for (const struct profile_setting *each = profile->settings; each->name != NULL; each++)
            if (applies(each, node))
                node_set(node, each->name, each->value);
}

static const char *error_handling(const struct session_options *options)
{
    return options->params.handles_peer_errors ? "peer" : "none";
}

void profile_name_row(const struct session_options *options, char *id, size_t size)
{
    const struct profile *profile = options->profile;
    if (profile != NULL)
        text_append(id, size, "/like-%s", profile->name);
    if (options->params.handles_peer_errors != (profile != NULL && profile->handles_peer_errors))
        text_append(id, size, "/errors-%s", error_handling(options));
}

void profile_describe_result(const struct session_options *options, struct result *result)
{
    if (options->profile == NULL && !options->params.handles_peer_errors)
        return;
    RECORD_SET(result, like, options->profile == NULL ? NULL : options->profile->name);
    RECORD_SET(result, error_handling, error_handling(options));
}

void profile_describe_plan(const struct session_options *options, struct report_plan *plan)
{
    if (options->profile == NULL && !options->params.handles_peer_errors)
        return;
    RECORD_SET(plan, like, options->profile == NULL ? NULL : options->profile->name);
    RECORD_SET(plan, error_handling, error_handling(options));
}

const char *profile_find_cost(const struct node_set *set)
{
    bool is_kept = true;
    FOR_EACH_NODE (node, set) {
        const char *setting = node_setting(node, "UCX_MM_ERROR_HANDLING");
        is_kept &= setting != NULL && (setting[0] == 'y' || setting[0] == 'Y' || setting[0] == '1');
    }
    if (is_kept || !set->options->params.handles_peer_errors || !node_set_may_use(set, "shm"))
        return NULL;
    return "with peer error handling, UCX does not use shared memory for messages; "
           "UCX_MM_ERROR_HANDLING=y brings it back, here and in your own program";
}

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

void encryption_describe(struct capabilities *capabilities, bool is_small)
{
    for (size_t i = 0; i < CHUNK_CIPHER_COUNT; i++) {
        const char *name = chunk_cipher_names[i];
        struct named_count *speed = RECORD_ADD(capabilities, cipher_speeds);
        RECORD_SET(speed, name, name);
        speed->value = is_small ? text_is(name, "aes-128-gcm") : (uint64_t)chunk_cipher_speed(name);
    }
}

/* A link is as fast as its slower end. Returns NULL if the ends have no cipher in common. */
static const char *fastest_cipher(const struct node *from, const struct node *to)
{
    const char *fastest = NULL;
    uint64_t best = 0;
    for (size_t i = 0; i < CHUNK_CIPHER_COUNT; i++) {
        const char *cipher = chunk_cipher_names[i];
        const uint64_t speed = MIN(named_count_find(&from->capabilities.cipher_speeds, cipher),
                                   named_count_find(&to->capabilities.cipher_speeds, cipher));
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
    if (identity_shares_network(&from->identity, &to->identity) && has_only_loopback(from) &&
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
