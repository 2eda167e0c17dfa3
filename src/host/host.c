#include "src/host/host.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "lib/ucx/library.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/host/settings.h"

RECORD_DEFINE(identity, IDENTITY_FIELDS);

static void add_cpu(struct report_host *host, const char *architecture)
{
    char info[4096];
    file_read_start(info, sizeof(info), "/proc/cpuinfo");
    char *line = strstr(info, "model name");
    char *colon = line == NULL ? NULL : strchr(line, ':');
    if (colon != NULL)
        *strchrnul(colon, '\n') = '\0';
    RECORD_SET(host, cpu, colon == NULL ? architecture : text_trim(colon + 1));
}

void host_describe(struct report_host *host, const char *role)
{
    struct utsname system = {0};
    char cpus[CPUS_TEXT_SIZE];
    uname(&system);
    *host = (struct report_host){0};
    RECORD_SET(host, role, role);
    RECORD_SET(host, hostname, system.nodename);
    RECORD_SET(host, ucxtool, UCXTOOL_VERSION);
    RECORD_SET(host, ucx, inventory_ucx_version());
    RECORD_SET(host, kernel, system.release);
    add_cpu(host, system.machine);
    RECORD_SET(host, affinity, cpus_current(cpus));
    host->ucx_config = settings_in_force(&host->ucx_config_files);
}

bool host_has_ucx(const struct report_host *host, unsigned minor)
{
    char *rest = NULL;
    const unsigned long major = strtoul(host->ucx, &rest, 10);
    return major > 1 || (*rest == '.' && strtoul(rest + 1, NULL, 10) >= minor);
}

static uint64_t read_namespace(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_ino : 0;
}

const struct identity *identity_own(void)
{
    static char boot[64];
    static struct identity own;
    if (own.boot != NULL)
        return &own;
    file_read_start(boot, sizeof(boot), "/proc/sys/kernel/random/boot_id");
    own = (struct identity){.boot = boot,
                            .uid = geteuid(),
                            .gid = getegid(),
                            .ipc = read_namespace("/proc/self/ns/ipc"),
                            .pid = read_namespace("/proc/self/ns/pid"),
                            .net = read_namespace("/proc/self/ns/net")};
    return &own;
}

bool identity_shares_machine(const struct identity *left, const struct identity *right)
{
    return or_empty(left->boot)[0] != '\0' && text_is(right->boot, left->boot);
}

bool identity_shares_network(const struct identity *left, const struct identity *right)
{
    return identity_shares_machine(left, right) && left->net == right->net;
}
