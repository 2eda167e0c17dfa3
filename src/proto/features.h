/*
 * What an end can do beyond release 0.1.0. Each end lists its features as it introduces itself.
 * Since an end passes over members that it does not know, whoever needs a feature must check first.
 */
#ifndef SRC_PROTO_FEATURES_H
#define SRC_PROTO_FEATURES_H

#include "lib/error.h"
#include "src/base/json.h"

/* Its ranks take the orders of a pair, so `mesh` can order them directly. */
#define FEATURE_GROUPS "groups"

/* Its runners can take turns, and its listener admits clients with one token together. */
#define FEATURE_TURNS "turns"

/*
 * Its supervisor notes when its runners make progress, reads its devices' counters, and ends the
 * runners of a client on request. Its runners check the data of every batch.
 */
#define FEATURE_TIMELINE "timeline"

/* Its transfers can select files, encrypt, limit their rate, be pulled as trees, and be relayed. */
#define FEATURE_SYNC "sync"

/* Its transfers take a window of more than 32 chunks. */
#define FEATURE_WIDE_WINDOW "wide-window"

/* Its runners can measure with UCX's peer error handling. */
#define FEATURE_PEER_ERRORS "peer-errors"

/* The features of this release, as an array of names. It lasts as long as the process. */
const cJSON *features_own(void);

/* Refuses, naming both releases, unless the peer's list has the feature. */
int features_require(const char *feature, const cJSON *peer_features, const char *peer_release,
                     struct error *err);

/* Refuses, naming both releases, unless this release has all that the peer needs. */
int features_provide(const cJSON *needs, const char *peer_release, struct error *err);

#endif
