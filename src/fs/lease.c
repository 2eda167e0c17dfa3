#include "src/fs/lease.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/file.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/fs/checksum.h"

/* After this prefix, a token's name has "RANDOM.MACHINE.PID" or "RANDOM.released". */
#define TOKEN_KIND "own-lease."
#define RELEASED ".released"

enum {
    EXPIRY_S = 10,
};

struct lease_token lease_unique_name(const char *kind)
{
    struct lease_token unique;
    uint64_t random = 0;
    while (getrandom(&random, sizeof(random), 0) < 0 && errno == EINTR)
        continue;
    snprintf(unique.name, sizeof(unique.name), PARTIAL_PREFIX "%s%016" PRIx64, kind, random);
    return unique;
}

/* Processes that can see each other's process ids get the same value, until the next boot. */
static void append_machine(char *text, size_t size)
{
    struct stat namespace = {0};
    stat("/proc/self/ns/pid", &namespace);
    text_append(text, size, ".%016" PRIx64 ".", checksum_of_boot(namespace.st_ino));
}

struct lease_token lease_new_token(void)
{
    struct lease_token token = lease_unique_name(TOKEN_KIND);
    append_machine(token.name, sizeof(token.name));
    text_append(token.name, sizeof(token.name), "%d", (int)getpid());
    return token;
}

/* The lock only shows sooner that the holder is alive, to this node and to release 0.1.0. */
int lease_create(int parent, const char *name, const struct lease_token *token)
{
    const mode_t mask = umask(0);
    const bool made = mkdirat(parent, name, 0700) == 0;
    int fd = made ? fd_open_directory(parent, name) : -1;
    const bool leased = fd >= 0 && mkdirat(fd, token->name, 0700) == 0;
    const int cause = errno;
    umask(mask);
    if (leased) {
        flock(fd, LOCK_EX | LOCK_NB);
        return fd;
    }
    fd_close(fd);
    if (made)
        unlinkat(parent, name, AT_REMOVEDIR);
    errno = cause;
    return -1;
}

/* Returns 1 with the token, 0 if there is none, or -1. */
static int find_token(int fd, struct lease_token *token)
{
    DIR *stream = fd_list_directory(fd, ".");
    const struct dirent *found = NULL;
    if (stream == NULL)
        return -1;
    while ((found = readdir(stream)) != NULL &&
           !text_starts(found->d_name, PARTIAL_PREFIX TOKEN_KIND))
        continue;
    snprintf(token->name, sizeof(token->name), "%.*s", (int)sizeof(token->name) - 1,
             found == NULL ? "" : found->d_name);
    closedir(stream);
    return token->name[0] != '\0';
}

static bool has_ended(const struct lease_token *token)
{
    char machine[32] = "";
    const char *holder = strchrnul(token->name + strlen(PARTIAL_PREFIX TOKEN_KIND), '.');
    append_machine(machine, sizeof(machine));
    return strcmp(holder, RELEASED) == 0 ||
           (text_starts(holder, machine) &&
            process_is_dead((pid_t)strtol(holder + strlen(machine), NULL, 10)));
}

static bool read_time(int fd, const struct lease_token *token, int64_t *seconds)
{
    struct statx status = {0};
    const bool found = statx(fd, token->name, AT_SYMLINK_NOFOLLOW | AT_STATX_FORCE_SYNC,
                             STATX_MTIME, &status) == 0;
    *seconds = status.stx_mtime.tv_sec;
    return found;
}

enum lease_state lease_examine(int fd, struct lease_token *found, int own,
                               const struct lease_token *own_token)
{
    int64_t renewed = 0;
    int64_t now = 0;
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return LEASE_HELD;
    const int count = find_token(fd, found);
    if (count <= 0)
        return count == 0 ? LEASE_EXPIRED : LEASE_HELD;
    if (has_ended(found))
        return LEASE_ENDED;
    lease_renew(own, own_token);
    return read_time(fd, found, &renewed) && read_time(own, own_token, &now) &&
                   now - renewed > EXPIRY_S
               ? LEASE_EXPIRED
               : LEASE_HELD;
}

bool lease_take_over(int fd, const struct lease_token *from, const struct lease_token *to)
{
    lease_renew(fd, from);
    return renameat(fd, from->name, fd, to->name) == 0;
}

bool lease_release(int fd, const struct lease_token *token)
{
    struct lease_token released = lease_unique_name(TOKEN_KIND);
    text_append(released.name, sizeof(released.name), RELEASED);
    return lease_take_over(fd, token, &released);
}

void lease_renew(int fd, const struct lease_token *token)
{
    utimensat(fd, token->name, NULL, AT_SYMLINK_NOFOLLOW);
}

struct lease_probe {
    char path[sizeof(struct lease_token) + 8];
};

static struct lease_probe probe_of(const struct lease_token *token)
{
    struct lease_probe probe;
    snprintf(probe.path, sizeof(probe.path), "%s/probe", token->name);
    return probe;
}

/* A lookup may be answered from a cache, but making a directory always goes to the server. */
bool lease_is_kept(int fd, const struct lease_token *token)
{
    const struct lease_probe probe = probe_of(token);
    if (mkdirat(fd, probe.path, 0700) == 0 || errno == EEXIST) {
        unlinkat(fd, probe.path, AT_REMOVEDIR);
        return true;
    }
    /* These errors come only after the path lookup has succeeded, so the token exists. */
    return errno == ENOSPC || errno == EDQUOT;
}

bool lease_remove(int fd, const struct lease_token *token)
{
    unlinkat(fd, probe_of(token).path, AT_REMOVEDIR);
    return unlinkat(fd, token->name, AT_REMOVEDIR) == 0;
}

bool lease_revoke(int fd)
{
    struct lease_token token;
    const int count = find_token(fd, &token);
    return count == 0 || (count > 0 && lease_remove(fd, &token));
}
