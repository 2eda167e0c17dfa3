/* What UCX and the kernel offer on a host, and the common problems that show in that. */
#ifndef SRC_HOST_CAPABILITIES_H
#define SRC_HOST_CAPABILITIES_H

#include "lib/mem/memory.h"
#include "src/host/ignored_settings.h"
#include "src/report/report_fields.h"

#define BRIDGE_SETTING "UCX_TCP_BRIDGE_ENABLE"

#define NAMED_COUNT_FIELDS(F) \
    F(TEXT, name, ALWAYS)     \
    F(COUNT, value, ALWAYS)
RECORD_DECLARE(named_count, NAMED_COUNT_FIELDS);

/* How far a host supports the runtime "cuda" or "rocm". */
#define GPU_SUPPORT_FIELDS(F)                                                    \
    F(TEXT, runtime, ALWAYS)                                                     \
    F(FLAG, has_driver, ALWAYS)                                                  \
    F(TEXT, driver_fault, OPTIONAL) /* why it does not start, if it was tried */ \
    F(TEXT, module_fault, OPTIONAL) /* why UCX's module is installed and does not load */
RECORD_DECLARE(gpu_support, GPU_SUPPORT_FIELDS);

#define CAPABILITIES_FIELDS(F)                                                                     \
    F(LIST(report_transport), transports, ALWAYS)                                                  \
    F(LIST(report_device), devices, ALWAYS)                                                        \
    F(TEXTS, memory_types, ALWAYS)                                                                 \
    F(TEXTS, rdma_memory_types, ALWAYS)                                                            \
    F(LIST(named_count), sizes, ALWAYS)         /* of segments and queues, by setting */           \
    F(LIST(named_count), cipher_speeds, ALWAYS) /* in bytes a second, for a transfer */            \
    F(LIST(gpu_support), gpu_runtimes, ALWAYS)                                                     \
    F(LIST(report_gpu), gpus, OPTIONAL)         /* only on request, as it starts their runtimes */ \
    F(LIST(report_counter), counters, OPTIONAL) /* only on request, as they are slow to read */    \
    F(LIST(ignored_setting), ignored_settings, ALWAYS)                                             \
    F(JSON, setting_sources, OPTIONAL) /* the path of each that comes from a file */               \
    F(COUNT, memlock_bytes, NULLABLE)                                                              \
    F(REAL, quota_cores, OPTIONAL) /* that a CPU quota allows, if there is one */                  \
    F(COUNT, idle_cores, ALWAYS)   /* of the whole machine */                                      \
    F(COUNT, ptrace_scope, ALWAYS)                                                                 \
    F(FLAG, dev_shm_is_full, ALWAYS)
RECORD_DECLARE(capabilities, CAPABILITIES_FIELDS);

/*
 * Keeps UCX from loading its modules for GPUs, and those for RDMA on a host without an adapter,
 * unless a setting may need them. Call it before UCX starts.
 */
void capabilities_limit_modules(void);

/*
 * Fills all but the GPUs and the ciphers. It starts UCX, so only a runner may call it. Support for
 * GPUs and the settings of UCX's own files can be checked only with all modules.
 */
int capabilities_read(struct capabilities *capabilities, bool has_all_modules, struct error *err);

/* Adds the GPUs of all runtimes. See hardware.h for what a process may do afterwards. */
void capabilities_add_gpus(struct capabilities *capabilities);

/* Adds the error counters of the RDMA ports that are up. */
void capabilities_add_counters(struct capabilities *capabilities);

/* Returns 0 for a name that the list lacks. */
uint64_t named_count_find(const struct named_count_list *list, const char *name);

/* The first RDMA port that is up, or NULL. */
const struct report_device *capabilities_rdma_port(const struct capabilities *capabilities);

/* Why UCX cannot load its module for that GPU memory, or NULL. */
const char *capabilities_module_fault(const struct capabilities *capabilities,
                                      enum memory_type type);

/* Adds what `info` shows to the host, with a finding and a remedy for each problem. */
void capabilities_report(const struct capabilities *capabilities, struct report_host *host);

/* Appends the likely cause, which UCX rarely names, to an error from a host. */
void capabilities_explain(const struct capabilities *capabilities, struct error *err);

#endif
