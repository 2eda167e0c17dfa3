/* The fields of a row of a report. record.h says how to use them. */
#ifndef SRC_REPORT_RESULT_H
#define SRC_REPORT_RESULT_H

#include "src/base/units.h"
#include "src/report/record.h"

#define RESULT_LATENCY_FIELDS(F) \
    F(REAL, min, ALWAYS)         \
    F(REAL, mean, ALWAYS)        \
    F(REAL, p50, ALWAYS)         \
    F(REAL, p90, ALWAYS)         \
    F(REAL, p99, ALWAYS)         \
    F(REAL, p999, ALWAYS)        \
    F(REAL, max, ALWAYS)
RECORD_DECLARE(result_latency, RESULT_LATENCY_FIELDS);

#define RESULT_DIRECTION_FIELDS(F)           \
    F(TEXT, from, ALWAYS)                    \
    F(TEXT, to, ALWAYS)                      \
    F(COUNT, size_bytes, OPTIONAL)           \
    F(TEXT, checksum, OPTIONAL_NULLABLE)     \
    F(REAL, bandwidth_bytes_per_s, NULLABLE) \
    F(REAL, messages_per_s, NULLABLE)
RECORD_DECLARE(result_direction, RESULT_DIRECTION_FIELDS);

#define RESULT_MACHINE_FIELDS(F)      \
    F(REAL, cache_line_ns, NULLABLE)  \
    F(REAL, copy_bytes_per_s, ALWAYS) \
    F(REAL, system_call_ns, ALWAYS)
RECORD_DECLARE(result_machine, RESULT_MACHINE_FIELDS);

#define RESULT_REPEAT_FIELDS(F)                     \
    F(RECORD(result_latency), latency_us, NULLABLE) \
    F(REAL, bandwidth_bytes_per_s, NULLABLE)        \
    F(REAL, algbw_bytes_per_s, OPTIONAL)            \
    F(REAL, busbw_bytes_per_s, OPTIONAL)            \
    F(REAL, messages_per_s, OPTIONAL_NULLABLE)      \
    F(LIST(result_direction), directions, OPTIONAL) \
    F(RECORD(result_machine), machine, OPTIONAL)
RECORD_DECLARE(result_repeat, RESULT_REPEAT_FIELDS);

#define RESULT_INTERVAL_LATENCY_FIELDS(F) \
    F(REAL, p50, ALWAYS)                  \
    F(REAL, p99, ALWAYS)                  \
    F(REAL, max, ALWAYS)
RECORD_DECLARE(result_interval_latency, RESULT_INTERVAL_LATENCY_FIELDS);

#define RESULT_INTERVAL_FIELDS(F)          \
    F(EXACT, start_s, ALWAYS)              \
    F(EXACT, seconds, ALWAYS)              \
    F(REAL, bandwidth_bytes_per_s, ALWAYS) \
    F(REAL, lowest_bytes_per_s, OPTIONAL)  \
    F(RECORD(result_interval_latency), latency_us, NULLABLE)
RECORD_DECLARE(result_interval, RESULT_INTERVAL_FIELDS);

#define RESULT_STALL_FIELDS(F)  \
    F(TEXT, started_at, ALWAYS) \
    F(EXACT, start_s, ALWAYS)   \
    F(EXACT, seconds, ALWAYS)
RECORD_DECLARE(result_stall, RESULT_STALL_FIELDS);

#define RESULT_LIMIT_FIELDS(F) \
    F(TEXT, option, ALWAYS)    \
    F(TEXT, bound, ALWAYS)     \
    F(FLAG, met, ALWAYS)       \
    F(TEXT, message, ALWAYS)
RECORD_DECLARE(result_limit, RESULT_LIMIT_FIELDS);

#define RESULT_CHANGE_FIELDS(F) \
    F(TEXT, action, ALWAYS)     \
    F(TEXT, path, ALWAYS)
RECORD_DECLARE(result_change, RESULT_CHANGE_FIELDS);

#define RESULT_SIDE_FIELDS(F) \
    F(REAL, value, NULLABLE)  \
    F(COUNT, repeats, ALWAYS) \
    F(TEXT, route, ALWAYS)
RECORD_DECLARE(result_side, RESULT_SIDE_FIELDS);

