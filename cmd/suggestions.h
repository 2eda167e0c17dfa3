/* Advice for what other tools have taught users to type, and for typing mistakes. */
#ifndef CMD_SUGGESTIONS_H
#define CMD_SUGGESTIONS_H

#include <stddef.h>

#define EQUIVALENTS_PAGE "ucxtool-equivalents(7) translates the options of other tools"

/*
 * `command` is "" before any command. `typed` is a word, "-x" or "--name". Returns advice or NULL.
 */
const char *suggestions_find(const char *command, const char *typed);

/* Keeps the name that is closest to a typed one. It starts with `best` NULL. */
struct closest {
    const char *typed, *best;
    size_t distance;
};

void closest_consider(struct closest *closest, const char *name);

#endif
