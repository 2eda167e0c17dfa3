#include "src/host/ucx_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/compiler.h"
#include "lib/ucx/conf.h"
#include "lib/ucx/inventory.h"
#include "src/base/text.h"

/* A section may start with a condition on the machine. Its settings are `conditional`. */
struct reading {
    cJSON *settings, *conditional;
    char section[64];
    bool has_condition;
};

static int add_setting(void *context, const char *section, const char *name, const char *value)
{
    struct reading *reading = context;
    char key[256];
    if (strcmp(section, reading->section) != 0)
        reading->has_condition = false;
    snprintf(reading->section, sizeof(reading->section), "%s", section);
    snprintf(key, sizeof(key), "%s", name);
    text_clean(key);
    if (text_starts(key, "UCX_"))
        json_set_text(reading->has_condition ? reading->conditional : reading->settings, key,
                      value);
    else if (text_starts(key, "CPU ") || text_starts(key, "Host "))
        reading->has_condition = true;
    return 1;
}

/* These decide the path or must agree, so UCX is asked whether a section's value is in force. */
static void read_conditional(cJSON *settings, const cJSON *conditional)
{
    static const char *const names[] = {"UCX_TLS", "UCX_NET_DEVICES", "UCX_UNIFIED_MODE",
                                        "UCX_PROTO_ENABLE"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char value[1024] = "";
        if (json_get(conditional, names[i]) != NULL)
            inventory_read_setting(names[i], value, sizeof(value));
        if (value[0] != '\0' && strcmp(value, "all") != 0)
            json_set_text(settings, names[i], value);
    }
}

void ucx_files_read(cJSON *files, cJSON *settings)
{
    cJSON *conditional = cJSON_CreateObject();
    for (size_t i = 0; conf_path(i) != NULL; i++) {
        struct reading reading = {.settings = settings, .conditional = conditional};
        struct error refusal = {0}; /* the worker process that meets it reports it */
        char resolved[PATH_MAX];
        if (realpath(conf_path(i), resolved) != NULL &&
            conf_read(i, add_setting, &reading, &refusal) == 0)
            json_push_unique(files, resolved);
    }
    read_conditional(settings, conditional);
    cJSON_Delete(conditional);
}
