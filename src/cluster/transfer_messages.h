/* The messages of transfers. messages.h explains the notation. */
#ifndef SRC_CLUSTER_TRANSFER_MESSAGES_H
#define SRC_CLUSTER_TRANSFER_MESSAGES_H

/* clang-format off */
#define TRANSFER_MESSAGES(M, R, O, H, N, I)                                                        \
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
      R(FLAG, has_stream_data, "stream_data") R(COUNT, ignored_active, "ignored_active"))
/* clang-format on */

#endif
