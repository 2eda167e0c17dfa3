/*
 * Finds what the target has and the sources lack, and writes the entries that delete it. It notes
 * each file that those entries cover, so that the commit can prove that it deletes no other.
 */
#ifndef SRC_FS_DELETIONS_H
#define SRC_FS_DELETIONS_H

#include <stdio.h>

#include "src/fs/excludes.h"
#include "src/fs/file_list.h"

/*
 * The list of what a transfer changes, for --dry-run and -v. Each record is a letter, a path and a
 * zero byte. An empty record ends the list of one receiver.
 */

enum change {
    CHANGE_SEND = 's',
    CHANGE_CREATE = 'c', /* a directory or a link */
    CHANGE_UPDATE = 'u', /* only the mode or the time */
    CHANGE_DELETE = 'd',
};

struct deletions {
    /* In the form of a file list. Without it, a deletion that is not in `planned` is an error. */
    FILE *entries;
    FILE *changes; /* or NULL */
    struct excludes excludes;
    struct hash_set planned;          /* of paths and fingerprints */
    struct hash_set sources, skipped; /* see list_notes_read_spared() */
    bool is_local;                    /* see survey_fingerprint() */
    uint64_t count, files;            /* `count` has the directories too */
};

/*
 * Fails if the entry, which may have been moved aside, has anything that was not planned. Its label
 * and its depth are from the top of the transfer, and its status is not needed.
 */
int deletions_check(const struct deletions *planned, struct visit entry, struct error *err);

/* Fails with an error that says that the plan no longer holds for `path`. */
int deletions_fail_changed(const char *path, struct error *err);

/* It does nothing if `changes` is NULL. */
void changes_add(FILE *changes, enum change change, const char *path, bool is_directory);

int deletions_refuse_source(const struct deletions *deletions, const struct visit *visit,
                            struct error *err);

/*
 * Lists the deletion of the entry and its contents. Excluded files stay, and so do the directories
 * that lead to them. With `spares_excluded`, the entry itself may stay too. It refuses what could
 * not be deleted. Returns 1 if nothing stays, 0 if something does, or -1.
 */
int deletions_add(struct deletions *deletions, struct visit top, bool spares_excluded,
                  struct error *err);

#endif
