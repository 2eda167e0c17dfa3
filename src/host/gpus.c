#include "src/host/gpus.h"

#include <string.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/host/pci.h"

static int describe(cJSON *object, struct gpu *gpu, struct memory_choice choice, struct error *err)
{
    const struct gpu_runtime *runtime = memory_runtime(choice.type);
    struct gpu_identity identity;
    char text[32];
    if (gpu_identify(gpu, choice.device, &identity, err) != 0)
        return -1;
    const char *module = file_read_start(text, sizeof(text), "/sys/module/%s/version",
                                         runtime == &gpu_cuda ? "nvidia" : "amdgpu");
    if (module[0] != '\0')
        text_append(identity.driver, sizeof(identity.driver), " (%s)", module);
    json_set_text(object, "runtime", gpu_runtime_name(runtime));
    json_set_count(object, "index", choice.device);
    json_set_text(object, "name", identity.name);
    json_set_text(object, "uuid", identity.uuid);
    json_set_text(object, "pci_address", identity.pci_address);
    json_set_text(object, "driver", identity.driver);
    json_set_count(object, "memory_bytes", identity.bytes);
    pci_place_gpu(object);
    return 0;
}

int gpus_describe(cJSON *object, const struct memory *memory, struct error *err)
{
    if (memory->gpu == NULL)
        return 0;
    cJSON *visible = json_set(object, "visible_gpus", cJSON_CreateArray());
    struct gpu_identity identity;
    for (uint32_t device = 0; device < gpu_count(memory->gpu); device++)
        if (gpu_identify(memory->gpu, device, &identity, &(struct error){0}) == 0)
            json_push_unique(visible, identity.uuid);
    return describe(json_set(object, "gpu", cJSON_CreateObject()), memory->gpu, memory->choice,
                    err);
}

void gpus_list(cJSON *capabilities)
{
    static const enum memory_type types[] = {MEMORY_CUDA, MEMORY_ROCM};
    cJSON *gpus = json_set(capabilities, "gpus", cJSON_CreateArray());
    cJSON *faults = json_set(capabilities, "gpu_faults", cJSON_CreateArray());
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        const char *name = memory_type_name(types[i]);
        struct error fault = {0};
        struct gpu *gpu = gpu_load(memory_runtime(types[i]), &fault);
        for (uint32_t device = 0; gpu != NULL && device < gpu_count(gpu); device++) {
            cJSON *entry = cJSON_CreateObject();
            if (describe(entry, gpu, (struct memory_choice){types[i], device}, &fault) != 0) {
                cJSON_Delete(entry);
                continue;
            }
            json_set_flag(entry, "usable",
                          json_has_text(json_get(capabilities, "memory_types"), name));
            cJSON_AddItemToArray(gpus, entry);
            json_push_unique(json_get(capabilities, "gpu_drivers"), name);
        }
        if (fault.kind != ERROR_NONE && json_has_text(json_get(capabilities, "gpu_drivers"), name))
            json_push_unique(faults, fault.message);
        gpu_close(gpu);
    }
}
