/*
 * Says who is using a hidden directory, on file systems where locks hold on one node or not at all.
 * The user keeps a token in the directory: an empty subdirectory whose name is unique and tells its
 * machine and process, and whose time is renewed each second.
 *
 * Another transfer may take a lease for expired when it is not. That is safe, because the other
 * removes the token before it touches anything, and the holder checks the token before it succeeds.
 *
 * The token is a directory because mkdir and rmdir always go to the file server. A flock on a
 * directory holds on one node only on NFS, Lustre and GPFS, so it just shows a death sooner.
 */
#ifndef SRC_FS_LEASE_H
#define SRC_FS_LEASE_H

#include <stdbool.h>
#include <sys/types.h>

#include "lib/error.h"

/* No file that is sent may have a name that starts with this. */
#define PARTIAL_PREFIX ".ucxtool-partial-"

/* In a hidden directory, these names are ucxtool's own records and are not data. */
#define PARTIAL_RECORD_PREFIX PARTIAL_PREFIX "own-"

enum {
    LEASE_RENEWAL_MS = 1000
};

struct lease_token {
    char name[96];
};

enum lease_state {
    LEASE_HELD,
    LEASE_ENDED,   /* its holder is known to write no more */
    LEASE_EXPIRED, /* its holder is probably gone, but may still have files open */
};

/* Makes a unique name: PARTIAL_PREFIX, `kind` and 16 random hex digits. */
struct lease_token lease_unique_name(const char *kind);

/* A new token for this process. */
struct lease_token lease_new_token(void);

/* Makes the directory `name` with the token in it. Returns its descriptor, or -1 with errno. */
int lease_create(int parent, const char *name, const struct lease_token *token);

/*
 * Examines the lease of `fd`, and gives its token if it has one. `own` is a directory on the same
 * file system in which the caller holds `own_token`. It serves as that file system's clock.
 */
enum lease_state lease_examine(int fd, struct lease_token *found, int own,
                               const struct lease_token *own_token);

/* Replaces the token `from` with `to`. If several processes try this, only one succeeds. */
bool lease_take_over(int fd, const struct lease_token *from, const struct lease_token *to);

/* Leaves the lease as LEASE_ENDED for every node. No file in the directory may be open. */
bool lease_release(int fd, const struct lease_token *token);

void lease_renew(int fd, const struct lease_token *token);

/* Whether the token still exists. This asks the file server, and bypasses any cache. */
bool lease_is_kept(int fd, const struct lease_token *token);

/* Removes the token. Returns false if it is still there, or was gone already. */
bool lease_remove(int fd, const struct lease_token *token);

/* Removes whatever token is there. Returns whether none is left. */
bool lease_revoke(int fd);

#endif
