/*
 * The messages of transfers. messages.h explains the notation.
 *
 * Each end opens its own files, and passes the descriptors to its runners. These get `open_stripe`,
 * `connect`, `prepare` (the list of files crosses), `move` (the payload) and `commit`. The server
 * refuses `commit` until all its runners have moved, and then completes it even without the client.
 */
#ifndef SRC_CLUSTER_TRANSFER_MESSAGES_H
#define SRC_CLUSTER_TRANSFER_MESSAGES_H

#include "src/fs/policy.h"

/* clang-format off */
#define TRANSFER_MESSAGES(M, R, O, H, N, I)                                                        \
    M(MSG_INPUT, input, MSG_PART,                                                                  \
      R(COUNT, mode, 0777) R(COUNT, gid, UINT32_MAX) R(NAME, group) O(FLAG, is_implicit))          \
    M(MSG_POLICY, policy, MSG_PART, POLICY_FIELDS(O))                                              \
    /* What the end that has the files tells the other, whether it is the client or the server. */ \
    M(MSG_INVENTORY, inventory, MSG_PART,                                                          \
      O(COUNT, entries) O(COUNT, files) O(U64, names_hash) O(FLAG, is_one_file) O(FLAG, has_pipe)  \
      O(FLAG, is_unnamed) O(FLAG, has_holes) O(FLAG, has_contents) O(NAME, directory)              \
      O(NAME, first_directory) O(NAME, directories))                                               \
    /* A client's request: how, the source, and the sink. */                                       \
    M(MSG_TRANSFER, transfer, MSG_PART,                                                            \
      I(MSG_POLICY, policy) O(COUNT, stripes) O(FLAG, chooses_stripes) O(FLAG, encrypts) O(U64, tag) \
      O(U64, size) I(MSG_INVENTORY, inventory) N(MSG_INPUT, input, input) O(NAME, sources)         \
      O(NAME, excludes) O(NAME, name) H(U64, offset) O(NAME, header) O(NAME, destination)          \
      O(NAME, paths))                                                                              \
    /* What the server has made of it. */                                                          \
    M(MSG_TERMS, terms, MSG_PART,                                                                  \
      R(COUNT, stripes) R(COUNT, encryption, ENCRYPTION_REQUIRED) O(TEXT, memory)                  \
      R(U64, size) N(MSG_INVENTORY, inventory, inventory) N(MSG_INPUT, input, input)               \
      O(ARRAY, warnings) O(ARRAY, unreadable) R(FLAG, wants_file_list) R(FLAG, is_in_place)        \
      R(FLAG, has_other_writer) R(FLAG, no_such_region) R(FLAG, unfinished_merge)                  \
      O(ARRAY, vanished) O(ARRAY, changing) O(NAME, stale_partial) O(NAME, lease))                 \
    /* To the supervisor of a server that sends, after a round with misses. */                     \
    M(MSG_LIST_AGAIN, list_again, MSG_LISTED, I(MSG_TRANSFER, transfer))                           \
    M(MSG_LISTED, listed, MSG_NONE, I(MSG_TERMS, terms))                                           \
                                                                                                   \
    /* Orders of a transfer. */                                                                    \
    M(MSG_OPEN_STRIPE, open_stripe, MSG_OPENED,                                                    \
      I(MSG_PLACEMENT, placement) R(OBJECT, settings) R(FLAG, sleeps) R(COUNT, chunk_size)         \
      R(COUNT, window) O(COUNT, position) O(FLAG, has_next) O(TEXT, cipher) O(TEXT, secret)        \
      O(TEXT, next_cipher) O(TEXT, next_secret) O(REAL, most_bytes_per_s)                          \
      H(COUNT, numa_node) O(COUNT, numa_neighbours) O(COUNT, spare_cores) O(ARRAY, leases))        \
    M(MSG_PREPARE, prepare, MSG_DONE, O(COUNT, entries))                                           \
    M(MSG_MOVE, move, MSG_MOVED, )                                                                 \
    /* The payload that this end has sent; then bytes and counts of its files. */                  \
    M(MSG_MOVED, moved, MSG_NONE,                                                                  \
      I(MSG_ROUTE, route) R(COUNT, bytes) R(COUNT, messages) R(TEXT, digest) R(ARRAY, latency_ns)  \
      R(COUNT, cpu_ns) R(COUNT, written) R(COUNT, kept) R(COUNT, holes) R(COUNT, needed_bytes)     \
      R(COUNT, skipped_files) R(COUNT, deleted) O(COUNT, received) O(ARRAY, marks)                 \
      O(COUNT, misses) I(MSG_DISTURBANCE, disturbance) O(TEXT, cpus))                              \
    M(MSG_COMMIT, commit, MSG_COMMITTED, O(OBJECT, row))                                           \
    M(MSG_COMMITTED, committed, MSG_NONE,                                                          \
      O(FLAG, has_narrowed) O(FLAG, lacks_modes) O(FLAG, lacks_times))                             \
                                                                                                   \
    /* Orders of `cat`. They never leave the machine. */                                           \
    M(MSG_CAT_OPEN, cat_open, MSG_CAT_OPENED,                                                      \
      R(TEXT, host) R(COUNT, port, UINT16_MAX) R(FLAG, listens) R(FLAG, probes)                    \
      R(FLAG, speaks_ucxx) H(U64, tag) R(U64, tag_mask) R(COUNT, am_id) R(COUNT, message_size)     \
      R(FLAG, by_line) H(COUNT, replies))                                                          \
    M(MSG_CAT_OPENED, cat_opened, MSG_NONE, R(COUNT, port, UINT16_MAX))                            \
    M(MSG_CAT_CONNECT, cat_connect, MSG_CAT_CONNECTED, )                                           \
    M(MSG_CAT_CONNECTED, cat_connected, MSG_NONE,                                                  \
      I(MSG_ROUTE, route) R(TEXT, peer) R(COUNT, ns) R(COUNT, hello))                              \
    M(MSG_CAT_MOVE, cat_move, MSG_CAT_MOVED, )                                                     \
    M(MSG_CAT_MOVED, cat_moved, MSG_NONE,                                                          \
      R(COUNT, sent_bytes) R(COUNT, sent_messages) R(COUNT, received_bytes)                        \
      R(COUNT, received_messages) R(COUNT, ignored) R(U64, ignored_tag) R(COUNT, hello)            \
      R(FLAG, has_stream_data) R(COUNT, ignored_active))
/* clang-format on */

#endif
