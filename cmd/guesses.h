/* Advice for what other tools have taught users to type, and for slips of the finger. */
#ifndef CMD_GUESSES_H
#define CMD_GUESSES_H

#include <stddef.h>

#define GUESSES_PAGE "ucxtool-equivalents(7) translates the options of other tools"

/* `command` is "" before any command. `typed` is a word, "-x" or "--name". Returns advice or NULL.
 */
const char *guesses_advise(const char *command, const char *typed);

/* Follows the name that is closest to a typed one. It starts with `best` NULL. */
struct closest {
    const char *typed, *best;
    size_t distance;
};

void closest_consider(struct closest *closest, const char *name);

#endif