#define RESULT_CHANGE_POINT_FIELDS(F) \
    F(COUNT, index, ALWAYS)           \
    F(TEXT, label, NULLABLE)          \
    F(TEXT, started_at, ALWAYS)       \
    F(REAL, change, ALWAYS)
RECORD_DECLARE(result_change_point, RESULT_CHANGE_POINT_FIELDS);

#define RESULT_LEVEL_FIELDS(F) \
    F(COUNT, first, ALWAYS)    \
    F(COUNT, last, ALWAYS)     \
    F(REAL, from, ALWAYS)      \
    F(REAL, to, ALWAYS)
RECORD_DECLARE(result_level, RESULT_LEVEL_FIELDS);

#define RESULT_FIELDS(F)                                     \
    F(TEXT, id, ALWAYS)                                      \
    F(TEXT, verdict, OPTIONAL)                               \
    F(TEXT, mode, OPTIONAL)                                  \
    F(TEXT, test, ALWAYS)                                    \
    F(TEXT, metric, OPTIONAL)                                \
    F(TEXT, op, OPTIONAL)                                    \
    F(TEXT, engine, OPTIONAL)                                \
    F(COUNT, ranks, OPTIONAL)                                \
    F(TEXT, dtype, OPTIONAL)                                 \
    F(TEXT, reduce, OPTIONAL_NULLABLE)                       \
    F(COUNT, root, OPTIONAL_NULLABLE)                        \
    F(TEXT, host, OPTIONAL)                                  \
    F(COUNT, size_bytes, OPTIONAL)                           \
    F(COUNT, sent_bytes, OPTIONAL)                           \
    F(FLAG, encrypted, OPTIONAL)                             \
    F(TEXT, cipher, OPTIONAL_NULLABLE)                       \
    F(TEXT, unencrypted_reason, OPTIONAL_NULLABLE)           \
    F(TEXT, mem, OPTIONAL)                                   \
    F(TEXT, peer_mem, OPTIONAL)                              \
    F(COUNT, window, OPTIONAL)                               \
    F(COUNT, pairs, OPTIONAL)                                \
    F(TEXT, like, OPTIONAL_NULLABLE)                         \
    F(TEXT, error_handling, OPTIONAL)                        \
    F(COUNT, iterations, OPTIONAL)                           \
    F(REAL, seconds, OPTIONAL)                               \
    F(TEXTS, transports, OPTIONAL)                           \
    F(TEXT, protocol, OPTIONAL_NULLABLE)                     \
    F(TEXT, protocol_detail, OPTIONAL_NULLABLE)              \
    F(FLAG, staged, OPTIONAL)                                \
    F(FLAG, gpu_direct, OPTIONAL_NULLABLE)                   \
    F(FLAG, verified, OPTIONAL)                              \
    F(TEXT, checksum, OPTIONAL_NULLABLE)                     \
    F(COUNT, skipped_files, OPTIONAL)                        \
    F(TEXT, tag, OPTIONAL)                                   \
    F(COUNT, files, OPTIONAL)                                \
    F(COUNT, resumed_bytes, OPTIONAL)                        \
    F(COUNT, needed_bytes, OPTIONAL)                         \
    F(COUNT, deleted, OPTIONAL)                              \
    F(FLAG, dry_run, OPTIONAL)                               \
    F(COUNT, slowest_rank, OPTIONAL)                         \
    F(REALS, cpu_percent, OPTIONAL)                          \
    F(RECORD(result_latency), latency_us, OPTIONAL_NULLABLE) \
    F(REAL, bandwidth_bytes_per_s, OPTIONAL_NULLABLE)        \
    F(REAL, algbw_bytes_per_s, OPTIONAL)                     \
    F(REAL, busbw_bytes_per_s, OPTIONAL)                     \
    F(REAL, messages_per_s, OPTIONAL_NULLABLE)               \
    F(LIST(result_direction), directions, OPTIONAL)          \
    F(REAL, spread, OPTIONAL_NULLABLE)                       \
    F(LIST(result_repeat), repeats, OPTIONAL)                \
    F(LIST(result_change), changes, OPTIONAL)                \
    F(LIST(result_interval), intervals, OPTIONAL)            \
    F(LIST(result_stall), stalls, OPTIONAL)                  \
    F(COUNT, stall_count, OPTIONAL)                          \
    F(COUNT, from, OPTIONAL)                                 \
    F(COUNT, to, OPTIONAL)                                   \
    F(TEXT, from_host, OPTIONAL)                             \
    F(TEXT, to_host, OPTIONAL)                               \
    F(COUNT, rail, OPTIONAL_NULLABLE)                        \
    F(TEXT, device, OPTIONAL_NULLABLE)                       \
    F(TEXT, peer_device, OPTIONAL_NULLABLE)                  \
    F(FLAG, alone, OPTIONAL)                                 \
    F(RECORD(result_repeat), loaded, OPTIONAL)               \
    F(TEXT, first_fault, OPTIONAL)                           \
    F(REAL, share, OPTIONAL)                                 \
    F(LIST(result_limit), limits, OPTIONAL)                  \
    F(REAL, change, OPTIONAL_NULLABLE)                       \
    F(REAL, change_low, OPTIONAL_NULLABLE)                   \
    F(REAL, change_high, OPTIONAL_NULLABLE)                  \
    F(COUNT, outliers, OPTIONAL)                             \
    F(COUNT, repeats_needed, OPTIONAL_NULLABLE)              \
    F(FLAG, machine_changed, OPTIONAL)                       \
    F(RECORD(result_side), base, OPTIONAL_NULLABLE)          \
    F(RECORD(result_side), new, OPTIONAL_NULLABLE)           \
    F(LIST(result_change_point), change_points, OPTIONAL)    \
    F(LIST(result_level), levels, OPTIONAL)                  \
    F(FLAG, drifts, OPTIONAL)                                \
    F(REALS, values, OPTIONAL)                               \
    F(FLAG, last_run_stands_out, OPTIONAL)
