/*
 * The notes in a sender's file list. They identify its sources, name its users and groups, describe
 * the source that stands for its contents, and give the sender's clock. A note on an id has that id
 * as its size.
 * The size of NOTE_TOP is 0 if a source that stands for its contents has no files.
 */
#ifndef SRC_FS_LIST_NOTES_H
#define SRC_FS_LIST_NOTES_H

#include "src/fs/file_list.h"

/* The ids that a list has a note on. It starts zeroed. */
struct noted_ids {
    struct noted_id *each; /* in order */
    size_t count;
};

/* Whether the group has other rights than everybody else. */
static inline bool list_notes_group_matters(mode_t mode)
{
    return (mode >> 3 & S_IRWXO) != (mode & S_IRWXO);
}

/*
 * Gives the entry the owner and the group in `status`, if the job keeps them or the group has
 * rights of its own. Each gets a note before its first use. Returns the number of bytes added.
 */
size_t list_notes_name_owners(FILE *list, struct noted_ids *noted, const struct job *job,
                              const struct stat *status, struct entry *entry);
void list_notes_close(const struct noted_ids *noted);

/*
 * With --delete, the list has a note on each source, so that a receiver that can reach it does not
 * delete it. It also has one on each special file that was skipped, whose namesake is to stay. The
 * last function gives the hashes of file_system_identify() for the first, and of their paths for
 * the second.
 */
size_t list_notes_add_source(FILE *list, const struct stat *status, const char *name);
size_t list_notes_add_skipped(FILE *list, const char *path);
int list_notes_read_spared(const struct job *job, struct hash_set *sources,
                           struct hash_set *skipped, struct error *err);

/*
 * A receiver's target may be the very directory that holds a source, on this host or on a file
 * server. What a program does there after the listing must not be undone, so that receiver is told
 * to leave the source alone. The proof is that its lease shows beside the source.
 *
 * The scan calls the first function before the entries of each source, whose `name` is NULL if it
 * stands for its contents. Call the second before sending the list, with the path of each
 * receiver's lease in its target.
 */
size_t list_notes_add_origin(FILE *list, const char *path, const char *name);
int list_notes_add_own_sources(int fd, char *const *leases, size_t count, struct error *err);

/* Adds the time to the end of the list. Call it just before sending the list. */
int list_notes_add_clock(int fd, struct error *err);

/*
 * Call it as soon as the list has arrived. It changes the ids in the list to those of this host,
 * leaves out what is in the target already, and gives the job its `top`, `has_empty_source`,
 * `has_shallow_top`, `holds_deletions`, `holds_sources` and `clock_lead_ns`.
 */
int list_notes_take(struct job *job, int fd, struct error *err);

/* Returns the name of a group of this host, or "". The next call overwrites it. */
const char *list_notes_group_name(gid_t gid);

/* Returns this host's id for the group that has that id and name on another, or NO_ID. */
uint32_t list_notes_local_group(uint32_t gid, const char *name);

#endif
