/*
 * Decides the owner, group, mode and time of a copy, and sets them. A copy is never open to more
 * people than its source. So where the rights of the source's group would go to other people, they
 * are cut down to the rights that everybody has.
 */
#ifndef SRC_FS_METADATA_H
#define SRC_FS_METADATA_H

#include "src/fs/file_list.h"

/* The copy of an entry, in the target or still hidden. */
struct copy {
    const struct job *job;
    const struct entry *entry;
    int parent;
    const char *name;
    /* It is a named output, which keeps its owner, and its mode as far as the source allows. */
    bool keeps_own;
    bool is_new; /* this transfer has made it */
};

/* The copy of the cursor's entry that is already in the directory `parent` of the target. */
struct copy metadata_copy_in(int parent, const struct cursor *cursor);

/* The entry for the destination itself, if it gets the contents of a directory. */
struct entry metadata_top(const struct job *job);

/* Whether the copy, whose status is given, needs no change. */
bool metadata_is_right(const struct copy *copy, const struct stat *status);

/*
 * The rest take the copy's descriptor, which may have been opened with O_PATH. They return NULL,
 * or else what could not be done, such as "set the mode of", with errno.
 */

/* Sets all that differs, and checks that the file system has kept it. */
const char *metadata_apply(const struct copy *copy, int fd);

/* Only takes away the rights of others that the source does not give. */
const char *metadata_restrict(const struct copy *copy, int fd);

/* Gives a named output the owner, ACL and mode of `old`, the file that it replaces. */
const char *metadata_inherit(const struct copy *copy, int fd, int old);

/* Undoes a change. */
const char *metadata_put_back(int fd, const struct attributes *before);

/* What the copies that this process has finished did not get, for the user's warnings. */
struct metadata_losses {
    bool has_narrowed;             /* a mode, to keep other people out */
    bool lacks_modes, lacks_times; /* the target does, or a mount inside it */
};

struct metadata_losses metadata_losses(const struct job *job);

#endif
