#include "src/host/capabilities.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "lib/ucx/library.h"
#include "src/base/cpus.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/base/units.h"
#include "src/host/hardware.h"
#include "src/host/quota.h"
#include "src/host/settings.h"

/* UCX's posix transport allocates nothing unless /dev/shm has this much room. */
#define LEAST_FREE_SHM (UINT64_C(16) << 20)

/* UCX itself asks for "ulimit -l unlimited" below half of this. */
#define ENOUGH_MEMLOCK (UINT64_C(1) << 30)

RECORD_DEFINE(named_count, NAMED_COUNT_FIELDS);
RECORD_DEFINE(gpu_support, GPU_SUPPORT_FIELDS);
RECORD_DEFINE(capabilities, CAPABILITIES_FIELDS);

/* NVIDIA's driver exports memory as a DMA-BUF only with its open kernel modules. */
static bool cuda_exports_dma_buf(void)
{
    char text[256];
    return strstr(file_read_start(text, sizeof(text), "/proc/driver/nvidia/version"),
                  "Open Kernel Module") != NULL;
}

static void add_inventory(struct capabilities *capabilities, const struct inventory *inventory)
{
    for (size_t i = 0; i < inventory->resource_count; i++) {
        struct report_transport *transport = RECORD_ADD(capabilities, transports);
        RECORD_SET(transport, name, inventory->resources[i].transport);
        RECORD_SET(transport, device, inventory->resources[i].device);
        RECORD_SET(transport, type, inventory->resources[i].type);
    }
    for (size_t i = 0; i < INVENTORY_MAX_MEMORY_TYPES; i++) {
        if (inventory->memory_types[i] != NULL)
            texts_add(&capabilities->memory_types, inventory->memory_types[i]);
        if (inventory->rdma_memory_types[i] != NULL)
            texts_add(&capabilities->rdma_memory_types, inventory->rdma_memory_types[i]);
    }
    if (inventory->rdma_takes_dma_buf && cuda_exports_dma_buf())
        texts_add_unique(&capabilities->rdma_memory_types, "cuda");
    for (const struct wire_size *size = inventory->sizes;
         size < inventory->sizes + inventory->size_count; size++)
        *RECORD_ADD(capabilities, sizes) =
            (struct named_count){.name = xstrdup(size->setting), .value = size->value};
}

static void add_gpu_runtimes(struct capabilities *capabilities)
{
    static const char *const driver_files[GPU_RUNTIMES] = {"/dev/nvidiactl", "/dev/kfd"};
    for (enum gpu_runtime runtime = 0; runtime < GPU_RUNTIMES; runtime++) {
        struct gpu_support *support = RECORD_ADD(capabilities, gpu_runtimes);
        RECORD_SET(support, runtime, gpu_runtime_name(runtime));
        support->has_driver = access(driver_files[runtime], F_OK) == 0;
        if (!texts_have(&capabilities->memory_types, support->runtime))
            RECORD_SET(support, module_fault, inventory_module_fault(support->runtime));
    }
}

static void add_limits(struct capabilities *capabilities)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        RECORD_SET(capabilities, memlock_bytes, limit.rlim_cur);

    struct statvfs shm = {0};
    statvfs("/dev/shm", &shm);
    capabilities->dev_shm_is_full = shm.f_bavail * shm.f_bsize < LEAST_FREE_SHM;

    char scope[16];
    file_read_start(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope");
    capabilities->ptrace_scope = strtoul(scope, NULL, 10);

    capabilities->idle_cores = cpus_count_idle();
    struct texts groups = quota_find_groups("/proc/self");
    const double cores = quota_cores(&groups);
    if (isfinite(cores))
        RECORD_SET(capabilities, quota_cores, cores);
    texts_close(&groups);
}

/* Loading the module for CUDA starts the driver, which can take seconds. */
void capabilities_limit_modules(void)
{
    static const char *const words[] = {"cuda", "gdr", "gda", "rocm", "modules"};
    cJSON *settings = settings_of_user();
    const cJSON *setting = NULL;
    bool needs_gpu = false;
    bool needs_rdma = access("/dev/infiniband", F_OK) == 0;
    cJSON_ArrayForEach (setting, settings) {
        needs_rdma |= ignored_needs_catalog(setting->string);
        for (size_t i = 0; i < COUNT_OF(words); i++)
            needs_gpu |= strcasestr(setting->string, words[i]) != NULL ||
                         strcasestr(json_as_text(setting), words[i]) != NULL;
    }
    cJSON_Delete(settings);
    if (!needs_gpu)
        library_limit_modules(needs_rdma ? "^cuda,gda,rocm" : "^cuda,gda,rocm,ib,rdmacm");
}

