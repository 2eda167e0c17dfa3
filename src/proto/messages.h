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
#ifndef SRC_PROTO_MESSAGES_H
#define SRC_PROTO_MESSAGES_H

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
    M(MSG_TOTALS, totals, NULL, MSG_NONE,                                                          \
      R(COUNT, bytes, "bytes") R(COUNT, messages, "messages") R(TEXT, digest, "digest"))           \
    M(MSG_INPUT, input, NULL, MSG_NONE,                                                            \
      R(COUNT, mode, "mode", 0777) R(COUNT, gid, "gid", UINT32_MAX) R(NAME, group, "group")        \
      O(FLAG, is_implicit, "implicit"))                                                            \
    M(MSG_TRANSFER, transfer, NULL, MSG_NONE,                                                      \
      O(U64, size, "size") O(FLAG, syncs, "sync") O(NAME, name, "name") H(U64, offset, "offset")   \
      O(NAME, header, "header") O(U64, tag, "tag") O(U64, names_hash, "names_hash")                \
      O(NAME, directory, "directory") O(NAME, first_directory, "first_directory")                  \
      O(COUNT, entries, "entries") O(COUNT, stripes, "lanes") O(FLAG, is_one_file, "one_file")     \
      O(FLAG, is_unnamed, "unnamed") O(FLAG, has_pipe, "has_pipe") O(FLAG, resumes, "resume")      \
      O(FLAG, no_clobber, "no_clobber") O(FLAG, has_holes, "holes") O(FLAG, encrypts, "encrypt")   \
      O(FLAG, in_chain, "chain") O(FLAG, resumes_unasked, "auto_resume")                           \
      O(FLAG, skips_unchanged, "skip_unchanged") O(FLAG, compares_contents, "checksum")            \
      O(FLAG, is_dry_run, "dry_run") O(FLAG, lists_changes, "changes") O(FLAG, deletes, "delete")  \
      O(FLAG, has_contents, "contents") O(FLAG, allows_empty_source, "empty_source")               \
      O(FLAG, keeps_owner, "owner") O(FLAG, keeps_group, "group")                                  \
      O(FLAG, exact_modes, "exact_modes") O(FLAG, omits_directory_modes, "omit_dir_modes")         \
      O(FLAG, omits_directory_times, "omit_dir_times") N(MSG_INPUT, input, input, "input")         \
      O(COUNT, files, "files") O(NAME, excludes, "excludes") O(NAME, destination, "destination")   \
      O(NAME, sources, "sources") O(FLAG, keeps_links, "hard_links") O(NAME, skipped, "skipped"))  \
    M(MSG_TERMS, terms, NULL, MSG_NONE,                                                            \
      R(COUNT, stripes, "lanes") R(U64, size, "size") O(TEXT, memory, "memory")                    \
      R(FLAG, wants_file_list, "catalog") R(FLAG, resumes, "resume")                               \
      R(FLAG, is_in_place, "in_place") R(FLAG, has_other_writer, "rival")                          \
      R(FLAG, no_such_region, "no_such_region") O(FLAG, unfinished_merge, "unfinished_merge")      \
      O(FLAG, takes_holes, "holes") N(MSG_TRANSFER, transfer, offer, "offer")                      \
      O(ARRAY, warnings, "warnings") O(ARRAY, unreadable, "unreadable")                            \
      N(MSG_INPUT, input, input, "input")                                                          \
      R(COUNT, encryption, "encryption", ENCRYPTION_REQUIRED))                                     \
    M(MSG_STORED, stored, NULL, MSG_NONE,                                                          \
      R(COUNT, moved, "moved") R(COUNT, kept, "kept") R(COUNT, holes, "holes")                     \
      R(COUNT, skipped_files, "skipped_files") R(COUNT, deleted, "deleted")                        \
      R(COUNT, needed_bytes, "needed_bytes"))                                                      \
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
    /* Orders that measure a mode. */                                                              \
    M(MSG_OPEN, open, "open", MSG_OPENED,                                                          \
      R(TEXT, mode, "mode") I(MSG_PLACEMENT, placement)                                            \
      R(COUNT, largest, "largest", MAX_MESSAGE_SIZE) O(COUNT, window, "window", MAX_WINDOW)        \
      O(COUNT, runners_on_machine, "rigs_on_machine", (uint64_t)2 * MAX_RUNNERS)                   \
      O(FLAG, leads, "leads") O(FLAG, sleeps, "sleeps") O(FLAG, huge_pages, "huge_pages")          \
      O(FLAG, handles_peer_errors, "peer_errors"))                                                 \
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
      O(COUNT, ranks_on_machine, "ranks_on_machine", UINT32_MAX) O(FLAG, sleeps, "sleeps")         \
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
    /* Orders of a transfer. */                                                                    \
    M(MSG_OPEN_STRIPE, open_stripe, "open", MSG_OPENED,                                            \
      I(MSG_PLACEMENT, placement) R(OBJECT, settings, "settings") R(FLAG, sleeps, "sleeps")        \
      R(COUNT, chunk_size, "chunk_size") R(COUNT, window, "window")                                \
      O(COUNT, position, "position") O(FLAG, has_next, "relays") O(TEXT, cipher, "cipher")         \
      O(TEXT, secret, "secret") O(TEXT, next_cipher, "next_cipher")                                \
      O(TEXT, next_secret, "next_secret") O(REAL, most_bytes_per_s, "bwlimit"))                    \
    M(MSG_PREPARE, prepare, "prepare", MSG_DONE, )                                                 \
    M(MSG_MOVE, move, "move", MSG_MOVED, )                                                         \
    M(MSG_MOVED, moved, "done", MSG_NONE,                                                          \
      I(MSG_ROUTE, route) N(MSG_TOTALS, totals, sent, "sent")                                      \
      N(MSG_TOTALS, totals, received, "received") R(ARRAY, latency_ns, "ticks")                    \
      R(COUNT, kept, "kept") R(COUNT, flag_bytes, "flag_bytes") R(COUNT, cpu_ns, "cpu_ns")         \
      O(TEXT, file_digest, "file_digest") R(COUNT, holes, "holes")                                 \
      N(MSG_STORED, stored, stored, "stored"))                                                     \
    M(MSG_COMMIT, commit, "commit", MSG_COMMITTED, O(OBJECT, row, "row"))                          \
    M(MSG_COMMITTED, committed, "done", MSG_NONE,                                                  \
      O(FLAG, has_narrowed, "narrowed") O(FLAG, lacks_modes, "no_modes")                           \
      O(FLAG, lacks_times, "no_times"))                                                            \
                                                                                                   \
    /* Orders of `cat`. They never leave the machine. */                                           \
    M(MSG_CAT_OPEN, cat_open, "cat_open", MSG_CAT_OPENED,                                          \
      R(TEXT, host, "host") R(COUNT, port, "port", UINT16_MAX) R(FLAG, listens, "listens")         \
      R(FLAG, probes, "probes") R(FLAG, speaks_ucxx, "ucxx") H(U64, tag, "tag")                    \
      R(U64, tag_mask, "tag_mask") R(COUNT, am_id, "am_id") R(COUNT, message_size, "message_size") \
      R(FLAG, by_line, "lines") H(COUNT, replies, "replies"))                                      \
    M(MSG_CAT_OPENED, cat_opened, "done", MSG_NONE, R(COUNT, port, "port", UINT16_MAX))            \
    M(MSG_CAT_CONNECT, cat_connect, "cat_connect", MSG_CAT_CONNECTED, )                            \
    M(MSG_CAT_CONNECTED, cat_connected, "done", MSG_NONE,                                          \
      I(MSG_ROUTE, route) R(TEXT, peer, "peer") R(COUNT, ns, "ns") R(COUNT, hello, "hello"))       \
    M(MSG_CAT_MOVE, cat_move, "cat_move", MSG_CAT_MOVED, )                                         \
    M(MSG_CAT_MOVED, cat_moved, "done", MSG_NONE,                                                  \
      R(COUNT, sent_bytes, "sent_bytes") R(COUNT, sent_messages, "sent_messages")                  \
      R(COUNT, received_bytes, "received_bytes") R(COUNT, received_messages, "received_messages")  \
      R(COUNT, ignored, "ignored") R(U64, ignored_tag, "ignored_tag") R(COUNT, hello, "hello")     \
      R(FLAG, has_stream_data, "stream_data") R(COUNT, ignored_active, "ignored_active"))          \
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
    M(MSG_END_SLICES, end_slices, "end_slices", MSG_NONE, )                                        \
                                                                                                   \
    /* Between a listener and its own children. */                                                 \
    M(MSG_WANT_TURN, want_turn, "want_turn", MSG_NONE, O(TEXT, turn_token, "turn_token"))          \
    M(MSG_WAIT, wait, "wait", MSG_NONE, )                                                          \
    M(MSG_END_TURN, end_turn, "end_turn", MSG_NONE, )                                              \
    M(MSG_COMMITTING, committing, "committing", MSG_NONE, )                                        \
    M(MSG_REPORT, report, "report", MSG_DONE, R(OBJECT, report, "report"))                         \
    M(MSG_REGION, region, "region", MSG_NONE, R(TEXT, handle, "handle"))
/* clang-format on */

#endif
