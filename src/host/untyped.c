/* The untyped forms of this folder's functions, until their callers are gone. */
#include "src/host/capabilities.h"
#include "src/host/hardware.h"
#include "src/host/host.h"

static void merge(cJSON *into, cJSON *from)
{
    json_merge(into, from);
    cJSON_Delete(from);
}

static struct texts texts_of(const cJSON *array)
{
    struct texts texts = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array)
        texts_add(&texts, json_as_text(item));
    return texts;
}

cJSON *host_describe(const char *role)
{
    struct report_host host;
    host_read(&host, role);
    cJSON *json = report_host_to_json(&host);
    report_host_close(&host);
    return json;
}

int capabilities_describe(cJSON *json, struct error *err)
{
    struct capabilities capabilities;
    if (capabilities_read(&capabilities, err) != 0)
        return -1;
    merge(json, capabilities_to_json(&capabilities));
    cJSON *sizes = json_set(json, "wire_sizes", cJSON_CreateObject());
    cJSON *faults = json_set(json, "module_faults", cJSON_CreateObject());
    FOR_EACH (size, &capabilities.sizes)
        json_set_count(sizes, size->name, size->value);
    FOR_EACH (support, &capabilities.gpu_runtimes)
        if (support->module_fault != NULL)
            json_set_text(faults, support->runtime, support->module_fault);
    capabilities_close(&capabilities);
    return 0;
}

const cJSON *capabilities_device_up(const cJSON *capabilities, const char *kind)
{
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(capabilities, "devices"))
        if (json_flag(device, "up") && json_is(device, "kind", kind))
            return device;
    return NULL;
}

cJSON *diagnose(const cJSON *json)
{
    struct capabilities capabilities;
    struct report_host host = {0};
    capabilities_from_json(&capabilities, json);
    capabilities_report(&capabilities, &host);
    cJSON *findings = report_finding_list_to_json(&host.findings);
    report_host_close(&host);
    capabilities_close(&capabilities);
    return findings;
}

void diagnose_failure(const cJSON *json, struct error *err)
{
    struct capabilities capabilities;
    capabilities_from_json(&capabilities, json);
    capabilities_explain(&capabilities, err);
    capabilities_close(&capabilities);
}

void gpus_list(cJSON *json)
{
    struct capabilities capabilities;
    capabilities_from_json(&capabilities, json);
    capabilities_add_gpus(&capabilities);
    merge(json, capabilities_to_json(&capabilities));
    capabilities_close(&capabilities);
}

int gpus_describe(cJSON *object, const struct memory *memory, struct error *err)
{
    struct report_gpu gpu = {0};
    struct texts visible = {0};
    if (memory->gpu == NULL)
        return 0;
    const int result = hardware_describe_gpu(&gpu, &visible, memory, err);
    cJSON *uuids = json_set(object, "visible_gpus", cJSON_CreateArray());
    FOR_EACH (uuid, &visible)
        json_push_unique(uuids, *uuid);
    json_set(object, "gpu", report_gpu_to_json(&gpu));
    report_gpu_close(&gpu);
    texts_close(&visible);
    return result;
}

void pci_note_route(cJSON *json, const cJSON *transports)
{
    struct report_gpu gpu;
    if (!cJSON_IsObject(json))
        return;
    struct texts names = texts_of(transports);
    report_gpu_from_json(&gpu, json);
    hardware_note_route(&gpu, &names);
    merge(json, report_gpu_to_json(&gpu));
    report_gpu_close(&gpu);
    texts_close(&names);
}

cJSON *counters_read(const cJSON *devices)
{
    struct texts names = texts_of(devices);
    struct report_counter_list totals = {0};
    cJSON *readings = cJSON_CreateObject();
    counters_take(&totals, &names);
    FOR_EACH (total, &totals) {
        if (json_get(readings, total->device) == NULL)
            json_set(readings, total->device, cJSON_CreateObject());
        json_set_count(json_get(readings, total->device), total->counter, total->increase);
    }
    report_counter_list_close(&totals);
    texts_close(&names);
    return readings;
}

cJSON *counters_risen(const cJSON *before, const cJSON *after)
{
    cJSON *risen = cJSON_CreateArray();
    const cJSON *device = NULL;
    const cJSON *counter = NULL;
    cJSON_ArrayForEach (device, after) {
        const cJSON *counters = cJSON_IsObject(device) ? device : NULL;
        cJSON_ArrayForEach (counter, counters) {
            const cJSON *earlier = json_get(json_get(before, device->string), counter->string);
            if (earlier == NULL || json_as_count(counter) <= json_as_count(earlier))
                continue;
            cJSON *item = json_push_object(risen);
            json_set_text(item, "device", device->string);
            json_set_text(item, "counter", counter->string);
            json_set_count(item, "increase", json_as_count(counter) - json_as_count(earlier));
        }
    }
    return risen;
}

bool counters_show_fault(const cJSON *risen, const cJSON *devices, double seconds)
{
    struct report_counter counter;
    struct report_device_list list;
    report_counter_from_json(&counter, risen);
    report_device_list_from_json(&list, devices);
    const bool shows = counter_shows_fault(&counter, &list, seconds);
    report_counter_close(&counter);
    report_device_list_close(&list);
    return shows;
}