int capabilities_read(struct capabilities *capabilities, bool has_all_modules, struct error *err)
{
    struct inventory inventory;
    *capabilities = (struct capabilities){0};
    /* From 1.16 on, UCX lists a bridge only with this. It is set for a run that uses one. */
    const bool adds_setting = getenv(BRIDGE_SETTING) == NULL;
    if (adds_setting)
        setenv(BRIDGE_SETTING, "y", 0);
    const int result = inventory_read(&inventory, err);
    if (adds_setting)
        unsetenv(BRIDGE_SETTING);
    if (result != 0)
        return -1;
    add_inventory(capabilities, &inventory);
    hardware_list_devices(&capabilities->devices, &capabilities->transports);
    if (has_all_modules)
        add_gpu_runtimes(capabilities);
    add_limits(capabilities);
    *RECORD_PUT(capabilities, setting_sources) = cJSON_CreateObject();
    ignored_find(&capabilities->ignored_settings, capabilities->setting_sources, has_all_modules);
    return 0;
}

void capabilities_add_gpus(struct capabilities *capabilities)
{
    struct report_gpu_list *gpus = RECORD_PUT(capabilities, gpus);
    for (enum gpu_runtime runtime = 0; runtime < GPU_RUNTIMES; runtime++) {
        struct gpu_support *support = &capabilities->gpu_runtimes.each[runtime];
        const size_t first = gpus->count;
        struct error fault = {0};
        if (hardware_list_gpus(gpus, runtime, &fault) != 0)
            RECORD_SET(support, driver_fault, fault.message);
        support->has_driver |= gpus->count > first;
        for (size_t i = first; i < gpus->count; i++)
            RECORD_SET(&gpus->each[i], usable,
                       texts_have(&capabilities->memory_types, support->runtime));
    }
}

void capabilities_add_counters(struct capabilities *capabilities)
{
    struct texts ports = {0};
    FOR_EACH (device, &capabilities->devices)
        if (device->up && text_is(device->kind, "rdma"))
            texts_add(&ports, device->name);
    counters_take(RECORD_PUT(capabilities, counters), &ports);
    texts_close(&ports);
}

uint64_t named_count_find(const struct named_count_list *list, const char *name)
{
    FOR_EACH (item, list)
        if (text_is(item->name, name))
            return item->value;
    return 0;
}

const struct report_device *capabilities_rdma_port(const struct capabilities *capabilities)
{
    FOR_EACH (device, &capabilities->devices)
        if (device->up && text_is(device->kind, "rdma"))
            return device;
    return NULL;
}

const char *capabilities_module_fault(const struct capabilities *capabilities,
                                      enum memory_type type)
{
    FOR_EACH (support, &capabilities->gpu_runtimes)
        if (text_is(support->runtime, gpu_runtime_name(memory_runtime(type))))
            return support->module_fault;
    return NULL;
}

static bool has_transport(const struct capabilities *capabilities, const char *name)
{
    FOR_EACH (transport, &capabilities->transports)
        if (text_is(transport->name, name))
            return true;
    return false;
}

__attribute__((format(printf, 4, 5))) static void add(struct report_finding_list *findings,
                                                      const char *id, const char *remedy,
                                                      const char *format, ...)
{
    char problem[512];
    va_list args;
    va_start(args, format);
    vsnprintf(problem, sizeof(problem), format, args);
    va_end(args);
    struct report_finding *finding = LIST_ADD(findings);
    RECORD_SET(finding, id, id);
    RECORD_SET(finding, severity, "warning");
    RECORD_SET(finding, problem, problem);
    RECORD_SET(finding, remedy, remedy);
}

static void check_memlock(struct report_finding_list *findings,
                          const struct capabilities *capabilities)
{
    if (!capabilities->has.memlock_bytes || capabilities->memlock_bytes >= ENOUGH_MEMLOCK ||
        capabilities_rdma_port(capabilities) == NULL)
        return;
    add(findings, "memlock",
        "run 'ulimit -l unlimited'; allow that with 'memlock unlimited' in "
        "/etc/security/limits.conf, LimitMEMLOCK=infinity under systemd, "
        "or --ulimit memlock=-1 in a container",
        "the memlock limit is %s, and RDMA must lock all the memory that it uses",
        units_size(capabilities->memlock_bytes).text);
}

