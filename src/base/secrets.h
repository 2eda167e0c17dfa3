/* Finds the keys in a shell command, so that they are neither stored nor shown. */
#ifndef SRC_BASE_SECRETS_H
#define SRC_BASE_SECRETS_H

#include <stdbool.h>

/*
 * Overwrites with '*' each key in `text`, which is `command` itself or something that it printed. A
 * key is what either assigns to UCXTOOL_KEY, the value of that variable here, or any word in the
 * form that `ucxtool key` prints.
 */
void secrets_hide(char *text, const char *command);

bool secrets_are_in(const char *command);

#endif
