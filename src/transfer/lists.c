#include "src/transfer/lists.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/fs/file_list.h"
#include "src/fs/partial_dir.h"
#include "src/fs/partial_tree.h"
#include "src/transfer/io.h"

static const char doubts_label[] = "the list of files to compare";
static const char wanted_label[] = "the list of wanted files";
static const char changes_label[] = "the list of changes";
static const char blocks_label[] = "the list of what has arrived";

/* The files whose contents are compared, because some receiver cannot tell by their times. */
struct doubts {
    uint8_t *marks; /* by serial */
    size_t count;
    struct digest *digests; /* of this end's files, in the order of the marks */
};

/* Returns a zeroed byte for each entry of the full list. */
static uint8_t *allocate_marks(const struct job *job)
{
    return xcalloc(job->entries + 1, 1);
}

/* The sender's side of an answer. In a chain, it tells all receivers what any of them has said. */
static int gather_marks(struct stripe *stripe, uint8_t *marks, const char *label, struct error *err)
{
    const size_t size = stripe->job->entries + 1;
    if (scratch_receive_array(&stripe->loop, marks, size, label, err) != 0)
        return -1;
    return stripe->job->policy.in_chain ? scratch_send_array(&stripe->loop, marks, size, err) : 0;
}

/* A receiver's side. Afterwards `marks`, which starts zeroed, has the bits of all receivers. */
static int share_marks(struct stripe *stripe, const uint8_t *own, uint8_t bits, uint8_t *marks,
                       const char *label, struct error *err)
{
    const size_t size = stripe->job->entries + 1;
    if (stripe->loop.onward != NULL &&
        scratch_receive_array(&stripe->next, marks, size, label, err) != 0)
        return -1;
    for (size_t i = 0; i < size; i++)
        marks[i] |= own[i] & bits;
    if (scratch_send_array(&stripe->loop, marks, size, err) != 0)
        return -1;
    return stripe->job->policy.in_chain
               ? scratch_receive_array(&stripe->loop, marks, size, label, err)
               : 0;
}

/*
 * The sender has no `survey`. A receiver reads only the files that it doubts itself. One that it
 * cannot read keeps a zero digest, and so is sent again.
 */
