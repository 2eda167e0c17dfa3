#include "src/transfer/transfer_row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "src/cluster/devices.h"
#include "src/cluster/parts.h"
#include "src/cluster/placement.h"
#include "src/fs/checksum.h"
#include "src/measure/row.h"

/* What one end sent. */
struct direction {
    uint64_t bytes, messages;
    struct digest_text digest;
};

struct transfer_row {
    const struct node_set *set;
    struct taken_route route;
    const struct job *job;
    size_t window;
    struct direction from[SIDE_COUNT];
    const struct node *peer;
    uint64_t kept, holes, cpu_ns[SIDE_COUNT];
    struct msg_stored stored; /* by the receiver of files */
    struct histogram latency_ns, part;
};

static void add_stored(struct msg_stored *sum, const struct msg_stored *more)
{
    sum->moved += more->moved;
    sum->kept += more->kept;
    sum->skipped_files += more->skipped_files;
    sum->deleted += more->deleted;
    sum->needed_bytes += more->needed_bytes;
}

static void add_reply(struct transfer_row *transfer_row, enum side side, size_t stripe,
                      const struct msg_moved *reply)
{
    struct direction *sent = &transfer_row->from[side];
    sent->bytes += reply->sent.bytes - reply->flag_bytes;
    sent->messages += reply->sent.messages;
    if (stripe == 0)
        snprintf(sent->digest.text, sizeof(sent->digest.text), "%s",
                 reply->file_digest != NULL ? reply->file_digest : or_empty(reply->sent.digest));
    transfer_row->kept += reply->kept;
    transfer_row->holes += reply->holes;
    transfer_row->cpu_ns[side] += reply->cpu_ns;
    add_stored(&transfer_row->stored, &reply->stored);
    /* For `am`, the client's own figures cover both ways. */
    parts_read_histogram(&transfer_row->part, reply->latency_ns);
    if (transfer_row->part.count > 0 &&
        (transfer_row->job->role != ROLE_REQUEST || side == SIDE_LOCAL))
        histogram_merge(&transfer_row->latency_ns, &transfer_row->part);
}

struct transfer_row *transfer_row_new(const struct node_set *set, size_t peer,
                                      const struct job *job, size_t window)
{
    struct transfer_row *transfer_row = xmalloc(sizeof(*transfer_row));
    memset(transfer_row, 0, sizeof(*transfer_row));
    transfer_row->set = set;
    transfer_row->job = job;
    transfer_row->window = window;
    histogram_reset(&transfer_row->latency_ns);
    transfer_row->peer = &set->nodes[peer];
    for (size_t stripe = 0; stripe < set->runners; stripe++) {
        const struct msg_moved *own = &set->nodes[peer].replies[stripe].moved;
        add_reply(transfer_row, SIDE_LOCAL, stripe, &set->nodes->replies[stripe].moved);
        add_reply(transfer_row, SIDE_PEER, stripe, own);
        devices_check_used(set, set->nodes, set->nodes->replies[stripe].moved.route.transports);
        /* A receiver that relays describes its link to the next one. */
        placement_add_route(&transfer_row->route,
                            &set->nodes[peer - 1].replies[stripe].moved.route);
        if (!job->policy.in_chain)
            placement_add_route(&transfer_row->route, &own->route);
    }
    return transfer_row;
}

void transfer_row_delete(struct transfer_row *transfer_row)
{
    cJSON_Delete(transfer_row->route.transports);
    free(transfer_row);
}

/* An empty transfer has no rate. */
static void add_rates(cJSON *object, const struct direction *sent, double seconds)
{
    json_set_real(object, "bandwidth_bytes_per_s",
                  sent->bytes == 0 ? (double)NAN : (double)sent->bytes / seconds);
    json_set_real(object, "messages_per_s",
                  sent->messages == 0 ? (double)NAN : (double)sent->messages / seconds);
}

static void add_checksum(cJSON *object, const struct direction *sent)
{
    char text[sizeof("xxh128:") + sizeof(sent->digest)];
    snprintf(text, sizeof(text), "xxh128:%s", sent->digest.text);
    json_set_text(object, "checksum", sent->digest.text[0] == '\0' ? NULL : text);
}

static bool has_file_list(const struct job *job)
{
    return job->role == ROLE_PACK || (job->role == ROLE_UNPACK && job->sends_file_list);
}

/* The data that the row's main figures describe. */
static struct direction main_direction(const struct transfer_row *transfer_row)
{
    const struct job *job = transfer_row->job;
    const struct direction *back = &transfer_row->from[SIDE_PEER];
    struct direction sent = transfer_row->from[SIDE_LOCAL];
    if (job_mode(job) == &mode_get || job->role == ROLE_UNPACK ||
        (job->role == ROLE_STREAM && sent.bytes == 0))
        sent = *back;
    else if (job->role == ROLE_STREAM && back->bytes > 0)
        return (struct direction){sent.bytes + back->bytes, sent.messages + back->messages, {""}};
    if (has_file_list(job) && !job_reports_file_checksum(job))
        sent.digest.text[0] = '\0';
    /* What passes through a host for the others does not count as sent to it. */
    if (job->policy.in_chain)
        sent.bytes = transfer_row->stored.moved;
    return sent;
}

