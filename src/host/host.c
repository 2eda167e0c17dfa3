#include "src/host/host.h"

#include <string.h>
#include <sys/utsname.h>

#include "lib/ucx/library.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/version.h"
#include "src/host/settings.h"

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

void host_read(struct report_host *host, const char *role)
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
