#include "src/transfer/row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/cluster/message.h"
#include "src/cluster/traffic.h"
#include "src/fs/selection.h"
#include "src/measure/disturbance.h"
#include "src/measure/tally.h"

static void add_reply(struct moved_sum *sum, const struct msg_moved *reply)
{
    if (sum->digest.text[0] == '\0')
        snprintf(sum->digest.text, sizeof(sum->digest.text), "%s", reply->digest);
    sum->bytes += reply->bytes;
    sum->messages += reply->messages;
    sum->cpu_ns += reply->cpu_ns;
    sum->written += reply->written;
    sum->kept += reply->kept;
    sum->holes += reply->holes;
    sum->needed_bytes += reply->needed_bytes;
    sum->skipped_files += reply->skipped_files;
    sum->deleted += reply->deleted;
    disturbance_add(&sum->disturbance, &reply->disturbance);
}

static void add_latency(struct histogram *sum, const struct msg_moved *reply)
{
    static struct histogram part;
    msg_read_histogram(&part, reply->latency_ns);
    if (part.count > 0)
        histogram_merge(sum, &part);
}

/* The end whose data the row's main figures describe. */
static enum side find_sender(const struct row_tally *tally)
{
    const struct job *job = tally->job;
    const bool only_listens = job->role == ROLE_STREAM && tally->at[SIDE_LOCAL].bytes == 0;
    const bool receives = job->role == ROLE_UNPACK || job->role == ROLE_WRITE;
    return receives || only_listens ? SIDE_PEER : SIDE_LOCAL;
}

/* Only a stream counts both directions. */
static void keep_arrivals(struct row_tally *tally, enum side side, const struct node *node)
{
    if (side == find_sender(tally) && tally->job->role != ROLE_STREAM)
        return;
    for (size_t stripe = 0; stripe < tally->set->runners; stripe++) {
        const struct msg_moved *reply = &node->replies[stripe].moved;
        tally->arrivals[tally->arrival_count++] =
            (struct stripe_arrivals){cJSON_Duplicate(reply->marks, true), reply->received};
    }
}

static void add_connection(struct row_tally *tally, size_t stripe)
{
    const struct msg_moved *here = &tally->set->nodes->replies[stripe].moved;
    const struct msg_moved *there = &tally->peer->replies[stripe].moved;
    struct result_connection *connection = LIST_ADD(&tally->connections);
    RECORD_SET(connection, device, node_stripe_device(tally->set->nodes, stripe));
    RECORD_SET(connection, peer_device, node_stripe_device(tally->peer, stripe));
    RECORD_SET(connection, cpus, or_empty(here->cpus));
    RECORD_SET(connection, peer_cpus, or_empty(there->cpus));
    RECORD_SET(connection, sent_bytes, (find_sender(tally) == SIDE_LOCAL ? here : there)->bytes);
}

void row_tally_open(struct row_tally *tally, const struct node_set *set, size_t peer,
                    const struct job *job, size_t window)
{
    static struct histogram latency_ns;
    histogram_reset(&latency_ns);
    *tally = (struct row_tally){set, &set->nodes[peer], job, .window = window};
    for (size_t stripe = 0; stripe < set->runners; stripe++) {
        const struct msg_moved *here = &set->nodes->replies[stripe].moved;
        const struct msg_moved *there = &tally->peer->replies[stripe].moved;
        add_reply(&tally->at[SIDE_LOCAL], here);
        add_reply(&tally->at[SIDE_PEER], there);
        add_latency(&latency_ns, here);
        /* For `am`, the client's own figures cover both ways. */
        if (job->role != ROLE_REQUEST)
            add_latency(&latency_ns, there);
        add_connection(tally, stripe);
        traffic_note_route(set, set->nodes, &here->route);
        traffic_note_route(set, &set->nodes[peer], &there->route);
        /* A receiver that relays describes its link to the next one. */
        placement_add_route(&tally->route, &set->nodes[peer - 1].replies[stripe].moved.route);
        if (!job->policy.in_chain)
            placement_add_route(&tally->route, &there->route);
    }
    keep_arrivals(tally, SIDE_LOCAL, set->nodes);
    keep_arrivals(tally, SIDE_PEER, tally->peer);
    tally->has_latency = latency_ns.count > 0;
    if (tally->has_latency)
        tally->latency_us = latency_of_histogram(&latency_ns, 1);
}

