/* The secret that two ends share: any one line of text. */
#ifndef SRC_CLUSTER_KEY_H
#define SRC_CLUSTER_KEY_H

#include <stdbool.h>

#include "lib/error.h"

enum {
    KEY_LIMIT = 1024,
    KEY_TOKEN_SIZE = 65, /* 32 bytes in hex */
};

struct key_options {
    const char *file;
    bool no_auth;
};

struct key {
    char text[KEY_LIMIT + 1]; /* empty with --no-auth */
};

/* From the file given, $UCXTOOL_KEY, or the user's own key file, which is made on first use. */
int key_load(struct key *key, const struct key_options *options, struct error *err);

int key_random_token(char token[static KEY_TOKEN_SIZE], struct error *err);

#endif
