#include "src/config/ucx_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/compiler.h"
#include "lib/ucx/inventory.h"
#include "src/base/text.h"

/*
 * A section may start with a condition on the machine, such as its CPU. Its settings are
 * `conditional`.
 */
static void read_file(const char *path, cJSON *settings, cJSON *conditional)
{
    FILE *file = fopen(path, "re");
    cJSON *into = settings;
    char buffer[1024];
    while (file != NULL && fgets(buffer, sizeof(buffer), file) != NULL) {
        char *line = text_trim(buffer + text_bom_length(buffer, strlen(buffer)));
        char *value = strpbrk(line, "=:");
        into = line[0] == '[' ? settings : into;
        if (value == NULL || strchr("#;[", line[0]) != NULL)
            continue;
        *value++ = '\0';
        if (strstr(value, " ;") != NULL)
            *strstr(value, " ;") = '\0';
        text_clean(text_trim(line));
        if (text_starts(line, "UCX_"))
            json_set_text(into, line, text_trim(value));
        else if (text_starts(line, "CPU ") || text_starts(line, "Host "))
            into = conditional;
    }
    if (file != NULL)
        fclose(file);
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
    char library[PATH_MAX];
    char prefix[PATH_MAX];
    char old_prefix[PATH_MAX];
    snprintf(prefix, sizeof(prefix), "%.4000s/../etc/ucx", inventory_library_directory(library));
    snprintf(old_prefix, sizeof(old_prefix), "%.4000s/../etc", library);
    /*
     * A UCX with a prefix of its own has its directory there. A later file overrides an earlier
     * one.
     */
    const bool is_system = text_starts(library, "/usr/lib") || text_starts(library, "/lib");
    const char *const directories[] = {is_system ? "/etc/ucx" : prefix,
                                       text_starts(inventory_ucx_version(), "1.13") ? old_prefix
                                                                                    : NULL,
                                       getenv("HOME"), getenv("UCX_CONFIG_DIR"), "."};
    cJSON *conditional = cJSON_CreateObject();
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        char path[PATH_MAX];
        char resolved[PATH_MAX];
        if (directories[i] == NULL)
            continue;
        snprintf(path, sizeof(path), "%.4080s/ucx.conf", directories[i]);
        if (realpath(path, resolved) == NULL)
            continue;
        json_push_unique(files, resolved);
        read_file(resolved, settings, conditional);
    }
    read_conditional(settings, conditional);
    cJSON_Delete(conditional);
}
