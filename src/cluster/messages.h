/*
 * Every message of every connection, with its members. ucxtool-protocol(7) says what each is for.
 * This list gives the enum, the structs, the encoder and the decoder; see message.h.
 *
 *   M(type, stem, "type on the wire", type of the reply, members...)     is struct msg_STEM
 *   R(kind, member, "name on the wire")    is required
 *   O(...)                                 may be absent or null, and then is 0, false or NULL
 *   H(...)                                 is the same, with a flag has_MEMBER
 *   N(type, stem, member, "name")          is an optional nested object, with such a flag
 *   I(type, stem)                          has the members of that part at its own level
 *
 * A COUNT is a JSON number, and may have a limit. A U64 is a hex string. A NAME is a string of any
 * bytes, in hex. Both ends have the same PROTOCOL_VERSION, so any message may change with it. Only
 * MSG_VERSION, and the types on the wire of the messages that have it, must stay: every release
 * reads those to refuse another.
 */
#ifndef SRC_CLUSTER_MESSAGES_H
#define SRC_CLUSTER_MESSAGES_H

#include "src/cluster/measure_messages.h"
#include "src/cluster/transfer_messages.h"

/* clang-format off */
#define MESSAGES(M, R, O, H, N, I)                                                                 \
    /* Parts of several messages. */                                                               \
    M(MSG_VERSION, version, NULL, MSG_NONE,                                                        \
      R(COUNT, protocol, "protocol") R(TEXT, release, "ucxtool"))                                  \
    M(MSG_PATH, path, NULL, MSG_NONE,                                                              \
      O(TEXT, interface, "interface") O(FLAG, ipv6, "ipv6") R(COUNT, timeout_ms, "timeout_ms")     \
      O(TEXT, own_address, "own_address") O(TEXT, peer_address, "peer_address"))                   \
    M(MSG_HELLO, hello, NULL, MSG_NONE,                                                            \
      R(OBJECT, host, "host") O(OBJECT, identity, "identity") I(MSG_PATH, path))                   \
    M(MSG_ADDRESS, address, NULL, MSG_NONE,                                                        \
      R(TEXT, worker, "worker") H(U64, address, "address") O(TEXT, key, "key"))                    \
    M(MSG_PLACEMENT, placement, NULL, MSG_NONE,                                                    \
      R(TEXT, memory, "memory") O(FLAG, staged, "staged") O(FLAG, with_gpu, "with_gpu"))           \
    M(MSG_ROUTE, route, NULL, MSG_NONE,                                                            \
      R(ARRAY, transports, "transports") R(COUNT, bounce, "bounce")                                \
      O(TEXT, protocol, "ucx_protocol") O(TEXT, detail, "ucx_protocol_detail"))                    \
    TRANSFER_MESSAGES(M, R, O, H, N, I)                                                            \
    /* What a supervisor reads of an order that it passes on, and adds to the reply. */            \
    M(MSG_ENVELOPE, envelope, NULL, MSG_NONE,                                                      \
      R(COUNT, runner, "runner") O(OBJECT, settings, "settings")                                   \
      O(COUNT, least_stall_ns, "least_stall_ns", MAX_SLICE_NS))                                    \
    M(MSG_WATCH, watch, NULL, MSG_NONE,                                                            \
      R(U64, ordered_at, "ordered_at") R(COUNT, ns, "ns") R(ARRAY, moved, "moved"))                \
                                                                                                   \
    /* At any time. */                                                                             \
    M(MSG_BEAT, beat, "beat", MSG_NONE, O(U64, progress, "pulse") O(U64, cpu_time, "cpu"))         \
    M(MSG_STAMP, stamp, "stamp", MSG_NONE, R(U64, sent_at, "sent_at"))                             \
    M(MSG_ERROR, error, "error", MSG_NONE,                                                         \
      R(TEXT, kind, "kind") R(TEXT, message, "message") O(FLAG, is_yours, "yours")                 \
      O(TEXT, cause, "cause") O(ARRAY, mentions, "mentions") O(FLAG, tells_state, "tells_state")   \
      O(FLAG, has_hint, "has_hint"))                                                               \
                                                                                                   \
    /* The handshake, and what takes its place through ssh. */                                     \
    M(MSG_CHALLENGE, challenge, "challenge", MSG_ANSWER,                                           \
      I(MSG_VERSION, version) R(FLAG, uses_key, "auth"))                                           \
    M(MSG_ANSWER, answer, "answer", MSG_WELCOME,                                                   \
      I(MSG_VERSION, version) R(FLAG, uses_key, "auth"))                                           \
    M(MSG_WELCOME, welcome, "welcome", MSG_NONE, )                                                 \
    M(MSG_READY, ready, "ready", MSG_NONE,                                                         \
      I(MSG_VERSION, version) R(OBJECT, identity, "identity") R(TEXT, address, "address")          \
      R(TEXT, interface, "interface") R(FLAG, ipv6, "ipv6") R(TEXT, peer_address, "peer_address")) \
    M(MSG_SERVE, serve, "serve", MSG_NONE, I(MSG_PATH, path) O(NAME, directory, "directory"))      \
    M(MSG_ENLIST, enlist, "enlist", MSG_JOIN, I(MSG_PATH, path))                                   \
                                                                                                   \
    /* How a client and a server, or the ranks of a group, meet and part. */                       \
    M(MSG_REQUEST, request, "request", MSG_ACCEPTED,                                               \
      I(MSG_HELLO, hello) R(TEXT, command, "command") O(FLAG, measures, "measures")                \
      O(TEXT, turn_token, "turn_token") N(MSG_TRANSFER, transfer, transfer, "transfer"))           \
    M(MSG_ACCEPTED, accepted, "accepted", MSG_NONE,                                                \
      I(MSG_HELLO, hello) R(FLAG, is_queued, "queued") N(MSG_TERMS, terms, terms, "terms"))        \
    M(MSG_TURN, turn, "turn", MSG_NONE, )                                                          \
    M(MSG_RESULT, result, "result", MSG_NONE, R(OBJECT, row, "row"))                               \
    M(MSG_FINISH, finish, "finish", MSG_NONE,                                                      \
      O(ARRAY, hosts, "hosts") O(ARRAY, warnings, "warnings") N(MSG_ERROR, error, error, "error")) \
    M(MSG_JOIN, join, "join", MSG_ADMITTED,                                                        \
      I(MSG_HELLO, hello) O(COUNT, rank, "rank") O(COUNT, ranks, "ranks") O(TEXT, job, "job")      \
      O(TEXT, token, "token") O(TEXT, command, "command") O(OBJECT, settings, "settings")          \
      O(TEXT, cpus, "cpus"))                                                                       \
    M(MSG_ADMITTED, admitted, "admitted", MSG_NONE, I(MSG_PATH, path) R(TEXT, leader, "hub"))      \
    M(MSG_OUTCOME, outcome, "outcome", MSG_NONE, N(MSG_ERROR, error, error, "error"))              \
                                                                                                   \
    /* From a coordinator to a supervisor. */                                                      \
    M(MSG_START, start, "start", MSG_NONE,                                                         \
      R(COUNT, count, "count") R(OBJECT, settings, "settings") O(TEXT, cpus, "cpus")               \
      O(FLAG, has_job, "transfer") I(MSG_PATH, path))                                              \
    M(MSG_STOP, stop, "stop", MSG_STOPPED, )                                                       \
    M(MSG_STOPPED, stopped, "stopped", MSG_NONE, R(ARRAY, log, "log"))                             \
    M(MSG_ABORT, abort, "abort", MSG_ABORTED, )                                                    \
    M(MSG_ABORTED, aborted, "aborted", MSG_NONE,                                                   \
      R(FLAG, was_stopped, "stopped") R(TEXT, log, "log"))                                         \
    M(MSG_SEND_STAMPS, send_stamps, "send_stamps", MSG_NONE,                                       \
      R(COUNT, period_ns, "period_ns", MAX_SLICE_NS))                                              \
    M(MSG_READ_COUNTERS, read_counters, "read_counters", MSG_COUNTERS,                             \
      R(ARRAY, devices, "devices"))                                                                \
    M(MSG_COUNTERS, counters, "counters", MSG_NONE, R(OBJECT, devices, "devices"))                 \
                                                                                                   \
    /* Orders to any runner, and their replies. */                                                 \
    M(MSG_DONE, done, "done", MSG_NONE, )                                                          \
    M(MSG_DESCRIBE, describe, "survey", MSG_CAPABILITIES, O(FLAG, lists_gpus, "gpus"))             \
    M(MSG_CAPABILITIES, capabilities, "done", MSG_NONE,                                            \
      O(ARRAY, transports, "transports") O(ARRAY, devices, "devices")                              \
      O(OBJECT, wire_sizes, "wire_sizes") O(OBJECT, ciphers, "ciphers"))                           \
    M(MSG_TRY, try, "try", MSG_DONE, )                                                             \
    M(MSG_OPENED, opened, "done", MSG_NONE,                                                        \
      I(MSG_ADDRESS, address) O(OBJECT, gpu, "gpu") O(ARRAY, visible_gpus, "visible_gpus"))        \
    M(MSG_CONNECT, connect, "connect", MSG_CONNECTED,                                              \
      N(MSG_ADDRESS, address, peer, "peer") N(MSG_ADDRESS, address, next, "next"))                 \
    M(MSG_CONNECTED, connected, "done", MSG_NONE,                                                  \
      O(COUNT, round_trip_ns, "round_trip_ns") O(TEXT, engine_version, "version"))                 \
    M(MSG_VERIFIED, verified, "done", MSG_NONE, I(MSG_ROUTE, route))                               \
    M(MSG_TAKE_TURNS, take_turns, "take_turns", MSG_DONE, R(FLAG, owns_cpu, "owns_cpu"))           \
    M(MSG_DRAIN, drain, "drain", MSG_DONE, )                                                       \
                                                                                                   \
    MEASURE_MESSAGES(M, R, O, H, N, I)                                                             \
    /* Between a listener and its own children. */                                                 \
    M(MSG_WANT_TURN, want_turn, "want_turn", MSG_NONE, O(TEXT, turn_token, "turn_token"))          \
    M(MSG_WAIT, wait, "wait", MSG_NONE, )                                                          \
    M(MSG_END_TURN, end_turn, "end_turn", MSG_NONE, )                                              \
    M(MSG_COMMITTING, committing, "committing", MSG_NONE, )                                        \
    M(MSG_REPORT, report, "report", MSG_DONE, R(OBJECT, report, "report"))                         \
    M(MSG_REGION, region, "region", MSG_NONE, R(TEXT, handle, "handle"))
/* clang-format on */

#endif
