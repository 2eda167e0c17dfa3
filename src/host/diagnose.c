#include "src/host/diagnose.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "src/base/text.h"
#include "src/base/units.h"
#include "src/host/capabilities.h"

/* UCX itself asks for "ulimit -l unlimited" below half of this. */
#define ENOUGH_MEMLOCK (UINT64_C(1) << 30)

__attribute__((format(printf, 4, 5))) static void add(cJSON *findings, const char *id,
                                                      const char *remedy, const char *format, ...)
{
    char problem[512];
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof(problem), format, args);
    va_end(args);
    cJSON *finding = json_push_object(findings);
    json_set_text(finding, "id", id);
    json_set_text(finding, "severity", "warning");
    json_set_text(finding, "problem", problem);
    json_set_text(finding, "remedy", remedy);
}

static void check_memlock(cJSON *findings, const cJSON *capabilities)
{
    const cJSON *limit = json_get(capabilities, "memlock_bytes");
    if (!cJSON_IsNumber(limit) || json_as_count(limit) >= ENOUGH_MEMLOCK ||
        capabilities_device_up(capabilities, "rdma") == NULL)
        return;
    add(findings, "memlock",
        "run 'ulimit -l unlimited'; allow that with 'memlock unlimited' in "
        "/etc/security/limits.conf, LimitMEMLOCK=infinity under systemd, "
        "or --ulimit memlock=-1 in a container",
        "the memlock limit is %s, and RDMA must lock all the memory that it uses",
        units_size(json_as_count(limit)).text);
}

static void check_devices(cJSON *findings, const cJSON *capabilities)
{
    const cJSON *device = NULL;
    cJSON_ArrayForEach (device, json_get(capabilities, "devices")) {
        const char *name = json_text(device, "name");
        const char *state = json_text(device, "state");
        if (!json_is(device, "kind", "rdma"))
            continue;
        if (strcmp(state, "INIT") == 0)
            add(findings, "port-down", "start a subnet manager, such as opensm",
                "the port %s has a link, but is not configured (INIT)", name);
        else if (!json_flag(device, "up") && strcmp(state, "DISABLED") != 0)
            add(findings, "port-down",
                "check the cable and the switch port; on Ethernet, also 'ip link set DEVICE up'",
                "the port %s is down (%s)", name, state);
        else if (json_flag(device, "up") && !json_flag(device, "usable"))
            add(findings, "rdma-unusable",
                "install rdma-core's providers and a UCX built with verbs, and check access to "
                "/dev/infiniband; UCX_LOG_LEVEL=diag may show UCX's reason",
                "the RDMA port %s is up, but UCX cannot use it", name);
        else if (text_starts(name, "mlx5_") && json_flag(device, "up") &&
                 !capabilities_has_transport(capabilities, "rc_mlx5"))
            add(findings, "mlx5-verbs-only",
                "install UCX's mlx5 module, which on RHEL and Fedora is in ucx-ib-mlx5",
                "UCX has only the generic verbs transports for %s, which are slower", name);
    }
}

static void check_cma(cJSON *findings, const cJSON *capabilities)
{
    if (capabilities_has_transport(capabilities, "cma"))
        return;
    const bool yama = json_count(capabilities, "ptrace_scope") >= 2;
    add(findings, "cma",
        yama ? "run 'sysctl kernel.yama.ptrace_scope=1'"
             : "allow process_vm_readv and process_vm_writev (in a container: "
               "--cap-add SYS_PTRACE), and install UCX's cma module",
        "cma is %s, so large messages within this machine are copied twice, or go over tcp",
        yama ? "blocked by kernel.yama.ptrace_scope" : "blocked or not installed");
}

static void check_gpu(cJSON *findings, const cJSON *capabilities)
{
    static const char remedy[] = "build ucxtool with UCX_PREFIX set to a UCX that was configured "
                                 "--with-cuda or --with-rocm; see ucxtool-gpu(7)";
    const cJSON *types = json_get(capabilities, "memory_types");
    const cJSON *drivers = json_get(capabilities, "gpu_drivers");
    const cJSON *driver = NULL;
    cJSON_ArrayForEach (driver, drivers) {
        const cJSON *fault =
            json_get(json_get(capabilities, "module_faults"), json_as_text(driver));
        if (fault != NULL)
            add(findings, "gpu", "install what it needs, or add that to LD_LIBRARY_PATH",
                "UCX cannot load its %s module, so GPU memory is staged through host memory: %s",
                json_as_text(driver), json_as_text(fault));
        else if (!json_has_text(types, json_as_text(driver)))
            add(findings, "gpu", remedy,
                "there is a %s driver, but this UCX has no support for its GPU memory, which is "
                "then staged through host memory",
                json_as_text(driver));
    }
    const cJSON *fault = NULL;
    cJSON_ArrayForEach (fault, json_get(capabilities, "gpu_faults"))
        add(findings, "gpu-driver",
            "check the driver with nvidia-smi or rocminfo, and CUDA_VISIBLE_DEVICES or "
            "ROCR_VISIBLE_DEVICES",
            "%s", json_as_text(fault));
}

cJSON *diagnose(const cJSON *capabilities)
{
    cJSON *findings = cJSON_CreateArray();
    check_memlock(findings, capabilities);
    check_devices(findings, capabilities);
    check_cma(findings, capabilities);
    check_gpu(findings, capabilities);
    return findings;
}

void diagnose_failure(const cJSON *capabilities, struct error *err)
{
    cJSON *findings = cJSON_CreateArray();
    check_memlock(findings, capabilities);
    if (err->kind == ERROR_SYSTEM && findings->child != NULL)
        error_hint(err, "%s: %s", json_text(findings->child, "problem"),
                   json_text(findings->child, "remedy"));
    cJSON_Delete(findings);
}
