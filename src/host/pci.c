#include "src/host/pci.h"

#include <ctype.h>
#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/file.h"
#include "src/host/transport.h"

/* The kernel gives -1 if the machine has a single node. */
static double read_numa_node(const char *device_path)
{
    char text[16];
    file_read_start(text, sizeof(text), "%s/numa_node", device_path);
    return isdigit((unsigned char)text[0]) ? strtod(text, NULL) : (double)NAN;
}

double pci_numa_node(const char *directory, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s%s/device", directory, name);
    return read_numa_node(path);
}

/* Each bridge that two devices share counts twice, and a shared NUMA node once. */
static size_t nearness(const char *one, const char *other)
{
    size_t shared = 0;
    for (size_t i = 0; one[i] != '\0' && one[i] == other[i]; i++)
        shared += one[i] == '/';
    return 2 * shared + (read_numa_node(one) == read_numa_node(other));
}

static cJSON *find_nearest(const char *gpu_path, const char *directory)
{
    cJSON *nearest = cJSON_CreateArray();
    glob_t found = {0};
    char path[PATH_MAX];
    size_t best = 0;
    snprintf(path, sizeof(path), "%s*/device", directory);
    const bool any = glob(path, 0, NULL, &found) == 0;
    for (size_t i = 0; any && i < found.gl_pathc; i++) {
        const char *name = found.gl_pathv[i] + strlen(directory);
        const size_t score =
            realpath(found.gl_pathv[i], path) == NULL ? 0 : nearness(gpu_path, path);
        while (score > best && nearest->child != NULL)
            cJSON_DeleteItemFromArray(nearest, 0);
        if (score >= best && score > 0) {
            best = score;
            json_push_format(nearest, "%.*s", (int)strcspn(name, "/"), name);
        }
    }
    globfree(&found);
    return nearest;
}

void pci_place_gpu(cJSON *gpu)
{
    char link[PATH_MAX];
    char path[PATH_MAX];
    snprintf(link, sizeof(link), "/sys/bus/pci/devices/%s", json_text(gpu, "pci_address"));
    for (char *letter = link; *letter != '\0'; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    json_set_real(gpu, "numa_node", read_numa_node(link));
    if (realpath(link, path) == NULL)
        json_set(gpu, "nearest_adapters", cJSON_CreateArray());
    else if (json_set(gpu, "nearest_adapters", find_nearest(path, RDMA_CLASS))->child == NULL)
        json_set(gpu, "nearest_adapters", find_nearest(path, NET_CLASS));
}

void pci_note_route(cJSON *gpu, const cJSON *transports)
{
    const cJSON *nearest = json_get(gpu, "nearest_adapters");
    const cJSON *transport = NULL;
    const cJSON *adapter = NULL;
    bool has_adapter = false;
    bool is_nearest = false;
    cJSON_ArrayForEach (transport, transports) {
        const char *name = json_as_text(transport);
        const char *device = strchr(name, '/');
        if (device == NULL || !(transport_matches(name, "rdma") || transport_matches(name, "tcp")))
            continue;
        has_adapter = true;
        cJSON_ArrayForEach (adapter, nearest)
            is_nearest |= device_matches(device + 1, json_as_text(adapter));
    }
    if (has_adapter && cJSON_GetArraySize(nearest) > 0)
        json_set_flag(gpu, "used_nearest_adapter",
                      is_nearest || json_flag(gpu, "used_nearest_adapter"));
}
