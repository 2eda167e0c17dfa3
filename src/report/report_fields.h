/* The fields of a report, apart from those of its rows. record.h says how to use them. */
#ifndef SRC_REPORT_REPORT_FIELDS_H
#define SRC_REPORT_REPORT_FIELDS_H

#include "src/report/result.h"

#define REPORT_ERROR_FIELDS(F) \
    F(TEXT, kind, ALWAYS)      \
    F(TEXT, side, ALWAYS)      \
    F(TEXT, message, ALWAYS)
RECORD_DECLARE(report_error, REPORT_ERROR_FIELDS);

#define REPORT_GPU_FIELDS(F)                \
    F(TEXT, runtime, ALWAYS)                \
    F(COUNT, index, ALWAYS)                 \
    F(TEXT, name, ALWAYS)                   \
    F(TEXT, uuid, ALWAYS)                   \
    F(TEXT, pci_address, ALWAYS)            \
    F(TEXT, driver, ALWAYS)                 \
    F(COUNT, memory_bytes, ALWAYS)          \
    F(COUNT, numa_node, OPTIONAL_NULLABLE)  \
    F(TEXTS, nearest_adapters, OPTIONAL)    \
    F(FLAG, used_nearest_adapter, OPTIONAL) \
    F(FLAG, usable, OPTIONAL)
RECORD_DECLARE(report_gpu, REPORT_GPU_FIELDS);

#define REPORT_DEVICE_FIELDS(F)            \
    F(TEXT, name, ALWAYS)                  \
    F(TEXT, kind, ALWAYS)                  \
    F(FLAG, usable, ALWAYS)                \
    F(REAL, link_bytes_per_s, NULLABLE)    \
    F(FLAG, up, ALWAYS)                    \
    F(TEXT, state, ALWAYS)                 \
    F(TEXT, link_layer, NULLABLE)          \
    F(COUNT, mtu, OPTIONAL_NULLABLE)       \
    F(COUNT, numa_node, OPTIONAL_NULLABLE) \
    F(FLAG, bridge, OPTIONAL)              \
    F(TEXT, address, OPTIONAL)             \
    F(TEXT, network, OPTIONAL)             \
    F(FLAG, routed, OPTIONAL)
RECORD_DECLARE(report_device, REPORT_DEVICE_FIELDS);

#define REPORT_TRANSPORT_FIELDS(F) \
    F(TEXT, name, ALWAYS)          \
    F(TEXT, device, ALWAYS)        \
    F(TEXT, type, ALWAYS)
RECORD_DECLARE(report_transport, REPORT_TRANSPORT_FIELDS);

#define REPORT_COUNTER_FIELDS(F) \
    F(TEXT, device, ALWAYS)      \
    F(TEXT, counter, ALWAYS)     \
    F(COUNT, increase, ALWAYS)   \
    F(COUNT, rank, OPTIONAL)
RECORD_DECLARE(report_counter, REPORT_COUNTER_FIELDS);

#define REPORT_FINDING_FIELDS(F) \
    F(TEXT, id, ALWAYS)          \
    F(TEXT, severity, ALWAYS)    \
    F(TEXT, problem, ALWAYS)     \
    F(TEXT, remedy, ALWAYS)
RECORD_DECLARE(report_finding, REPORT_FINDING_FIELDS);

#define REPORT_HOST_FIELDS(F)                       \
    F(TEXT, role, ALWAYS)                           \
    F(TEXT, hostname, ALWAYS)                       \
    F(TEXT, ucxtool, ALWAYS)                        \
    F(TEXT, ucx, ALWAYS)                            \
    F(TEXT, kernel, ALWAYS)                         \
    F(TEXT, cpu, ALWAYS)                            \
    F(TEXT, affinity, ALWAYS)                       \
    F(RECORD(report_gpu), gpu, NULLABLE)            \
    F(JSON, ucx_config, ALWAYS)                     \
    F(TEXTS, ucx_config_files, ALWAYS)              \
    F(COUNT, rank, OPTIONAL)                        \
    F(COUNT, local_rank, OPTIONAL)                  \
    F(LIST(report_transport), transports, OPTIONAL) \
    F(LIST(report_device), devices, OPTIONAL)       \
    F(TEXTS, memory_types, OPTIONAL)                \
    F(LIST(report_gpu), gpus, OPTIONAL)             \
    F(EXACT, memlock_bytes, OPTIONAL_NULLABLE)      \
    F(LIST(report_counter), counters, OPTIONAL)     \
    F(LIST(report_finding), findings, OPTIONAL)     \
    F(LIST(result_interval), intervals, OPTIONAL)   \
    F(LIST(result_stall), outages, OPTIONAL)
RECORD_DECLARE(report_host, REPORT_HOST_FIELDS);

