#include "src/peer/negotiate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/host/transport.h"
#include "src/peer/devices.h"
#include "src/peer/placement.h"
#include "src/peer/tuning.h"

/* The length field of a shared-memory message has 16 bits, and UCX does not check. */
#define LARGEST_SHM_SEGMENT 65535

const char *party_setting(const struct party *party, const char *name)
{
    return cJSON_GetStringValue(json_get(json_get(party->host, "ucx_config"), name));
}

void party_set(struct party *party, const char *name, const char *value)
{
    json_set_text(party->settings, name, value);
    json_set_text(json_get(party->host, "ucx_config"), name, value);
}

bool party_has_ucx(const struct party *party, unsigned minor)
{
    char *rest = NULL;
    const unsigned long major = strtoul(json_text(party->host, "ucx"), &rest, 10);
    return major > 1 || (*rest == '.' && strtoul(rest + 1, NULL, 10) >= minor);
}

/* Whether a list in UCX's form, which "^" inverts, lets `name` through. */
static bool list_allows(const char *list, const char *name,
                        bool (*matches)(const char *name, const char *item))
{
    if (list == NULL || text_list_has(list, "all"))
        return true;
    const bool negated = list[0] == '^';
    const char *rest = list + (negated ? 1 : 0);
    for (char item[64]; text_next_item(&rest, item, sizeof(item));)
        if (matches(name, item))
            return !negated;
    return negated;
}

bool party_may_use(const struct party *party, const char *family)
{
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(party->survey, "transports")) {
        const char *name = json_text(transport, "name");
        if (transport_matches(name, family) &&
            list_allows(party_setting(party, "UCX_TLS"), name, transport_matches) &&
            (strcmp(json_text(transport, "type"), "network") != 0 ||
             list_allows(party_setting(party, "UCX_NET_DEVICES"), json_text(transport, "device"),
                         device_matches)))
            return true;
    }
    return false;
}

bool session_may_use(const struct session *session, const char *family)
{
    return (session->same_machine || strcmp(family, "shm") != 0) &&
           party_may_use(&session->party[SIDE_LOCAL], family) &&
           party_may_use(&session->party[SIDE_PEER], family);
}

static uint64_t identity(const struct session *session, enum side side, const char *key)
{
    return json_count(json_get(session->party[side].hello, "identity"), key);
}

static bool differ(const struct session *session, const char *key)
{
    return identity(session, SIDE_LOCAL, key) != identity(session, SIDE_PEER, key);
}

/* Says why two ends on one machine cannot share memory. UCX may try it anyway, and then fail. */
static bool find_shm_obstacle(const struct session *session, char *text, size_t size)
{
    const char *id = differ(session, "uid") ? "uid" : "gid";
    if (differ(session, id))
        snprintf(text, size, "run as different users (%s %" PRIu64 " and %" PRIu64 ")", id,
                 identity(session, SIDE_LOCAL, id), identity(session, SIDE_PEER, id));
    else if (differ(session, "ipc"))
        snprintf(text, size, "are in different IPC namespaces");
    else if (differ(session, "pid"))
        snprintf(text, size, "are in different PID namespaces");
    else if (differ(session, "net") && session->options->sleeps)
        snprintf(text, size, "are in different network namespaces, so cannot wake each other");
    else
        return false;
    return true;
}

/* Returns false if no transport is left. */
static bool rule_out_shm(struct party *party)
{
    const char *rest = party_setting(party, "UCX_TLS");
    char tls[1024] = "";
    if (rest == NULL || text_list_has(rest, "all"))
        snprintf(tls, sizeof(tls), "^sm");
    else if (rest[0] == '^')
        snprintf(tls, sizeof(tls), "%s,sm", rest);
    else
        for (char item[64]; text_next_item(&rest, item, sizeof(item));)
            if (!transport_matches(item, "shm") && strcmp(item, "self") != 0)
                text_append(tls, sizeof(tls), "%s%s", tls[0] == '\0' ? "" : ",", item);
    if (tls[0] != '\0')
        party_set(party, "UCX_TLS", tls);
    return tls[0] != '\0';
}

static int settle_shm(struct session *session, struct error *err)
{
    char obstacle[128];
    if (!session_may_use(session, "shm") || !find_shm_obstacle(session, obstacle, sizeof(obstacle)))
        return 0;
    if (!rule_out_shm(&session->party[SIDE_LOCAL]) || !rule_out_shm(&session->party[SIDE_PEER]))
        return fail(err, ERROR_PEER,
                    "shared memory cannot be used, because the ends %s; allow another transport",
                    obstacle);
    report_warn(session->report, "shared memory is not used, because the ends %s", obstacle);
    return 0;
}

static uint64_t wire_size(const struct session *session, enum side side, const char *name)
{
    return json_count(json_get(session->party[side].survey, "wire_sizes"), name);
}

/* Raises `name` on both ends to the larger of their values of `floor`. */
static void raise_to(struct session *session, const char *name, const char *floor)
{
    const uint64_t needed =
        MAX(wire_size(session, SIDE_LOCAL, floor), wire_size(session, SIDE_PEER, floor));
    char value[24];
    snprintf(value, sizeof(value), "%" PRIu64, needed);
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
        const uint64_t had = wire_size(session, side, name);
        if (had == 0 || had >= needed)
            continue;
        party_set(&session->party[side], name, value);
        report_warn(session->report,
                    "raised %s from %" PRIu64 " to %s on %s, so that the ends agree", name, had,
                    value, side_name(side));
    }
}

/* Ends that disagree on these hang or abort. */
static int settle_wire_sizes(struct session *session, struct error *err)
{
    if (session_may_use(session, "tcp"))
        raise_to(session, "UCX_TCP_RX_SEG_SIZE", "UCX_TCP_TX_SEG_SIZE");
    if (!session_may_use(session, "shm"))
        return 0;
    const cJSON *size = NULL;
    cJSON_ArrayForEach (size, json_get(session->party[SIDE_LOCAL].survey, "wire_sizes")) {
        const char *name = size->string;
        if (text_starts(name, "UCX_TCP_"))
            continue;
        if (strstr(name, "_SEG_SIZE") != NULL &&
            MAX(json_as_count(size), wire_size(session, SIDE_PEER, name)) > LARGEST_SHM_SEGMENT)
            return fail(err, ERROR_USAGE,
                        "%s (or UCX_MM_SEG_SIZE) must be under 64K; UCX crashes or hangs on more",
                        name);
        raise_to(session, name, name);
    }
    return 0;
}

int negotiate(struct session *session, struct error *err)
{
    if (devices_choose(session, SIDE_LOCAL, err) != 0 ||
        devices_choose(session, SIDE_PEER, err) != 0 || settle_shm(session, err) != 0 ||
        settle_wire_sizes(session, err) != 0)
        return -1;
    placement_settle(session);
    if (session->options->tuned)
        tuning_apply(session);
    return 0;
}
