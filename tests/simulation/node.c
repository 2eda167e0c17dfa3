/* The GPUs and adapters of a machine, and the way that data takes between them. */
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "tests/simulation/simulation.h"

enum {
    MOST_PARTS = 64
};

/* All machines that have any parts have the same. */
static struct part parts[MOST_PARTS];
static size_t part_count;

static bool has_parts(const struct machine *machine)
{
    const struct rule *rule = scenario_find(EFFECT_NODE, &(struct site){.from = machine});
    if (rule == NULL || part_count > 0)
        return rule != NULL;
    FILE *file = fopen(rule->text, "re");
    if (file == NULL)
        simulation_fail("cannot read %s", rule->text);
    for (char line[256]; part_count < MOST_PARTS && fgets(line, sizeof(line), file) != NULL;) {
        struct part *part = &parts[part_count];
        part_count += line[0] != '#' && sscanf(line, "%15s %15s %3s %127s", part->kind, part->name,
                                               part->socket, part->path) == 4;
    }
    fclose(file);
    return true;
}

static const struct part *nth_gpu(const struct machine *machine, size_t index)
{
    const struct rule *rule = scenario_find(EFFECT_GPUS, &(struct site){.from = machine});
    for (const struct part *part = parts; part < parts + part_count; part++)
        if (text_is(part->kind, "gpu") && (rule == NULL || text_list_has(rule->text, part->name)) &&
            index-- == 0)
            return part;
    return NULL;
}

const struct part *node_gpu(const struct machine *machine, const char *memory)
{
    const char *colon = strchr(memory, ':');
    return colon != NULL && has_parts(machine) ? nth_gpu(machine, strtoul(colon + 1, NULL, 10))
                                               : NULL;
}

static void add_place(cJSON *entry, const struct part *part)
{
    json_set_text(entry, "pci_path", part->path);
    json_set_count(entry, "numa_node", strtoul(part->socket, NULL, 10));
}

cJSON *node_describe_gpu(const struct part *gpu, size_t index)
{
    cJSON *entry = cJSON_Parse(
        "{\"runtime\":\"cuda\",\"name\":\"simulated\",\"driver\":\"none\",\"memory_bytes\":1}");
    json_set_count(entry, "index", index);
    json_set_text(entry, "uuid", phrase_of("GPU-%s-%s", current->machine->name, gpu->name).text);
    json_set_text(entry, "pci_address", basename(gpu->path));
    add_place(entry, gpu);
    return entry;
}

static void add_transport(cJSON *capabilities, const char *name, const char *device,
                          const char *type)
{
    cJSON *transport = json_push_object(json_get(capabilities, "transports"));
    json_set_text(transport, "name", name);
    json_set_text(transport, "device", device);
    json_set_text(transport, "type", type);
}

static void add_adapter(cJSON *capabilities, const struct part *adapter)
{
    const struct phrase port = phrase_of("%s:1", adapter->name);
    cJSON *device =
        cJSON_Parse("{\"kind\":\"rdma\",\"usable\":true,\"up\":true,\"state\":\"ACTIVE\","
                    "\"link_layer\":\"InfiniBand\",\"link_bytes_per_s\":12.5e9}");
    json_set_text(device, "name", port.text);
    add_place(device, adapter);
    cJSON_AddItemToArray(json_get(capabilities, "devices"), device);
    add_transport(capabilities, "rc_mlx5", port.text, "network");
}

/* The adapters come in the order of their names, as in sysfs. */
void node_add_parts(cJSON *capabilities, const struct machine *machine)
{
    if (!has_parts(machine))
        return;
    cJSON *gpus = json_set(capabilities, "gpus", cJSON_CreateArray());
    const struct part *gpu = NULL;
    for (size_t index = 0; (gpu = nth_gpu(machine, index)) != NULL; index++)
        cJSON_AddItemToArray(gpus, node_describe_gpu(gpu, index));
    for (size_t number = 0; number < part_count; number++)
        for (const struct part *part = parts; part < parts + part_count; part++)
            if (text_is(part->name, phrase_of("mlx5_%zu", number).text))
                add_adapter(capabilities, part);
    add_transport(capabilities, "cuda_copy", "cuda", "accelerator");
    add_transport(capabilities, "cuda_ipc", "cuda", "intra-node");
    json_set(capabilities, "memory_types", cJSON_Parse("[\"host\",\"cuda\"]"));
}

/* In the file, each switch has a root complex to itself. */
static bool share_switch(const struct part *one, const struct part *other)
{
    return strncmp(one->path, other->path, strcspn(one->path, "/")) == 0;
}

const struct part *node_adapter(const struct part *gpu, const char *devices)
{
    const struct part *found = NULL;
    for (const struct part *part = parts; part < parts + part_count; part++)
        if (text_list_has(devices, phrase_of("%s:1", part->name).text) &&
            (found == NULL || (share_switch(gpu, part) && !share_switch(gpu, found))))
            found = part;
    return found;
}

struct traits node_traits(const struct part *const gpus[static 2],
                          const struct part *const adapters[static 2])
{
    const bool has_adapters = adapters[0] != NULL && adapters[1] != NULL;
    const bool is_near =
        has_adapters ? share_switch(gpus[0], adapters[0]) && share_switch(gpus[1], adapters[1])
                     : share_switch(gpus[0], gpus[1]);
    struct traits traits = {""};
    text_append(traits.list, sizeof(traits.list), "gpu%s,gpu%s%s%s", gpus[0]->name, gpus[1]->name,
                is_near ? "" : ",far",
                has_adapters && adapters[0] != adapters[1] ? ",crossing" : "");
    return traits;
}