void row_tally_close(struct row_tally *tally)
{
    for (size_t i = 0; i < tally->arrival_count; i++)
        cJSON_Delete(tally->arrivals[i].marks);
    result_connection_list_close(&tally->connections);
    taken_route_close(&tally->route);
}

static bool has_file_list(const struct job *job)
{
    return job->role == ROLE_PACK || (job->role == ROLE_UNPACK && job->sends_file_list);
}

static struct moved_sum main_direction(const struct row_tally *tally)
{
    const struct job *job = tally->job;
    const enum side sender = find_sender(tally);
    const struct moved_sum *other = &tally->at[side_other(sender)];
    struct moved_sum sent = tally->at[sender];
    if (job->role == ROLE_STREAM && other->bytes > 0)
        return (struct moved_sum){.bytes = sent.bytes + other->bytes,
                                  .messages = sent.messages + other->messages};
    if (has_file_list(job) && !job_reports_file_checksum(job))
        sent.digest.text[0] = '\0';
    /* What passes through a host for the others does not count as sent to it. */
    if (job->policy.in_chain)
        sent.bytes = other->written;
    return sent;
}

/* An empty transfer has no rate. */
static double rate(uint64_t count, double seconds)
{
    return count == 0 ? (double)NAN : (double)count / seconds;
}

/* Returns NULL if there is none. The next call overwrites the text. */
static const char *checksum_text(const struct moved_sum *sent)
{
    static char text[sizeof("xxh128:") + sizeof(sent->digest)];
    snprintf(text, sizeof(text), "xxh128:%s", sent->digest.text);
    return sent->digest.text[0] == '\0' ? NULL : text;
}

static void add_directions(struct result_direction_list *list, const struct row_tally *tally,
                           double seconds)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    for (enum side from = SIDE_LOCAL; from < SIDE_COUNT; from++) {
        const struct moved_sum *sent = &tally->at[from];
        struct result_direction *direction = LIST_ADD(list);
        RECORD_SET(direction, from, roles[from]);
        RECORD_SET(direction, to, roles[side_other(from)]);
        RECORD_SET(direction, size_bytes, sent->bytes);
        RECORD_SET(direction, checksum, checksum_text(sent));
        RECORD_SET(direction, bandwidth_bytes_per_s, rate(sent->bytes, seconds));
        RECORD_SET(direction, messages_per_s, rate(sent->messages, seconds));
    }
}

static void add_identity(struct result *row, const struct row_tally *tally)
{
    const struct node_set *set = tally->set;
    const struct mode *mode = job_mode(tally->job);
    const char *peer = tally->job->policy.in_chain ? tally->peer->name : NULL;
    char id[512];
    RECORD_SET(row, mode, mode->name);
    RECORD_SET(row, test, "transfer");
    RECORD_SET(row, host, peer != NULL ? peer : set->options->address.host);
    RECORD_SET(row, mem, memory_type_name(set->nodes[SIDE_LOCAL].memory.type));
    RECORD_SET(row, peer_mem, memory_type_name(set->nodes[SIDE_PEER].memory.type));
    snprintf(id, sizeof(id), "%s/transfer/%s-%s%s%s", row->mode, row->mem, row->peer_mem,
             peer == NULL ? "" : "/", or_empty(peer));
    RECORD_SET(row, id, id);
    RECORD_SET(row, encrypted, tally->peer->link.cipher != NULL);
    RECORD_SET(row, cipher, tally->peer->link.cipher);
    RECORD_SET(row, unencrypted_reason, tally->peer->link.unencrypted_reason);
    RECORD_SET(row, window, tally->window);
    RECORD_SET(row, pairs, tally->job->stripes);
    if (tally->connections.count > 1)
        result_connection_list_copy(RECORD_PUT(row, connections), &tally->connections);
    placement_describe_route(&tally->route, set, mode, row);
}

static void add_payload(struct result *row, const struct row_tally *tally,
                        const struct moved_sum *sent)
{
    const struct job *job = tally->job;
    const struct moved_sum *receiver = &tally->at[side_other(find_sender(tally))];
    const bool has_more = (job_selects(job) || job->policy.in_chain) && job->size != UNKNOWN_SIZE;
    char tag[24];
    RECORD_SET(row, size_bytes, has_more ? job->size : sent->bytes + sent->kept + sent->holes);
    RECORD_SET(row, sent_bytes, sent->bytes);
    RECORD_SET(row, iterations, sent->messages);
    RECORD_SET(row, verified, !job->policy.is_dry_run);
    RECORD_SET(row, checked_bytes, sent->bytes);
    RECORD_SET(row, checksum, checksum_text(sent));
    RECORD_SET(row, skipped_files, receiver->skipped_files);
    if (!has_file_list(job))
        return;
    snprintf(tag, sizeof(tag), "0x%" PRIx64, job->tag);
    RECORD_SET(row, tag, tag);
    RECORD_SET(row, files, job->files);
    RECORD_SET(row, resumed_bytes, receiver->kept);
    if (!job_selects(job))
        return;
    RECORD_SET(row, needed_bytes, receiver->needed_bytes);
    RECORD_SET(row, deleted, receiver->deleted);
    RECORD_SET(row, dry_run, job->policy.is_dry_run);
}

