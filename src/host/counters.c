#include "src/host/counters.h"

#include <glob.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/host/pci.h"

/* InfiniBand and Ethernet allow a sound link this many errors for each bit. */
#define ALLOWED_ERROR_RATE 1e-12

enum {
    MAX_DEVICES = 256,
    LEAST_PHYSICAL_ERRORS = 10,
};

/* Drivers name their counters freely. These parts of names leave out those of traffic. */
static bool counts_trouble(const char *name)
{
    static const char *const parts[] = {"err",     "drop", "discard", "down",     "out_of_",
                                        "timeout", "nak",  "retrans", "duplicate"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strstr(name, parts[i]) != NULL)
            return true;
    return false;
}

static void read_files(cJSON *counters, const char *pattern)
{
    glob_t found = {0};
    char text[32];
    const bool any = glob(pattern, GLOB_BRACE | GLOB_NOESCAPE, NULL, &found) == 0;
    for (size_t i = 0; any && i < found.gl_pathc; i++) {
        const char *name = strrchr(found.gl_pathv[i], '/') + 1;
        if (!counts_trouble(name))
            continue;
        char *end = NULL;
        file_read_start(text, sizeof(text), "%s", found.gl_pathv[i]);
        const unsigned long long value = strtoull(text, &end, 10);
        if (end != text)
            json_set_count(counters, name, value);
    }
    globfree(&found);
}

/* The name comes from the peer, so it must not lead anywhere else. */
static void read_device(cJSON *devices, const char *name)
{
    const char *port = strrchr(name, ':');
    char pattern[PATH_MAX];
    if (strpbrk(name, "/*?[{") != NULL || name[0] == '.' || (port != NULL && port[1] == '.'))
        return;
    if (port == NULL)
        snprintf(pattern, sizeof(pattern), NET_CLASS "%.64s/{statistics/*,carrier_down_count}",
                 name);
    else
        snprintf(pattern, sizeof(pattern), RDMA_CLASS "%.*s/ports/%.8s/{,hw_}counters/*",
                 (int)(port - name), name, port + 1);
    cJSON *counters = cJSON_CreateObject();
    read_files(counters, pattern);
    if (counters->child != NULL)
        json_set(devices, name, counters);
    else
        cJSON_Delete(counters);
}

cJSON *counters_read(const cJSON *devices)
{
    cJSON *readings = cJSON_CreateObject();
    size_t count = 0;
    for (const cJSON *name = devices->child; name != NULL && count++ < MAX_DEVICES;
         name = name->next)
        read_device(readings, json_as_text(name));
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

/* Returns 0 if it is not known. */
static double bits_per_second(const cJSON *devices, const char *name)
{
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, devices)
        if (json_is(device, "name", name))
            return fmax(0, 8 * json_number(device, "link_bytes_per_s"));
    return 0;
}

bool counters_show_fault(const cJSON *risen, const cJSON *devices, double seconds)
{
    const double bits = seconds * bits_per_second(devices, json_text(risen, "device"));
    const char *name = json_text(risen, "counter");
    if (text_list_has("link_downed,link_error_recovery,carrier_down_count", name))
        return true;
    return json_number(risen, "increase") >= LEAST_PHYSICAL_ERRORS + bits * ALLOWED_ERROR_RATE &&
           text_list_has("symbol_error,port_rcv_errors,local_link_integrity_errors,rx_crc_errors,"
                         "rx_frame_errors",
                         name);
}
