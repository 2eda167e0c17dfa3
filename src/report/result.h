/*
 * The rows of a report: the table of their fields, and what is derived from a row. record.h says
 * how to read the table. After a change to it, run scripts/generate.
 */
#ifndef SRC_REPORT_RESULT_H
#define SRC_REPORT_RESULT_H

#include "src/base/units.h"
#include "src/report/record.h"

/* The kinds of row, for a field's `required`. */
enum {
    ROW_PAIR = 1 << 0, /* of bench, mesh or a transfer */
    ROW_COLL = 1 << 1,
    ROW_MESH = 1 << 2,
    ROW_VERDICT = 1 << 3,
    ROW_MEASURED = ROW_PAIR | ROW_COLL,
};

#define RULE_FROM(least) "'minimum': " #least
#define RULE_POSITIVE "'exclusiveMinimum': 0"
#define RULE_NOT_EMPTY "'minLength': 1"
#define RULE_TWO_ITEMS "'minItems': 2, 'maxItems': 2"
#define RULE_ONLY_NUMBERS "'additionalProperties': {'type': 'number', 'minimum': 0}"
#define RULE_SETTINGS "'type': 'object', 'additionalProperties': {'type': 'string'}"
#define RULE_CHECKSUM "'pattern': '^xxh128:[0-9a-f]{32}$'"
#define RULE_MOMENT "'pattern': '^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:]{8}[.][0-9]{3}Z$'"
#define METRIC_WORDS                                                                       \
    "latency_p50_us bandwidth_bytes_per_s latency_mean_us latency_p99_us lower_is_better " \
    "higher_is_better"

#define RESULT_LATENCY_FIELDS(F)                                           \
    F(REAL, min, ALWAYS, .rule = RULE_FROM(0))                             \
    F(REAL, mean, ALWAYS, .rule = RULE_FROM(0), .unit = UNIT_MICROSECONDS) \
    F(REAL, p50, ALWAYS, .rule = RULE_FROM(0), .unit = UNIT_MICROSECONDS)  \
    F(REAL, p90, ALWAYS, .rule = RULE_FROM(0))                             \
    F(REAL, p99, ALWAYS, .rule = RULE_FROM(0), .unit = UNIT_MICROSECONDS)  \
    F(REAL, p999, ALWAYS, .rule = RULE_FROM(0))                            \
    F(REAL, max, ALWAYS, .rule = RULE_FROM(0), .unit = UNIT_MICROSECONDS)
RECORD_DECLARE(result_latency, RESULT_LATENCY_FIELDS);

#define RESULT_DIRECTION_FIELDS(F)                                                     \
    F(TEXT, from, ALWAYS)                                                              \
    F(TEXT, to, ALWAYS)                                                                \
    F(COUNT, size_bytes, OPTIONAL)                                                     \
    F(TEXT, checksum, OPTIONAL_NULLABLE, .rule = RULE_CHECKSUM)                        \
    F(REAL, bandwidth_bytes_per_s, NULLABLE, .rule = RULE_POSITIVE, .unit = UNIT_RATE) \
    F(REAL, messages_per_s, NULLABLE, .rule = RULE_POSITIVE)
RECORD_DECLARE(result_direction, RESULT_DIRECTION_FIELDS);

#define RESULT_MACHINE_FIELDS(F)                             \
    F(REAL, cache_line_ns, NULLABLE, .rule = RULE_POSITIVE)  \
    F(REAL, copy_bytes_per_s, ALWAYS, .rule = RULE_POSITIVE) \
    F(REAL, system_call_ns, ALWAYS, .rule = RULE_FROM(0))
RECORD_DECLARE(result_machine, RESULT_MACHINE_FIELDS);

#define RESULT_REPEAT_FIELDS(F)                                             \
    F(RECORD(result_latency), latency_us, NULLABLE)                         \
    F(REAL, bandwidth_bytes_per_s, NULLABLE, .rule = RULE_POSITIVE)         \
    F(REAL, algbw_bytes_per_s, OPTIONAL, .rule = RULE_POSITIVE)             \
    F(REAL, busbw_bytes_per_s, OPTIONAL, .rule = RULE_FROM(0))              \
    F(REAL, messages_per_s, OPTIONAL_NULLABLE, .rule = RULE_POSITIVE)       \
    F(LIST(result_direction), directions, OPTIONAL, .rule = RULE_TWO_ITEMS) \
    F(RECORD(result_machine), machine, OPTIONAL)
RECORD_DECLARE(result_repeat, RESULT_REPEAT_FIELDS);

#define RESULT_INTERVAL_LATENCY_FIELDS(F)      \
    F(REAL, p50, ALWAYS, .rule = RULE_FROM(0)) \
    F(REAL, p99, ALWAYS, .rule = RULE_FROM(0)) \
    F(REAL, max, ALWAYS, .rule = RULE_FROM(0))