#define REPORT_PLAN_FIELDS(F)         \
    F(REAL, seconds, NULLABLE)        \
    F(REAL, duration_s, OPTIONAL)     \
    F(REAL, interval_s, OPTIONAL)     \
    F(COUNT, iterations, NULLABLE)    \
    F(COUNT, warmup, NULLABLE)        \
    F(COUNT, repeats, ALWAYS)         \
    F(TEXT, wait, ALWAYS)             \
    F(FLAG, tuned, ALWAYS)            \
    F(TEXT, like, OPTIONAL_NULLABLE)  \
    F(TEXT, error_handling, OPTIONAL) \
    F(REAL, tolerance, OPTIONAL)      \
    F(TEXT, pattern, OPTIONAL)        \
    F(JSON, environment, OPTIONAL)    \
    F(TEXT, engine_version, OPTIONAL_NULLABLE)
RECORD_DECLARE(report_plan, REPORT_PLAN_FIELDS);

#define REPORT_PATH_FIELDS(F)                   \
    F(TEXT, mode, ALWAYS)                       \
    F(COUNT, size_bytes, ALWAYS)                \
    F(TEXT, mem, OPTIONAL)                      \
    F(TEXT, peer_mem, OPTIONAL)                 \
    F(TEXTS, transports, ALWAYS)                \
    F(TEXT, protocol, OPTIONAL_NULLABLE)        \
    F(TEXT, protocol_detail, OPTIONAL_NULLABLE) \
    F(FLAG, staged, OPTIONAL)                   \
    F(FLAG, gpu_direct, OPTIONAL_NULLABLE)
RECORD_DECLARE(report_path, REPORT_PATH_FIELDS);

#define REPORT_FAILED_HOST_FIELDS(F) \
    F(TEXT, host, ALWAYS)            \
    F(TEXT, kind, ALWAYS)            \
    F(TEXT, message, ALWAYS)
RECORD_DECLARE(report_failed_host, REPORT_FAILED_HOST_FIELDS);

#define REPORT_CLIENT_FIELDS(F) \
    F(TEXT, address, ALWAYS)    \
    F(TEXT, command, NULLABLE)
RECORD_DECLARE(report_client, REPORT_CLIENT_FIELDS);

#define REPORT_SUSPECT_FIELDS(F)             \
    F(TEXT, kind, ALWAYS)                    \
    F(COUNT, rank, OPTIONAL)                 \
    F(TEXT, hostname, OPTIONAL_NULLABLE)     \
    F(COUNT, from, OPTIONAL)                 \
    F(COUNT, to, OPTIONAL)                   \
    F(TEXT, device, NULLABLE)                \
    F(TEXT, cause, OPTIONAL)                 \
    F(TEXT, reason, ALWAYS)                  \
    F(TEXT, first_bad_at, OPTIONAL_NULLABLE) \
    F(EXACT, first_bad_s, OPTIONAL_NULLABLE) \
    F(LIST(report_counter), counters, OPTIONAL)
RECORD_DECLARE(report_suspect, REPORT_SUSPECT_FIELDS);

#define REPORT_CONGESTION_FIELDS(F)    \
    F(JSON, groups, ALWAYS)            \
    F(REAL, loaded_over_alone, ALWAYS) \
    F(TEXT, device, NULLABLE)
RECORD_DECLARE(report_congestion, REPORT_CONGESTION_FIELDS);

#define REPORT_LOAD_FIELDS(F) \
    F(TEXT, pattern, ALWAYS)  \
    F(REAL, bandwidth_bytes_per_s, ALWAYS)
RECORD_DECLARE(report_load, REPORT_LOAD_FIELDS);

#define REPORT_OVERALL_FIELDS(F)  \
    F(TEXT, test, ALWAYS)         \
    F(TEXT, metric, ALWAYS)       \
    F(COUNT, rows, ALWAYS)        \
    F(REAL, change, NULLABLE)     \
    F(REAL, change_low, NULLABLE) \
    F(REAL, change_high, NULLABLE)
RECORD_DECLARE(report_overall, REPORT_OVERALL_FIELDS);

#define REPORT_DIFFERENCE_FIELDS(F) \
    F(TEXT, what, ALWAYS)           \
    F(TEXT, where, ALWAYS)          \
    F(TEXT, base, NULLABLE)         \
    F(TEXT, new, NULLABLE)          \
    F(COUNT, count, ALWAYS)
RECORD_DECLARE(report_difference, REPORT_DIFFERENCE_FIELDS);

#define REPORT_RUN_FIELDS(F)    \
    F(COUNT, index, ALWAYS)     \
    F(TEXT, label, NULLABLE)    \
    F(TEXT, started_at, ALWAYS) \
    F(FLAG, ok, ALWAYS)
RECORD_DECLARE(report_run, REPORT_RUN_FIELDS);

#define REPORT_VERDICTS_FIELDS(F)  \
    F(COUNT, regressed, ALWAYS)    \
    F(COUNT, missing, ALWAYS)      \
    F(COUNT, inconclusive, ALWAYS) \
    F(COUNT, improved, ALWAYS)     \
    F(COUNT, unchanged, ALWAYS)    \
    F(COUNT, new, ALWAYS)
