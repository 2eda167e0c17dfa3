/* Helpers for cJSON. Getters accept a missing or mistyped member, and setters clean strings. */
#ifndef SRC_BASE_JSON_H
#define SRC_BASE_JSON_H

#include <stdbool.h>
#include <stdint.h>

#include <cJSON.h>

#include "src/base/alloc.h"

/* Makes cJSON end the process when memory runs out, so that building a document cannot fail. */
void json_init(void);

/*
 * Parses a tree that is needed only briefly, and saves an allocation for each of its values. Call
 * json_drop_scratch() in place of cJSON_Delete(), even after a failure. No other thread may use
 * cJSON during the call.
 */
cJSON *json_parse_scratch(const char *text, size_t length, const char **stop);
void json_drop_scratch(void);

cJSON *json_get(const cJSON *object, const char *key);

/* These return "", NAN or 0 for a member that is missing or of another type. */
const char *json_text(const cJSON *object, const char *key);
double json_number(const cJSON *object, const char *key);
uint64_t json_count(const cJSON *object, const char *key);

bool json_is(const cJSON *object, const char *key, const char *text);

/* These do the same for an item instead of a member. */
const char *json_as_text(const cJSON *item);
uint64_t json_as_count(const cJSON *item);

/* Setters replace a member of the same name. json_set() then owns `item`, and returns it. */
cJSON *json_set(cJSON *object, const char *key, cJSON *item);
void json_set_copy(cJSON *object, const char *key, const cJSON *item); /* NULL gives null */
void json_set_text(cJSON *object, const char *key, const char *text);  /* NULL gives null */
void json_set_count(cJSON *object, const char *key, uint64_t count);   /* up to 2^53 */
void json_set_flag(cJSON *object, const char *key, bool flag);
void json_set_real(cJSON *object, const char *key, double value);

/* These round a measured value to seven digits. As an item, one that is not finite is null. */
double json_round(double value);
cJSON *json_real(double value);

/* For the 64-bit values that a JSON number cannot hold. */
void json_set_u64(cJSON *object, const char *key, uint64_t value);
uint64_t json_u64(const cJSON *object, const char *key);

/* For bytes that need not be text, such as file names. */
void json_set_name(cJSON *object, const char *key, const char *name);

/* Cleans all keys and strings within `item`, as text_clean() does. */
void json_clean(cJSON *item);

/* Copies every member of `from`. */
void json_merge(cJSON *into, const cJSON *from);

/* Appends an empty object, and returns it. */
cJSON *json_push_object(cJSON *array);

/* Appends a cleaned string of up to 2,047 bytes. */
void json_push_format(cJSON *array, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Appends the string unless the array already contains it. */
void json_push_unique(cJSON *array, const char *text);

#endif
