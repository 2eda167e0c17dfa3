/*
 * Every message of every connection, with its members.
 *
 * After the handshake, a client sends `request`, and the server answers `accepted`; if that says
 * is_queued, the client waits for `turn`. It then starts runners with `start`, gives them orders,
 * and ends them with `stop`, as often as it needs. An order is a frame with a `runner` number, and
 * the first is `describe`. At last it sends each `result`, and `finish`. Through ssh, `ready` and
 * then `serve` or `enlist` take the place of the handshake. A rank sends `join` for `request`, and
 * hears `outcome` last. An end may send `error` at any time. Both send `beat` throughout, and UCX
 * has stalled if `progress` changes at neither end for the whole timeout.
 *
 * This list gives the enum, the structs, the encoder and the decoder; see message.h.
 *
 *   M(type, name, type of the reply, members...)     is struct msg_NAME
 *   R(kind, member)          is required
 *   O(kind, member)          may be absent or null, and then is 0, false or NULL
 *   H(kind, member)          is the same, with a flag has_MEMBER
 *   N(type, name, member)    is an optional nested object, with such a flag
 *   I(type, name)            has the members of that part at its own level
 *
 * Messages and members have the same names on the wire. MSG_PART in the place of the reply marks a
 * part of other messages, which has no type on the wire.
 *
 * A COUNT is a JSON number, and may have a limit as a third argument. A U64 is a hex string. A NAME
 * is a string of any bytes, in hex. Both ends have the same PROTOCOL_VERSION, so any message may
 * change with it. Only MSG_VERSION, the names of the messages that have it, and `auth` must stay:
 * every release reads those to refuse another.
 */
#ifndef SRC_CLUSTER_MESSAGES_H
#define SRC_CLUSTER_MESSAGES_H

#include "src/cluster/measure_messages.h"
#include "src/cluster/transfer_messages.h"
#include "src/report/report.h"

/* The limits that the command line has, and that a server holds a client's messages to. */
#define MAX_MESSAGE_SIZE (UINT64_C(64) << 30)
#define MAX_POOL_SIZE (UINT64_C(1) << 40)
#define MAX_SLICE_NS UINT64_C(60000000000)
#define MAX_GAP_NS UINT64_C(10000000000) /* between two operations at a set rate */

enum {
    MAX_WINDOW = 65536,
    MAX_RUNNERS = 256, /* on one node */
    MAX_RANKS = REPORT_MAX_RANKS,
    MAX_LINKS = MAX_RANKS / 2, /* that are measured at once */
};

/* What one end of a transfer asks for. Where two differ, the later one here wins. */
enum encryption {
    ENCRYPTION_DEFAULT, /* unless the data cannot leave the machine */
    ENCRYPTION_DIRECT,  /* none, so that GPU data can bypass the CPU */
    ENCRYPTION_OFF,
    ENCRYPTION_NO_KEY,
    ENCRYPTION_REQUIRED,
};