RECORD_DECLARE(report_verdicts, REPORT_VERDICTS_FIELDS);

#define REPORT_COMPARISON_FIELDS(F)                 \
    F(TEXT, base, ALWAYS)                           \
    F(TEXT, new, ALWAYS)                            \
    F(REAL, threshold, ALWAYS)                      \
    F(FLAG, strict, ALWAYS)                         \
    F(COUNT, rounds, NULLABLE)                      \
    F(FLAG, interleaved, OPTIONAL)                  \
    F(TEXT, whole_because, OPTIONAL_NULLABLE)       \
    F(RECORD(report_verdicts), verdicts, NULLABLE)  \
    F(LIST(report_overall), overall, OPTIONAL)      \
    F(LIST(report_difference), differences, ALWAYS) \
    F(TEXT, advice, OPTIONAL_NULLABLE)              \
    F(REAL, seconds, OPTIONAL)                      \
    F(TEXT, method, OPTIONAL)                       \
    F(LIST(report_run), runs, OPTIONAL)
RECORD_DECLARE(report_comparison, REPORT_COMPARISON_FIELDS);

#define REPORT_SET_ASIDE_FIELDS(F) \
    F(JSON, settings, ALWAYS)      \
    F(TEXT, reason, ALWAYS)
RECORD_DECLARE(report_set_aside, REPORT_SET_ASIDE_FIELDS);

#define REPORT_TRIAL_FIELDS(F) \
    F(JSON, base, ALWAYS)      \
    F(JSON, settings, ALWAYS)  \
    F(COUNT, rounds, ALWAYS)   \
    F(REAL, change, NULLABLE)
RECORD_DECLARE(report_trial, REPORT_TRIAL_FIELDS);

#define REPORT_TUNING_FIELDS(F)                  \
    F(JSON, settings, ALWAYS)                    \
    F(REAL, change, ALWAYS)                      \
    F(REAL, change_low, ALWAYS)                  \
    F(REAL, change_high, ALWAYS)                 \
    F(REAL, threshold, OPTIONAL)                 \
    F(LIST(report_set_aside), set_aside, ALWAYS) \
    F(LIST(report_trial), trials, OPTIONAL)      \
    F(COUNT, candidates, OPTIONAL)               \
    F(COUNT, untried, OPTIONAL)                  \
    F(REAL, seconds, OPTIONAL)
RECORD_DECLARE(report_tuning, REPORT_TUNING_FIELDS);

#define REPORT_CONNECTION_FIELDS(F)    \
    F(TEXT, peer, OPTIONAL)            \
    F(REAL, connect_seconds, OPTIONAL) \
    F(TEXT, dialect, OPTIONAL)         \
    F(TEXT, hello, OPTIONAL_NULLABLE)  \
    F(TEXTS, transports, OPTIONAL)     \
    F(TEXT, mode, OPTIONAL)            \
    F(COUNT, sent_bytes, OPTIONAL)     \
    F(COUNT, sent_messages, OPTIONAL)  \
    F(COUNT, received_bytes, OPTIONAL) \
    F(COUNT, received_messages, OPTIONAL)
RECORD_DECLARE(report_connection, REPORT_CONNECTION_FIELDS);

#define REPORT_DATA_FIELDS(F)                                   \
    F(COUNT, schema, ALWAYS)                                    \
    F(TEXT, command, ALWAYS)                                    \
    F(FLAG, ok, ALWAYS)                                         \
    F(TEXT, started_at, ALWAYS)                                 \
    F(TEXT, label, OPTIONAL_NULLABLE)                           \
    F(RECORD(report_error), error, NULLABLE)                    \
    F(TEXTS, warnings, ALWAYS)                                  \
    F(LIST(report_host), hosts, ALWAYS)                         \
    F(LIST(result), results, ALWAYS)                            \
    F(RECORD(report_plan), plan, OPTIONAL)                      \
    F(COUNT, ranks, OPTIONAL)                                   \
    F(REAL, queued_seconds, OPTIONAL)                           \
    F(LIST(report_path), paths, OPTIONAL)                       \
    F(TEXTS, unreadable, OPTIONAL)                              \
    F(LIST(report_failed_host), failed_hosts, OPTIONAL)         \
    F(RECORD(report_client), client, OPTIONAL_NULLABLE)         \
    F(LIST(report_suspect), suspects, OPTIONAL)                 \
    F(RECORD(report_congestion), congestion, OPTIONAL_NULLABLE) \
    F(RECORD(report_load), load, OPTIONAL)                      \
    F(RECORD(report_comparison), comparison, OPTIONAL)          \
    F(RECORD(report_tuning), tuning, OPTIONAL)                  \
    F(RECORD(report_connection), connection, OPTIONAL)
RECORD_DECLARE(report_data, REPORT_DATA_FIELDS);

#endif
