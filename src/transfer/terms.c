#include "src/transfer/terms.h"

#include <sys/param.h>

#include "src/cluster/negotiate.h"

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

void terms_warn_of_stale(struct report *report, const char *name)
{
    if (!text_is_empty(name))
        report_warn(report,
                    "an interrupted transfer of other sources has left %.64s in the destination; "
                    "run that one again, or remove it",
                    name);
}

static void warn_of_terms(struct report *report, const struct transfer *transfer,
                          const struct msg_terms *terms)
{
    const struct job *job = &transfer->job;
    if (job->role == ROLE_PACK && !terms->wants_file_list &&
        (job->policy.resumes || transfer->options->stripes > 1))
        report_warn(report, "the receiver writes to a stream, so --resume and -P have no effect");
    if (job->policy.resumes && !job->policy.in_chain && terms->has_other_writer)
        report_warn(report, "nothing is resumed, because another transfer of the same "
                            "names is running or has yet to time out");
    if (terms->unfinished_merge)
        report_warn(report, "an earlier transfer was cut off in the middle of its "
                            "merge, so some files are old and some new until this one succeeds");
    terms_warn_of_stale(report, terms->stale_partial);
    if (terms->no_such_region)
        report_warn(report,
                    "none of the listener's regions has that name, so it becomes a new file");
}

int terms_take_listing(struct report *report, const struct msg_terms *terms, struct error *err)
{
    const cJSON *each = NULL;
    cJSON_ArrayForEach (each, terms->warnings)
        report_warn(report, "the peer %s", json_as_text(each));
    cJSON_ArrayForEach (each, terms->unreadable)
        texts_add(RECORD_PUT(&report->data, unreadable), json_as_text(each));
    texts_close(&report->data.vanished);
    texts_close(&report->data.changing);
    report->data.vanished = texts_from_json(terms->vanished);
    report->data.changing = texts_from_json(terms->changing);
    if (scan_check_readable(report, err) == 0)
        return 0;
    err->side = SIDE_PEER;
    return -1;
}

int terms_apply(const struct node_set *set, struct transfer *transfer, struct receiver *receiver,
                struct error *err)
{
    const struct message *accepted = set->nodes[SIDE_PEER].replies;
    const struct msg_terms *terms = &accepted->accepted.terms;
    const bool pulls_tree = transfer->request.sources != NULL;
    struct job *job = &transfer->job;
    if (pulls_tree)
        job->stripes = JOB_MAX_STRIPES;
    if (terms->stripes == 0 || terms->stripes > job->stripes || pulls_tree != terms->has_inventory)
        return msg_unexpected(accepted->frame, err);
    if (agree_on_memory(set, terms->memory, err) != 0)
        return -1;
    set->nodes->encryption = encryption_wish(set->options);
    for (struct node *node = set->nodes + 1; node < set->nodes + set->count; node++) {
        node->encryption = (enum encryption)node->replies->accepted.terms.encryption;
        warn_of_terms(set->report, transfer, &node->replies->accepted.terms);
        job->stripes = (uint32_t)MIN(job->stripes, node->replies->accepted.terms.stripes);
    }
    job->sends_file_list = terms->wants_file_list;
    /* A receiver that writes to a stream takes every byte. */
    job->policy.resumes &= terms->wants_file_list;
    job->has_holes &= terms->wants_file_list;
    if (pulls_tree || job_mode(job) == &mode_get)
        job->size = terms->size;
    if (pulls_tree && terms_take_listing(set->report, terms, err) != 0)
        return -1;
    if (pulls_tree)
        return receiver_open(receiver, job, &terms->inventory, transfer->request.excludes,
                             transfer->options->destination, err);
    return job->role == ROLE_UNPACK ? receiver_open_file(receiver, job, &terms->input, err)
                                    : job_hold_lists(job, err);
}
