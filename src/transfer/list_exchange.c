#include "src/transfer/list_exchange.h"

#include <stdlib.h>
#include <unistd.h>

#include "src/fs/list_notes.h"
#include "src/fs/merge_lock.h"
#include "src/transfer/scratch.h"
#include "src/transfer/source_file.h"

static const char doubts_label[] = "the list of files to compare";
static const char wanted_label[] = "the list of wanted files";
static const char changes_label[] = "the list of changes";

/* The files whose contents are compared, because some receiver cannot tell by their times. */
struct doubts {
    uint8_t *marks; /* by serial */
    size_t count;
    struct digest *digests; /* of this end's files, in the order of the marks */
};

/* Returns a zeroed byte for each entry of the full list, or NULL. */
static uint8_t *allocate_marks(const struct job *job, struct error *err)
{
    uint8_t *marks = calloc(job->entries + 1, 1);
    if (marks == NULL)
        error_set(err, ERROR_SYSTEM, "out of memory");
    return marks;
}

/* The sender's side of an answer. In a chain, it tells all receivers what any of them has said. */
static int gather_marks(struct stripe *stripe, uint8_t *marks, const char *label, struct error *err)
{
    const size_t size = stripe->job->entries + 1;
    if (scratch_receive_array(&stripe->loop, marks, size, label, err) != 0)
        return -1;
    return stripe->job->in_chain ? scratch_send_array(&stripe->loop, marks, size, err) : 0;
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
    return stripe->job->in_chain ? scratch_receive_array(&stripe->loop, marks, size, label, err)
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
    if ((doubts->digests = calloc(doubts->count, sizeof(struct digest))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    struct parent_dirs dirs = survey == NULL ? parent_dirs_of_sources(job)
                                             : (struct parent_dirs){.root = job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(job, err);
    struct checksum checksum = {0};
    checksum_open(&checksum, err);
    for (size_t i = 0;
         err->kind == ERROR_NONE && i < doubts->count && cursor_next(cursor, err) > 0;) {
        struct error unreadable = {0};
        if (cursor->leaving || doubts->marks[cursor->serial] == 0)
            continue;
        if ((survey == NULL || (survey->findings[cursor->serial] & IN_DOUBT) != 0) &&
            source_file_digest(&dirs, cursor, &checksum, survey == NULL,
                               survey == NULL ? err : &unreadable) == 0)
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
    struct doubts doubts = {.marks = allocate_marks(stripe->job, err)};
    if (doubts.marks != NULL && gather_marks(stripe, doubts.marks, doubts_label, err) == 0 &&
        digest_files(stripe->job, NULL, &doubts, err) == 0 && doubts.count > 0)
        scratch_send_array(&stripe->loop, doubts.digests, doubts.count * sizeof(struct digest),
                           err);
    free(doubts.marks);
    free(doubts.digests);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int list_exchange_offer(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct copy_loop *loop = &stripe->loop;
    if (!job_selects(job))
        return job->sends_file_list ? scratch_send(loop, job->fd[JOB_FILE_LIST], err) : 0;
    if (list_notes_add_clock(job->fd[JOB_FULL_LIST], err) != 0 ||
        scratch_send(loop, job->fd[JOB_FULL_LIST], err) != 0)
        return -1;
    if (send_digests(stripe, err) != 0)
        return -1;
    uint8_t *wanted = allocate_marks(job, err);
    if (wanted != NULL && gather_marks(stripe, wanted, wanted_label, err) == 0 &&
        selection_write_list(job, wanted, NULL, err) == 0 && job->selecting.lists_changes)
        scratch_receive(loop, job->fd[JOB_CHANGES], FILE_LIST_MAX_BYTES, changes_label, err);
    free(wanted);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int compare_digests(struct stripe *stripe, const struct doubts *doubts, struct error *err)
{
    uint8_t *findings = stripe->selection.survey.findings;
    struct digest *source = calloc(doubts->count, sizeof(*source));
    if (source == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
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
    struct doubts doubts = {.marks = allocate_marks(stripe->job, err)};
    if (doubts.marks != NULL &&
        share_marks(stripe, survey->findings, IN_DOUBT, doubts.marks, doubts_label, err) == 0 &&
        digest_files(stripe->job, survey, &doubts, err) == 0 && doubts.count > 0)
        compare_digests(stripe, &doubts, err);
    free(doubts.marks);
    free(doubts.digests);
    return err->kind == ERROR_NONE ? 0 : -1;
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
    const int lock = job->selecting.is_dry_run ? -1 : merge_lock_take(job, err);
    if (err->kind == ERROR_NONE && survey_make(&selection->survey, job, job->entries, err) == 0 &&
        selection->survey.doubts == 0 && selection_make(selection, job, err) == 0)
        selection->is_proved = !selection->has_work && !job->in_chain;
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
    uint8_t *wanted = allocate_marks(job, err);
    if (wanted != NULL &&
        share_marks(stripe, selection->wanted, UINT8_MAX, wanted, wanted_label, err) == 0 &&
        selection_write_list(job, wanted, selection, err) == 0 && job->selecting.lists_changes)
        send_changes(stripe, err);
    free(wanted);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int list_exchange_answer(struct stripe *stripe, struct error *err)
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
