#include "src/cluster/parts.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/compiler.h"

/* A mention is one number: twice its offset, plus its side. */
cJSON *parts_error_frame(const struct error *error)
{
    cJSON *mentions = cJSON_CreateArray();
    for (size_t i = 0; i < error->mention_count; i++)
        cJSON_AddItemToArray(mentions, cJSON_CreateNumber(SIDE_COUNT * error->mentions[i].offset +
                                                          error->mentions[i].side));
    cJSON *frame = MSG_ENCODE(MSG_ERROR, .error = {.kind = error_kind_name(error->kind),
                                                   .message = error->message,
                                                   .is_yours = error->side == SIDE_PEER,
                                                   .cause = error_cause_name(error->cause),
                                                   .mentions = mentions,
                                                   .tells_state = error->tells_state,
                                                   .has_hint = error->has_hint});
    cJSON_Delete(mentions);
    return frame;
}

cJSON *parts_with_error(cJSON *frame, const struct error *error)
{
    if (error->kind != ERROR_NONE)
        json_set(frame, "error", parts_error_frame(error));
    return frame;
}

struct error parts_read_error(const struct msg_error *part)
{
    struct error error = {.kind = error_kind_named(part->kind),
                          .cause = error_cause_named(or_empty(part->cause)),
                          .side = part->is_yours ? SIDE_PEER : SIDE_LOCAL,
                          .tells_state = part->tells_state,
                          .has_hint = part->has_hint};
    const cJSON *item = NULL;
    size_t earliest = 0;
    snprintf(error.message, sizeof(error.message), "%s", part->message);
    cJSON_ArrayForEach (item, part->mentions) {
        const uint64_t offset = json_as_count(item) / SIDE_COUNT;
        const enum side side = (enum side)(json_as_count(item) % SIDE_COUNT);
        if (error.mention_count == ERROR_MAX_MENTIONS || offset < earliest ||
            offset + strlen(side_name(side)) > strlen(error.message))
            break;
        error.mentions[error.mention_count++] = (struct error_mention){(uint16_t)offset, side};
        earliest = offset + strlen(side_name(side));
    }
    return error;
}

int parts_fail_as_peer(const struct msg_error *part, struct error *err)
{
    const struct error sent = parts_read_error(part);
    const enum error_kind kind = sent.kind == ERROR_INTERRUPTED ? ERROR_PEER : sent.kind;
    if (err->kind != ERROR_NONE)
        return -1;
    error_set_on(err, part->is_yours && kind != ERROR_PEER ? SIDE_LOCAL : SIDE_PEER, kind,
                 THE_PEER " reports: ");
    error_append_from(err, &sent, NULL);
    return -1;
}

cJSON *parts_pack_histogram(const struct histogram *histogram)
{
    const double totals[] = {(double)histogram->count, (double)histogram->sum,
                             (double)histogram->min, (double)histogram->max};
    cJSON *packed = cJSON_CreateDoubleArray(totals, (int)COUNT_OF(totals));
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++) {
        if (histogram->buckets[i] == 0)
            continue;
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)i));
        cJSON_AddItemToArray(packed, cJSON_CreateNumber((double)histogram->buckets[i]));
    }
    return packed;
}

void parts_read_histogram(struct histogram *histogram, const cJSON *packed)
{
    uint64_t *const totals[] = {&histogram->count, &histogram->sum, &histogram->min,
                                &histogram->max};
    const cJSON *item = packed == NULL ? NULL : packed->child;
    histogram_reset(histogram);
    for (size_t i = 0; i < COUNT_OF(totals) && item != NULL; i++, item = item->next)
        *totals[i] = json_as_count(item);
    for (; item != NULL && item->next != NULL; item = item->next->next)
        histogram->buckets[json_as_count(item) % HISTOGRAM_BUCKETS] = json_as_count(item->next);
}

uint64_t parts_milliseconds(int64_t ns)
{
    return (uint64_t)((ns + NS_PER_MS - 1) / NS_PER_MS);
}

int64_t parts_timeout(const struct msg_path *path)
{
    const uint64_t longest_ms = UINT64_C(1) << 36;
    return (int64_t)MAX(1, MIN(path->timeout_ms, longest_ms)) * NS_PER_MS;
}