static int digest_files(const struct job *job, const struct survey *survey, struct doubts *doubts,
                        struct error *err)
{
    for (uint64_t serial = 1; serial <= job->entries; serial++)
        doubts->count += doubts->marks[serial] != 0;
    if (doubts->count == 0)
        return 0;
    doubts->digests = xcalloc(doubts->count, sizeof(struct digest));
    const bool is_source = survey == NULL;
    struct parent_dirs dirs =
        is_source ? parent_dirs_of_sources(job) : (struct parent_dirs){.root = job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(job, err);
    struct checksum checksum = {0};
    for (size_t i = 0;
         err->kind == ERROR_NONE && i < doubts->count && cursor_next(cursor, err) > 0;) {
        struct error unreadable = {0};
        if (cursor->leaving || doubts->marks[cursor->serial] == 0)
            continue;
        const bool is_doubted = is_source || (survey->findings[cursor->serial] & IN_DOUBT) != 0;
        if (is_doubted && source_file_digest(&dirs, cursor, &checksum, is_source,
                                             is_source ? err : &unreadable) == 0)
            doubts->digests[i] = checksum_digest(&checksum);
        i++;
    }
    checksum_close(&checksum);
    parent_dirs_close(&dirs);
    cursor_close(cursor);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int send_digests(struct stripe *stripe, struct error *err)
{
    struct doubts doubts = {.marks = allocate_marks(stripe->job)};
    int result = gather_marks(stripe, doubts.marks, doubts_label, err);
    if (result == 0)
        result = digest_files(stripe->job, NULL, &doubts, err);
    if (result == 0 && doubts.count > 0)
        result = scratch_send_array(&stripe->loop, doubts.digests,
                                    doubts.count * sizeof(struct digest), err);
    free(doubts.marks);
    free(doubts.digests);
    return result;
}

int lists_offer_files(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct copy_loop *loop = &stripe->loop;
    if (!job_selects(job))
        return job->sends_file_list ? scratch_send(loop, job->fd[JOB_FILE_LIST], err) : 0;
    if (list_notes_add_clock(job->fd[JOB_FULL_LIST], err) != 0 ||
        scratch_send(loop, job->fd[JOB_FULL_LIST], err) != 0 || send_digests(stripe, err) != 0)
        return -1;
    uint8_t *wanted = allocate_marks(job);
    int result = gather_marks(stripe, wanted, wanted_label, err);
    if (result == 0)
        result = selection_write_list(job, wanted, NULL, err);
    free(wanted);
    if (result != 0 || !job->policy.lists_changes)
        return result;
    return scratch_receive(loop, job->fd[JOB_CHANGES], FILE_LIST_MAX_BYTES, changes_label, err);
}

static int compare_digests(struct stripe *stripe, const struct doubts *doubts, struct error *err)
{
    uint8_t *findings = stripe->selection.survey.findings;
    struct digest *source = xcalloc(doubts->count, sizeof(*source));
    const int result = scratch_receive_array(&stripe->loop, source, doubts->count * sizeof(*source),
                                             "the list of checksums", err);
    for (size_t serial = 1, i = 0; result == 0 && i < doubts->count; serial++) {
        if (doubts->marks[serial] == 0)
            continue;
        if (!digest_equals(doubts->digests[i], (struct digest){0}) &&
            digest_equals(doubts->digests[i], source[i]))
            findings[serial] |= SAME_CONTENTS;
        i++;
    }
    free(source);
    return result;
}

/* All ends read their files at the same time. */
static int settle_doubts(struct stripe *stripe, struct error *err)
{
    const struct survey *survey = &stripe->selection.survey;
    struct doubts doubts = {.marks = allocate_marks(stripe->job)};
    int result = share_marks(stripe, survey->findings, IN_DOUBT, doubts.marks, doubts_label, err);
    if (result == 0)
        result = digest_files(stripe->job, survey, &doubts, err);
    if (result == 0 && doubts.count > 0)
        result = compare_digests(stripe, &doubts, err);
    free(doubts.marks);
    free(doubts.digests);
    return result;
}

static int send_changes(struct stripe *stripe, struct error *err)
{
    const int changes = stripe->job->fd[JOB_CHANGES];
    if (stripe->loop.onward != NULL &&
        scratch_receive(&stripe->next, changes, FILE_LIST_MAX_BYTES, changes_label, err) != 0)
        return -1;
    return scratch_send(&stripe->loop, changes, err);
}

/*
 * Under the merge lock, the target is not half merged. So a selection that is complete by then, and
 * has nothing to do or to wait for, needs no second look. The lock is not held while another host
 * is awaited, which may need it too. A dry run has no partial directory, and so no lease for a
 * lock.
 */
static int look_at_target(struct selection *selection, const struct job *job, struct error *err)
{
    const int lock = job->policy.is_dry_run ? -1 : merge_lock_take(job, err);
    if (err->kind == ERROR_NONE && survey_make(&selection->survey, job, job->entries, err) == 0 &&
        selection->survey.doubts == 0 && selection_make(selection, job, err) == 0)
        selection->is_proved = !selection->has_work && !job->policy.in_chain;
    if (lock >= 0) {
        merge_lock_release(job);
        close(lock);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int select_files(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct selection *selection = &stripe->selection;
    if (look_at_target(selection, job, err) != 0 || settle_doubts(stripe, err) != 0)
        return -1;
    if (selection->survey.doubts > 0 && selection_make(selection, job, err) != 0)
        return -1;
    uint8_t *wanted = allocate_marks(job);
    int result = share_marks(stripe, selection->wanted, UINT8_MAX, wanted, wanted_label, err);
    if (result == 0)
        result = selection_write_list(job, wanted, selection, err);
    free(wanted);
    return result == 0 && job->policy.lists_changes ? send_changes(stripe, err) : result;
}

int lists_select_files(struct stripe *stripe, struct error *err)
{
    struct job *job = &stripe->loop.shm->job;
    const int list = job->fd[job_selects(job) ? JOB_FULL_LIST : JOB_FILE_LIST];
    if (!job->sends_file_list)
        return 0;
    if (scratch_receive(&stripe->loop, list, file_list_limit(job->entries), "the list of files",
                        err) != 0 ||
        list_notes_take(job, list, err) != 0)
        return -1;
    if (!job_selects(job))
        return 0;
    return select_files(stripe, err) != 0 ? -1 : file_list_count(job, &job->size, err);
}

/* In the place of a count, from a receiver that does not need the file. */
#define NOT_NEEDED UINT64_MAX

struct block_hasher {
    FILE *list;
    struct cursor *cursor;
    struct partial_tree partial;
    struct checksum checksum;
    uint8_t *block;
};

/* A file that an extent's blocks may come from. */
struct basis {
    int fd;
    uint64_t blocks, data_at;
};

static struct basis open_basis(struct parent_dirs *dirs, const struct cursor *cursor,
                               struct extent extent)
{
    struct basis basis = {.fd = parent_dirs_open(dirs, cursor, O_RDONLY | O_NONBLOCK, 0)};
    struct stat status;
    if (basis.fd < 0 || fstat(basis.fd, &status) != 0 || !S_ISREG(status.st_mode))
        return basis;
    const uint64_t size = (uint64_t)status.st_size;
    const uint64_t had = size > extent.begin ? MIN(size, extent.end) - extent.begin : 0;
    basis.blocks = (had + (size >= extent.end ? FILE_LIST_BLOCK - 1 : 0)) / FILE_LIST_BLOCK;
    return basis;
}

/* For a small file that has changed, sending it is faster than comparing it. */
static bool may_reuse_target(const struct cursor *cursor)
{
    const struct job *job = cursor->job;
    return cursor->entry.kind == ENTRY_FILE && (cursor->entry.flags & ENTRY_SUCCESSOR) == 0 &&
           (job->has_merged_part ||
            (job->policy.skips_unchanged && cursor->entry.size > FILE_LIST_BLOCK));
}

/* A block that cannot be read is sent again. A hole costs less to send than to read. */
static struct digest digest_block(struct block_hasher *hasher, struct basis *basis, uint64_t begin,
                                  uint64_t end)
{
    const size_t length = end - begin;
    if ((cursor_is_sparse(hasher->cursor) &&
         range_is_hole(basis->fd, begin, end, &basis->data_at)) ||
        pread(basis->fd, hasher->block, length, (off_t)begin) != (ssize_t)length)
        return (struct digest){0};
    return checksum_of(&hasher->checksum, hasher->block, length);
}

static void list_extent(struct block_hasher *hasher, struct extent extent)
{
    const struct cursor *cursor = hasher->cursor;
    const bool is_written = entry_is_written(&cursor->entry);
    struct basis partial = {.fd = -1};
    struct basis old = {.fd = -1};
    if (is_written && cursor->job->has_partial_data)
        partial = open_basis(&hasher->partial.hidden, cursor, extent);
    if (is_written && may_reuse_target(cursor))
        old = open_basis(&hasher->partial.final, cursor, extent);
    const struct listed_blocks listed = {is_written ? MAX(partial.blocks, old.blocks) : NOT_NEEDED,
                                         partial.blocks};
    fwrite(&listed, sizeof(listed), 1, hasher->list);
    for (uint64_t i = 0; is_written && i < listed.count; i++) {
        const uint64_t begin = extent.begin + i * FILE_LIST_BLOCK;
        const struct digest digest = digest_block(hasher, i < partial.blocks ? &partial : &old,
                                                  begin, MIN(extent.end, begin + FILE_LIST_BLOCK));
        fwrite(&digest, sizeof(digest), 1, hasher->list);
    }
    if (partial.fd >= 0)
        close(partial.fd);
    if (old.fd >= 0)
        close(old.fd);
}

static int hash_blocks(const struct stripe *stripe, struct error *err)
{
    struct block_hasher hasher = {stripe->blocks, cursor_open(stripe->job, err),
                                  .block = xmalloc(FILE_LIST_BLOCK)};
    struct extent extent;
    partial_tree_open(&hasher.partial, stripe->job->fd[JOB_PARTIAL], stripe->job->fd[JOB_TARGET]);
    int result = hasher.cursor == NULL ? -1 : 1;
    while (result > 0 &&
           (result = cursor_next_extent(hasher.cursor, stripe->index, &extent, err)) > 0)
        list_extent(&hasher, extent);
    partial_tree_close(&hasher.partial);
    cursor_close(hasher.cursor);
    checksum_close(&hasher.checksum);
    free(hasher.block);
    return result != 0 ? -1 : scratch_rewind(stripe->blocks, err);
}

static uint64_t read_count(FILE *list, uint64_t if_missing)
{
    uint64_t count = 0;
    return fread(&count, sizeof(count), 1, list) == 1 ? count : if_missing;
}

static struct digest read_digest(FILE *list)
{
    struct digest digest;
    return fread(&digest, sizeof(digest), 1, list) == 1 ? digest : (struct digest){0};
}

/* `next` is empty at the end of a chain, and then nobody after this receiver needs anything. */
static void merge_lists(FILE *merged, FILE *own, FILE *next)
{
    for (struct listed_blocks listed; fread(&listed, sizeof(listed), 1, own) == 1;) {
        const uint64_t next_count = read_count(next, NOT_NEEDED);
        const uint64_t count = MIN(listed.count, next_count);
        const uint64_t own_digests = listed.count == NOT_NEEDED ? 0 : listed.count;
        const uint64_t next_digests = next_count == NOT_NEEDED ? 0 : next_count;
        fwrite(&count, sizeof(count), 1, merged);
        for (uint64_t i = 0; i < own_digests || (i < next_digests && !feof(next)); i++) {
            struct digest digest = i < own_digests ? read_digest(own) : (struct digest){0};
            const struct digest other = i < next_digests ? read_digest(next) : digest;
            if (i >= own_digests)
                digest = other;
            else if (!digest_equals(digest, other))
                digest = (struct digest){0};
            if (i < count)
                fwrite(&digest, sizeof(digest), 1, merged);
        }
    }
}

/* `next` and `merged` are empty scratch files. */
static int pass_blocks_on(struct stripe *stripe, FILE *next, FILE *merged, struct error *err)
{
    if (stripe->loop.onward != NULL &&
        scratch_receive(&stripe->next, fileno(next), FILE_LIST_MAX_BYTES, blocks_label, err) != 0)
        return -1;
    merge_lists(merged, stripe->blocks, next);
    if (scratch_rewind(merged, err) != 0 || scratch_rewind(stripe->blocks, err) != 0)
        return -1;
    return scratch_send(&stripe->loop, fileno(merged), err);
}

int lists_send_blocks(struct stripe *stripe, struct error *err)
{
    FILE *next = scratch_open(err);
    FILE *merged = scratch_open(err);
    stripe->blocks = scratch_open(err);
    if (err->kind == ERROR_NONE && hash_blocks(stripe, err) == 0)
        pass_blocks_on(stripe, next, merged, err);
    if (next != NULL)
        fclose(next);
    if (merged != NULL)
        fclose(merged);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int lists_receive_blocks(struct stripe *stripe, struct error *err)
{
    stripe->blocks = scratch_open(err);
    return stripe->blocks == NULL ? -1
                                  : scratch_receive(&stripe->loop, fileno(stripe->blocks),
                                                    FILE_LIST_MAX_BYTES, blocks_label, err);
}

struct listed_blocks lists_next_extent(const struct stripe *stripe)
{
    if (stripe->blocks == NULL)
        return (struct listed_blocks){0};
    const uint64_t count = read_count(stripe->blocks, 0);
    return (struct listed_blocks){count == NOT_NEEDED ? 0 : count,
                                  stripe->job->role == ROLE_UNPACK ? read_count(stripe->blocks, 0)
                                                                   : 0};
}

struct digest lists_next_digest(const struct stripe *stripe)
{
    return read_digest(stripe->blocks);
}
