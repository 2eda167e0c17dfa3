#include "src/report/record.h"

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/base/text.h"

/* The layout that all lists have. */
struct __attribute__((may_alias)) any_list {
    char *each;
    size_t count;
};

/* Records nest only as deep as their types do, whatever the input. */
/* NOLINTBEGIN(misc-no-recursion) */

bool text_is(const char *text, const char *wanted)
{
    return text != NULL && strcmp(text, wanted) == 0;
}

bool text_is_empty(const char *text)
{
    return text == NULL || text[0] == '\0';
}

static char *clean_copy(const char *text)
{
    char *copy = xstrdup(text);
    text_clean(copy);
    return copy;
}

void *record_list_add(void *list, size_t item_size)
{
    struct any_list *any = list;
    any->each = array_grow(any->each, any->count, item_size);
    return memset(any->each + any->count++ * item_size, 0, item_size);
}

void texts_add(struct texts *texts, const char *text)
{
    *LIST_ADD(texts) = clean_copy(text);
}

bool texts_have(const struct texts *texts, const char *text)
{
    for (size_t i = 0; i < texts->count; i++)
        if (strcmp(texts->each[i], text) == 0)
            return true;
    return false;
}

void texts_add_unique(struct texts *texts, const char *text)
{
    char *copy = clean_copy(text);
    if (texts_have(texts, copy))
        free(copy);
    else
        *LIST_ADD(texts) = copy;
}

const char *texts_join(const struct texts *texts, const char *separator, char *text, size_t size)
{
    text[0] = '\0';
    for (size_t i = 0; i < texts->count; i++)
        text_append(text, size, "%s%s", i == 0 ? "" : separator, texts->each[i]);
    /* The text may have been truncated in the middle of a UTF-8 character. */
    text_clean(text);
    return text;
}

void texts_close(struct texts *texts)
{
    for (size_t i = 0; i < texts->count; i++)
        free(texts->each[i]);
    free(texts->each);
    *texts = (struct texts){0};
}

void record_mark(bool *has)
{
    *has = true;
}

static void mark(bool *has, bool *is_null, bool has_value)
{
    *has = has_value;
    *is_null = !has_value;
}

void record_set_text(char **member, bool *has, bool *is_null, const char *value)
{
    char *copy = value == NULL ? NULL : clean_copy(value);
    free(*member);
    *member = copy;
    mark(has, is_null, copy != NULL);
}

void record_set_flag(bool *member, bool *has, bool *is_null, bool value)
{
    *member = value;
    mark(has, is_null, true);
}

void record_set_count(uint64_t *member, bool *has, bool *is_null, uint64_t value)
{
    *member = value;
    mark(has, is_null, true);
}

void record_set_real(double *member, bool *has, bool *is_null, double value)
{
    *member = value;
    mark(has, is_null, isfinite(value));
}

void record_set_json(cJSON **member, bool *has, bool *is_null, const cJSON *value)
{
    cJSON *copy = cJSON_IsNull(value) ? NULL : cJSON_Duplicate(value, true);
    cJSON_Delete(*member);
    *member = copy;
    mark(has, is_null, copy != NULL);
}

static cJSON *exact_to_json(double value)
{
    return isfinite(value) ? cJSON_CreateNumber(value) : cJSON_CreateNull();
}

struct texts texts_from_json(const cJSON *array)
{
    struct texts texts = {0};
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array)
        texts_add(&texts, json_as_text(item));
    return texts;
}

cJSON *texts_to_json(const struct texts *texts)
{
    cJSON *array = cJSON_CreateArray();
    FOR_EACH (text, texts)
        cJSON_AddItemToArray(array, cJSON_CreateString(*text));
    return array;
}

static cJSON *reals_to_json(const struct reals *reals)
{
    cJSON *array = cJSON_CreateArray();
    FOR_EACH (value, reals)
        cJSON_AddItemToArray(array, exact_to_json(*value));
    return array;
}