RECORD_DECLARE(result_interval_latency, RESULT_INTERVAL_LATENCY_FIELDS);

#define RESULT_INTERVAL_FIELDS(F)                                \
    F(EXACT, start_s, ALWAYS, .rule = RULE_FROM(0))              \
    F(EXACT, seconds, ALWAYS, .rule = RULE_FROM(0))              \
    F(REAL, bandwidth_bytes_per_s, ALWAYS, .rule = RULE_FROM(0)) \
    F(REAL, lowest_bytes_per_s, OPTIONAL, .rule = RULE_FROM(0))  \
    F(RECORD(result_interval_latency), latency_us, NULLABLE, .rule = RULE_ONLY_NUMBERS)
RECORD_DECLARE(result_interval, RESULT_INTERVAL_FIELDS);

#define RESULT_STALL_FIELDS(F)                       \
    F(TEXT, started_at, ALWAYS, .rule = RULE_MOMENT) \
    F(EXACT, start_s, ALWAYS, .rule = RULE_FROM(0))  \
    F(EXACT, seconds, ALWAYS, .rule = RULE_POSITIVE)
RECORD_DECLARE(result_stall, RESULT_STALL_FIELDS);

#define RESULT_LIMIT_FIELDS(F)                                                      \
    F(TEXT, option, ALWAYS, .words = "max-latency min-bandwidth max-p99 max-stall") \
    F(TEXT, bound, ALWAYS)                                                          \
    F(FLAG, met, ALWAYS)                                                            \
    F(TEXT, message, ALWAYS, .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(result_limit, RESULT_LIMIT_FIELDS);

#define RESULT_DISTURBANCE_FIELDS(F)                      \
    F(TEXT, cause, ALWAYS, .words = "throttled transfer") \
    F(COUNT, rank, ALWAYS)                                \
    F(TEXT, hostname, ALWAYS)                             \
    F(TEXT, message, ALWAYS, .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(result_disturbance, RESULT_DISTURBANCE_FIELDS);

#define RESULT_CHANGE_FIELDS(F)                                   \
    F(TEXT, action, ALWAYS, .words = "send create update delete") \
    F(TEXT, path, ALWAYS, .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(result_change, RESULT_CHANGE_FIELDS);

#define RESULT_CONNECTION_FIELDS(F) \
    F(TEXT, device, NULLABLE)       \
    F(TEXT, peer_device, NULLABLE)  \
    F(TEXT, cpus, ALWAYS)           \
    F(TEXT, peer_cpus, ALWAYS)      \
    F(COUNT, sent_bytes, ALWAYS)
RECORD_DECLARE(result_connection, RESULT_CONNECTION_FIELDS);

#define RESULT_SIDE_FIELDS(F)                       \
    F(REAL, value, NULLABLE, .rule = RULE_POSITIVE) \
    F(COUNT, repeats, ALWAYS)                       \
    F(TEXT, route, ALWAYS)
RECORD_DECLARE(result_side, RESULT_SIDE_FIELDS);

#define RESULT_CHANGE_POINT_FIELDS(F) \
    F(COUNT, index, ALWAYS)           \
    F(TEXT, label, NULLABLE)          \
    F(TEXT, started_at, ALWAYS)       \
    F(REAL, change, ALWAYS, .rule = RULE_FROM(-1))
RECORD_DECLARE(result_change_point, RESULT_CHANGE_POINT_FIELDS);

#define RESULT_LEVEL_FIELDS(F)                  \
    F(COUNT, first, ALWAYS)                     \
    F(COUNT, last, ALWAYS)                      \
    F(REAL, from, ALWAYS, .rule = RULE_FROM(0)) \
    F(REAL, to, ALWAYS, .rule = RULE_FROM(0))
RECORD_DECLARE(result_level, RESULT_LEVEL_FIELDS);

/* A row of any command. The order is that of the keys in JSON. */
#define RESULT_FIELDS(F)                                                                           \
    F(TEXT, id, ALWAYS,                                                                            \
      "The row's name: `MODE/TEST/MEM-PEER_MEM/SIZE`. It is unique in its report, and the same "   \
      "measurement always gets the same id. A suffix is added for each of these that is not the "  \
      "default: `/bN`, `/scatter` and `/poolBYTES` for --batch, "                                  \
      "`/wN` for the window, `/pN` for the pairs, `/like-NAME` for --like, and "                   \
      "`/errors-MODE` for --error-handling.",                                                      \
      .csv = "1", .verdict_csv = "1")                                                              \
    F(TEXT, verdict, OPTIONAL, "How the row was judged.", .part = "verdict",                       \
      .required = ROW_VERDICT,                                                                     \
      .words = "regressed improved unchanged inconclusive missing new ignored",                    \
      .verdict_csv = "2")                                                                          \
    F(TEXT, mode, OPTIONAL, "The kind of operation that was measured.", .required = ROW_PAIR,      \
      .csv = "2")                                                                                  \
    F(TEXT, test, ALWAYS, "The test, such as `lat`.", .csv = "3", .verdict_csv = "3")              \
    F(TEXT, metric, OPTIONAL, "The figure that was compared.", .part = "verdict",                  \
      .required = ROW_VERDICT, .words = METRIC_WORDS, .verdict_csv = "4")                          \
    F(TEXT, unit, OPTIONAL, "The unit of a row from another benchmark.", .part = "verdict")        \
    F(REAL, threshold, OPTIONAL, "The row's threshold, as a fraction.", .part = "verdict",         \
      .rule = RULE_FROM(0))                                                                        \
    F(TEXT, basis, OPTIONAL,                                                                       \
      "Present if the verdict does not rest on the typical values of repeats: it rests on the "    \
      "`parts` "                                                                                   \
      "of a single repeat, on the `tail` of the latency, or on the `total` work over the total "   \
      "time.",                                                                                     \
      .part = "verdict", .words = "parts tail total")                                              \
    F(TEXT, op, OPTIONAL,                                                                          \
      "What was measured. `reduce` and `root` are `null` if the operation has none.",              \
      .part = "coll", .required = ROW_COLL, .csv = "32")                                           \
    F(TEXT, engine, OPTIONAL, .part = "coll", .required = ROW_COLL, .csv = "33")                   \
    F(COUNT, ranks, OPTIONAL, .part = "coll", .required = ROW_COLL, .rule = RULE_FROM(1),          \
      .csv = "34")                                                                                 \
    F(TEXT, dtype, OPTIONAL, .part = "coll", .required = ROW_COLL, .csv = "35")                    \
    F(TEXT, reduce, OPTIONAL_NULLABLE, .part = "coll", .required = ROW_COLL, .csv = "36")          \
    F(COUNT, root, OPTIONAL_NULLABLE, .part = "coll", .required = ROW_COLL)                        \
    F(REALS, group, OPTIONAL,                                                                      \
      "With --split: the ranks of the row's group. `ranks` is their number.", .part = "coll",      \
      .rule = "'minItems': 1, 'items': {'type': 'integer', 'minimum': 0}", .csv = "56")            \
    F(COUNT, stride, OPTIONAL,                                                                     \
      "How far apart the ranks of a group are, if groups ran at once. The id then ends in "        \
      "`/divN` "                                                                                   \
      "or `/modN` as for --split, or else in `/strideN`. With --split, `/groupN` follows.",        \
      .part = "coll", .rule = RULE_FROM(1))                                                        \
    F(COUNT, calls, OPTIONAL,                                                                      \
      "With --from: how often a rank made this call. With --dry-run the test is `mix`, and the "   \
      "row has no figures.",                                                                       \
      .part = "coll", .rule = RULE_FROM(1), .csv = "55",                                           \
      .metric = "ucxtool_calls How often a rank of the logged job made a row's call.")             \
    F(TEXT, host, OPTIONAL, "The peer, as the user named it.", .part = "transfer")                 \
    F(COUNT, size_bytes, OPTIONAL, "The size of a message.", .required = ROW_MEASURED, .csv = "4", \
      .title = "size", .unit = UNIT_SIZE)                                                          \
    F(COUNT, sent_bytes, OPTIONAL,                                                                 \
      "How much of the payload was really sent. It does not count unchanged files, unchanged "     \
      "blocks, holes, or data that a host only relayed.",                                          \
      .part = "transfer")                                                                          \
    F(FLAG, encrypted, OPTIONAL,                                                                   \
      "True if the data was encrypted. With many hosts, this and the next two describe the link "  \
      "that led to the row's host.",                                                               \
      .part = "transfer")                                                                          \
    F(TEXT, cipher, OPTIONAL_NULLABLE, "The cipher, if the data was encrypted.",                   \
      .part = "transfer", .words = "aes-128-ocb aes-128-gcm")                                      \
    F(TEXT, unencrypted_reason, OPTIONAL_NULLABLE,                                                 \
      "The reason, if the data was not encrypted; see ucxtool-listen(1).", .part = "transfer",     \
      .words = "local no-encrypt expect-direct no-auth")                                           \
    F(TEXT, mem, OPTIONAL,                                                                         \
      "The kind of memory at each end. It has no device number, here or in the id.",               \
      .required = ROW_MEASURED, .csv = "5")                                                        \
    F(TEXT, peer_mem, OPTIONAL, .required = ROW_PAIR, .csv = "6")                                  \
    F(COUNT, window, OPTIONAL,                                                                     \
      "The operations in flight, and the number of pairs. The window of a latency row is 1, and "  \
      "is never in its id.",                                                                       \
      .required = ROW_MEASURED, .rule = RULE_FROM(1), .csv = "7")                                  \
    F(COUNT, pairs, OPTIONAL, .required = ROW_PAIR, .rule = RULE_FROM(1), .csv = "8")              \
    F(COUNT, threads, OPTIONAL,                                                                    \
      "With --threads or --shared-worker: the threads of each process, and whether they had one "  \
      "worker. The id then has `/tN`, and `/shared`.",                                             \
      .rule = RULE_FROM(1), .csv = "53")                                                           \
    F(FLAG, shared_worker, OPTIONAL, .csv = "54")                                                  \
    F(FLAG, reverse, OPTIONAL, "True with --reverse. The id then has `/reverse`.", .csv = "57")    \
    F(REAL, rate_bytes_per_s, OPTIONAL, "The --rate of the row. The id then has `/rateBYTES`.",    \
      .rule = RULE_POSITIVE, .csv = "58")                                                          \
    F(TEXT, load, OPTIONAL,                                                                        \
      "The row's entry of --load. The id then has `/loadN%` or `/loadBYTES`.", .csv = "59")        \
    F(REAL, background_bytes_per_s, OPTIONAL, "What that load has really delivered.",              \
      .rule = RULE_FROM(0), .csv = "60", .title = "achieved", .unit = UNIT_RATE,                   \
      .metric = "ucxtool_background_bytes_per_second The load under which a row was measured.")    \
    F(REAL, latency_over_idle, OPTIONAL, "The row's p50 divided by that without a load.",          \
      .rule = RULE_POSITIVE, .csv = "61",                                                          \
      .metric = "ucxtool_latency_over_idle The p50 under a load over that without one.")           \
    F(COUNT, batch, OPTIONAL,                                                                      \
      "With --batch: the blocks in a request, whether they were scattered, and the size of their " \
      "pool. The test is then `batch`, the size is that of a block, and the latency is that of a " \
      "whole request.",                                                                            \
      .rule = RULE_FROM(1), .csv = "48")                                                           \
    F(FLAG, scatter, OPTIONAL, .csv = "49")                                                        \
    F(COUNT, pool_bytes, OPTIONAL, .csv = "50")                                                    \
    F(TEXT, like, OPTIONAL_NULLABLE,                                                               \
      "`ucxx`, `nixl` or `null`. This key and the next are present only with --like or with peer " \
      "error handling.")                                                                           \
    F(TEXT, error_handling, OPTIONAL, "UCX's mode of error handling.", .words = "none peer")       \
    F(COUNT, iterations, OPTIONAL,                                                                 \
      "The number of timed round trips or operations, and their time, summed over the repeats. "   \
      "The iterations include all pairs and both directions.",                                     \
      .required = ROW_MEASURED, .csv = "9")                                                        \
    F(REAL, seconds, OPTIONAL, .required = ROW_MEASURED, .rule = RULE_POSITIVE, .csv = "10")       \
    F(TEXTS, transports, OPTIONAL,                                                                 \
      "The transports that carried the data, such as `sysv/memory` or `rc_mlx5/mlx5_0:1`. When "   \
      "both ends send, each end names its own device. The list is empty if UCX does not report "   \
      "the transports.",                                                                           \
      .required = ROW_MEASURED, .rule = "'uniqueItems': true", .csv = "11")                        \
    F(TEXT, protocol, OPTIONAL_NULLABLE,                                                           \
      "How UCX moved the data, if it reports that. Messages are eager or rendezvous. Put, get "    \
      "and atomic are direct, or emulated if UCX carries them in messages.",                       \
      .words = "eager rendezvous direct emulated", .csv = "47")                                    \
    F(TEXT, protocol_detail, OPTIONAL_NULLABLE,                                                    \
      "UCX's own words for the protocol, such as `egr/short`, or `null`.")                         \
    F(JSON, device_bytes, OPTIONAL,                                                                \
      "In a bandwidth row or a collective: the bytes that each network device sent while the row " \
      "was timed, by the port's own counter. That includes headers and other programs' traffic. "  \
      "Devices of one name on several hosts are added up. It is absent in the slices of "          \
      "{compare}.",                                                                                \
      .rule = "'type': 'object', 'additionalProperties': {'type': 'integer', 'minimum': 0}")       \
    F(COUNT, rails_used, OPTIONAL,                                                                 \
      "In a bandwidth row: the number of network devices that carried the data at one end, in "    \
      "the repeat that used the fewest.")                                                          \
    F(REAL, cpu_wait, OPTIONAL,                                                                    \
      "In a row with `device_bytes`: the largest fraction of the time that a measuring process "   \
      "waited for a CPU.",                                                                         \
      .rule = "'minimum': 0, 'maximum': 1")                                                        \
    F(FLAG, staged, OPTIONAL,                                                                      \
      "How GPU data moved; see ucxtool-gpu(7). For host memory they are `false` and `null`.",      \
      .required = ROW_MEASURED, .csv = "30")                                                       \
    F(FLAG, gpu_direct, OPTIONAL_NULLABLE, .required = ROW_MEASURED, .csv = "31")                  \
    F(FLAG, verified, OPTIONAL,                                                                    \
      "True if the receiver checked the data, so false for a dry run. A repeat whose data is "     \
      "wrong is left out, and the run fails.",                                                     \
      .required = ROW_MEASURED, .csv = "12")                                                       \
    F(COUNT, checked_bytes, OPTIONAL, "How many bytes the receivers checked.")                     \
    F(COUNT, retransmits, OPTIONAL,                                                                \
      "The lost packets that tcp sent again at both ends, also in the warm-up. It is absent if "   \
      "there "                                                                                     \
      "were none.",                                                                                \
      .rule = RULE_FROM(1))                                                                        \
    F(LIST(result_disturbance), disturbed, OPTIONAL,                                               \
      "Present only if the figures are not those of the link: a CPU quota `throttled` an end, or " \
      "its listener served a `transfer` meanwhile. `rank` is that end's rank, or 0 for the "       \
      "client "                                                                                    \
      "and 1 for the server. No limit or comparison passes or fails on such a row.",               \
      .rule = "'minItems': 1")                                                                     \
    F(TEXT, checksum, OPTIONAL_NULLABLE,                                                           \
      "`xxh128`, a colon, and what `xxhsum -H2` prints for the same bytes. It is `null` for a "    \
      "tree, for several files, when files were compared, and for a stream with data in both "     \
      "directions.",                                                                               \
      .part = "transfer", .rule = RULE_CHECKSUM, .csv = "27")                                      \
    F(LIST(result_connection), connections, OPTIONAL,                                              \
      "If there were several: the network device of each at both ends, or `null` if UCX chose "    \
      "it; "                                                                                       \
      "the CPUs that it could run on; and the bytes that it carried.",                             \
      .part = "transfer")                                                                          \
    F(COUNT, skipped_files, OPTIONAL, "The number of unchanged files.", .part = "transfer")        \
    F(TEXT, tag, OPTIONAL,                                                                         \
      "For {sync}, {send} and {get} --dir. `tag` is in hex. `files` is the number of regular "     \
      "files. `resumed_bytes` is how much the receiver already had of the files that it needed.",  \
      .part = "transfer", .rule = "'pattern': '^0x[0-9a-f]{1,16}$'")                               \
    F(COUNT, files, OPTIONAL, .part = "transfer", .csv = "28")                                     \
    F(COUNT, resumed_bytes, OPTIONAL, .part = "transfer", .csv = "29")                             \
    F(COUNT, needed_bytes, OPTIONAL,                                                               \
      "Present if files were compared or listed. `needed_bytes` is the size of the files that "    \
      "the receiver needed. `deleted` is the number of entries that it deleted. If `dry_run` is "  \
      "true, nothing was changed, and the numbers say what a real run would do.",                  \
      .part = "transfer")                                                                          \
    F(COUNT, deleted, OPTIONAL, .part = "transfer")                                                \
    F(FLAG, dry_run, OPTIONAL, .part = "transfer")                                                 \
    F(COUNT, slowest_rank, OPTIONAL_NULLABLE,                                                      \
      "The rank that was far slower than all others, or `null`.", .part = "coll",                  \
      .required = ROW_COLL, .csv = "39", .title = "slowest")                                       \
    F(REALS, cpu_percent, OPTIONAL,                                                                \
      "Two numbers: the CPU use of a measuring process on the client, and on the server. 100 is "  \
      "one core.",                                                                                 \
      .required = ROW_PAIR, .rule = RULE_TWO_ITEMS ", 'items': {'minimum': 0}",                    \
      .csv = "25 cpu_percent each[0], 26 peer_cpu_percent each[1]")                                \
    F(RECORD(result_latency), latency_us, OPTIONAL_NULLABLE,                                       \
      "The latency, or `null` in a bandwidth row.", .required = ROW_MEASURED,                      \
      .csv = "13 latency_min_us min, 14 latency_mean_us mean, 15 latency_p50_us p50, 16 "          \
             "latency_p90_us p90, 17 latency_p99_us p99, 18 latency_p999_us p999, 19 "             \
             "latency_max_us max",                                                                 \
      .metric = "ucxtool_latency_seconds The latency of a row.")                                   \
    F(REAL, bandwidth_bytes_per_s, OPTIONAL_NULLABLE,                                              \
      "The median of the repeats. In a latency row, they are the rates with one message in "       \
      "flight.",                                                                                   \
      .required = ROW_MEASURED, .rule = RULE_POSITIVE, .csv = "20", .title = "bandwidth",          \
      .unit = UNIT_RATE,                                                                           \
      .metric = "ucxtool_bandwidth_bytes_per_second The bandwidth of a row; for a collective, "    \
                "algbw.")                                                                          \
    F(REAL, post_us, OPTIONAL, "With --batch: the median time to post the blocks of a request.",   \
      .rule = RULE_FROM(0), .csv = "51", .title = "posting", .unit = UNIT_MICROSECONDS,            \
      .metric = "ucxtool_post_seconds The time to post a request of blocks.")                      \
    F(REAL, contiguous_bytes_per_s, OPTIONAL,                                                      \
      "With --batch: the bandwidth of the same bytes in one piece, and the row's bandwidth as a "  \
      "fraction of that. They are absent in the slices of {compare}.",                             \
      .rule = RULE_POSITIVE)                                                                       \
    F(REAL, share_of_contiguous, OPTIONAL, .rule = RULE_POSITIVE, .csv = "52",                     \
      .title = "of 1 piece", .unit = UNIT_PERCENT,                                                 \
      .metric = "ucxtool_share_of_contiguous The bandwidth of blocks over that of one piece.")     \
    F(COUNT, sufficient_size_bytes, OPTIONAL_NULLABLE,                                             \
      "With --batch above 1: the smallest size whose `share_of_contiguous` reaches 0.9, among "    \
      "the rows of this mode and batch, or `null` if none does.")                                  \
    F(REAL, algbw_bytes_per_s, OPTIONAL,                                                           \
      "The algorithm bandwidth and the bus bandwidth, in the row and in each repeat. "             \
      "`bandwidth_bytes_per_s` has the same value as `algbw_bytes_per_s`.",                        \
      .part = "coll", .required = ROW_COLL, .rule = RULE_POSITIVE, .csv = "37", .title = "algbw",  \
      .unit = UNIT_RATE)                                                                           \
    F(REAL, busbw_bytes_per_s, OPTIONAL, .part = "coll", .required = ROW_COLL,                     \
      .rule = RULE_FROM(0), .csv = "38", .title = "busbw", .unit = UNIT_RATE)                      \
    F(REAL, messages_per_s, OPTIONAL_NULLABLE, .required = ROW_PAIR, .rule = RULE_POSITIVE,        \
      .csv = "21", .title = "messages", .unit = UNIT_FREQUENCY)                                    \
    F(LIST(result_direction), directions, OPTIONAL,                                                \
      "In a `bibw` row: the same two values for each direction. The direction from the client to " \
      "the server comes first. The values are those of the median repeat, and add up to the "      \
      "values of the row.",                                                                        \
      .rule = RULE_TWO_ITEMS,                                                                      \
      .csv = "22 to_peer_bytes_per_s each[0].bandwidth_bytes_per_s, 23 from_peer_bytes_per_s "     \
             "each[1].bandwidth_bytes_per_s")                                                      \
    F(REAL, spread, OPTIONAL_NULLABLE,                                                             \
      "How far apart the repeats are, as a fraction. It is `null` with one repeat.",               \
      .required = ROW_MEASURED, .rule = RULE_FROM(0), .csv = "24", .unit = UNIT_PERCENT)           \
    F(LIST(result_repeat), repeats, OPTIONAL,                                                      \
      "The repeats, each with its own figures. An interrupted run has fewer repeats than "         \
      "planned. In {bench} and {coll}, `machine` has the probes of the client's own speed.",       \
      .required = ROW_MEASURED, .rule = "'minItems': 1")                                           \
    F(REALS, samples, OPTIONAL,                                                                    \
      "In a row with one repeat: its bandwidth, or its p50 latency, in each of up to 16 "          \
      "consecutive parts of that repeat. They show {compare} how steady the figure was.",          \
      .rule = "'minItems': 2, 'items': {" RULE_FROM(0) "}")                                        \
    F(LIST(result_change), changes, OPTIONAL,                                                      \
      "The list of changes, with -v or --dry-run. The path of a directory ends with a slash. The " \
      "action is `send`, `create` for a directory or a link, `update` for a mode or a time, or "   \
      "`delete`.",                                                                                 \
      .part = "transfer")                                                                          \
    F(LIST(result_interval), intervals, OPTIONAL,                                                  \
      "The timeline of a run with --duration. `start_s` is counted from the start of the run. "    \
      "The latency may be `null`. In an interval that was merged from several, "                   \
      "`lowest_bytes_per_s` is the bandwidth of the slowest of them.")                             \
    F(LIST(result_stall), stalls, OPTIONAL,                                                        \
      "The stalls that were kept. `started_at` has milliseconds.")                                 \
    F(COUNT, stall_count, OPTIONAL, "The number of all stalls.",                                   \
      .metric = "ucxtool_stalls The number of stalls of a row.")                                   \
    F(COUNT, from, OPTIONAL,                                                                       \
      "The rank that acts as the client, and the rank that acts as the server.", .part = "mesh",   \
      .required = ROW_MESH, .csv = "40")                                                           \
    F(COUNT, to, OPTIONAL, .part = "mesh", .required = ROW_MESH, .csv = "41")                      \
    F(TEXT, from_host, OPTIONAL, "The hosts of those ranks.", .part = "mesh")                      \
    F(TEXT, to_host, OPTIONAL, .part = "mesh")                                                     \
    F(COUNT, rail, OPTIONAL_NULLABLE,                                                              \
      "The rail and its two devices. They are `null` without --per-device.", .part = "mesh",       \
      .required = ROW_MESH)                                                                        \
    F(TEXT, device, OPTIONAL_NULLABLE, .part = "mesh", .required = ROW_MESH, .csv = "42")          \
    F(TEXT, peer_device, OPTIONAL_NULLABLE, .part = "mesh", .required = ROW_MESH, .csv = "43")     \
    F(TEXT, gpu, OPTIONAL, "The GPUs of the two ranks, as --mem would name them there.",           \
      .part = "mesh")                                                                              \
    F(TEXT, peer_gpu, OPTIONAL, .part = "mesh")                                                    \
    F(FLAG, alone, OPTIONAL,                                                                       \
      "True if the link was measured a second time, with nothing else running.", .part = "mesh",   \
      .required = ROW_MESH)                                                                        \
    F(FLAG, follow_up, OPTIONAL,                                                                   \
      "True if the link is not in the pattern, and was measured to settle a doubt.",               \
      .part = "mesh")                                                                              \
    F(RECORD(result_repeat), loaded, OPTIONAL,                                                     \
      "The first result of a link that was measured a second time. Its keys are `latency_us`, "    \
      "`bandwidth_bytes_per_s` and `messages_per_s`.",                                             \
      .part = "mesh", .rule = "'required': ['messages_per_s']")                                    \
    F(TEXT, first_fault, OPTIONAL, "The message of such a link's first failure.", .part = "mesh",  \
      .rule = RULE_NOT_EMPTY)                                                                      \
    F(REAL, share, OPTIONAL, "The link's fraction of the total in `load`.", .part = "mesh",        \
      .rule = "'minimum': 0, 'maximum': 1")                                                        \
    F(LIST(result_limit), limits, OPTIONAL,                                                        \
      "Present only if a limit applies to the row. `bound` is text, and `met` a flag.")            \
    F(REAL, change, OPTIONAL_NULLABLE,                                                             \
      "The new value divided by the base value, minus 1. A positive change is worse for latency, " \
      "and better for bandwidth.",                                                                 \
      .part = "verdict", .required = ROW_VERDICT, .rule = RULE_FROM(-1), .verdict_csv = "7",       \
      .metric = "ucxtool_change_ratio The change in a compared row's figure; 0.1 is 10% more.")    \
    F(REAL, change_low, OPTIONAL_NULLABLE,                                                         \
      "The confidence interval of the change. They are `null` for a single measurement.",          \
      .part = "verdict", .required = ROW_VERDICT, .rule = RULE_FROM(-1), .verdict_csv = "8")       \
    F(REAL, change_high, OPTIONAL_NULLABLE, .part = "verdict", .required = ROW_VERDICT,            \
      .rule = RULE_FROM(-1), .verdict_csv = "9")                                                   \
    F(COUNT, outliers, OPTIONAL, "The number of repeats that were left out.", .part = "verdict",   \
      .required = ROW_VERDICT, .verdict_csv = "12")                                                \
    F(COUNT, repeats_needed, OPTIONAL_NULLABLE,                                                    \
      "The number of repeats that each side needs to decide an inconclusive row. It is `null` if " \
      "the noise is not known, or if a million repeats would not be enough.",                      \
      .part = "verdict", .required = ROW_VERDICT, .rule = RULE_FROM(2), .verdict_csv = "13")       \
    F(FLAG, may_hide_loss, OPTIONAL,                                                               \
      "True if an inconclusive row does not rule out a loss of twice the threshold.",              \
      .part = "verdict")                                                                           \
    F(FLAG, machine_changed, OPTIONAL,                                                             \
      "True if the row is inconclusive because the machine's own speed changed.",                  \
      .part = "verdict")                                                                           \
    F(RECORD(result_side), base, OPTIONAL_NULLABLE,                                                \
      "The two sides. A side that does not have the row is `null`. `repeats` is a number, and "    \
      "`route` is text for people.",                                                               \
      .part = "verdict", .required = ROW_VERDICT,                                                  \
      .verdict_csv = "5 base value, 10 base_repeats repeats, 14 base_route route")                 \
    F(RECORD(result_side), new, OPTIONAL_NULLABLE, .part = "verdict", .required = ROW_VERDICT,     \
      .verdict_csv = "6 new value, 11 new_repeats repeats, 15 new_route route")                    \
    F(LIST(result_change_point), change_points, OPTIONAL,                                          \
      "The changes of level, each with its size and the first report at the new level.",           \
      .part = "trend")                                                                             \
    F(LIST(result_level), levels, OPTIONAL,                                                        \
      "Each level starts with the value `from` in report `first`, and ends with the value `to` "   \
      "in report `last`.",                                                                         \
      .part = "trend", .rule = "'items': {" RULE_ONLY_NUMBERS "}")                                 \
    F(FLAG, drifts, OPTIONAL, "True if the row changes steadily.", .part = "trend")                \
    F(FLAG, last_run_stands_out, OPTIONAL, "True if only the last run is worse.", .part = "trend") \
    F(REALS, values, OPTIONAL,                                                                     \
      "The row's value in each report, or `null` for a report without the row. The list ends at "  \
      "the last report that has the row.",                                                         \
      .part = "trend", .rule = "'items': {" RULE_POSITIVE "}")                                     \
    F(REALS, value_runs, OPTIONAL,                                                                 \
      "Present if most reports of a long history lack the row. Then `values` has no `null`, and "  \
      "this list has the index of the report for each value.",                                     \
      .part = "trend")                                                                             \
    F(TEXT, explanation, OPTIONAL,                                                                 \
      "The `summary` of the entry in `host_changes` that accounts for this link.",                 \
      .part = "trend", .rule = RULE_NOT_EMPTY)
RECORD_DECLARE(result, RESULT_FIELDS);

/* The worst verdicts come first. */
enum verdict {
    VERDICT_REGRESSED,
    VERDICT_MISSING,
    VERDICT_INCONCLUSIVE,
    VERDICT_IMPROVED,
    VERDICT_UNCHANGED,
    VERDICT_NEW,
    VERDICT_IGNORED,
    VERDICT_COUNT,
};

enum compare_side {
    BASE,
    NEW,
    COMPARE_SIDES,
};

const char *verdict_name(enum verdict verdict);

/* Whether a verdict always fails a comparison. It may be NULL. */
bool verdict_is_bad(const char *verdict);

/* A row's figure is the one number by which it is compared and plotted. */
enum metric {
    METRIC_LATENCY,   /* the p50, in microseconds */
    METRIC_BANDWIDTH, /* in bytes a second */
    /* The others occur only in comparisons. */
    METRIC_MEAN, /* of the latency */
    METRIC_P99,
    METRIC_COST,  /* another benchmark's number, in the row's unit, of which less is better */
    METRIC_SCORE, /* one of which more is better */
    METRIC_COUNT,
};

/* No real measurement is near these limits, and the ratio of two valid figures cannot overflow. */
#define MIN_FIGURE 1e-30 /* it also stands for another benchmark's 0 */
#define MAX_FIGURE 1e30

static inline bool metric_is_latency(enum metric metric)
{
    return metric == METRIC_LATENCY || metric == METRIC_MEAN || metric == METRIC_P99;
}

static inline bool metric_is_lower_better(enum metric metric)
{
    return metric_is_latency(metric) || metric == METRIC_COST;
}

/* An unknown name gives the bandwidth. */
enum metric metric_named(const char *name);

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
struct figure result_figure_text(const struct result *row);

/* Shows a value of the row's metric, in the row's unit if it has one. */
struct figure result_value_text(const struct result *row, double value);

/* A time since the start of a run: "12.34 s" within ten minutes, and then "1:02:03". */
struct figure figure_elapsed(double seconds);

/* Returns NULL if there is no stall. */
const struct result_stall *result_longest_stall(const struct result_stall_list *stalls);

/* Clean text, which is returned by value so that `phrase_of(...).text` can be an argument. */
struct phrase {
    char text[512];
};

struct phrase phrase_of(const char *format, ...) __attribute__((format(printf, 1, 2)));
void phrase_add(struct phrase *phrase, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Returns "" if `text` is empty or NULL. */
struct phrase phrase_after(const char *prefix, const char *text);

/* Such as "1 row" or "2 rows". */
struct phrase phrase_count(uint64_t count, const char *noun);

/* The confidence interval of a change. */
struct phrase interval_phrase(double low, double high);

/* Describes transports, and the path that GPU data took. `direct` is NULL if that is not known. */
struct phrase route_phrase(const struct texts *transports, bool staged, const bool *direct);
struct phrase result_route(const struct result *row);

/* In a row of --batch: "256 scattered blocks", with a pool and a window that were chosen. */
struct phrase result_blocks(const struct result *row);

/* Such as ", 2 pairs, 4 threads". It is empty for one of each, the usual way, at full speed. */
struct phrase result_parallelism(const struct result *row);

/* Such as "0-7" or "1,9..57", for the ranks of a row of --split. */
struct phrase result_group(const struct result *row);

/* Names a run of a history, or a change point, by its label or its number, and its date. */
struct phrase run_phrase(uint64_t index, const char *label, const char *started_at);

#endif
