#include "src/peer/party.h"

#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/host/host.h"
#include "src/host/transport.h"

void party_begin(struct party *party, const cJSON *shared, const cJSON *own)
{
    party->settings = cJSON_CreateObject();
    json_merge(party->settings, shared);
    json_merge(party->settings, own);
    json_merge(json_get(party->host, "ucx_config"), party->settings);
}

void party_close(struct party *party)
{
    cJSON_Delete(party->hello);
    cJSON_Delete(party->survey);
    cJSON_Delete(party->settings);
}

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
static bool list_allows(const char *list, const char *name, text_matcher *matches)
{
    if (list == NULL || text_list_has(list, "all"))
        return true;
    const bool negated = list[0] == '^';
    return text_list_matches(list + (negated ? 1 : 0), name, matches) != negated;
}

bool party_may_use(const struct party *party, const char *family)
{
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (transport, json_get(party->survey, "transports")) {
        const char *name = json_text(transport, "name");
        if (transport_matches(name, family) &&
            list_allows(party_setting(party, "UCX_TLS"), name, transport_matches) &&
            (!json_is(transport, "type", "network") ||
             list_allows(party_setting(party, "UCX_NET_DEVICES"), json_text(transport, "device"),
                         device_matches)))
            return true;
    }
    return false;
}

bool party_shares_machine(const struct party *left, const struct party *right)
{
    return left == right || host_shares_machine(json_get(left->hello, "identity"),
                                                json_get(right->hello, "identity"));
}

const struct party *company_neighbour(const struct company *company, const struct party *party)
{
    const struct party *first = company->parties;
    while (!party_shares_machine(first, party))
        first++;
    return first;
}

size_t company_machines(const struct company *company)
{
    size_t machines = 0;
    for (size_t i = 0; i < company->count; i++)
        machines += company_neighbour(company, &company->parties[i]) == &company->parties[i];
    return machines;
}

bool company_may_use(const struct company *company, const char *family)
{
    for (size_t i = 0; i < company->count; i++)
        if (!party_may_use(&company->parties[i], family))
            return false;
    return strcmp(family, "shm") != 0 || company_machines(company) < company->count;
}
