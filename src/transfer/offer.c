#include "src/transfer/offer.h"

#include <string.h>

#include "src/cluster/parts.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/list_notes.h"

void offer_take_options(struct job *job, const struct msg_transfer *asked, bool is_sync)
{
    job->resumes = asked->resumes && !asked->is_dry_run;
    job->no_clobber = asked->no_clobber;
    job->in_chain = asked->in_chain;
    job->selecting = (struct selecting){
        .skips_unchanged = asked->skips_unchanged || is_sync,
        .compares_contents = asked->compares_contents,
        .changes_kinds = is_sync,
        .deletes = asked->deletes && is_sync,
        .allows_empty_source = asked->allows_empty_source,
        .is_dry_run = asked->is_dry_run,
        .lists_changes = asked->lists_changes || asked->is_dry_run,
    };
    job->keeping = (struct keeping){
        .owner = asked->keeps_owner && is_sync,
        .group = asked->keeps_group && is_sync,
        .exact_modes = asked->exact_modes,
        .omits_directory_times = asked->omits_directory_times,
        .omits_directory_modes = asked->omits_directory_modes,
    };
}

void offer_describe(struct msg_transfer *offer, const struct job *job,
                    const struct scan_result *scanned)
{
    offer->size = job->size;
    offer->entries = job->entries;
    offer->files = job->files;
    offer->directory = job->directory;
    offer->is_one_file = job->is_one_file;
    offer->has_holes = job->has_holes;
    offer->has_contents = job->selecting.has_contents;
    offer->names_hash = scanned->names_hash;
    offer->first_directory = scanned->first_directory;
    offer->skipped = scanned->skipped;
    offer->is_unnamed = scanned->unnamed;
    offer->has_pipe = scanned->has_pipe;
}

struct msg_input offer_describe_input(const struct job *job)
{
    const mode_t mode = job_input_mode(job);
    struct stat status;
    if (!list_notes_group_matters(mode) || fstat(job->fd[JOB_INPUT], &status) != 0)
        return (struct msg_input){.mode = mode, .gid = NO_ID, .group = ""};
    return (struct msg_input){
        .mode = mode, .gid = status.st_gid, .group = list_notes_group_name(status.st_gid)};
}

int offer_list_input(struct job *job, const struct msg_input *input, struct error *err)
{
    const struct entry entry = {
        .kind = ENTRY_PIPE,
        .mode = (uint32_t)input->mode,
        .flags = input->is_implicit ? ENTRY_IMPLICIT : 0,
        .uid = NO_ID,
        .gid = list_notes_local_group((uint32_t)input->gid, or_empty(input->group)),
        .name = "-"};
    return file_list_of_pipe(job, &entry, err);
}

int offer_hold_lists(struct job *job, struct error *err)
{
    if (!job_selects(job))
        return 0;
    if (job_hold_scratch(job, job->role == ROLE_PACK ? JOB_FILE_LIST : JOB_FULL_LIST, err) != 0)
        return -1;
    return job->selecting.lists_changes ? job_hold_scratch(job, JOB_CHANGES, err) : 0;
}

/* The sender's rules come first, so that no rule of the user's includes what they protect. */
static int hold_excludes(struct job *job, const char *senders, const char *users, struct error *err)
{
    if ((senders[0] == '\0' && users[0] == '\0') || !job->selecting.deletes)
        return 0;
    if (job_hold_scratch(job, JOB_EXCLUDES, err) != 0 ||
        dprintf(job->fd[JOB_EXCLUDES], "%s%s", senders, users) < 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

int offer_accept(struct receiver *receiver, struct job *job, const struct msg_transfer *offer,
                 const struct msg_transfer *asked, const char *destination, struct error *err)
{
    char first_directory[PATH_MAX];
    if (offer->entries > FILE_LIST_MAX_ENTRIES)
        return fail(err, ERROR_REFUSED, "the count of files is over the limit of %d",
                    FILE_LIST_MAX_ENTRIES);
    job->role = ROLE_UNPACK;
    job->size = offer->size;
    job->entries = offer->entries;
    job->files = offer->files;
    job->is_one_file = offer->is_one_file;
    job->has_holes = offer->has_holes;
    job->selecting.has_contents = offer->has_contents && destination != NULL;
    job->sends_file_list = true;
    receiver->is_resumable = !offer->has_pipe;
    receiver->keeps_always = job->resumes && !asked->resumes_unasked;
    receiver->destination.is_for_directory = or_empty(offer->first_directory)[0] != '\0';
    if (job_hold_scratch(job, JOB_FILE_LIST, err) != 0 || offer_hold_lists(job, err) != 0 ||
        hold_excludes(job, or_empty(offer->skipped), or_empty(asked->excludes), err) != 0 ||
        (destination != NULL &&
         destination_open(&receiver->destination, job, destination, err) != 0))
        return -1;
    const char *name = job->new_name[0] != '\0' ? job->new_name : job->target_name;
    snprintf(first_directory, sizeof(first_directory), "%s", or_empty(offer->first_directory));
    const struct partial_request partial = {
        .names_hash = name[0] != '\0' ? checksum_of_name(name, 0) : offer->names_hash,
        .resumable = receiver->is_resumable,
        .first_directory = offer->first_directory == NULL ? NULL : first_directory};
    return job->selecting.is_dry_run ? 0 : partial_dir_open(&receiver->partial, job, &partial, err);
}

bool receiver_close(struct receiver *receiver, const struct job *job, enum partial_fate fate,
                    bool has_succeeded)
{
    const bool is_kept = partial_dir_close(&receiver->partial, job, fate);
    destination_close(&receiver->destination, job, has_succeeded);
    return is_kept;
}