RECORD_DECLARE(result, RESULT_FIELDS);

/* The worst verdicts come first. */
enum verdict {
    VERDICT_REGRESSED,
    VERDICT_MISSING,
    VERDICT_INCONCLUSIVE,
    VERDICT_IMPROVED,
    VERDICT_UNCHANGED,
    VERDICT_NEW,
    VERDICT_COUNT,
};

enum compare_side {
    BASE,
    NEW,
    COMPARE_SIDES,
};

extern const char *const compare_side_names[COMPARE_SIDES];

const char *verdict_name(enum verdict verdict);

/* Whether a verdict always fails a comparison. It may be NULL. */
bool verdict_is_bad(const char *verdict);

/* A row's figure is the one number by which it is compared and plotted. */
enum metric {
    METRIC_LATENCY,   /* the p50, in microseconds */
    METRIC_BANDWIDTH, /* in bytes a second */
};

const char *figure_metric_name(enum metric metric);

/* Whether the row comes from `compare` or `tune`. */
bool result_is_verdict(const struct result *row);
enum metric result_metric(const struct result *row);

/* These return NAN if there is no such figure. */
double result_figure(const struct result *row, enum metric metric);
double result_repeat_figure(const struct result_repeat *repeat, enum metric metric);

/* With `worst`, it is the figure of the slowest interval that was merged into this one. */
double result_interval_figure(const struct result_interval *interval, enum metric metric,
                              bool worst);

/* Returns `value` if a measurement could give it, and NAN otherwise. */
double figure_or_nan(double value);

struct figure figure_text(double value, enum metric metric);

/* A time since the start of a run: "12.34 s" within ten minutes, and then "1:02:03". */
struct figure figure_elapsed(double seconds);

/* Returns NULL if there is no stall. */
const struct result_stall *result_longest_stall(const struct result_stall_list *stalls);

struct phrase {
    char text[512];
};

/* Describes transports, and the path that GPU data took. `direct` is NULL if that is not known. */
struct phrase route_phrase(const struct texts *transports, bool staged, const bool *direct);
struct phrase result_route(const struct result *row);

/* Names a run of a history, or a change point, by its label or its number, and its date. */
struct phrase run_phrase(uint64_t index, const char *label, const char *started_at);

/* Returns a note to print after a row's verdict, or "". */
struct phrase result_remark(const struct result *row);

#endif