static cJSON *member_to_json(const struct record_field *field, const void *member)
{
    switch (field->kind) {
    case RECORD_TEXT:
        return cJSON_CreateString(or_empty(*(char *const *)member));
    case RECORD_FLAG:
        return cJSON_CreateBool(*(const bool *)member);
    case RECORD_COUNT:
        return cJSON_CreateNumber((double)*(const uint64_t *)member);
    case RECORD_REAL:
        return json_real(*(const double *)member);
    case RECORD_EXACT:
        return exact_to_json(*(const double *)member);
    case RECORD_TEXTS:
        return texts_to_json(member);
    case RECORD_REALS:
        return reals_to_json(member);
    case RECORD_JSON:
        return *(cJSON *const *)member == NULL ? cJSON_CreateObject()
                                               : cJSON_Duplicate(*(cJSON *const *)member, true);
    case RECORD_RECORD:
        return record_to_json(field->type(), member);
    case RECORD_LIST:
        break;
    }
    return record_list_to_json(field->type(), member);
}

/* Finds the mistake of writing a member directly, which would leave it out of the JSON. */
static bool is_blank(const struct record_field *field, const void *member)
{
    switch (field->kind) {
    case RECORD_TEXT:
    case RECORD_JSON:
        return *(void *const *)member == NULL;
    case RECORD_FLAG:
        return !*(const bool *)member;
    case RECORD_COUNT:
        return *(const uint64_t *)member == 0;
    case RECORD_REAL:
    case RECORD_EXACT:
        return !isnormal(*(const double *)member);
    case RECORD_RECORD:
        return true;
    case RECORD_TEXTS:
    case RECORD_REALS:
    case RECORD_LIST:
        break;
    }
    return ((const struct any_list *)member)->count == 0;
}

cJSON *record_to_json(const struct record_type *type, const void *record)
{
    const bool *has = (const bool *)record + type->has_offset;
    const bool *is_null = (const bool *)record + type->null_offset;
    cJSON *object = cJSON_CreateObject();
    for (size_t i = 0; i < type->count; i++) {
        const struct record_field *field = &type->each[i];
        const void *member = (const char *)record + field->offset;
        if (has[i] || field->presence == RECORD_ALWAYS) {
            cJSON_AddItemToObject(object, field->key, member_to_json(field, member));
            continue;
        }
        assert(is_blank(field, member));
        if (field->presence == RECORD_NULLABLE ||
            (field->presence == RECORD_OPTIONAL_NULLABLE && is_null[i]))
            cJSON_AddNullToObject(object, field->key);
    }
    return object;
}

cJSON *record_list_to_json(const struct record_type *type, const void *list)
{
    const struct any_list *any = list;
    cJSON *array = cJSON_CreateArray();
    for (size_t i = 0; i < any->count; i++)
        cJSON_AddItemToArray(array, record_to_json(type, any->each + i * type->size));
    return array;
}

static bool fits(const struct record_field *field, const cJSON *item)
{
    switch (field->kind) {
    case RECORD_TEXT:
        return cJSON_IsString(item);
    case RECORD_FLAG:
        return cJSON_IsBool(item);
    case RECORD_COUNT:
        return cJSON_IsNumber(item) && (item->valuedouble == 0 || json_as_count(item) > 0);
    case RECORD_REAL:
    case RECORD_EXACT:
        return cJSON_IsNumber(item);
    case RECORD_JSON:
        return !cJSON_IsNull(item);
    case RECORD_RECORD:
        return cJSON_IsObject(item);
    case RECORD_TEXTS:
    case RECORD_REALS:
    case RECORD_LIST:
        break;
    }
    return cJSON_IsArray(item);
}

