/*
 * The table of a report's fields, apart from those of its rows. record.h says how to read it.
 * After a change to it, run scripts/generate.
 */
#ifndef SRC_REPORT_REPORT_FIELDS_H
#define SRC_REPORT_REPORT_FIELDS_H

#include "src/report/result.h"

#define REPORT_ERROR_FIELDS(F)                                                    \
    F(TEXT, kind, ALWAYS,                                                         \
      .words = "check usage peer refused integrity system unsettled interrupted") \
    F(TEXT, side, ALWAYS, .words = "local peer")                                  \
    F(TEXT, message, ALWAYS, .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(report_error, REPORT_ERROR_FIELDS);

#define REPORT_GPU_FIELDS(F)                       \
    F(TEXT, runtime, ALWAYS, .words = "cuda rocm") \
    F(COUNT, index, ALWAYS)                        \
    F(TEXT, name, ALWAYS)                          \
    F(TEXT, uuid, ALWAYS)                          \
    F(TEXT, pci_address, ALWAYS)                   \
    F(TEXT, driver, ALWAYS)                        \
    F(COUNT, memory_bytes, ALWAYS)                 \
    F(COUNT, numa_node, OPTIONAL_NULLABLE)         \
    F(TEXT, pci_path, OPTIONAL)                    \
    F(TEXT, nearest_cpus, OPTIONAL)                \
    F(TEXTS, nearest_adapters, OPTIONAL)           \
    F(FLAG, used_nearest_adapter, OPTIONAL)        \
    F(FLAG, usable, OPTIONAL)
RECORD_DECLARE(report_gpu, REPORT_GPU_FIELDS);

#define REPORT_DEVICE_FIELDS(F)                                                               \
    F(TEXT, name, ALWAYS, "The device's name.")                                               \
    F(TEXT, kind, ALWAYS, "The kind of device.", .words = "rdma tcp")                         \
    F(FLAG, usable, ALWAYS, "True if UCX can use the device.")                                \
    F(REAL, link_bytes_per_s, NULLABLE, "What the kernel reports about the device.",          \
      .rule = RULE_POSITIVE)                                                                  \
    F(FLAG, up, ALWAYS)                                                                       \
    F(TEXT, state, ALWAYS)                                                                    \
    F(TEXT, link_layer, NULLABLE)                                                             \
    F(COUNT, mtu, OPTIONAL_NULLABLE, .rule = RULE_FROM(1))                                    \
    F(COUNT, numa_node, OPTIONAL_NULLABLE)                                                    \
    F(TEXT, pci_path, OPTIONAL, "The PCI bridges that lead to the device, as in sysfs.")      \
    F(FLAG, bridge, OPTIONAL, "True if a tcp device is a bridge.")                            \
    F(FLAG, configured, OPTIONAL,                                                             \
      "True if the device, or an RDMA port's interface, has an IP address.")                  \
    F(TEXT, address, OPTIONAL,                                                                \
      "The first IPv4 address of a tcp device, and the address of its "                       \
      "network.")                                                                             \
    F(TEXT, network, OPTIONAL)                                                                \
    F(FLAG, routed, OPTIONAL,                                                                 \
      "True if such a device is a hardware device, or has a route through a gateway.")        \
    F(TEXT, forced_address, OPTIONAL,                                                         \
      "The address that ucxtool made UCX offer for a tcp device, where UCX alone would take " \
      "another or none.")
RECORD_DECLARE(report_device, REPORT_DEVICE_FIELDS);

#define REPORT_TRANSPORT_FIELDS(F) \
    F(TEXT, name, ALWAYS)          \
    F(TEXT, device, ALWAYS)        \
    F(TEXT, type, ALWAYS)
RECORD_DECLARE(report_transport, REPORT_TRANSPORT_FIELDS);

#define REPORT_COUNTER_FIELDS(F)                     \
    F(TEXT, device, ALWAYS)                          \
    F(TEXT, counter, ALWAYS)                         \
    F(COUNT, increase, ALWAYS, .rule = RULE_FROM(1)) \
    F(FLAG, full, OPTIONAL)                          \
    F(COUNT, rank, OPTIONAL)
RECORD_DECLARE(report_counter, REPORT_COUNTER_FIELDS);

#define REPORT_FINDING_FIELDS(F)                       \
    F(TEXT, id, ALWAYS)                                \
    F(TEXT, severity, ALWAYS, .words = "warning note") \
    F(TEXT, problem, ALWAYS)                           \
    F(TEXT, remedy, ALWAYS)
RECORD_DECLARE(report_finding, REPORT_FINDING_FIELDS);

#define REPORT_HOST_FIELDS(F)                                                                      \
    F(TEXT, role, ALWAYS, "`client`, `server`, or a text such as `rank 3`.")                       \
    F(TEXT, hostname, ALWAYS, "The machine's name.")                                               \
    F(TEXT, ucxtool, ALWAYS, "The versions that ran.")                                             \
    F(TEXT, ucx, ALWAYS)                                                                           \
    F(TEXT, kernel, ALWAYS, "The kernel release and the CPU model.")                               \
    F(TEXT, cpu, ALWAYS)                                                                           \
    F(TEXT, affinity, ALWAYS, "The CPUs that the process may use, such as `0-3`.")                 \
    F(RECORD(report_gpu), gpu, NULLABLE,                                                           \
      "The GPU that was used, or `null` for host memory. `used_nearest_adapter` is present if "    \
      "the data went through a network adapter.")                                                  \
    F(JSON, ucx_config, ALWAYS,                                                                    \
      "The UCX_* settings in effect. They come from a `ucx.conf` file, the environment, an "       \
      "option, or ucxtool itself. The four defaults with which ucxtool loads UCX are left out; "   \
      "see ucxtool(1). A section of a `ucx.conf` that applies only to some machines is included "  \
      "where it applies.",                                                                         \
      .rule = RULE_SETTINGS)                                                                       \
    F(TEXTS, ucx_config_files, ALWAYS,                                                             \
      "The `ucx.conf` files that were found. They are looked for in /etc/ucx, the home "           \
      "directory, UCX_CONFIG_DIR and the working directory. If UCX is installed under its own "    \
      "prefix, `etc/ucx` under that prefix replaces /etc/ucx.")                                    \
    F(COUNT, rank, OPTIONAL, "The numbers of a rank.")                                             \
    F(COUNT, local_rank, OPTIONAL)                                                                 \
    F(LIST(report_transport), transports, OPTIONAL, "UCX's transports.", .part = "info")           \
    F(LIST(report_device), devices, OPTIONAL,                                                      \
      "The network devices. {info} lists all of them. {bench} and {mesh} list those that the run " \
      "may use.")                                                                                  \
    F(TEXTS, memory_types, OPTIONAL, "The kinds of memory that UCX supports.", .part = "info")     \
    F(LIST(report_gpu), gpus, OPTIONAL,                                                            \
      "All GPUs. Each has the keys of `gpu`, and `usable`, which is true if UCX can use the GPU.", \
      .part = "info", .rule = "'items': {'required': ['usable']}")                                 \
    F(EXACT, memlock_bytes, OPTIONAL_NULLABLE,                                                     \
      "The limit on locked memory, or `null` if there is none.", .part = "info",                   \
      .rule = RULE_FROM(0))                                                                        \
    F(LIST(report_counter), counters, OPTIONAL,                                                    \
      "The error, drop and link-down counters that rose during the run. One that has stopped "     \
      "at its maximum has `full`.")                                                                \
    F(LIST(report_finding), findings, OPTIONAL,                                                    \
      "The problems that were found; see ucxtool-info(1). {mesh} has them too, with the ids "      \
      "`mtu-differs` and `rate-differs`.",                                                         \
      .part = "info")                                                                              \
    F(LIST(result_interval), intervals, OPTIONAL,                                                  \
      "With --duration: the host's timeline. Each interval comes from the link that the host was " \
      "measuring at that time, and has the keys of a row's intervals.",                            \
      .part = "mesh")                                                                              \
    F(LIST(result_stall), outages, OPTIONAL,                                                       \
      "The host's outages, if it had any. They have the same keys as stalls.", .part = "mesh")
RECORD_DECLARE(report_host, REPORT_HOST_FIELDS);

#define REPORT_PLAN_FIELDS(F)                                                  \
    F(REAL, seconds, NULLABLE, .rule = RULE_POSITIVE)                          \
    F(REAL, duration_s, OPTIONAL, .rule = RULE_POSITIVE)                       \
    F(REAL, interval_s, OPTIONAL, .rule = RULE_POSITIVE)                       \
    F(COUNT, iterations, NULLABLE, .rule = RULE_FROM(1))                       \
    F(COUNT, warmup, NULLABLE)                                                 \
    F(COUNT, repeats, ALWAYS, .rule = RULE_FROM(1))                            \
    F(TEXT, wait, ALWAYS, .words = "spin sleep")                               \
    F(FLAG, tuned, ALWAYS)                                                     \
    F(TEXT, like, OPTIONAL_NULLABLE)                                           \
    F(TEXT, error_handling, OPTIONAL, .words = "none peer")                    \
    F(REAL, tolerance, OPTIONAL, .rule = RULE_FROM(0))                         \
    F(TEXT, pattern, OPTIONAL, .words = "pairs quick incast fanout bisection") \
    F(JSON, environment, OPTIONAL, .rule = RULE_SETTINGS)                      \
    F(TEXT, engine_version, OPTIONAL_NULLABLE)
RECORD_DECLARE(report_plan, REPORT_PLAN_FIELDS);

#define REPORT_PATH_FIELDS(F)                          \
    F(TEXT, mode, ALWAYS)                              \
    F(COUNT, size_bytes, ALWAYS, .rule = RULE_FROM(1)) \
    F(TEXT, mem, OPTIONAL)                             \
    F(TEXT, peer_mem, OPTIONAL)                        \
    F(TEXTS, transports, ALWAYS)                       \
    F(TEXT, protocol, OPTIONAL_NULLABLE)               \
    F(TEXT, protocol_detail, OPTIONAL_NULLABLE)        \
    F(FLAG, staged, OPTIONAL)                          \
    F(FLAG, gpu_direct, OPTIONAL_NULLABLE)
RECORD_DECLARE(report_path, REPORT_PATH_FIELDS);

#define REPORT_FAILED_HOST_FIELDS(F)              \
    F(TEXT, host, ALWAYS, .rule = RULE_NOT_EMPTY) \
    F(TEXT, kind, ALWAYS, .rule = RULE_NOT_EMPTY) \
    F(TEXT, message, ALWAYS, .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(report_failed_host, REPORT_FAILED_HOST_FIELDS);

#define REPORT_CLIENT_FIELDS(F) \
    F(TEXT, address, ALWAYS)    \
    F(TEXT, command, NULLABLE)
RECORD_DECLARE(report_client, REPORT_CLIENT_FIELDS);

#define REPORT_CHECK_FIELDS(F)                                                \
    F(TEXT, kind, ALWAYS, .words = "host rail link row limit device setting") \
    F(TEXT, name, ALWAYS, .rule = RULE_NOT_EMPTY)                             \
    F(TEXT, verdict, ALWAYS, .words = "pass fail unmeasured")                 \
    F(TEXT, reason, NULLABLE)
RECORD_DECLARE(report_check, REPORT_CHECK_FIELDS);

#define CAUSE_WORDS "slow dead unsteady mtu errors loss limit throttled shared"

#define REPORT_SUSPECT_FIELDS(F)                                                               \
    F(TEXT, kind, ALWAYS, "What looks faulty.", .words = "host link")                          \
    F(COUNT, rank, OPTIONAL, "Which host it is. The name is `null` if it is not known.")       \
    F(TEXT, hostname, OPTIONAL_NULLABLE)                                                       \
    F(COUNT, from, OPTIONAL, "The two ranks of a link.")                                       \
    F(COUNT, to, OPTIONAL)                                                                     \
    F(TEXT, device, NULLABLE, "The device, or `null`.")                                        \
    F(LIST(report_gpu), gpus, OPTIONAL, "The GPU that the host used, or the two of the link.") \
    F(TEXT, cause, OPTIONAL, "What is wrong.", .words = CAUSE_WORDS)                           \
    F(TEXT, reason, ALWAYS, "Text for people.", .rule = RULE_NOT_EMPTY)                        \
    F(TEXT, first_bad_at, OPTIONAL_NULLABLE, "When the fault first appeared, or `null`.",      \
      .rule = RULE_MOMENT)                                                                     \
    F(EXACT, first_bad_s, OPTIONAL_NULLABLE, .rule = RULE_FROM(0))                             \
    F(LIST(report_counter), counters, OPTIONAL,                                                \
      "The counters that rose on its hosts, each with a `rank`.",                              \
      .rule = "'items': {'required': ['rank']}")
RECORD_DECLARE(report_suspect, REPORT_SUSPECT_FIELDS);

#define REPORT_HOST_VERDICT_FIELDS(F)                                                              \
    F(TEXT, hostname, NULLABLE, "Which rank it is. The hostname is `null` if it is not known.")    \
    F(COUNT, rank, ALWAYS)                                                                         \
    F(TEXT, name, ALWAYS,                                                                          \
      "What messages call it: the hostname, and the rank if the host has several.",                \
      .rule = RULE_NOT_EMPTY)                                                                      \
    F(TEXT, verdict, ALWAYS, "The worst verdict of its rails.", .words = "pass fail unmeasured")   \
    F(TEXT, cause, NULLABLE, "What is wrong, or `null`.", .words = CAUSE_WORDS)                    \
    F(TEXT, reason, NULLABLE, "Text for people, or `null` for a pass.")                            \
    F(TEXT, device, NULLABLE, "The device that the verdict and the figures are about, or `null`.") \
    F(TEXT, metric, NULLABLE,                                                                      \
      "The kind of figure, the median of its links, and the same of a good host. Each is `null` "  \
      "if it is not known.",                                                                       \
      .words = METRIC_WORDS)                                                                       \
    F(REAL, value, NULLABLE, .rule = RULE_POSITIVE)                                                \
    F(REAL, others, NULLABLE, .rule = RULE_POSITIVE)
RECORD_DECLARE(report_host_verdict, REPORT_HOST_VERDICT_FIELDS);

#define REPORT_CONGESTION_FIELDS(F)                                                                \
    F(JSON, groups, ALWAYS,                                                                        \
      .rule = "'type': 'array', 'minItems': 2, 'items': {'type': 'array', 'minItems': 1, "         \
              "'items': {'type': 'integer', 'minimum': 0}}")                                       \
    F(REAL, loaded_over_alone, ALWAYS, .rule = RULE_POSITIVE ", 'maximum': 1",                     \
      .metric = "ucxtool_congestion_ratio The bandwidth between two groups under load, over that " \
                "alone.")                                                                          \
    F(TEXT, device, NULLABLE)
RECORD_DECLARE(report_congestion, REPORT_CONGESTION_FIELDS);

#define REPORT_TOGETHER_FIELDS(F)                               \
    F(COUNT, from, ALWAYS)                                      \
    F(COUNT, to, ALWAYS)                                        \
    F(COUNT, rail, ALWAYS)                                      \
    F(TEXT, device, ALWAYS)                                     \
    F(REAL, alone_bytes_per_s, ALWAYS, .rule = RULE_FROM(0))    \
    F(REAL, together_bytes_per_s, ALWAYS, .rule = RULE_FROM(0)) \
    F(FLAG, shared, ALWAYS)
RECORD_DECLARE(report_together, REPORT_TOGETHER_FIELDS);

#define REPORT_LOAD_FIELDS(F)                                    \
    F(TEXT, pattern, ALWAYS, .words = "incast fanout bisection") \
    F(REAL, bandwidth_bytes_per_s, ALWAYS, .rule = RULE_FROM(0), \
      .metric = "ucxtool_load_bytes_per_second The total of an incast, a fanout or a bisection.")
RECORD_DECLARE(report_load, REPORT_LOAD_FIELDS);

#define REPORT_OVERALL_FIELDS(F)                         \
    F(TEXT, test, ALWAYS)                                \
    F(TEXT, metric, ALWAYS, .words = METRIC_WORDS)       \
    F(COUNT, rows, ALWAYS, .rule = RULE_FROM(1))         \
    F(REAL, change, NULLABLE, .rule = RULE_FROM(-1))     \
    F(REAL, change_low, NULLABLE, .rule = RULE_FROM(-1)) \
    F(REAL, change_high, NULLABLE, .rule = RULE_FROM(-1))
RECORD_DECLARE(report_overall, REPORT_OVERALL_FIELDS);

#define REPORT_RUN_FIELDS(F)    \
    F(COUNT, index, ALWAYS)     \
    F(TEXT, label, NULLABLE)    \
    F(TEXT, started_at, ALWAYS) \
    F(FLAG, ok, ALWAYS)
RECORD_DECLARE(report_run, REPORT_RUN_FIELDS);

#define REPORT_DIFFERENCE_FIELDS(F)               \
    F(TEXT, what, ALWAYS)                         \
    F(TEXT, where, ALWAYS)                        \
    F(TEXT, base, NULLABLE)                       \
    F(TEXT, new, NULLABLE)                        \
    F(COUNT, count, ALWAYS, .rule = RULE_FROM(1)) \
    F(RECORD(report_run), run, OPTIONAL)
RECORD_DECLARE(report_difference, REPORT_DIFFERENCE_FIELDS);

#define REPORT_HOST_CHANGE_FIELDS(F)                                             \
    F(TEXT, hostname, ALWAYS)                                                    \
    F(TEXT, device, NULLABLE)                                                    \
    F(TEXT, verdict, ALWAYS, .words = "regressed missing inconclusive improved") \
    F(COUNT, rows, ALWAYS, .rule = RULE_FROM(1))                                 \
    F(REAL, change, NULLABLE, .rule = RULE_FROM(-1))                             \
    F(TEXT, summary, ALWAYS, .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(report_host_change, REPORT_HOST_CHANGE_FIELDS);

#define REPORT_VERDICTS_FIELDS(F)  \
    F(COUNT, regressed, ALWAYS)    \
    F(COUNT, missing, ALWAYS)      \
    F(COUNT, inconclusive, ALWAYS) \
    F(COUNT, improved, ALWAYS)     \
    F(COUNT, unchanged, ALWAYS)    \
    F(COUNT, new, ALWAYS)          \
    F(COUNT, ignored, OPTIONAL)
RECORD_DECLARE(report_verdicts, REPORT_VERDICTS_FIELDS);

#define REPORT_COMPARISON_FIELDS(F)                                                               \
    F(TEXT, base, ALWAYS,                                                                         \
      "The files or the commands. A key in a command is replaced by asterisks.")                  \
    F(TEXT, new, ALWAYS)                                                                          \
    F(REAL, threshold, ALWAYS, "The values of those options. The threshold is a fraction.",       \
      .rule = RULE_FROM(0))                                                                       \
    F(FLAG, strict, ALWAYS)                                                                       \
    F(COUNT, rounds, NULLABLE, "The number of rounds that ran, or `null` without --run.")         \
    F(FLAG, interleaved, OPTIONAL,                                                                \
      "`interleaved` is true if the commands took turns in slices. If they did not, "             \
      "`whole_because` says why.")                                                                \
    F(TEXT, whole_because, OPTIONAL_NULLABLE, .rule = RULE_NOT_EMPTY)                             \
    F(RECORD(report_verdicts), verdicts, NULLABLE,                                                \
      "The number of rows with each verdict, or `null` if no row was judged.",                    \
      .rule = "'additionalProperties': {'type': 'integer'}")                                      \
    F(LIST(report_overall), overall, OPTIONAL,                                                    \
      "The overall change of each test, and its number of rows.")                                 \
    F(LIST(report_difference), differences, ALWAYS,                                               \
      "Up to 100 other differences between the sides. On each side, the first report that has "   \
      "rows is used. `what` names the difference, and `base` and `new` are the two values as "    \
      "text. `where` is the first place where they differ. `count` is the number of rows or "     \
      "hosts in which it differs. With --trend, these are the differences around each change of " \
      "level, and `run` is the report in which that level began.")                                \
    F(TEXT, advice, OPTIONAL_NULLABLE, "How to decide the inconclusive rows, or `null`.",         \
      .rule = RULE_NOT_EMPTY)                                                                     \
    F(REAL, seconds, OPTIONAL, "With --run: the time of all rounds together.",                    \
      .rule = RULE_FROM(0))                                                                       \
    F(TEXT, method, OPTIONAL, "With --trend: the method, which is `PELT`.")                       \
    F(LIST(report_run), runs, OPTIONAL, "With --trend: the reports.")                             \
    F(LIST(report_host_change), host_changes, OPTIONAL,                                           \
      "With --trend, for reports of {mesh}: the hosts whose links changed together. `change` is " \
      "the mean change in speed of the `rows`, and `summary` a sentence for people.")
RECORD_DECLARE(report_comparison, REPORT_COMPARISON_FIELDS);

#define REPORT_SET_ASIDE_FIELDS(F)                   \
    F(JSON, settings, ALWAYS, .rule = RULE_SETTINGS) \
    F(TEXT, reason, ALWAYS)
RECORD_DECLARE(report_set_aside, REPORT_SET_ASIDE_FIELDS);

#define REPORT_TRIAL_FIELDS(F)                       \
    F(JSON, base, ALWAYS, .rule = RULE_SETTINGS)     \
    F(JSON, settings, ALWAYS, .rule = RULE_SETTINGS) \
    F(COUNT, rounds, ALWAYS)                         \
    F(FLAG, whole, OPTIONAL)                         \
    F(REAL, change, NULLABLE)
RECORD_DECLARE(report_trial, REPORT_TRIAL_FIELDS);

#define REPORT_TUNING_FIELDS(F)                                                                    \
    F(JSON, settings, ALWAYS,                                                                      \
      "The chosen settings, as an object of names and values. It is empty if no candidate gave a " \
      "confirmed gain.",                                                                           \
      .rule = RULE_SETTINGS)                                                                       \
    F(REAL, change, ALWAYS,                                                                        \
      "The change in speed over all rows, as a fraction, and its confidence interval. Here a "     \
      "positive change is always better, for latency too. They are 0 if no settings were chosen.") \
    F(REAL, change_low, ALWAYS)                                                                    \
    F(REAL, change_high, ALWAYS)                                                                   \
    F(REAL, threshold, OPTIONAL, "How much slower any one row may become, as a fraction.")         \
    F(LIST(report_set_aside), set_aside, ALWAYS, "The candidates whose runs failed.")              \
    F(LIST(report_trial), trials, OPTIONAL,                                                        \
      "The comparisons that were made, in the search and to confirm its result. `change` is the "  \
      "change in speed from the `base` settings to the `settings` that were tried. `whole` is "    \
      "true for whole runs, and false for slices.")                                                \
    F(COUNT, candidates, OPTIONAL,                                                                 \
      "The number of candidates that were tried, and the number for which there was no time.")     \
    F(COUNT, untried, OPTIONAL)                                                                    \
    F(REAL, seconds, OPTIONAL, "How long the command took.")
RECORD_DECLARE(report_tuning, REPORT_TUNING_FIELDS);

#define REPORT_CONNECTION_FIELDS(F)                                                                \
    F(TEXT, peer, OPTIONAL, "The other program's address and port.")                               \
    F(REAL, connect_seconds, OPTIONAL, "How long it took to connect.")                             \
    F(TEXT, dialect, OPTIONAL, "Whether the peer sent the hello of UCXX.", .words = "raw ucxx")    \
    F(TEXT, hello, OPTIONAL_NULLABLE,                                                              \
      "The form of that hello. It is short for UCXX 0.46 and later, and long for an earlier UCXX " \
      "and for ucx-py.",                                                                           \
      .words = "short long")                                                                       \
    F(TEXTS, transports, OPTIONAL, "The transports of the connection.")                            \
    F(TEXT, mode, OPTIONAL,                                                                        \
      "The kind of messages. This key and the totals are absent with --probe, and after a "        \
      "failure.",                                                                                  \
      .words = "stream tag am")                                                                    \
    F(COUNT, sent_bytes, OPTIONAL, "The totals.")                                                  \
    F(COUNT, sent_messages, OPTIONAL)                                                              \
    F(COUNT, received_bytes, OPTIONAL)                                                             \
    F(COUNT, received_messages, OPTIONAL)
RECORD_DECLARE(report_connection, REPORT_CONNECTION_FIELDS);

#define REPORT_UNKNOWN_CALL_FIELDS(F) \
    F(TEXT, op, ALWAYS)               \
    F(COUNT, calls, ALWAYS)
RECORD_DECLARE(report_unknown_call, REPORT_UNKNOWN_CALL_FIELDS);

#define REPORT_MIX_FIELDS(F)                      \
    F(COUNT, files, ALWAYS)                       \
    F(COUNT, lines, ALWAYS)                       \
    F(COUNT, ranks, ALWAYS)                       \
    F(COUNT, logged_ranks, ALWAYS)                \
    F(FLAG, joined_sizes, ALWAYS)                 \
    F(LIST(report_unknown_call), unknown, ALWAYS) \
    F(COUNT, unreadable_lines, ALWAYS)            \
    F(TEXTS, unreadable, ALWAYS)
RECORD_DECLARE(report_mix, REPORT_MIX_FIELDS);

/* A whole report. */
#define REPORT_DATA_FIELDS(F)                                                                      \
    F(COUNT, schema, ALWAYS, "The version of the format, which is 1.", .rule = "'const': 1")       \
    F(TEXT, command, ALWAYS, "The command, such as `bench`.")                                      \
    F(FLAG, ok, ALWAYS, "True if the exit status is 0.",                                           \
      .metric = "ucxtool_success Whether the run ended with status 0.")                            \
    F(TEXT, started_at, ALWAYS, "The start time in UTC, such as 2026-12-25T05:00:00Z.",            \
      .rule = "'pattern': '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}Z$'")             \
    F(TEXT, label, OPTIONAL_NULLABLE, "The text of --label, or `null`.", .rule = RULE_NOT_EMPTY)   \
    F(RECORD(report_error), error, NULLABLE,                                                       \
      "An object with three keys if the run failed, and otherwise `null`. `kind` is one of the "   \
      "kinds in ucxtool(1). `side` is the end that caused the error, `local` or `peer`. "          \
      "`message` is text for people.")                                                             \
    F(TEXTS, warnings, ALWAYS, "A list of texts for people.",                                      \
      .metric = "ucxtool_warnings The number of warnings.")                                        \
    F(LIST(report_host), hosts, ALWAYS,                                                            \
      "The client and then the server, or the ranks. A host that is not known is "                 \
      "left out.")                                                                                 \
    F(LIST(result), results, ALWAYS, "The list of rows.")                                          \
    F(RECORD(report_plan), plan, OPTIONAL,                                                         \
      "What {bench}, {coll}, {mesh} or {tune} was asked to measure. Its keys are `seconds` or "    \
      "`iterations`, `warmup`, `repeats`, `wait` and `tuned`. A run with --duration adds "         \
      "`duration_s` and `interval_s`. {mesh} adds `pattern` and `tolerance`. {coll} adds "         \
      "`engine_version`, and the engine's variables as `environment`. The plan has `like` and "    \
      "`error_handling` if the rows have them.",                                                   \
      .part = "some")                                                                              \
    F(LIST(report_check), checks, OPTIONAL,                                                        \
      "All that a measurement or a comparison was asked about. The verdict is `pass`, `fail` or "  \
      "`unmeasured`. Any `fail` gives status 1, and otherwise any `unmeasured` gives status 7.",   \
      .part = "some")                                                                              \
    F(REAL, queued_seconds, OPTIONAL,                                                              \
      "How long {bench} waited in the listener's queue, if it had to wait.", .part = "some",       \
      .rule = RULE_FROM(0))                                                                        \
    F(LIST(report_path), paths, OPTIONAL,                                                          \
      "The paths that {info} tested to a host, one for each mode and size. The values mean what "  \
      "they do in a row.",                                                                         \
      .part = "some")                                                                              \
    F(TEXTS, unreadable, OPTIONAL,                                                                 \
      "The sources that could not be read, each with the cause, if a transfer did not start for "  \
      "that reason. The list has at most 5,000 entries.",                                          \
      .part = "some", .rule = "'minItems': 1")                                                     \
    F(TEXTS, vanished, OPTIONAL,                                                                   \
      "The files and directories that vanished after {sync} had listed them; at most 1,000.",      \
      .part = "some", .rule = "'minItems': 1")                                                     \
    F(TEXTS, changing, OPTIONAL,                                                                   \
      "The files and links that {sync} did not copy, as they kept changing; at most 1,000.",       \
      .part = "some", .rule = "'minItems': 1")                                                     \
    F(LIST(report_failed_host), failed_hosts, OPTIONAL,                                            \
      "The hosts that have no row in a transfer to many hosts.", .part = "some",                   \
      .rule = "'items': {'additionalProperties': {'type': 'string', 'minLength': 1}}")             \
    F(RECORD(report_client), client, OPTIONAL_NULLABLE,                                            \
      "The client, in a report of {listen}, {recv} or {stream} --listen. The rows of such a "      \
      "report come from the client, and are present only if the client ran to the end.",           \
      .part = "some")                                                                              \
    F(LIST(report_host_verdict), host_verdicts, OPTIONAL,                                          \
      "The verdict of each rank, in their order, including missing ranks.", .part = "mesh")        \
    F(LIST(report_suspect), suspects, OPTIONAL, "The hosts and links that look faulty.",           \
      .part = "mesh",                                                                              \
      .rule = "'items': {'if': {'properties': {'kind': {'const': 'host'}}}, 'then': {'required': " \
              "['rank', 'hostname']}, 'else': {'required': ['from', 'to']}}",                      \
      .metric = "ucxtool_suspects The number of suspect hosts and links.")                         \
    F(RECORD(report_congestion), congestion, OPTIONAL_NULLABLE,                                    \
      "The groups of ranks between which links are slower under load, or `null`.", .part = "mesh") \
    F(LIST(report_together), together, OPTIONAL,                                                   \
      "With --together: the bandwidth of each rail between neighbouring hosts, alone and beside "  \
      "the other rails. `shared` is true if it shares a bottleneck with another.",                 \
      .part = "mesh")                                                                              \
    F(COUNT, ranks, OPTIONAL, "The number of ranks of {coll} or {mesh}, including missing ranks.", \
      .part = "some", .rule = RULE_FROM(1))                                                        \
    F(RECORD(report_mix), mix, OPTIONAL,                                                           \
      "What {coll} --from has read: the number of `files` and `lines`, the `ranks` of the "        \
      "largest "                                                                                   \
      "communicator, and the `logged_ranks` that made calls. `joined_sizes` is true if close "     \
      "sizes "                                                                                     \
      "share a row. `unknown` has the `op` and the `calls` of what cannot be measured. "           \
      "`unreadable` has the first ten of the `unreadable_lines`, as FILE:LINE.",                   \
      .part = "some")                                                                              \
    F(REAL, mix_seconds, OPTIONAL, "The sum of calls times p50, if all those rows were measured.", \
      .part = "some", .rule = RULE_FROM(0),                                                        \
      .metric = "ucxtool_mix_seconds The time that the calls of a logged job take.")               \
    F(RECORD(report_load), load, OPTIONAL, "The total of an incast, a fanout or a bisection.",     \
      .part = "mesh")                                                                              \
    F(RECORD(report_comparison), comparison, OPTIONAL, "The summary of {compare}.",                \
      .part = "some")                                                                              \
    F(RECORD(report_tuning), tuning, OPTIONAL, "The outcome of {tune}.", .part = "some")           \
    F(RECORD(report_connection), connection, OPTIONAL, "The connection of {cat}.", .part = "some")
RECORD_DECLARE(report_data, REPORT_DATA_FIELDS);

#endif