static void add_directions(cJSON *row, const struct transfer_row *transfer_row, double seconds)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    cJSON *directions = json_set(row, "directions", cJSON_CreateArray());
    for (enum side from = SIDE_LOCAL; from < SIDE_COUNT; from++) {
        cJSON *direction = json_push_object(directions);
        json_set_text(direction, "from", roles[from]);
        json_set_text(direction, "to", roles[side_other(from)]);
        json_set_count(direction, "size_bytes", transfer_row->from[from].bytes);
        add_checksum(direction, &transfer_row->from[from]);
        add_rates(direction, &transfer_row->from[from], seconds);
    }
}

static void add_identity(cJSON *row, const struct transfer_row *transfer_row,
                         const struct direction *sent)
{
    const struct job *job = transfer_row->job;
    const char *mode = job_mode(job)->name;
    const char *memory = memory_type_name(transfer_row->set->nodes[SIDE_LOCAL].memory.type);
    const char *peer_memory = memory_type_name(transfer_row->set->nodes[SIDE_PEER].memory.type);
    const char *peer = job->policy.in_chain ? transfer_row->peer->name : NULL;
    char id[512];
    snprintf(id, sizeof(id), "%s/transfer/%s-%s%s%s", mode, memory, peer_memory,
             peer == NULL ? "" : "/", or_empty(peer));
    json_set_text(row, "id", id);
    json_set_text(row, "mode", mode);
    json_set_text(row, "test", "transfer");
    json_set_text(row, "host", peer != NULL ? peer : transfer_row->set->options->address.host);
    json_set_count(row, "size_bytes",
                   (job_selects(job) || job->policy.in_chain) && job->size != UNKNOWN_SIZE
                       ? job->size
                       : sent->bytes + transfer_row->kept + transfer_row->holes);
    json_set_count(row, "sent_bytes", sent->bytes);
    json_set_flag(row, "encrypted", transfer_row->peer->link.cipher != NULL);
    json_set_text(row, "cipher", transfer_row->peer->link.cipher);
    json_set_text(row, "unencrypted_reason", transfer_row->peer->link.unencrypted_reason);
    json_set_text(row, "mem", memory);
    json_set_text(row, "peer_mem", peer_memory);
    json_set_count(row, "window", transfer_row->window);
    json_set_count(row, "pairs", job->stripes);
}

static void add_files(cJSON *row, const struct transfer_row *transfer_row)
{
    const struct job *job = transfer_row->job;
    char tag[24];
    snprintf(tag, sizeof(tag), "0x%" PRIx64, job->tag);
    json_set_text(row, "tag", tag);
    json_set_count(row, "files", job->files);
    json_set_count(row, "resumed_bytes",
                   job->policy.in_chain ? transfer_row->stored.kept : transfer_row->kept);
    if (!job_selects(job))
        return;
    json_set_count(row, "needed_bytes", transfer_row->stored.needed_bytes);
    json_set_count(row, "deleted", transfer_row->stored.deleted);
    json_set_flag(row, "dry_run", job->policy.is_dry_run);
}

cJSON *transfer_row_describe(const struct transfer_row *transfer_row, int64_t ns)
{
    const struct job *job = transfer_row->job;
    const struct direction sent = main_direction(transfer_row);
    const double seconds = (double)ns / NS_PER_S;
    cJSON *row = cJSON_CreateObject();
    add_identity(row, transfer_row, &sent);
    json_set_count(row, "iterations", sent.messages);
    json_set_real(row, "seconds", seconds);
    placement_describe(row, transfer_row->set, job_mode(job), &transfer_row->route);
    json_set_flag(row, "verified", !job->policy.is_dry_run);
    add_checksum(row, &sent);
    json_set_count(row, "skipped_files", transfer_row->stored.skipped_files);
    if (has_file_list(job))
        add_files(row, transfer_row);
    cJSON *cpu = json_set(row, "cpu_percent", cJSON_CreateArray());
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_AddItemToArray(cpu, json_real(round(1000 * (double)transfer_row->cpu_ns[side] /
                                                  job->stripes / (double)ns) /
                                            10));

    cJSON *figures = cJSON_CreateObject();
    json_set(figures, "latency_us",
             transfer_row->latency_ns.count == 0
                 ? cJSON_CreateNull()
                 : row_describe_latency(&transfer_row->latency_ns, 1));
    add_rates(figures, &sent, seconds);
    if (job->role == ROLE_STREAM || job->role == ROLE_REQUEST)
        add_directions(figures, transfer_row, seconds);
    json_merge(row, figures);
    json_set_copy(row, "spread", NULL);
    cJSON_AddItemToArray(json_set(row, "repeats", cJSON_CreateArray()), figures);
    return row;
}