/* `item` fits the field. Returns what record_from_json() does. */
static const char *member_from_json(const struct record_field *field, void *member,
                                    const cJSON *item)
{
    const cJSON *element = NULL;
    switch (field->kind) {
    case RECORD_TEXT:
        *(char **)member = clean_copy(item->valuestring);
        break;
    case RECORD_FLAG:
        *(bool *)member = cJSON_IsTrue(item);
        break;
    case RECORD_COUNT:
        *(uint64_t *)member = json_as_count(item);
        break;
    case RECORD_REAL:
    case RECORD_EXACT:
        *(double *)member = item->valuedouble;
        break;
    case RECORD_TEXTS:
        *(struct texts *)member = texts_from_json(item);
        break;
    case RECORD_REALS:
        cJSON_ArrayForEach (element, item)
            *LIST_ADD((struct reals *)member) = cJSON_GetNumberValue(element);
        break;
    case RECORD_JSON:
        *(cJSON **)member = cJSON_Duplicate(item, true);
        json_clean(*(cJSON **)member);
        break;
    case RECORD_RECORD:
        return record_from_json(field->type(), member, item);
    case RECORD_LIST:
        return record_list_from_json(field->type(), member, item);
    }
    return NULL;
}

/* Gives a zeroed member what a missing key reads as. */
static void read_missing(const struct record_field *field, void *member)
{
    if (field->kind == RECORD_REAL || field->kind == RECORD_EXACT)
        *(double *)member = (double)NAN;
    else if (field->kind == RECORD_TEXT && field->presence == RECORD_ALWAYS)
        *(char **)member = xstrdup("");
    else if (field->kind == RECORD_RECORD)
        record_from_json(field->type(), member, NULL);
}

/* Keys mostly come in the order of the fields, so the search begins after the last one found. */
static size_t find_field(const struct record_type *type, const char *key, size_t first)
{
    for (size_t step = 0; step < type->count; step++) {
        const size_t i = first + step - (first + step < type->count ? 0 : type->count);
        if (type->each[i].key[0] == key[0] && strcmp(type->each[i].key, key) == 0)
            return i;
    }
    return type->count;
}

const char *record_from_json(const struct record_type *type, void *record, const cJSON *object)
{
    bool *has = (bool *)record + type->has_offset;
    bool *is_null = (bool *)record + type->null_offset;
    const char *wrong = NULL;
    size_t next = 0;
    memset(record, 0, type->size);
    const cJSON *members = cJSON_IsObject(object) ? object : NULL;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, members) {
        const size_t i = find_field(type, item->string, next);
        if (i == type->count || has[i] || is_null[i])
            continue;
        const struct record_field *field = &type->each[i];
        const char *fault = NULL;
        mark(&has[i], &is_null[i], fits(field, item));
        if (has[i])
            fault = member_from_json(field, (char *)record + field->offset, item);
        else if (!cJSON_IsNull(item))
            fault = field->key;
        wrong = wrong != NULL ? wrong : fault;
        next = i + 1;
    }
    for (size_t i = 0; i < type->count; i++)
        if (!has[i])
            read_missing(&type->each[i], (char *)record + type->each[i].offset);
    return wrong;
}

const char *record_list_from_json(const struct record_type *type, void *list, const cJSON *array)
{
    const char *wrong = NULL;
    *(struct any_list *)list = (struct any_list){0};
    const cJSON *items = cJSON_IsArray(array) ? array : NULL;
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, items) {
        const char *fault = record_from_json(type, record_list_add(list, type->size), item);
        if (!cJSON_IsObject(item))
            fault = or_empty(array->string);
        wrong = wrong != NULL ? wrong : fault;
    }
    return wrong;
}

struct record_value record_value_at(const struct record_type *type, const void *record,
                                    size_t field)
{
    assert(field < type->count);
    struct record_value value = {&type->each[field], type->each[field].kind, NULL};
    if (record != NULL && ((const bool *)record + type->has_offset)[field])
        value.member = (const char *)record + value.field->offset;
    return value;
}

struct record_value record_find(const struct record_type *type, const void *record,
                                const char *path)
{
    const size_t length = strcspn(path, ".");
    char key[64];
    snprintf(key, sizeof(key), "%.*s", (int)length, path);
    const size_t field = find_field(type, key, 0);
    return record_find_within(record_value_at(type, record, field),
                              path + length + (path[length] == '.'));
}

struct record_value record_find_within(struct record_value value, const char *path)
{
    if (path[0] == '\0')
        return value;
    if (value.kind == RECORD_RECORD)
        return record_find(value.field->type(), value.member, path);