/* A transfer is one repeat, which has the same figures as its row. */
static void add_figures(struct result *row, const struct row_tally *tally,
                        const struct moved_sum *sent, double seconds)
{
    struct result_repeat *repeat = RECORD_ADD(row, repeats);
    RECORD_SET(row, seconds, seconds);
    RECORD_SET_NULL(row, spread);
    RECORD_SET(row, bandwidth_bytes_per_s, rate(sent->bytes, seconds));
    RECORD_SET(repeat, bandwidth_bytes_per_s, rate(sent->bytes, seconds));
    RECORD_SET(row, messages_per_s, rate(sent->messages, seconds));
    RECORD_SET(repeat, messages_per_s, rate(sent->messages, seconds));
    if (tally->has_latency)
        *RECORD_PUT(row, latency_us) = *RECORD_PUT(repeat, latency_us) = tally->latency_us;
    else
        RECORD_SET_NULL(row, latency_us);
    if (tally->job->role == ROLE_STREAM || tally->job->role == ROLE_REQUEST) {
        add_directions(RECORD_PUT(row, directions), tally, seconds);
        add_directions(RECORD_PUT(repeat, directions), tally, seconds);
    }
}

/* What arrives may be more than the row counts, as when a host relays. */
static void add_samples(struct result *row, const struct row_tally *tally, uint64_t bytes,
                        int64_t ns)
{
    struct marked_work works[COUNT_OF(tally->arrivals)];
    struct parts parts = {0};
    size_t stretches = 0;
    double arrived = 0;
    for (size_t i = 0; i < tally->arrival_count; i++) {
        const struct stripe_arrivals *stripe = &tally->arrivals[i];
        works[i] = (struct marked_work){stripe->marks, (double)stripe->bytes, {0, ns}};
        stretches = MAX(stretches, (size_t)cJSON_GetArraySize(stripe->marks) / 2 + 1);
        arrived += (double)stripe->bytes;
    }
    if (bytes == 0 || arrived == 0)
        return;
    parts_add_work(&parts, MIN(stretches, MAX_PARTS), (struct span){0, ns}, works,
                   tally->arrival_count);
    parts_describe(&parts, (double)bytes / arrived, row);
}

struct result row_from_tally(const struct row_tally *tally, int64_t ns)
{
    const struct moved_sum sent = main_direction(tally);
    struct result row = {0};
    add_identity(&row, tally);
    add_payload(&row, tally, &sent);
    add_figures(&row, tally, &sent, (double)ns / NS_PER_S);
    add_samples(&row, tally, sent.bytes, ns);
    disturbance_describe(&tally->at[SIDE_LOCAL].disturbance, tally->set->nodes, false, &row);
    disturbance_describe(&tally->at[SIDE_PEER].disturbance, tally->peer, false, &row);
    for (size_t side = 0; side < SIDE_COUNT; side++) {
        const double permille =
            1000 * (double)tally->at[side].cpu_ns / tally->job->stripes / (double)ns;
        *LIST_ADD(RECORD_PUT(&row, cpu_percent)) = round(permille) / 10;
    }
    return row;
}

static const char *name_of_change(char letter)
{
    return letter == CHANGE_SEND     ? "send"
           : letter == CHANGE_CREATE ? "create"
           : letter == CHANGE_DELETE ? "delete"
                                     : "update";
}

void row_read_changes(struct result *row, FILE *changes)
{
    struct result_change_list *list = RECORD_PUT(row, changes);
    char *record = NULL;
    size_t size = 0;
    while (getdelim(&record, &size, '\0', changes) > 1) {
        struct result_change *change = LIST_ADD(list);
        RECORD_SET(change, action, name_of_change(record[0]));
        RECORD_SET(change, path, record + 1);
    }
    free(record);
}
