#include "src/transfer/terms.h"

#include "src/cluster/encryption.h"
#include "src/fs/checksum.h"

/* The server chooses the memory for a region, and for a recv with --mem. */
static int agree_on_memory(const struct node_set *set, const char *fixed, struct error *err)
{
    struct memory_choice *memory = &set->nodes[SIDE_PEER].memory;
    const struct memory_choice asked = *memory;
    if (fixed == NULL)
        return 0;
    if (memory_parse(fixed, memory, err) != 0)
        return -1;
    if (set->options->memory_given[SIDE_PEER] &&
        (asked.type != memory->type || asked.device != memory->device))
        return fail(err, ERROR_USAGE, "--peer-mem is %s, but " THE_PEER " has this in %s memory",
                    memory_format(asked).text, fixed);
    return 0;
}

static void warn_of_terms(struct report *report, const struct job *job,
                          const struct msg_terms *terms)
{
    if (job->role == ROLE_PACK && !terms->wants_file_list && (job->resumes || job->stripes > 1))
        report_warn(report, "the receiver writes to a stream, so --resume and -P have no effect");
    if (job->resumes && !job->in_chain && terms->has_other_writer)
        report_warn(report, "nothing is resumed, because another transfer of the same "
                            "names is running or has yet to time out");
    if (terms->unfinished_merge)
        report_warn(report, "an earlier transfer was cut off in the middle of its "
                            "merge, so some files are old and some new until this one succeeds");
    if (terms->no_such_region)
        report_warn(report,
                    "none of the listener's regions has that name, so it becomes a new file");
}

static int take_offer(struct report *report, struct transfer *transfer,
                      const struct msg_terms *terms, struct receiver *receiver, struct error *err)
{
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, terms->warnings)
        report_warn(report, "the peer %s", json_as_text(each));
    if (terms->unreadable != NULL)
        json_set(report->root, "unreadable", cJSON_CreateArray());
    cJSON_ArrayForEach (each, terms->unreadable)
        json_push_format(json_get(report->root, "unreadable"), "%s", json_as_text(each));
    if (scan_check_readable(report, err) == 0)
        return offer_accept(receiver, &transfer->job, &terms->offer, &transfer->request,
                            transfer->destination, err);
    err->side = SIDE_PEER;
    return -1;
}

static int open_output(struct job *job, const struct msg_terms *terms, struct receiver *receiver,
                       struct error *err)
{
    const struct partial_request request = {.names_hash = checksum_of_name(job->target_name, 0)};
    if (offer_list_input(job, &terms->input, err) != 0)
        return -1;
    return partial_dir_open(&receiver->partial, job, &request, err);
}

int terms_apply(const struct node_set *set, struct transfer *transfer, struct receiver *receiver,
                struct error *err)
{
    const struct message *accepted = set->nodes[SIDE_PEER].replies;
    const struct msg_terms *terms = &accepted->accepted.terms;
    const bool pulls_tree = transfer->request.sources != NULL;
    struct job *job = &transfer->job;
    if (terms->stripes == 0 || terms->stripes > job->stripes || pulls_tree != terms->has_offer)
        return msg_unexpected(accepted->frame, err);
    if (agree_on_memory(set, terms->memory, err) != 0)
        return -1;
    set->nodes->encryption = encryption_wish(set->options);
    for (struct node *node = set->nodes + 1; node < set->nodes + set->count; node++) {
        node->encryption = (enum encryption)node->replies->accepted.terms.encryption;
        warn_of_terms(set->report, job, &node->replies->accepted.terms);
    }
    job->stripes = (uint32_t)terms->stripes;
    job->sends_file_list = terms->wants_file_list;
    job->resumes = job->resumes && terms->resumes;
    job->has_holes = job->has_holes && terms->takes_holes;
    if (pulls_tree)
        return take_offer(set->report, transfer, terms, receiver, err);
    if (job_mode(job) == &mode_get)
        job->size = terms->size;
    return job->role == ROLE_UNPACK ? open_output(job, terms, receiver, err)
                                    : offer_hold_lists(job, err);
}
