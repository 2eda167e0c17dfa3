#include "src/host/host.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/ucx/inventory.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/host/ucx_files.h"

static void add_cpu(cJSON *host, const char *architecture)
{
    char info[4096];
    file_read_start(info, sizeof(info), "/proc/cpuinfo");
    char *line = strstr(info, "model name");
    char *colon = line == NULL ? NULL : strchr(line, ':');
    if (colon != NULL)
        *strchrnul(colon, '\n') = '\0';
    json_set_text(host, "cpu", colon == NULL ? architecture : text_trim(colon + 1));
}

static void add_ucx_variables(cJSON *config)
{
    for (char *const *variable = environ; *variable != NULL; variable++) {
        const char *equals = strchr(*variable, '=');
        if (!text_starts(*variable, "UCX_") || equals == NULL)
            continue;
        char name[128];
        snprintf(name, sizeof(name), "%.*s", (int)(equals - *variable), *variable);
        text_clean(name);
        json_set_text(config, name, equals + 1);
    }
}

cJSON *host_describe(const char *role)
{
    struct utsname system = {0};
    char cpus[CPUS_TEXT_SIZE];
    uname(&system);
    cJSON *host = cJSON_CreateObject();
    json_set_text(host, "role", role);
    json_set_text(host, "hostname", system.nodename);
    json_set_text(host, "ucxtool", UCXTOOL_VERSION);
    json_set_text(host, "ucx", inventory_ucx_version());
    json_set_text(host, "kernel", system.release);
    add_cpu(host, system.machine);
    json_set_text(host, "affinity", cpus_current(cpus));
    json_set_text(host, "gpu", NULL);
    cJSON *config = json_set(host, "ucx_config", cJSON_CreateObject());
    ucx_files_read(json_set(host, "ucx_config_files", cJSON_CreateArray()), config);
    add_ucx_variables(config);
    return host;
}
