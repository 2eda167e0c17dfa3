/*
 * Finds the directories of the target that are the very directories of the sources, as when both
 * hosts mount one of them from a file server. What a program does there after the listing must not
 * be undone, so they are left out. list_notes.h does the same for the target itself.
 *
 * An equal inode number may be chance. The proof is that a probe, which the receiver has put into
 * its directory, shows in the sender's. The marks are by serial.
 */
#ifndef SRC_FS_SHARED_DIRS_H
#define SRC_FS_SHARED_DIRS_H

#include "src/fs/file_list.h"

/* The receiver marks each directory that it puts a probe into. */
int shared_dirs_probe(const struct job *job, uint8_t *marks, struct error *err);

/* The sender writes to `seen` which probes it finds in the marked directories. */
int shared_dirs_look(const struct job *job, const uint8_t *marks, FILE *seen, struct error *err);

/* The receiver leaves out the directories in which its probes were seen. */
int shared_dirs_leave_out(struct job *job, const uint8_t *marks, FILE *seen, struct error *err);

/* Call it after any failure too. */
int shared_dirs_remove_probes(const struct job *job, const uint8_t *marks, struct error *err);

#endif