    assert(text_starts(path, "each[") && (value.kind == RECORD_LIST || value.kind == RECORD_REALS));
    char *rest = NULL;
    const size_t index = strtoul(path + strlen("each["), &rest, 10);
    const struct any_list *list = value.member;
    const size_t size = value.kind == RECORD_LIST ? value.field->type()->size : sizeof(double);
    value.member = list != NULL && index < list->count ? list->each + index * size : NULL;
    value.kind = value.kind == RECORD_LIST ? RECORD_RECORD : RECORD_EXACT;
    return record_find_within(value, rest + strspn(rest, "]."));
}

double record_number(struct record_value value)
{
    if (value.member == NULL)
        return (double)NAN;
    if (value.kind == RECORD_FLAG)
        return *(const bool *)value.member;
    if (value.kind == RECORD_COUNT)
        return (double)*(const uint64_t *)value.member;
    if (value.kind == RECORD_REAL || value.kind == RECORD_EXACT)
        return *(const double *)value.member;
    if (value.kind == RECORD_TEXTS || value.kind == RECORD_REALS || value.kind == RECORD_LIST)
        return (double)((const struct any_list *)value.member)->count;
    return (double)NAN;
}

/* `copy` has the bytes of `member`, and gets its own copy of what they point to. */
static void copy_member(const struct record_field *field, void *copy, const void *member)
{
    if (field->kind == RECORD_TEXT && *(char **)copy != NULL) {
        *(char **)copy = xstrdup(*(char **)copy);
    } else if (field->kind == RECORD_JSON) {
        *(cJSON **)copy = cJSON_Duplicate(*(cJSON **)copy, true);
    } else if (field->kind == RECORD_TEXTS) {
        *(struct texts *)copy = (struct texts){0};
        FOR_EACH (text, (const struct texts *)member)
            texts_add(copy, *text);
    } else if (field->kind == RECORD_REALS) {
        *(struct reals *)copy = (struct reals){0};
        FOR_EACH (value, (const struct reals *)member)
            *LIST_ADD((struct reals *)copy) = *value;
    } else if (field->kind == RECORD_RECORD) {
        record_copy(field->type(), copy, member);
    } else if (field->kind == RECORD_LIST) {
        record_list_copy(field->type(), copy, member);
    }
}

void record_copy(const struct record_type *type, void *copy, const void *record)
{
    memcpy(copy, record, type->size);
    for (size_t i = 0; i < type->count; i++) {
        const struct record_field *field = &type->each[i];
        copy_member(field, (char *)copy + field->offset, (const char *)record + field->offset);
    }
}

void record_list_copy(const struct record_type *type, void *copy, const void *list)
{
    const struct any_list *any = list;
    *(struct any_list *)copy = (struct any_list){0};
    for (size_t i = 0; i < any->count; i++)
        record_copy(type, record_list_add(copy, type->size), any->each + i * type->size);
}

static void close_member(const struct record_field *field, void *member)
{
    if (field->kind == RECORD_TEXT)
        free(*(char **)member);
    else if (field->kind == RECORD_JSON)
        cJSON_Delete(*(cJSON **)member);
    else if (field->kind == RECORD_TEXTS)
        texts_close(member);
    else if (field->kind == RECORD_REALS)
        free(((struct reals *)member)->each);
    else if (field->kind == RECORD_RECORD)
        record_close(field->type(), member);
    else if (field->kind == RECORD_LIST)
        record_list_close(field->type(), member);
}

void record_close(const struct record_type *type, void *record)
{
    for (size_t i = 0; i < type->count; i++)
        close_member(&type->each[i], (char *)record + type->each[i].offset);
    memset(record, 0, type->size);
}

void record_list_close(const struct record_type *type, void *list)
{
    struct any_list *any = list;
    for (size_t i = 0; i < any->count; i++)
        record_close(type, any->each + i * type->size);
    free(any->each);
    *any = (struct any_list){0};
}

/* NOLINTEND(misc-no-recursion) */
