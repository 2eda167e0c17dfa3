#include "src/control/hello.h"

#include <stdio.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/config/host.h"
#include "src/net/frame.h"

cJSON *hello_new(const char *type, const struct interface *interface, const cJSON *host,
                 int64_t timeout)
{
    cJSON *hello = frame_new(type);
    json_set_copy(hello, "host", host);
    json_set(hello, "identity", host_identity());
    hello_tell_way(hello, interface, timeout);
    return hello;
}

void hello_tell_way(cJSON *frame, const struct interface *interface, int64_t timeout)
{
    json_set_text(frame, "interface", interface->name);
    json_set_flag(frame, "ipv6", interface->ipv6);
    json_set_count(frame, "timeout_ms", (uint64_t)((timeout + NS_PER_MS - 1) / NS_PER_MS));
}

struct interface hello_interface(const cJSON *frame)
{
    struct interface interface = {.ipv6 = json_flag(frame, "ipv6")};
    snprintf(interface.name, sizeof(interface.name), "%s", json_text(frame, "interface"));
    return interface;
}

int64_t hello_timeout(const cJSON *frame)
{
    const uint64_t longest_ms = UINT64_C(1) << 36;
    return (int64_t)MAX(1, MIN(json_count(frame, "timeout_ms"), longest_ms)) * NS_PER_MS;
}
