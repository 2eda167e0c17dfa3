#include "src/client/transfer_row.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "src/config/placement.h"
#include "src/fs/checksum.h"
#include "src/measure/row.h"
#include "src/runner/link.h"

/* What one end sent. */
struct way {
    uint64_t bytes, messages;
    struct digest_text digest;
};

struct transfer_row {
    const struct session *session;
    enum bounce bounce;
    const struct job *job;
    size_t window;
    struct way from[SIDE_COUNT];
    uint64_t kept, cpu_ns[SIDE_COUNT];
    cJSON *transports;
    struct histogram latency_ns, part;
};

static void add_reply(struct transfer_row *transfer_row, enum side side, size_t stripe,
                      const cJSON *reply)
{
    struct way *way = &transfer_row->from[side];
    const cJSON *sent = json_get(reply, "sent");
    const char *file_digest = json_text(reply, "file_digest");
    const cJSON *name = NULL;
    way->bytes += json_count(sent, "bytes") - json_count(reply, "flag_bytes");
    way->messages += json_count(sent, "messages");
    if (stripe == 0)
        snprintf(way->digest.text, sizeof(way->digest.text), "%s",
                 file_digest[0] != '\0' ? file_digest : json_text(sent, "digest"));
    transfer_row->kept += json_count(reply, "kept");
    transfer_row->cpu_ns[side] += json_count(reply, "cpu_ns");
    cJSON_ArrayForEach (name, json_get(reply, "transports"))
        json_push_unique(transfer_row->transports, json_as_text(name));
    /* The asker's own figures cover both ways. */
    link_read_histogram(&transfer_row->part, json_get(reply, "ticks"));
    if (transfer_row->part.count > 0 && (transfer_row->job->role != ROLE_ASK || side == SIDE_LOCAL))
        histogram_merge(&transfer_row->latency_ns, &transfer_row->part);
}

struct transfer_row *transfer_row_new(const struct session *session, const struct job *job,
                                      size_t window)
{
    struct transfer_row *transfer_row = cJSON_malloc(sizeof(*transfer_row));
    memset(transfer_row, 0, sizeof(*transfer_row));
    transfer_row->session = session;
    transfer_row->bounce = placement_bounce(session, job_mode(job));
    transfer_row->job = job;
    transfer_row->window = window;
    transfer_row->transports = cJSON_CreateArray();
    histogram_reset(&transfer_row->latency_ns);
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        for (size_t stripe = 0; stripe < session->pairs; stripe++)
            add_reply(transfer_row, side, stripe, session->replies[side][stripe]);
    return transfer_row;
}

void transfer_row_delete(struct transfer_row *transfer_row)
{
    cJSON_Delete(transfer_row->transports);
    cJSON_free(transfer_row);
}

/* Nothing to move gives no rate. */
static void add_rates(cJSON *object, const struct way *way, double seconds)
{
    json_set_real(object, "bandwidth_bytes_per_s",
                  way->bytes == 0 ? (double)NAN : (double)way->bytes / seconds);
    json_set_real(object, "messages_per_s",
                  way->messages == 0 ? (double)NAN : (double)way->messages / seconds);
}

static void add_checksum(cJSON *object, const struct way *way)
{
    char text[sizeof("xxh128:") + sizeof(way->digest)];
    snprintf(text, sizeof(text), "xxh128:%s", way->digest.text);
    json_set_text(object, "checksum", way->digest.text[0] == '\0' ? NULL : text);
}

/* What the row's own figures are of. */
static struct way main_way(const struct transfer_row *transfer_row)
{
    const struct job *job = transfer_row->job;
    const struct way *back = &transfer_row->from[SIDE_PEER];
    struct way way = transfer_row->from[SIDE_LOCAL];
    if (job_mode(job) == &mode_get || (job->role == ROLE_STREAM && way.bytes == 0))
        return *back;
    if (job->role == ROLE_STREAM && back->bytes > 0)
        return (struct way){way.bytes + back->bytes, way.messages + back->messages, {""}};
    if (job->role == ROLE_PACK && !job->is_one_file)
        way.digest.text[0] = '\0';
    return way;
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

static void add_identity(cJSON *row, const struct transfer_row *transfer_row, const struct way *way)
{
    const char *mode = job_mode(transfer_row->job)->name;
    const char *memory = memory_type_name(transfer_row->session->memory[SIDE_LOCAL].type);
    const char *peer_memory = memory_type_name(transfer_row->session->memory[SIDE_PEER].type);
    char id[160];
    snprintf(id, sizeof(id), "%s/transfer/%s-%s", mode, memory, peer_memory);
    json_set_text(row, "id", id);
    json_set_text(row, "mode", mode);
    json_set_text(row, "test", "transfer");
    json_set_count(row, "size_bytes", way->bytes + transfer_row->kept);
    json_set_text(row, "mem", memory);
    json_set_text(row, "peer_mem", peer_memory);
    json_set_count(row, "window", transfer_row->window);
    json_set_count(row, "pairs", transfer_row->job->stripes);
}

cJSON *transfer_row_describe(const struct transfer_row *transfer_row, int64_t ns)
{
    const struct job *job = transfer_row->job;
    const struct way way = main_way(transfer_row);
    const double seconds = (double)ns / NS_PER_S;
    cJSON *row = cJSON_CreateObject();
    add_identity(row, transfer_row, &way);
    json_set_count(row, "iterations", way.messages);
    json_set_real(row, "seconds", seconds);
    json_set_copy(row, "transports", transfer_row->transports);
    placement_describe(row, transfer_row->session, job_mode(job), transfer_row->bounce);
    json_set_flag(row, "verified", true);
    add_checksum(row, &way);
    if (job->role == ROLE_PACK) {
        char tag[24];
        snprintf(tag, sizeof(tag), "0x%" PRIx64, job->tag);
        json_set_text(row, "tag", tag);
        json_set_count(row, "files", job->files);
        json_set_count(row, "resumed_bytes", transfer_row->kept);
    }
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
    add_rates(figures, &way, seconds);
    if (job->role == ROLE_STREAM || job->role == ROLE_ASK)
        add_directions(figures, transfer_row, seconds);
    json_merge(row, figures);
    json_set_copy(row, "spread", NULL);
    cJSON_AddItemToArray(json_set(row, "repeats", cJSON_CreateArray()), figures);
    return row;
}
