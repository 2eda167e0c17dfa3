/*
 * Looks at what the target has under each name of the full list. That takes a call for each entry,
 * and is most of the time of a transfer with little to do, so several threads share it.
 */
#ifndef SRC_FS_SURVEY_H
#define SRC_FS_SURVEY_H

#include "src/fs/file_list.h"

enum finding {
    FOUND = 1 << 0,
    FOUND_DIRECTORY = 1 << 1,
    FOUND_SPECIAL_FILE = 1 << 2,
    SAME_CONTENTS = 1 << 3, /* of a file, or the target of a symlink */
    SAME_METADATA = 1 << 4,
    HAS_OTHER_NAMES = 1 << 5,
    IN_DOUBT = 1 << 6,   /* only reading both files can tell whether they are the same */
    NEEDS_MARK = 1 << 7, /* its age cannot show that it is a copy of this source */
};

/* Both arrays are by serial. It starts zeroed. */
struct survey {
    uint64_t entries; /* of the full list */
    uint8_t *findings;
    uint64_t *fingerprints; /* which change when the entry does; 0 if there is no entry */
    uint64_t doubts;
};

/* The survey must be closed even if this fails. */
int survey_make(struct survey *survey, const struct job *job, uint64_t entries, struct error *err);
void survey_close(struct survey *survey);

/* Another transfer of the same source may have compared the entry, and marked it. */
bool survey_is_unchanged(const struct survey *before, const struct survey *now, uint64_t serial);

/*
 * A mark on a copy names its source, so that the next survey need not read it. The first function
 * is for a new, hidden copy, and marks it if its time would not tell it from that of another
 * source. The second is for after the commit, and marks the copies that were read and found the
 * same.
 */
void survey_mark_new(int parent, const struct cursor *cursor);
int survey_mark_compared(const struct survey *survey, const struct job *job, struct error *err);

/*
 * Hashes what only a change of the entry itself moves: not its ctime, which a change of another of
 * its names moves too, and not the time of a directory. Only a local file system is sure to keep
 * its inode numbers.
 */
uint64_t survey_fingerprint(const struct stat *status, bool is_local, uint64_t seed);

#endif
