#include "src/measure/counter_check.h"

#include <inttypes.h>

#include "src/base/text.h"
#include "src/host/counters.h"

static cJSON *make_request(const struct node *node)
{
    cJSON *names = cJSON_CreateArray();
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(node->host, "devices"))
        json_push_unique(names, json_text(device, "name"));
    cJSON *frame = MSG_ENCODE(MSG_READ_COUNTERS, .read_counters = {names});
    cJSON_Delete(names);
    return frame;
}

/* Returns an array with a reading for each node, which is null for one that is lost. */
cJSON *counter_check_begin(struct coordinator *coordinator, struct error *err)
{
    if (order_supervisors(coordinator, make_request, MSG_COUNTERS, err) != 0)
        return NULL;
    cJSON *readings = cJSON_CreateArray();
    FOR_EACH_NODE (node, &coordinator->all) {
        cJSON *reading = NULL;
        if (coordinator_is_own(coordinator, node)) {
            cJSON *request = make_request(node);
            reading = counters_read(json_get(request, "devices"));
            cJSON_Delete(request);
        } else if (coordinator->members[node->member].state == MEMBER_PRESENT) {
            reading = cJSON_Duplicate(node->replies->counters.devices, true);
        }
        cJSON_AddItemToArray(readings, reading != NULL ? reading : cJSON_CreateNull());
    }
    return readings;
}

void counter_check_end(struct coordinator *coordinator, cJSON *before, struct error *err)
{
    cJSON *after =
        before == NULL || err->kind != ERROR_NONE ? NULL : counter_check_begin(coordinator, err);
    if (after != NULL) {
        const cJSON *earlier = before->child;
        const cJSON *later = after->child;
        FOR_EACH_NODE (node, &coordinator->all) {
            if (cJSON_IsObject(earlier) && cJSON_IsObject(later))
                json_set(node->host, "counters", counters_risen(earlier, later));
            earlier = earlier->next;
            later = later->next;
        }
    }
    cJSON_Delete(before);
    cJSON_Delete(after);
}

void counter_check_describe(const cJSON *host, char *text, size_t size)
{
    const cJSON *counters = json_get(host, "counters");
    const cJSON *risen = NULL;
    cJSON_ArrayForEach (risen, counters)
        text_append(text, size, "%s%s %s +%" PRIu64, risen == counters->child ? "" : ", ",
                    json_text(risen, "device"), json_text(risen, "counter"),
                    json_count(risen, "increase"));
}
