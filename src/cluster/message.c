#include "src/cluster/message.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/version.h"

#define LARGEST_COUNT 9007199254740992.0

enum kind {
    KIND_END,
    KIND_FLAG,
    KIND_COUNT,
    KIND_U64,
    KIND_REAL,
    KIND_TEXT,
    KIND_NAME,
    KIND_OBJECT,
    KIND_ARRAY,
    KIND_PART,
};

struct field {
    enum kind kind;
    const char *name; /* NULL for a part whose members are at the message's own level */
    size_t offset;
    uint64_t limit;     /* or 0 */
    size_t flag_offset; /* of has_MEMBER, or 0 */
    enum msg_type part;
    bool is_required;
};

struct schema {
    const char *name;
    enum msg_type reply;
    const struct field *fields;
};

#define FIELD(kind, member) KIND_##kind, #member, offsetof(self, member)
#define REQUIRED(kind, member, ...) {FIELD(kind, member), __VA_ARGS__ + 0, .is_required = true},
#define OPTIONAL(kind, member, ...) {FIELD(kind, member), __VA_ARGS__ + 0},
#define FLAGGED(kind, member, ...) \
    {FIELD(kind, member), __VA_ARGS__ + 0, offsetof(self, has_##member)},
#define NESTED(type, stem, member) {FIELD(PART, member), 0, offsetof(self, has_##member), type},
#define INLINE(type, stem) {KIND_PART, NULL, offsetof(self, stem), .part = (type)},
#define DEFINE_SCHEMA(type, stem, reply, ...)                                      \
    static struct schema schema_of_##stem(void)                                    \
    {                                                                              \
        typedef struct msg_##stem self __attribute__((unused));                    \
        static const struct field fields[] = {__VA_ARGS__{KIND_END}};              \
        return (struct schema){(reply) == MSG_PART ? NULL : #stem, reply, fields}; \
    }
#define LIST_SCHEMA(type, stem, ...) [type] = schema_of_##stem,

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"
MESSAGES(DEFINE_SCHEMA, REQUIRED, OPTIONAL, FLAGGED, NESTED, INLINE)
#pragma GCC diagnostic pop

static struct schema schema_of(enum msg_type type)
{
    static struct schema (*const schemas[])(void) = {MSG_EACH(LIST_SCHEMA)};
    return schemas[type]();
}

enum msg_type msg_reply_type(enum msg_type type)
{
    return schema_of(type).reply;
}

bool msg_is(const cJSON *frame, enum msg_type type)
{
    const char *name = schema_of(type).name;
    return name == NULL || json_is(frame, "type", name);
}

static void encode_value(cJSON *object, const struct field *field, const void *value)
{
    const bool is_pointer = field->kind >= KIND_TEXT;
    if (is_pointer && *(const void *const *)value == NULL)
        return;
    if (field->kind == KIND_FLAG)
        json_set_flag(object, field->name, *(const bool *)value);
    else if (field->kind == KIND_COUNT)
        json_set_count(object, field->name, *(const uint64_t *)value);
    else if (field->kind == KIND_U64)
        json_set_u64(object, field->name, *(const uint64_t *)value);
    else if (field->kind == KIND_REAL)
        json_set_real(object, field->name, *(const double *)value);
    else if (field->kind == KIND_TEXT)
        json_set_text(object, field->name, *(const char *const *)value);
    else if (field->kind == KIND_NAME)
        json_set_name(object, field->name, *(const char *const *)value);
    else
        json_set_copy(object, field->name, *(const cJSON *const *)value);
}

/* NOLINTNEXTLINE(misc-no-recursion): the list of messages fixes how deep parts are nested. */
static void encode_fields(cJSON *object, enum msg_type type, const char *body)
{
    for (const struct field *field = schema_of(type).fields; field->kind != KIND_END; field++) {
        assert(field->name == NULL || json_get(object, field->name) == NULL);
        if (field->flag_offset != 0 && !*(const bool *)(body + field->flag_offset))
            continue;
        if (field->kind != KIND_PART)
            encode_value(object, field, body + field->offset);
        else
            encode_fields(field->name == NULL ? object
                                              : json_set(object, field->name, cJSON_CreateObject()),
                          field->part, body + field->offset);
    }
}

cJSON *msg_encode(const struct message *message)
{
    cJSON *frame = cJSON_CreateObject();
    if (schema_of(message->type).name != NULL)
        json_set_text(frame, "type", schema_of(message->type).name);
    encode_fields(frame, message->type, (const char *)&message->version);
    return frame;
}

static bool decode_u64(const cJSON *object, const char *key, uint64_t *value)
{
    const char *text = json_text(object, key);
    const char *digits = text_starts(text, "0x") ? text + 2 : text;
    const size_t length = strlen(digits);
    *value = json_u64(object, key);
    return length > 0 && length <= 2 * sizeof(*value) &&
           strspn(digits, "0123456789abcdef") == length;
}

static bool decode_name(char *text)
{
    const size_t length = strlen(text) / 2;
    if (!text_from_hex(text, length, text))
        return false;
    text[length] = '\0';
    return strlen(text) == length;
}

/* Returns whether the member is of the field's kind. */
static bool decode_value(const cJSON *object, cJSON *item, const struct field *field, void *value)
{
    const double number = cJSON_GetNumberValue(item);
    switch (field->kind) {
    case KIND_FLAG:
        *(bool *)value = cJSON_IsTrue(item);
        return cJSON_IsBool(item);
    case KIND_COUNT:
        *(uint64_t *)value = json_as_count(item);
        return number >= 0 && number <= LARGEST_COUNT && number == floor(number);
    case KIND_U64:
        return decode_u64(object, field->name, value);
    case KIND_REAL:
        *(double *)value = number;
        return isfinite(number);
    case KIND_TEXT:
    case KIND_NAME:
        *(const char **)value = cJSON_GetStringValue(item);
        return cJSON_IsString(item) &&
               (field->kind == KIND_TEXT || decode_name(cJSON_GetStringValue(item)));
    default:
        *(const cJSON **)value = item;
        return field->kind == KIND_ARRAY ? cJSON_IsArray(item) : cJSON_IsObject(item);
    }
}

static int refuse_member(const char *frame_type, const struct field *field, const char *problem,
                         struct error *err)
{
    return fail(err, ERROR_REFUSED, "the member '%s' of the '%.40s' message %s", field->name,
                frame_type, problem);
}

/* NOLINTNEXTLINE(misc-no-recursion): the list of messages fixes how deep parts are nested. */
static int decode_fields(const cJSON *object, enum msg_type type, char *body,
                         const char *frame_type, struct error *err)
{
    for (const struct field *field = schema_of(type).fields; field->kind != KIND_END; field++) {
        cJSON *item = field->name == NULL ? NULL : json_get(object, field->name);
        void *value = body + field->offset;
        if (field->name != NULL && (item == NULL || cJSON_IsNull(item))) {
            if (field->is_required)
                return refuse_member(frame_type, field, "is missing", err);
            continue;
        }
        if (field->flag_offset != 0)
            *(bool *)(body + field->flag_offset) = true;
        if (field->kind == KIND_PART ? item != NULL && !cJSON_IsObject(item)
                                     : !decode_value(object, item, field, value))
            return refuse_member(frame_type, field, "has the wrong type", err);
        if (field->kind == KIND_PART &&
            decode_fields(item == NULL ? object : item, field->part, value, frame_type, err) != 0)
            return -1;
        if (field->limit != 0 && *(const uint64_t *)value > field->limit)
            return fail(err, ERROR_REFUSED,
                        "the member '%s' of the '%.40s' message is over the limit of %" PRIu64,
                        field->name, frame_type, field->limit);
    }
    return 0;
}

int msg_decode_part(struct message *message, enum msg_type type, cJSON *object, struct error *err)
{
    memset(message, 0, sizeof(*message));
    message->type = type;
    message->frame = object;
    return decode_fields(object, type, (char *)&message->version, json_text(object, "type"), err);
}

int msg_decode(struct message *message, enum msg_type type, cJSON *frame, struct error *err)
{
    return msg_is(frame, type) ? msg_decode_part(message, type, frame, err)
                               : msg_unexpected(frame, err);
}

int msg_dispatch(const struct msg_handler *table, unsigned state, void *role, cJSON *frame,
                 struct error *err)
{
    struct message message;
    for (; table->type != MSG_NONE; table++)
        if ((table->states & state) != 0 && msg_is(frame, table->type))
            return msg_decode_part(&message, table->type, frame, err) != 0
                       ? -1
                       : table->handle(role, &message, err);
    return msg_unexpected(frame, err);
}

int msg_unexpected(const cJSON *frame, struct error *err)
{
    if (msg_is(frame, MSG_ERROR))
        return msg_fail_as_peer(frame, err);
    return fail(err, ERROR_PEER,
                THE_PEER " sent an unexpected '%.40s' message, which is out of turn or unknown to "
                         "ucxtool " UCXTOOL_VERSION,
                json_text(frame, "type"));
}

/* A mention is one number: twice its offset, plus its side. */
cJSON *msg_error_frame(const struct error *error)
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

cJSON *msg_with_error(cJSON *frame, const struct error *error)
{
    if (error->kind != ERROR_NONE)
        json_set(frame, "error", msg_error_frame(error));
    return frame;
}

static struct error read_error(const struct msg_error *part)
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

int msg_fail_as_sender(const cJSON *frame, struct error *err)
{
    struct msg_error part = {0};
    if (decode_fields(frame, MSG_ERROR, (char *)&part, "error", err) != 0)
        return -1;
    const struct error sent = read_error(&part);
    return error_copy(err, &sent);
}

int msg_fail_as_peer(const cJSON *frame, struct error *err)
{
    struct msg_error part = {0};
    if (err->kind != ERROR_NONE ||
        decode_fields(frame, MSG_ERROR, (char *)&part, "error", err) != 0)
        return -1;
    const struct error sent = read_error(&part);
    const enum error_kind kind = sent.kind == ERROR_INTERRUPTED ? ERROR_PEER : sent.kind;
    error_set_on(err, part.is_yours && kind != ERROR_PEER ? SIDE_LOCAL : SIDE_PEER, kind,
                 THE_PEER " reports: ");
    error_append_from(err, &sent, NULL);
    return -1;
}

cJSON *msg_pack_histogram(const struct histogram *histogram)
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

void msg_read_histogram(struct histogram *histogram, const cJSON *packed)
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

int64_t msg_path_timeout(const struct msg_path *path)
{
    const uint64_t longest_ms = UINT64_C(1) << 36;
    return (int64_t)MAX(1, MIN(path->timeout_ms, longest_ms)) * NS_PER_MS;
}
