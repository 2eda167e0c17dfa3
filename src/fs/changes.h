/*
 * The list of what a transfer changes, for --dry-run and -v. Each record is a letter, a path and a
 * zero byte. An empty record ends the list of one receiver.
 */
#ifndef SRC_FS_CHANGES_H
#define SRC_FS_CHANGES_H

#include <stdio.h>

#include "src/base/json.h"

enum change {
    CHANGE_SEND = 's',
    CHANGE_CREATE = 'c', /* a directory or a link */
    CHANGE_UPDATE = 'u', /* only the mode or the time */
    CHANGE_DELETE = 'd',
};

/* These do nothing if `changes` is NULL. */
void changes_add(FILE *changes, enum change change, const char *path, bool is_directory);
void changes_end(FILE *changes);

/* Reads the list of the next receiver, as a report's "changes". */
cJSON *changes_read(FILE *changes);

#endif
