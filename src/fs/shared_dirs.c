#include "src/fs/shared_dirs.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/text.h"
#include "src/fs/partial_tree.h"

/* Opens the next directory that is marked or, without `marks`, not left out. -1 is the end. */
static int next_directory(struct cursor *cursor, struct parent_dirs *dirs, const uint8_t *marks,
                          struct error *err)
{
    int fd = -1;
    while (fd < 0 && cursor_next(cursor, err) > 0 && cursor->serial <= cursor->job->entries)
        if (cursor->entry.kind == ENTRY_DIRECTORY && !cursor->leaving &&
            (marks == NULL ? (cursor->entry.flags & ENTRY_LEFT_OUT) == 0
                           : marks[cursor->serial] != 0))
            fd = parent_dirs_directory(dirs, cursor, cursor->entry.depth + 1);
    return fd;
}

/* A directory that may not be written to gets no probe, so those in it need their own. */
static bool put_probe(struct cursor *cursor, int directory, struct error *err)
{
    const struct stat before = attributes_unprotect(directory);
    const bool is_put = mkdirat(directory, cursor->job->token.name, S_IRWXU) == 0;
    if (!is_put && errno != EACCES && errno != EPERM && errno != EROFS)
        error_set(err, ERROR_SYSTEM, "cannot write in %s: %m", cursor_label(cursor));
    attributes_restore(directory, &before);
    return is_put;
}

int shared_dirs_probe(const struct job *job, uint8_t *marks, struct error *err)
{
    struct parent_dirs dirs = {.root = job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(job, err);
    /* By depth, the device on which a probe further up already answers for a directory. */
    dev_t covered[FILE_LIST_MAX_DEPTH + 2] = {0};
    for (int fd; err->kind == ERROR_NONE && (fd = next_directory(cursor, &dirs, NULL, err)) >= 0;) {
        const size_t depth = cursor->entry.depth;
        struct stat status;
        covered[depth + 1] = 0;
        if (fstat(fd, &status) != 0 || status.st_ino != cursor->entry.inode)
            continue;
        marks[cursor->serial] = status.st_dev != covered[depth] && put_probe(cursor, fd, err);
        if (marks[cursor->serial] != 0 || status.st_dev == covered[depth])
            covered[depth + 1] = status.st_dev;
    }
    parent_dirs_close(&dirs);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Opening a directory makes the client of a file server look at it afresh. */
int shared_dirs_look(const struct job *job, const uint8_t *marks, FILE *seen, struct error *err)
{
    struct parent_dirs dirs = parent_dirs_of_sources(job);
    struct cursor *cursor = cursor_open_full(job, err);
    for (int fd; (fd = next_directory(cursor, &dirs, marks, err)) >= 0;) {
        struct directory_names names = {0};
        /* With --files-from, a directory on the way to a listed path need not be readable. */
        if (walk_read_names(fd, ".", &names) != 0 && errno != EACCES &&
            !file_system_says_gone(errno))
            error_set(err, ERROR_SYSTEM, "cannot read %s: %m", cursor_label(cursor));
        for (size_t at = 0; at < names.size; at += strlen(names.text + at) + 1)
            if (text_starts(names.text + at, PARTIAL_PREFIX))
                fwrite(&(uint64_t){checksum_of_name(names.text + at, cursor->serial)},
                       sizeof(uint64_t), 1, seen);
        free(names.text);
    }
    parent_dirs_close(&dirs);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int shared_dirs_leave_out(struct job *job, const uint8_t *marks, FILE *seen, struct error *err)
{
    struct hash_set probes = {0};
    for (uint64_t probe = 0; fread(&probe, sizeof(probe), 1, seen) == 1;)
        hash_set_add(&probes, probe);
    hash_set_sort(&probes);
    bool *is_shared = xcalloc(job->entries + 1, sizeof(bool));
    for (uint64_t serial = 1; serial <= job->entries; serial++) {
        is_shared[serial] =
            marks[serial] != 0 && hash_set_has(&probes, checksum_of_name(job->token.name, serial));
        job->holds_sources |= is_shared[serial];
    }
    const int result = file_list_leave_out(job, is_shared, job->entries, err);
    free(is_shared);
    free(probes.hashes);
    return result;
}

int shared_dirs_remove_probes(const struct job *job, const uint8_t *marks, struct error *err)
{
    struct parent_dirs dirs = {.root = job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(job, err);
    for (int fd; (fd = next_directory(cursor, &dirs, marks, err)) >= 0;) {
        const struct stat before = attributes_unprotect(fd);
        if (unlinkat(fd, job->token.name, AT_REMOVEDIR) != 0 && errno != ENOENT)
            error_set(err, ERROR_SYSTEM, "cannot write in %s: %m", cursor_label(cursor));
        attributes_restore(fd, &before);
    }
    parent_dirs_close(&dirs);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}
