#include "src/transfer/summary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "lib/clock.h"
#include "src/bench/row.h"
#include "src/peer/placement.h"
#include "src/runner/link.h"
#include "src/transfer/checksum.h"

/* What one end sent. */
struct way {
    uint64_t bytes, messages;
    struct digest_text digest;
};

struct summary {
    const struct session *session;
    enum bounce bounce;
    const struct job *job;
    size_t window;
    struct way from[SIDE_COUNT];
    uint64_t kept, cpu_ns[SIDE_COUNT];
    cJSON *transports;
    struct histogram latency_ns, part;
};

static void add_reply(struct summary *summary, enum side side, size_t lane, const cJSON *reply)
{
    struct way *way = &summary->from[side];
    const cJSON *sent = json_get(reply, "sent");
    const char *file_digest = json_text(reply, "file_digest");
    const cJSON *name = NULL;
    way->bytes += json_count(sent, "bytes") - json_count(reply, "flag_bytes");
    way->messages += json_count(sent, "messages");
    if (lane == 0)
        snprintf(way->digest.text, sizeof(way->digest.text), "%s",
                 file_digest[0] != '\0' ? file_digest : json_text(sent, "digest"));
    summary->kept += json_count(reply, "kept");
    summary->cpu_ns[side] += json_count(reply, "cpu_ns");
    cJSON_ArrayForEach (name, json_get(reply, "transports"))
        json_push_unique(summary->transports, json_as_text(name));
    /* The asker's own figures cover both ways. */
    link_read_histogram(&summary->part, json_get(reply, "ticks"));
    if (summary->part.count > 0 && (summary->job->role != ROLE_ASK || side == SIDE_LOCAL))
        histogram_merge(&summary->latency_ns, &summary->part);
}

struct summary *summary_new(const struct session *session, const struct job *job, size_t window)
{
    struct summary *summary = cJSON_malloc(sizeof(*summary));
    memset(summary, 0, sizeof(*summary));
    summary->session = session;
    summary->bounce = placement_bounce(session, job_mode(job));
    summary->job = job;
    summary->window = window;
    summary->transports = cJSON_CreateArray();
    histogram_reset(&summary->latency_ns);
    for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++)
        for (size_t lane = 0; lane < session->pairs; lane++)
            add_reply(summary, side, lane, session->replies[side][lane]);
    return summary;
}

void summary_delete(struct summary *summary)
{
    cJSON_Delete(summary->transports);
    cJSON_free(summary);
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
static struct way main_way(const struct summary *summary)
{
    const struct job *job = summary->job;
    const struct way *back = &summary->from[SIDE_PEER];
    struct way way = summary->from[SIDE_LOCAL];
    if (job_mode(job) == &mode_get || (job->role == ROLE_STREAM && way.bytes == 0))
        return *back;
    if (job->role == ROLE_STREAM && back->bytes > 0)
        return (struct way){way.bytes + back->bytes, way.messages + back->messages, {""}};
    if (job->role == ROLE_PACK && !job->is_one_file)
        way.digest.text[0] = '\0';
    return way;
}

static void add_directions(cJSON *row, const struct summary *summary, double seconds)
{
    static const char *const roles[SIDE_COUNT] = {"client", "server"};
    cJSON *directions = json_set(row, "directions", cJSON_CreateArray());
    for (enum side from = SIDE_LOCAL; from < SIDE_COUNT; from++) {
        cJSON *direction = json_push_object(directions);
        json_set_text(direction, "from", roles[from]);
        json_set_text(direction, "to", roles[side_other(from)]);
        json_set_count(direction, "size_bytes", summary->from[from].bytes);
        add_checksum(direction, &summary->from[from]);
        add_rates(direction, &summary->from[from], seconds);
    }
}

static void add_identity(cJSON *row, const struct summary *summary, const struct way *way)
{
    const char *mode = job_mode(summary->job)->name;
    const char *memory = memory_type_name(summary->session->memory[SIDE_LOCAL].type);
    const char *peer_memory = memory_type_name(summary->session->memory[SIDE_PEER].type);
    char id[160];
    snprintf(id, sizeof(id), "%s/transfer/%s-%s", mode, memory, peer_memory);
    json_set_text(row, "id", id);
    json_set_text(row, "mode", mode);
    json_set_text(row, "test", "transfer");
    json_set_count(row, "size_bytes", way->bytes + summary->kept);
    json_set_text(row, "mem", memory);
    json_set_text(row, "peer_mem", peer_memory);
    json_set_count(row, "window", summary->window);
    json_set_count(row, "pairs", summary->job->lanes);
}

cJSON *summary_describe(const struct summary *summary, int64_t ns)
{
    const struct job *job = summary->job;
    const struct way way = main_way(summary);
    const double seconds = (double)ns / NS_PER_S;
    cJSON *row = cJSON_CreateObject();
    add_identity(row, summary, &way);
    json_set_count(row, "iterations", way.messages);
    json_set_real(row, "seconds", seconds);
    json_set_copy(row, "transports", summary->transports);
    placement_describe(row, summary->session, job_mode(job), summary->bounce);
    json_set_flag(row, "verified", true);
    add_checksum(row, &way);
    if (job->role == ROLE_PACK) {
        char tag[24];
        snprintf(tag, sizeof(tag), "0x%" PRIx64, job->tag);
        json_set_text(row, "tag", tag);
        json_set_count(row, "files", job->files);
        json_set_count(row, "resumed_bytes", summary->kept);
    }
    cJSON *cpu = json_set(row, "cpu_percent", cJSON_CreateArray());
    for (size_t side = 0; side < SIDE_COUNT; side++)
        cJSON_AddItemToArray(
            cpu,
            json_real(round(1000 * (double)summary->cpu_ns[side] / job->lanes / (double)ns) / 10));

    cJSON *figures = cJSON_CreateObject();
    json_set(figures, "latency_us",
             summary->latency_ns.count == 0 ? cJSON_CreateNull()
                                            : row_describe_latency(&summary->latency_ns, 1));
    add_rates(figures, &way, seconds);
    if (job->role == ROLE_STREAM || job->role == ROLE_ASK)
        add_directions(figures, summary, seconds);
    json_merge(row, figures);
    json_set_copy(row, "spread", NULL);
    cJSON_AddItemToArray(json_set(row, "repeats", cJSON_CreateArray()), figures);
    return row;
}
