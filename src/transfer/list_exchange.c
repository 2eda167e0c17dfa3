#include "src/transfer/list_exchange.h"

#include <stdlib.h>
#include <unistd.h>

#include "src/transfer/scratch.h"
#include "src/transfer/source_file.h"

static const char wanted_label[] = "the list of wanted files";
static const char changes_label[] = "the list of changes";

/* A file that is missing, unreadable or of another size needs no digest to be sent again. */
static void digest_target(struct parent_dirs *target, struct cursor *cursor,
                          struct checksum *checksum, struct digest *digest)
{
    struct stat status;
    const int parent = parent_dirs_parent(target, cursor);
    if (fstatat(parent, cursor->entry.name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        S_ISREG(status.st_mode) && (uint64_t)status.st_size == cursor->entry.size &&
        source_file_digest(target, cursor, checksum, false, &(struct error){0}) == 0)
        *digest = checksum_digest(checksum);
}

/* Returns the digests of this end's files by serial, or NULL. */
static struct digest *digest_files(const struct job *job, struct error *err)
{
    const bool sends = job->role == ROLE_PACK;
    struct parent_dirs dirs =
        sends ? parent_dirs_of_sources(job) : (struct parent_dirs){.root = job->fd[JOB_TARGET]};
    struct digest *digests = calloc(job->entries + 1, sizeof(*digests));
    struct cursor *cursor = cursor_open_full(job, err);
    struct checksum checksum = {0};
    if (digests == NULL)
        error_set(err, ERROR_SYSTEM, "out of memory");
    checksum_open(&checksum, err);
    while (digests != NULL && err->kind == ERROR_NONE && dirs.root != 0 &&
           cursor_next(cursor, err) > 0 && cursor->serial <= job->entries) {
        if (cursor->entry.kind != ENTRY_FILE)
            continue;
        if (!sends)
            digest_target(&dirs, cursor, &checksum, &digests[cursor->serial]);
        else if (source_file_digest(&dirs, cursor, &checksum, true, err) == 0)
            digests[cursor->serial] = checksum_digest(&checksum);
    }
    checksum_close(&checksum);
    parent_dirs_close(&dirs);
    cursor_close(cursor);
    if (err->kind == ERROR_NONE)
        return digests;
    free(digests);
    return NULL;
}

static int send_digests(struct stripe *stripe, struct error *err)
{
    struct digest *digests = digest_files(stripe->job, err);
    const int result = digests == NULL
                           ? -1
                           : scratch_send_array(&stripe->loop, digests,
                                                (stripe->job->entries + 1) * sizeof(*digests), err);
    free(digests);
    return result;
}

int list_exchange_offer(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct copy_loop *loop = &stripe->loop;
    if (!job_selects(job))
        return job->sends_file_list ? scratch_send(loop, job->fd[JOB_FILE_LIST], err) : 0;
    uint8_t *wanted = malloc(job->entries + 1);
    if (wanted == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    if (scratch_send(loop, job->fd[JOB_FULL_LIST], err) == 0 &&
        (!job->selecting.compares_contents || send_digests(stripe, err) == 0) &&
        scratch_receive_array(loop, wanted, job->entries + 1, wanted_label, err) == 0 &&
        (!job->in_chain || scratch_send_array(loop, wanted, job->entries + 1, err) == 0) &&
        selection_write_list(job, wanted, NULL, err) == 0 && job->selecting.lists_changes)
        scratch_receive(loop, job->fd[JOB_CHANGES], FILE_LIST_MAX_BYTES, changes_label, err);
    free(wanted);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* All ends read their files at the same time. */
static int select_by_contents(struct stripe *stripe, struct selection *selection, struct error *err)
{
    const size_t size = (stripe->job->entries + 1) * sizeof(struct digest);
    struct digest *target = digest_files(stripe->job, err);
    struct digest *source = malloc(size);
    if (source == NULL)
        error_set(err, ERROR_SYSTEM, "out of memory");
    else if (target != NULL &&
             scratch_receive_array(&stripe->loop, source, size, "the list of checksums", err) == 0)
        selection_make(selection, stripe->job, &(const struct content_digests){source, target},
                       err);
    free(source);
    free(target);
    return selection->wanted != NULL && err->kind == ERROR_NONE ? 0 : -1;
}

/* Afterwards `wanted`, which starts zeroed, has what any receiver wants. */
static int agree_on_wanted(struct stripe *stripe, const struct selection *selection,
                           uint8_t *wanted, struct error *err)
{
    const size_t size = stripe->job->entries + 1;
    if (stripe->loop.onward != NULL &&
        scratch_receive_array(&stripe->next, wanted, size, wanted_label, err) != 0)
        return -1;
    for (size_t i = 0; i < size; i++)
        wanted[i] |= selection->wanted[i];
    if (scratch_send_array(&stripe->loop, wanted, size, err) != 0)
        return -1;
    return stripe->job->in_chain
               ? scratch_receive_array(&stripe->loop, wanted, size, wanted_label, err)
               : 0;
}

static int send_changes(struct stripe *stripe, struct error *err)
{
    const int changes = stripe->job->fd[JOB_CHANGES];
    if (stripe->loop.onward != NULL &&
        scratch_receive(&stripe->next, changes, FILE_LIST_MAX_BYTES, changes_label, err) != 0)
        return -1;
    return scratch_send(&stripe->loop, changes, err);
}

static int select_files(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct selection selection = {0};
    uint8_t *wanted = calloc(job->entries + 1, 1);
    if (wanted == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    if ((job->selecting.compares_contents ? select_by_contents(stripe, &selection, err)
                                          : selection_make(&selection, job, NULL, err)) == 0 &&
        agree_on_wanted(stripe, &selection, wanted, err) == 0 &&
        selection_write_list(job, wanted, &selection, err) == 0 && job->selecting.lists_changes)
        send_changes(stripe, err);
    stripe->selected = selection.totals;
    selection_close(&selection);
    free(wanted);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int list_exchange_answer(struct stripe *stripe, struct error *err)
{
    struct job *job = &stripe->loop.shm->job;
    if (job->sends_file_list &&
        scratch_receive(&stripe->loop, job->fd[job_selects(job) ? JOB_FULL_LIST : JOB_FILE_LIST],
                        file_list_limit(job->entries), "the list of files", err) != 0)
        return -1;
    if (!job_selects(job))
        return 0;
    return select_files(stripe, err) != 0 ? -1 : file_list_count(job, &job->size, err);
}