/* clang-format off */
#define MESSAGES(M, R, O, H, N, I)                                                                 \
    /* Parts of several messages. */                                                               \
    M(MSG_VERSION, version, MSG_PART, R(COUNT, protocol) R(TEXT, ucxtool))                         \
    M(MSG_PATH, path, MSG_PART,                                                                    \
      O(TEXT, interface) O(FLAG, ipv6) R(COUNT, timeout_ms) O(TEXT, own_address)                   \
      O(TEXT, peer_address))                                                                       \
    M(MSG_HELLO, hello, MSG_PART, R(OBJECT, host) O(OBJECT, identity) I(MSG_PATH, path))           \
    /* `threads` has a MSG_OPENED for each thread after the first. */                              \
    M(MSG_ADDRESS, address, MSG_PART,                                                              \
      R(TEXT, worker) H(U64, address) O(TEXT, key) O(ARRAY, threads))                              \
    M(MSG_PLACEMENT, placement, MSG_PART, R(TEXT, memory) O(FLAG, staged) O(FLAG, with_gpu))       \
    M(MSG_ROUTE, route, MSG_PART,                                                                  \
      R(ARRAY, transports) R(COUNT, bounce) O(TEXT, protocol) O(TEXT, detail))                     \
    M(MSG_DISTURBANCE, disturbance, MSG_PART,                                                      \
      O(COUNT, busy_ns) O(COUNT, throttled_ns) O(FLAG, beside_transfer))                           \
    TRANSFER_MESSAGES(M, R, O, H, N, I)                                                            \
    /* What a supervisor reads of an order that it passes on, and adds to the reply. */            \
    M(MSG_ENVELOPE, envelope, MSG_PART,                                                            \
      R(COUNT, runner) O(OBJECT, settings) O(COUNT, least_stall_ns, MAX_SLICE_NS))                 \
    M(MSG_WATCH, watch, MSG_PART, R(U64, ordered_at) R(COUNT, ns) R(ARRAY, moved))                 \
                                                                                                   \
    /* At any time. */                                                                             \
    M(MSG_BEAT, beat, MSG_NONE, O(U64, progress) O(U64, cpu_time) O(U64, blocked_ns))              \
    M(MSG_STAMP, stamp, MSG_NONE, R(U64, sent_at))                                                 \
    M(MSG_ERROR, error, MSG_NONE,                                                                  \
      R(TEXT, kind) R(TEXT, message) O(FLAG, is_yours) O(TEXT, cause) O(ARRAY, mentions)           \
      O(FLAG, tells_state) O(FLAG, has_hint))                                                      \
                                                                                                   \
    /* The handshake, and what takes its place through ssh. */                                     \
    M(MSG_CHALLENGE, challenge, MSG_ANSWER, I(MSG_VERSION, version) R(FLAG, auth))                 \
    M(MSG_ANSWER, answer, MSG_WELCOME, I(MSG_VERSION, version) R(FLAG, auth))                      \
    M(MSG_WELCOME, welcome, MSG_NONE, )                                                            \
    M(MSG_READY, ready, MSG_NONE,                                                                  \
      I(MSG_VERSION, version) R(OBJECT, identity) R(TEXT, address) R(TEXT, interface)              \
      R(FLAG, ipv6) R(TEXT, peer_address))                                                         \
    M(MSG_SERVE, serve, MSG_NONE, I(MSG_PATH, path) O(NAME, directory) O(FLAG, may_repeat))        \
    M(MSG_READY_AGAIN, ready_again, MSG_NONE, )                                                    \
    M(MSG_ENLIST, enlist, MSG_JOIN, I(MSG_PATH, path))                                             \
                                                                                                   \
    /* How a client and a server, or the ranks of a group, meet and part. */                       \
    M(MSG_REQUEST, request, MSG_ACCEPTED,                                                          \
      I(MSG_HELLO, hello) R(TEXT, command) O(FLAG, measures) O(TEXT, turn_token)                   \
      N(MSG_TRANSFER, transfer, transfer))                                                         \
    M(MSG_ACCEPTED, accepted, MSG_NONE,                                                            \
      I(MSG_HELLO, hello) R(FLAG, is_queued) N(MSG_TERMS, terms, terms))                           \
    M(MSG_TURN, turn, MSG_NONE, )                                                                  \
    M(MSG_RESULT, result, MSG_NONE, R(OBJECT, row))                                                \
    M(MSG_FINISH, finish, MSG_NONE, O(ARRAY, hosts) O(ARRAY, warnings) O(OBJECT, error))           \
    M(MSG_JOIN, join, MSG_ADMITTED,                                                                \
      I(MSG_HELLO, hello) O(COUNT, rank) O(COUNT, ranks) O(TEXT, job) O(TEXT, token)               \
      O(TEXT, command) O(OBJECT, settings) O(TEXT, cpus))                                          \
    M(MSG_ADMITTED, admitted, MSG_NONE, I(MSG_PATH, path) R(TEXT, leader))                         \
    M(MSG_OUTCOME, outcome, MSG_NONE, O(OBJECT, error))                                            \
                                                                                                   \
    /* From a coordinator to a supervisor. */                                                      \
    M(MSG_START, start, MSG_NONE,                                                                  \
      R(COUNT, count) R(OBJECT, settings) O(TEXT, cpus) O(FLAG, has_job) I(MSG_PATH, path)         \
      O(FLAG, needs_all_modules))                                                                  \
    M(MSG_STOP, stop, MSG_STOPPED, )                                                               \
    M(MSG_STOPPED, stopped, MSG_NONE, R(ARRAY, log))                                               \
    M(MSG_ABORT, abort, MSG_ABORTED, )                                                             \
    M(MSG_ABORTED, aborted, MSG_NONE, R(FLAG, was_stopped) R(TEXT, log))                           \
    M(MSG_SEND_STAMPS, send_stamps, MSG_NONE, R(COUNT, period_ns, MAX_SLICE_NS))                   \
    M(MSG_READ_COUNTERS, read_counters, MSG_COUNTERS, R(ARRAY, devices))                           \
    M(MSG_COUNTERS, counters, MSG_NONE, R(ARRAY, totals))                                          \
                                                                                                   \
    /* Orders to any runner, and their replies. */                                                 \
    M(MSG_DONE, done, MSG_NONE, )                                                                  \
    M(MSG_DESCRIBE, describe, MSG_CAPABILITIES, O(FLAG, lists_gpus) O(FLAG, is_small))             \
    /* Its members are those of struct capabilities. */                                            \
    M(MSG_CAPABILITIES, capabilities, MSG_NONE, )                                                  \
    M(MSG_TRY, try, MSG_DONE, )                                                                    \
    M(MSG_OPENED, opened, MSG_NONE, I(MSG_ADDRESS, address) O(OBJECT, gpu) O(ARRAY, visible_gpus)) \
    M(MSG_CONNECT, connect, MSG_CONNECTED,                                                         \
      N(MSG_ADDRESS, address, peer) N(MSG_ADDRESS, address, next))                                 \
    M(MSG_CONNECTED, connected, MSG_NONE, O(COUNT, round_trip_ns) O(TEXT, engine_version))         \
    M(MSG_VERIFIED, verified, MSG_NONE,                                                            \
      I(MSG_ROUTE, route) O(COUNT, checked_bytes) O(OBJECT, bytes) O(REAL, cpu_wait)               \
      O(COUNT, retransmits))                                                                       \
    M(MSG_TAKE_TURNS, take_turns, MSG_DONE, R(FLAG, owns_cpu))                                     \
    M(MSG_DRAIN, drain, MSG_DONE, )                                                                \
                                                                                                   \
    MEASURE_MESSAGES(M, R, O, H, N, I)                                                             \
    /* Between a listener and its own children. */                                                 \
    M(MSG_WANT_TURN, want_turn, MSG_NONE, O(TEXT, turn_token))                                     \
    M(MSG_WAIT, wait, MSG_NONE, )                                                                  \
    M(MSG_END_TURN, end_turn, MSG_NONE, )                                                          \
    M(MSG_COMMITTING, committing, MSG_NONE, )                                                      \
    M(MSG_REPORT, report, MSG_DONE, R(OBJECT, report))                                             \
    M(MSG_REGION, region, MSG_NONE, R(TEXT, handle))
/* clang-format on */

#endif
