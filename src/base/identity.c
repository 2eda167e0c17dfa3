#include "src/base/identity.h"

#include <sys/stat.h>
#include <unistd.h>

#include "src/base/file.h"

static void add_namespace(cJSON *identity, const char *key, const char *path)
{
    struct stat status;
    json_set_count(identity, key, stat(path, &status) == 0 ? status.st_ino : 0);
}

const cJSON *identity_own(void)
{
    static cJSON *identity;
    char boot[64];
    if (identity != NULL)
        return identity;
    identity = cJSON_CreateObject();
    json_set_text(identity, "boot",
                  file_read_start(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id"));
    json_set_count(identity, "uid", geteuid());
    json_set_count(identity, "gid", getegid());
    add_namespace(identity, "ipc", "/proc/self/ns/ipc");
    add_namespace(identity, "pid", "/proc/self/ns/pid");
    add_namespace(identity, "net", "/proc/self/ns/net");
    return identity;
}

const char *identity_machine(const cJSON *identity)
{
    return json_text(identity, "boot");
}

bool identity_shares_machine(const cJSON *left, const cJSON *right)
{
    const char *boot = identity_machine(left);
    return boot[0] != '\0' && json_is(right, "boot", boot);
}

bool identity_shares_network(const cJSON *left, const cJSON *right)
{
    return identity_shares_machine(left, right) &&
           json_count(left, "net") == json_count(right, "net");
}
