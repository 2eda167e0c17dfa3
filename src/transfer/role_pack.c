/* Sends the contents of the listed files back to back, so that small files share a chunk. */
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/transfer/reader.h"
#include "src/transfer/resume.h"
#include "src/transfer/roles.h"
#include "src/transfer/source_file.h"

/* A chunk is sent after this many kept bytes even if it holds only flags, to update progress. */
#define MAX_KEPT_PER_CHUNK (64 * FILE_LIST_BLOCK)

struct packer {
    struct stripe *stripe;
    struct cursor *cursor;
    struct parent_dirs sources;
    bool in_extent, is_pipe;
    struct extent left;
    int fd;
    struct reader pipe;
    bool digests_files; /* in addition to the copy loop's digest of the whole stripe */
    struct checksum file, block_sum;
    /* When resuming, each block is read into a buffer and compared before any of it is sent. */
    uint64_t blocks_to_compare;
    uint8_t *block;
    size_t block_length, unsent;
};

static bool wants_file_digests(const struct job *job)
{
    return job->fd[JOB_MANIFEST] != 0 || job->is_one_file;
}

/* Returns 0 after the last extent. */
static int open_extent(struct packer *packer, struct error *err)
{
    struct stripe *stripe = packer->stripe;
    const int result = cursor_next_extent(packer->cursor, stripe->index, &packer->left, err);
    if (result <= 0)
        return result;
    packer->in_extent = true;
    packer->is_pipe = packer->cursor->entry.kind == ENTRY_PIPE;
    packer->blocks_to_compare = resume_next_count(stripe);
    if (packer->digests_files)
        checksum_reset(&packer->file);
    if (packer->is_pipe)
        return reader_open(&packer->pipe, stripe->job->fd[JOB_INPUT], stripe->job->input_label,
                           err) != 0
                   ? -1
                   : 1;
    packer->fd = source_file_open(&packer->sources, packer->cursor, err);
    return packer->fd < 0 ? -1 : 1;
}

static int close_extent(struct packer *packer, struct error *err)
{
    packer->in_extent = false;
    if (!packer->is_pipe && source_file_close(packer->fd, packer->cursor, err) != 0)
        return -1;
    if (!packer->digests_files || cursor_is_split(packer->cursor))
        return 0;
    packer->stripe->file_digest = checksum_digest(&packer->file);
    packer->stripe->has_file_digest = true;
    return source_file_add_to_manifest(packer->cursor, packer->stripe->file_digest, err);
}

static bool is_fully_read(const struct packer *packer)
{
    return packer->is_pipe ? packer->pipe.ended : packer->left.begin == packer->left.end;
}

static ssize_t read_some(struct packer *packer, uint8_t *data, size_t room, struct error *err)
{
    ssize_t count = (ssize_t)MIN(room, packer->left.end - packer->left.begin);
    if (packer->is_pipe)
        count = reader_read(&packer->pipe, &packer->stripe->loop, data, room, err);
    else if (source_file_read(packer->fd, packer->cursor, data, (size_t)count, packer->left.begin,
                              err) != 0)
        return -1;
    if (count > 0 && packer->digests_files && !cursor_is_split(packer->cursor))
        checksum_add(&packer->file, data, (size_t)count);
    packer->left.begin += (uint64_t)MAX(count, 0);
    return count;
}

/* The next three functions return 0 when a pipe has no more data for now. */
static int pack_directly(struct packer *packer, struct fill_buffer *buffer, struct error *err)
{
    const size_t room = buffer->room - buffer->length;
    const ssize_t count = read_some(packer, buffer->data + buffer->length, room, err);
    if (count < 0)
        return -1;
    buffer->length += (size_t)count;
    return (size_t)count == room || is_fully_read(packer) ? 1 : 0;
}

