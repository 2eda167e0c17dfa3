/*
 * The messages of bench, coll and compare. messages.h explains the notation.
 *
 * A runner gets `open` and `connect` once. For each row, `row` fills its buffers, each `run` is one
 * batch, and `verify` checks the data and tells the route. `drain` comes before `stop`.
 * After `load`, the leading runner sends a message every `gap_ns` until its next order.
 */
#ifndef SRC_CLUSTER_MEASURE_MESSAGES_H
#define SRC_CLUSTER_MEASURE_MESSAGES_H

#include "lib/p2p/mode.h"
#include "lib/ucx/params.h"

/* clang-format off */
#define MEASURE_MESSAGES(M, R, O, H, N, I)                                                         \
    M(MSG_PARAMS, params, MSG_PART, UCX_PARAMS(O))                                                 \
                                                                                                   \
    /* Orders that set up a mode. */                                                               \
    M(MSG_OPEN, open, MSG_OPENED,                                                                  \
      R(TEXT, mode) I(MSG_PLACEMENT, placement) R(COUNT, largest, MAX_MESSAGE_SIZE)                \
      O(COUNT, runners_on_machine, (uint64_t)2 * MAX_RUNNERS) O(FLAG, leads)                       \
      I(MSG_PARAMS, params) O(OBJECT, settings) O(COUNT, pool, MAX_POOL_SIZE)                      \
      O(COUNT, threads, MAX_THREADS) H(COUNT, numa_node) O(COUNT, numa_neighbours))                \
    M(MSG_ROW, row, MSG_DONE,                                                                      \
      R(COUNT, size) R(COUNT, window, MAX_BLOCKS) R(FLAG, latency) R(FLAG, both_ways)              \
      R(COUNT, seed) O(COUNT, blocks, MAX_BLOCKS) O(COUNT, pool, MAX_POOL_SIZE) O(FLAG, scatter))  \
                                                                                                   \
    /* Orders that set up a collective. */                                                         \
    M(MSG_COLL_OPEN, coll_open, MSG_OPENED,                                                        \
      R(TEXT, engine) R(TEXT, memory) R(COUNT, rank, UINT32_MAX) R(COUNT, ranks, UINT32_MAX)       \
      R(COUNT, largest, MAX_MESSAGE_SIZE) O(COUNT, ranks_on_machine, UINT32_MAX)                   \
      I(MSG_PARAMS, params) O(FLAG, over_tcp) O(COUNT, group_size, UINT32_MAX)                     \
      O(COUNT, stride, UINT32_MAX) O(FLAG, times_all))                                             \
    M(MSG_COLL_CONNECT, coll_connect, MSG_CONNECTED, O(OBJECT, peers))                             \
    M(MSG_COLL_ROW, coll_row, MSG_DONE,                                                            \
      R(COUNT, op) O(COUNT, data_type) O(COUNT, reduce) O(COUNT, root, UINT32_MAX) O(COUNT, count) \
      O(COUNT, window, MAX_WINDOW) O(COUNT, seed))                                                 \
                                                                                                   \
    /* Orders that measure either. Only a collective has `spent_ns` and a trace. */                \
    M(MSG_RUN, run, MSG_RAN,                                                                       \
      O(REAL, gap_ns)                                                                              \
      R(COUNT, count) R(COUNT, peer_count) H(COUNT, leave_cpu) O(COUNT, stride) O(FLAG, checks)    \
      O(FLAG, checks_all) H(U64, trace_from) O(ARRAY, counted) O(FLAG, counts_received))           \
    M(MSG_RAN, ran, MSG_NONE,                                                                      \
      R(U64, start) R(U64, end) R(REAL, cpu) O(REAL, cpu_share) O(ARRAY, ticks)                    \
      O(REAL, ns_per_tick) O(ARRAY, marks) O(FLAG, has_slept) O(COUNT, spent_ns) O(ARRAY, trace)   \
      O(COUNT, checked_bytes) I(MSG_DISTURBANCE, disturbance) O(ARRAY, post_ticks))                \
    M(MSG_VERIFY, verify, MSG_VERIFIED, )                                                          \
                                                                                                   \
    /* Orders to the runners of a load, which sends from the one until the other. */               \
    M(MSG_LOAD, load, MSG_DONE, R(REAL, gap_ns))                                                   \
    M(MSG_END_LOAD, end_load, MSG_LOADED, )                                                        \
    M(MSG_LOADED, loaded, MSG_NONE, R(COUNT, sent) R(COUNT, arrived) R(COUNT, ns))                 \
                                                                                                   \
    /* Between `compare --run` and a command that measures in slices. */                           \
    M(MSG_OFFER, offer, MSG_PAIRED, R(COUNT, protocol) O(FLAG, is_port_taken))                     \
    M(MSG_PAIRED, paired, MSG_ROW_LIST, R(TEXT, turn_token) R(COUNT, first_cpu))                   \
    M(MSG_ROW_LIST, row_list, MSG_NONE, R(ARRAY, ids))                                             \
    M(MSG_BEGIN_ROW, begin_row, MSG_DONE, R(COUNT, index) O(REAL, operation_ns))                   \
    M(MSG_SLICE, slice, MSG_SLICED, R(COUNT, ns, MAX_SLICE_NS) O(COUNT, part_ns, MAX_SLICE_NS))    \
    M(MSG_SLICED, sliced, MSG_NONE,                                                                \
      R(REAL, speed) R(REAL, on_cpu) R(COUNT, ns) R(REAL, operation_ns) R(FLAG, wants_more))       \
    M(MSG_END_ROW, end_row, MSG_DONE, H(REAL, speed))                                              \
    M(MSG_END_REPEAT, end_repeat, MSG_DONE, )                                                      \
    M(MSG_END_SLICES, end_slices, MSG_NONE, )
/* clang-format on */

#endif
