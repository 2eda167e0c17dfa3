/* The messages of bench, coll and compare. messages.h explains the notation. */
#ifndef SRC_CLUSTER_MEASURE_MESSAGES_H
#define SRC_CLUSTER_MEASURE_MESSAGES_H

#include "lib/ucx/params.h"

/* clang-format off */
#define MEASURE_MESSAGES(M, R, O, H, N, I)                                                         \
    M(MSG_PARAMS, params, NULL, MSG_NONE, UCX_PARAMS(O))                                           \
                                                                                                   \
    /* Orders that measure a mode. */                                                              \
    M(MSG_OPEN, open, "open", MSG_OPENED,                                                          \
      R(TEXT, mode, "mode") I(MSG_PLACEMENT, placement)                                            \
      R(COUNT, largest, "largest", MAX_MESSAGE_SIZE) O(COUNT, window, "window", MAX_WINDOW)        \
      O(COUNT, runners_on_machine, "rigs_on_machine", (uint64_t)2 * MAX_RUNNERS)                   \
      O(FLAG, leads, "leads") I(MSG_PARAMS, params))                                               \
    M(MSG_ROW, row, "row", MSG_DONE,                                                               \
      R(COUNT, size, "size") R(COUNT, window, "window", MAX_WINDOW) R(FLAG, latency, "latency")    \
      R(FLAG, both_ways, "both_ways") R(COUNT, seed, "seed"))                                      \
    M(MSG_RUN, run, "run", MSG_RAN,                                                                \
      R(COUNT, count, "count") R(COUNT, peer_count, "peer_count")                                  \
      H(COUNT, leave_cpu, "leave_cpu") O(COUNT, stride, "stride") O(FLAG, checks, "checks"))       \
    M(MSG_RAN, ran, "done", MSG_NONE,                                                              \
      R(U64, start, "start") R(U64, end, "end") R(REAL, cpu, "cpu")                                \
      O(REAL, cpu_share, "cpu_share") O(ARRAY, ticks, "ticks") O(REAL, ns_per_tick, "ns_per_tick") \
      O(ARRAY, marks, "marks") O(FLAG, has_slept, "slept"))                                        \
    M(MSG_VERIFY, verify, "verify", MSG_VERIFIED, )                                                \
                                                                                                   \
    /* Orders that measure a collective. */                                                        \
    M(MSG_COLL_OPEN, coll_open, "coll_open", MSG_OPENED,                                           \
      R(TEXT, engine, "engine") R(TEXT, memory, "memory") R(COUNT, rank, "rank", UINT32_MAX)       \
      R(COUNT, ranks, "ranks", UINT32_MAX) R(COUNT, largest, "largest", MAX_MESSAGE_SIZE)          \
      O(COUNT, ranks_on_machine, "ranks_on_machine", UINT32_MAX) I(MSG_PARAMS, params)             \
      O(FLAG, over_tcp, "over_tcp"))                                                               \
    M(MSG_COLL_CONNECT, coll_connect, "coll_connect", MSG_CONNECTED, O(OBJECT, peers, "peers"))    \
    M(MSG_COLL_ROW, coll_row, "coll_row", MSG_DONE,                                                \
      R(COUNT, op, "op") O(TEXT, type, "dtype") O(TEXT, reduce, "reduce")                          \
      O(COUNT, root, "root", UINT32_MAX) O(COUNT, count, "count")                                  \
      O(COUNT, window, "window", MAX_WINDOW) O(COUNT, seed, "seed"))                               \
    M(MSG_COLL_RUN, coll_run, "coll_run", MSG_COLL_RAN,                                            \
      R(COUNT, count, "count") H(U64, trace_from, "trace_from") H(COUNT, leave_cpu, "leave_cpu"))  \
    M(MSG_COLL_RAN, coll_ran, "done", MSG_NONE,                                                    \
      R(COUNT, wall_ns, "wall_ns") R(COUNT, spent_ns, "spent_ns") R(REAL, cpu, "cpu")              \
      O(ARRAY, longest_ns, "longest_ns") O(ARRAY, trace, "trace"))                                 \
    M(MSG_COLL_VERIFY, coll_verify, "coll_verify", MSG_VERIFIED, )                                 \
    M(MSG_COLL_DRAIN, coll_drain, "coll_drain", MSG_DONE, )                                        \
                                                                                                   \
    /* Between `compare --run` and a command that measures in slices. */                           \
    M(MSG_OFFER, offer, "offer", MSG_PAIRED,                                                       \
      R(COUNT, protocol, "protocol") O(FLAG, is_port_taken, "port_taken"))                         \
    M(MSG_PAIRED, paired, "paired", MSG_ROW_LIST,                                                  \
      R(TEXT, turn_token, "turn_token") R(COUNT, first_cpu, "first_cpu"))                          \
    M(MSG_ROW_LIST, row_list, "row_list", MSG_NONE, R(ARRAY, ids, "ids"))                          \
    M(MSG_BEGIN_ROW, begin_row, "begin_row", MSG_DONE,                                             \
      R(COUNT, index, "index") O(REAL, operation_ns, "operation_ns"))                              \
    M(MSG_SLICE, slice, "slice", MSG_SLICED,                                                       \
      R(COUNT, ns, "ns", MAX_SLICE_NS) O(COUNT, part_ns, "part_ns", MAX_SLICE_NS))                 \
    M(MSG_SLICED, sliced, "sliced", MSG_NONE,                                                      \
      R(REAL, speed, "speed") R(REAL, on_cpu, "on_cpu") R(COUNT, ns, "ns")                         \
      R(REAL, operation_ns, "operation_ns") R(FLAG, wants_more, "wants_more"))                     \
    M(MSG_END_ROW, end_row, "end_row", MSG_DONE, H(REAL, speed, "speed"))                          \
    M(MSG_END_REPEAT, end_repeat, "end_repeat", MSG_DONE, )                                        \
    M(MSG_END_SLICES, end_slices, "end_slices", MSG_NONE, )
/* clang-format on */

#endif
