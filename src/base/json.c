#include "src/base/json.h"

#include <inttypes.h>
#include <math.h>
#include <obstack.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"

#define LARGEST_EXACT 9007199254740992.0

void json_init(void)
{
    cJSON_Hooks hooks = {.malloc_fn = xmalloc, .free_fn = free};
    cJSON_InitHooks(&hooks);
}

static struct obstack scratch;

/* glibc's macro aligns an address by adding it to a null pointer, which UBSan would report. */
__attribute__((no_sanitize("pointer-overflow"))) static void *take_scratch(size_t size)
{
    return obstack_alloc(&scratch, (int)size);
}

static void leave_scratch(void *memory)
{
    (void)memory;
}

cJSON *json_parse_scratch(const char *text, size_t length, const char **stop)
{
    obstack_specify_allocation(&scratch, 32 << 10, 0, xmalloc, free);
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = take_scratch, .free_fn = leave_scratch});
    cJSON *tree = cJSON_ParseWithLengthOpts(text, length, stop, false);
    json_init();
    return tree;
}

void json_drop_scratch(void)
{
    obstack_free(&scratch, NULL);
}

cJSON *json_get(const cJSON *object, const char *key)
{
    cJSON *member = cJSON_IsObject(object) ? object->child : NULL;
    /* Testing the first letter first saves time on a long history. */
    while (member != NULL && (member->string[0] != key[0] || strcmp(member->string, key) != 0))
        member = member->next;
    return member;
}

const char *json_as_text(const cJSON *item)
{
    return cJSON_IsString(item) ? item->valuestring : "";
}

uint64_t json_as_count(const cJSON *item)
{
    if (!cJSON_IsNumber(item) || !(item->valuedouble >= 0 && item->valuedouble <= LARGEST_EXACT))
        return 0;
    return (uint64_t)item->valuedouble;
}

const char *json_text(const cJSON *object, const char *key)
{
    return json_as_text(json_get(object, key));
}

bool json_is(const cJSON *object, const char *key, const char *text)
{
    return strcmp(json_text(object, key), text) == 0;
}

double json_number(const cJSON *object, const char *key)
{
    const cJSON *item = json_get(object, key);
    return cJSON_IsNumber(item) ? item->valuedouble : (double)NAN;
}

uint64_t json_count(const cJSON *object, const char *key)
{
    return json_as_count(json_get(object, key));
}

cJSON *json_set(cJSON *object, const char *key, cJSON *item)
{
    if (json_get(object, key) != NULL)
        cJSON_ReplaceItemInObjectCaseSensitive(object, key, item);
    else
        cJSON_AddItemToObject(object, key, item);
    return item;
}

void json_set_copy(cJSON *object, const char *key, const cJSON *item)
{
    json_set(object, key, item == NULL ? cJSON_CreateNull() : cJSON_Duplicate(item, true));
}

static cJSON *clean_string(const char *text)
{
    cJSON *item = cJSON_CreateString(text);
    text_clean(item->valuestring);
    return item;
}

void json_set_text(cJSON *object, const char *key, const char *text)
{
    json_set(object, key, text == NULL ? cJSON_CreateNull() : clean_string(text));
}

void json_set_count(cJSON *object, const char *key, uint64_t count)
{
    json_set(object, key, cJSON_CreateNumber((double)count));
}

void json_set_flag(cJSON *object, const char *key, bool flag)
{
    json_set(object, key, cJSON_CreateBool(flag));
}

double json_round(double value)
{
    char digits[32];
    snprintf(digits, sizeof(digits), "%.7g", value);
    return strtod(digits, NULL);
}

cJSON *json_real(double value)
{
    return isfinite(value) ? cJSON_CreateNumber(json_round(value)) : cJSON_CreateNull();
}

void json_set_real(cJSON *object, const char *key, double value)
{
    json_set(object, key, json_real(value));
}

void json_set_u64(cJSON *object, const char *key, uint64_t value)
{
    char hex[17];
    snprintf(hex, sizeof(hex), "%" PRIx64, value);
    json_set_text(object, key, hex);
}

uint64_t json_u64(const cJSON *object, const char *key)
{
    return strtoull(json_text(object, key), NULL, 16);
}

void json_set_name(cJSON *object, const char *key, const char *name)
{
    const size_t length = strlen(name);
    char *hex = xmalloc(2 * length + 1);
    text_to_hex(hex, name, length);
    json_set_text(object, key, hex);
    free(hex);
}

/* NOLINTNEXTLINE(misc-no-recursion): cJSON limits the depth of what it parses. */
void json_clean(cJSON *item)
{
    if (item->string != NULL)
        text_clean(item->string);
    if (cJSON_IsString(item))
        text_clean(item->valuestring);
    for (cJSON *child = item->child; child != NULL; child = child->next)
        json_clean(child);
}

void json_merge(cJSON *into, const cJSON *from)
{
    const cJSON *member = NULL;
    if (cJSON_IsObject(from))
        cJSON_ArrayForEach (member, from)
            json_set_copy(into, member->string, member);
}

cJSON *json_push_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_push_format(cJSON *array, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    cJSON_AddItemToArray(array, clean_string(text));
}

static bool has_text(const cJSON *array, const char *text)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach (item, array)
        if (strcmp(json_as_text(item), text) == 0)
            return true;
    return false;
}

void json_push_unique(cJSON *array, const char *text)
{
    cJSON *item = clean_string(text);
    if (has_text(array, item->valuestring))
        cJSON_Delete(item);
    else
        cJSON_AddItemToArray(array, item);
}