static int compare_block(struct packer *packer, struct fill_buffer *buffer, struct error *err)
{
    struct stripe *stripe = packer->stripe;
    const ssize_t count = read_some(packer, packer->block + packer->block_length,
                                    FILE_LIST_BLOCK - packer->block_length, err);
    if (count < 0)
        return -1;
    packer->block_length += (size_t)count;
    if (packer->block_length < FILE_LIST_BLOCK && !is_fully_read(packer))
        return 0;
    if (packer->block_length == 0)
        return 1;
    const bool same =
        digest_equals(resume_next_digest(stripe),
                      checksum_of(&packer->block_sum, packer->block, packer->block_length));
    buffer->data[buffer->length++] = same ? RESUME_KEEP : RESUME_RESEND;
    stripe->flag_bytes++;
    packer->blocks_to_compare--;
    packer->unsent = same ? 0 : packer->block_length;
    if (same) {
        stripe->kept += packer->block_length;
        copy_loop_count(&stripe->loop, packer->block_length);
        packer->block_length = 0;
    }
    return 1;
}

static int resend_block(struct packer *packer, struct fill_buffer *buffer)
{
    const size_t count = MIN(packer->unsent, buffer->room - buffer->length);
    memcpy(buffer->data + buffer->length, packer->block + packer->block_length - packer->unsent,
           count);
    buffer->length += count;
    packer->unsent -= count;
    if (packer->unsent == 0)
        packer->block_length = 0;
    return 1;
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    (void)loop;
    struct packer *packer = self;
    const uint64_t kept_limit = packer->stripe->kept + MAX_KEPT_PER_CHUNK;
    int result = 1;
    while (result > 0 && buffer->length < buffer->room && packer->stripe->kept < kept_limit) {
        if (!packer->in_extent) {
            result = open_extent(packer, err);
            buffer->boundary = result == 0 ? BOUNDARY_END : BOUNDARY_NONE;
        } else if (packer->unsent > 0) {
            result = resend_block(packer, buffer);
        } else if (is_fully_read(packer)) {
            result = close_extent(packer, err) != 0 ? -1 : 1;
        } else {
            result = (packer->blocks_to_compare > 0 ? compare_block : pack_directly)(packer, buffer,
                                                                                     err);
        }
    }
    return result < 0 ? -1 : 0;
}

static int pack(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    /* In this case the payload is exactly the file, so the copy loop's digest is the file's. */
    const bool verbatim = job->is_one_file && !job->resumes && job->fd[JOB_MANIFEST] == 0;
    struct packer packer = {.stripe = stripe,
                            .cursor = cursor_open(job, err),
                            .sources.root = AT_FDCWD,
                            .digests_files = wants_file_digests(job) && !verbatim,
                            .block = job->resumes ? malloc(FILE_LIST_BLOCK) : NULL};
    const struct source source = {fill, &packer};
    if (job->resumes && packer.block == NULL)
        error_set(err, ERROR_SYSTEM, "out of memory");
    else if (packer.cursor != NULL && checksum_open(&packer.file, err) == 0 &&
             checksum_open(&packer.block_sum, err) == 0)
        copy_loop_run(&stripe->loop, &source, NULL, err);
    checksum_close(&packer.file);
    checksum_close(&packer.block_sum);
    parent_dirs_close(&packer.sources);
    cursor_close(packer.cursor);
    free(packer.block);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static void *digest_split_files(void *context)
{
    struct digester *digester = context;
    digester->count = source_file_digest_split(digester->job, &digester->last, &digester->err);
    return NULL;
}

static int move(struct stripe *stripe, struct error *err)
{
    pthread_t thread;
    if (stripe->index > 0 || stripe->job->stripes == 1 || !wants_file_digests(stripe->job))
        return pack(stripe, err);
    /* The digester must outlive this call, because a failing runner does not join the thread. */
    struct digester *digester = &stripe->digester;
    digester->job = stripe->job;
    if (pthread_create(&thread, NULL, digest_split_files, digester) != 0)
        return fail(err, ERROR_SYSTEM, "cannot start a thread");
    if (pack(stripe, err) != 0)
        return -1;
    pthread_join(thread, NULL);
    if (digester->count < 0)
        return error_copy(err, &digester->err);
    if (digester->count > 0) {
        stripe->file_digest = digester->last;
        stripe->has_file_digest = true;
    }
    return 0;
}

static int prepare(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    return job->sends_file_list ? role_send_scratch(stripe, job->fd[JOB_FILE_LIST], err) : 0;
}

const struct role_steps role_pack = {
    .sends = true, .prepare = prepare, .compare = resume_receive_inventory, .move = move};
