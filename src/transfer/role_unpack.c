/* Splits the incoming data into the listed files, in the partial directory. */
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/signals.h"
#include "src/fs/attributes.h"
#include "src/fs/commit.h"
#include "src/fs/layout.h"
#include "src/fs/partial_tree.h"
#include "src/transfer/resume.h"
#include "src/transfer/roles.h"
#include "src/transfer/writer.h"

struct unpacker {
    struct stripe *stripe;
    struct cursor *cursor;
    struct partial_tree partial;
    int fd; /* -1 between extents */
    struct extent left;
    uint64_t flags_expected; /* how many more blocks start with a resume flag */
    uint64_t resent_until;   /* the end of the block that is being sent again */
    uint64_t unsynced;
};

static int cannot_write(struct unpacker *unpacker, struct error *err)
{
    return fail(err, ERROR_SYSTEM, "cannot write %s: %m", cursor_label(unpacker->cursor));
}

/* Returns 0 after the last extent. */
static int open_extent(struct unpacker *unpacker, struct error *err)
{
    struct stripe *stripe = unpacker->stripe;
    const int result = cursor_next_extent(unpacker->cursor, stripe->index, &unpacker->left, err);
    if (result <= 0)
        return result;
    const bool may_exist = stripe->job->resumes || cursor_is_split(unpacker->cursor);
    unpacker->flags_expected = resume_next_count(stripe);
    unpacker->resent_until = unpacker->unsynced = 0;
    unpacker->fd = parent_dirs_open(&unpacker->partial.hidden, unpacker->cursor,
                                    O_WRONLY | O_CREAT | (may_exist ? 0 : O_EXCL), 0600);
    return unpacker->fd < 0 ? cannot_write(unpacker, err) : 1;
}

static int close_extent(struct unpacker *unpacker, struct error *err)
{
    const struct job *job = unpacker->stripe->job;
    const struct entry *entry = &unpacker->cursor->entry;
    const int fd = unpacker->fd;
    /* An earlier attempt may have left a longer file. */
    const bool is_tail = entry->kind == ENTRY_PIPE || unpacker->left.end == entry->size;
    int result = job->resumes && is_tail ? ftruncate(fd, (off_t)unpacker->left.begin) : 0;
    if (result == 0 && !commit_sets_attributes(unpacker->cursor))
        result = attributes_set(fd, entry->mode, entry->modified);
    if (result == 0 && commit_syncs_each(job))
        result = fd_sync(fd);
    unpacker->fd = -1;
    if (result != 0)
        cannot_write(unpacker, err);
    return close(fd) != 0 ? cannot_write(unpacker, err) : result;
}

/* Closes and skips complete extents. Returns 1 at an extent that expects more data. */
static int find_incomplete_extent(struct unpacker *unpacker, struct error *err)
{
    int result = 1;
    while (result > 0 && (unpacker->fd < 0 || unpacker->left.begin == unpacker->left.end))
        result =
            unpacker->fd >= 0 && close_extent(unpacker, err) != 0 ? -1 : open_extent(unpacker, err);
    return result;
}

static ssize_t take_flag(struct unpacker *unpacker, struct copy_loop *loop, uint8_t flag,
                         struct error *err)
{
    const uint64_t length = MIN(FILE_LIST_BLOCK, unpacker->left.end - unpacker->left.begin);
    if (flag != RESUME_KEEP && flag != RESUME_RESEND)
        return fail(err, ERROR_INTEGRITY, "the data that arrived differs from what was sent");
    /* Only the sender uses this digest. Read past it to reach the next count. */
    resume_next_digest(unpacker->stripe);
    unpacker->flags_expected--;
    unpacker->resent_until = unpacker->left.begin + length;
    if (flag == RESUME_KEEP) {
        unpacker->left.begin += length;
        copy_loop_count(loop, length);
    }
    return 1;
}

static ssize_t take(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                    struct error *err)
{
    struct unpacker *unpacker = self;
    struct extent *left = &unpacker->left;
    const int found = find_incomplete_extent(unpacker, err);
    if (found <= 0)
        return fail(err, ERROR_INTEGRITY, "more data arrived than the listed files contain");
    const bool in_block = left->begin < unpacker->resent_until;
    if (!in_block && unpacker->flags_expected > 0)
        return take_flag(unpacker, loop, data[0], err);
    const size_t count = MIN(length, (in_block ? unpacker->resent_until : left->end) - left->begin);
    if (writer_write_at(unpacker->fd, data, count, left->begin,
                        unpacker->stripe->job->syncs ? &unpacker->unsynced : NULL) != 0)
        return cannot_write(unpacker, err);
    left->begin += count;
    return (ssize_t)count;
}

static int on_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                       struct error *err)
{
    (void)loop;
    struct unpacker *unpacker = self;
    if (boundary != BOUNDARY_END)
        return 1;
    const int found = find_incomplete_extent(unpacker, err);
    if (found > 0 && unpacker->left.end != UNKNOWN_SIZE)
        return fail(err, ERROR_INTEGRITY, "%s arrived incomplete", cursor_label(unpacker->cursor));
    return found < 0 || (found > 0 && close_extent(unpacker, err) != 0) ? -1 : 1;
}

static int move(struct stripe *stripe, struct error *err)
{
    struct unpacker unpacker = {
        .stripe = stripe, .cursor = cursor_open(stripe->job, err), .fd = -1};
    const struct sink sink = {take, on_boundary, &unpacker};
    partial_tree_open(&unpacker.partial, stripe->job->fd[JOB_PARTIAL], stripe->job->fd[JOB_TARGET]);
    const int result =
        unpacker.cursor == NULL ? -1 : copy_loop_run(&stripe->loop, NULL, &sink, err);
    partial_tree_close(&unpacker.partial);
    cursor_close(unpacker.cursor);
    return result;
}

static int prepare(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    if (job->sends_file_list &&
        role_receive_scratch(stripe, job->fd[JOB_FILE_LIST], file_list_limit(job->entries),
                             "the list of files", err) != 0)
        return -1;
    return layout_prepare(job, err);
}

static int commit(struct stripe *stripe, struct error *err)
{
    /* A service manager or a scheduler signals every process. Only the parent may stop a commit. */
    signals_ignore();
    return commit_files(stripe->job, &stripe->loop.shm->commit, err);
}

const struct role_steps role_unpack = {.receives = true,
                                       .prepare = prepare,
                                       .compare = resume_send_inventory,
                                       .move = move,
                                       .commit = commit};