static void check_rdma_port(struct report_finding_list *findings,
                            const struct capabilities *capabilities,
                            const struct report_device *port)
{
    if (text_is(port->state, "INIT"))
        add(findings, "port-down", "start a subnet manager, such as opensm",
            "the port %s has a link, but is not configured (INIT)", port->name);
    else if (!port->up && !text_is(port->state, "DISABLED"))
        add(findings, "port-down",
            "check the cable and the switch port; on Ethernet, also 'ip link set DEVICE up'",
            "the port %s is down (%s)", port->name, port->state);
    else if (port->up && !port->usable)
        add(findings, "rdma-unusable",
            "install rdma-core's providers and a UCX built with verbs, and check access to "
            "/dev/infiniband; UCX_LOG_LEVEL=diag may show UCX's reason",
            "the RDMA port %s is up, but UCX cannot use it", port->name);
    else if (port->up && text_starts(port->name, "mlx5_") &&
             !has_transport(capabilities, "rc_mlx5"))
        add(findings, "mlx5-verbs-only",
            "install UCX's mlx5 module, which on RHEL and Fedora is in ucx-ib-mlx5",
            "UCX has only the generic verbs transports for %s, which are slower", port->name);
}

static void check_cma(struct report_finding_list *findings, const struct capabilities *capabilities)
{
    if (has_transport(capabilities, "cma"))
        return;
    const bool yama = capabilities->ptrace_scope >= 2;
    add(findings, "cma",
        yama ? "run 'sysctl kernel.yama.ptrace_scope=1'"
             : "allow process_vm_readv and process_vm_writev (in a container: "
               "--cap-add SYS_PTRACE), and install UCX's cma module",
        "cma is %s, so large messages within this machine are copied twice, or go over tcp",
        yama ? "blocked by kernel.yama.ptrace_scope" : "blocked or not installed");
}

static void check_gpu(struct report_finding_list *findings, const struct capabilities *capabilities,
                      const struct gpu_support *support)
{
    if (support->module_fault != NULL)
        add(findings, "gpu", "install what it needs, or add that to LD_LIBRARY_PATH",
            "UCX cannot load its %s module, so GPU memory is staged through host memory: %s",
            support->runtime, support->module_fault);
    else if (!texts_have(&capabilities->memory_types, support->runtime))
        add(findings, "gpu",
            "build ucxtool with UCX_PREFIX set to a UCX that was configured --with-cuda or "
            "--with-rocm; see ucxtool-gpu(7)",
            "there is a %s driver, but this UCX has no support for its GPU memory, which is "
            "then staged through host memory",
            support->runtime);
    if (support->driver_fault != NULL)
        add(findings, "gpu-driver",
            "check the driver with nvidia-smi or rocminfo, and CUDA_VISIBLE_DEVICES, "
            "HIP_VISIBLE_DEVICES or ROCR_VISIBLE_DEVICES",
            "%s", support->driver_fault);
}

void capabilities_report(const struct capabilities *capabilities, struct report_host *host)
{
    struct report_finding_list *findings = RECORD_PUT(host, findings);
    check_memlock(findings, capabilities);
    FOR_EACH (device, &capabilities->devices)
        if (text_is(device->kind, "rdma"))
            check_rdma_port(findings, capabilities, device);
    char full[400];
    if (counters_list_full(&capabilities->counters, full, sizeof(full))[0] != '\0')
        add(findings, "counters-full", COUNTERS_RESET,
            "error counters are full, and show no further errors: %s", full);
    check_cma(findings, capabilities);
    if (capabilities->has.quota_cores)
        add(findings, "cpu-quota", "allow a core for each process that measures, and a little more",
            "a CPU quota allows only %.3g core%s, and throttles a run that needs more",
            capabilities->quota_cores, capabilities->quota_cores == 1 ? "" : "s");
    FOR_EACH (support, &capabilities->gpu_runtimes)
        if (support->has_driver)
            check_gpu(findings, capabilities, support);

    report_device_list_close(&host->devices);
    report_transport_list_close(&host->transports);
    report_gpu_list_close(&host->gpus);
    report_device_list_copy(RECORD_PUT(host, devices), &capabilities->devices);
    report_transport_list_copy(RECORD_PUT(host, transports), &capabilities->transports);
    report_gpu_list_copy(RECORD_PUT(host, gpus), &capabilities->gpus);
    FOR_EACH (type, &capabilities->memory_types)
        texts_add(RECORD_PUT(host, memory_types), *type);
    if (capabilities->has.memlock_bytes)
        RECORD_SET(host, memlock_bytes, (double)capabilities->memlock_bytes);
    else
        RECORD_SET_NULL(host, memlock_bytes);
}

void capabilities_explain(const struct capabilities *capabilities, struct error *err)
{
    struct report_finding_list findings = {0};
    if (err->kind == ERROR_SYSTEM)
        check_memlock(&findings, capabilities);
    FOR_EACH (finding, &findings)
        error_hint(err, "%s: %s", finding->problem, finding->remedy);
    report_finding_list_close(&findings);
}
