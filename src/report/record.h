/*
 * Records: plain structs that one list of fields describes. The list gives the struct, its JSON in
 * both directions, its copy and its release, and for reports the schema and the manual too.
 *
 *     #define POINT_FIELDS(F)  F(TEXT, name, ALWAYS)  F(REAL, x, OPTIONAL)
 *     RECORD_DECLARE(point, POINT_FIELDS);    in a header
 *     RECORD_DEFINE(point, POINT_FIELDS);     in one source file
 *
 * A zeroed record has no values. A record owns all that it points to. Write a member with the
 * macros below, and read it directly: `point->x`, and `point->has.x` for whether it has a value.
 *
 * A record that was read from JSON is safe to use whatever the JSON held. A key that was missing,
 * null or of another type reads as NAN, 0, false, an empty list, or a record of such values. Such
 * a text reads as "" if it is ALWAYS there, and otherwise as NULL.
 */
#ifndef SRC_REPORT_RECORD_H
#define SRC_REPORT_RECORD_H

#include <stddef.h>

#include "src/base/json.h"

struct texts {
    char **each;
    size_t count;
};

struct reals {
    double *each;
    size_t count;
};

/* The kinds of field, and the type of the member for each. */
#define RECORD_MEMBER_TEXT char *
#define RECORD_MEMBER_FLAG bool
#define RECORD_MEMBER_COUNT uint64_t
#define RECORD_MEMBER_REAL double  /* a measured value, which JSON has with seven digits */
#define RECORD_MEMBER_EXACT double /* a value that is not rounded */
#define RECORD_MEMBER_TEXTS struct texts
#define RECORD_MEMBER_REALS struct reals /* not rounded; NAN is null */
#define RECORD_MEMBER_JSON cJSON *       /* for what has no fixed keys, such as settings */
#define RECORD_MEMBER_RECORD(name) struct name
#define RECORD_MEMBER_LIST(name) struct name##_list

enum record_kind {
    RECORD_TEXT,
    RECORD_FLAG,
    RECORD_COUNT,
    RECORD_REAL,
    RECORD_EXACT,
    RECORD_TEXTS,
    RECORD_REALS,
    RECORD_JSON,
    RECORD_RECORD,
    RECORD_LIST,
};

/* What the JSON has for a member without a value. */
enum record_presence {
    RECORD_ALWAYS,           /* the member as it is: 0, false, "" or an empty list */
    RECORD_NULLABLE,         /* null */
    RECORD_OPTIONAL,         /* no key */
    RECORD_OPTIONAL_NULLABLE /* null if it was set to null, and otherwise no key */
};

/* How a table for people shows a number. */
enum record_unit {
    UNIT_PLAIN,
    UNIT_SIZE,
    UNIT_MICROSECONDS,
    UNIT_RATE,
    UNIT_FREQUENCY,
    UNIT_PERCENT, /* of a fraction */
};

struct record_type;

struct record_field {
    const char *key;
    size_t offset;
    const struct record_type *(*type)(void); /* of a nested record, or of a list's items */
    enum record_kind kind;
    enum record_presence presence;

    /*
     * After the presence, a list of fields may give the help, and then the other members by name.
     * The help is for the schema; a field without one shares that of the field before it.
     * It marks a `literal` and a {command}.
     */
    const char *help;
    const char *part;  /* the kind of report or row that has the field, if only some do */
    const char *words; /* the values that a text may have, with spaces between them */
    const char *rule;  /* more keywords for the schema, as JSON with single quotes */

    /*
     * Its columns in the CSV of measurements and in that of verdicts. "4" is the fourth column,
     * whose title is the key. "5 TITLE PATH, 9 TITLE PATH" shows parts of a list or a record.
     * A new column goes at the end, since scripts pick columns by number.
     */
    const char *csv, *verdict_csv;

    /*
     * Its name in Prometheus, a space, and the help of that metric. A nested record gives a sample
     * for each of its fields that has a unit.
     */
    const char *metric;
    const char *title; /* in a table for people, if it is not the key */
    enum record_unit unit;
    unsigned required; /* the kinds of row that must have an optional field */
};

struct record_type {
    const char *name;
    const struct record_field *each;
    size_t count;
    size_t size;
    size_t has_offset, null_offset; /* of two arrays of bool, with an item for each field */
};

/* Returns a new object. */
cJSON *record_to_json(const struct record_type *type, const void *record);

/* Overwrites `record`. Returns the key of a value that had the wrong type, or NULL if none had. */
const char *record_from_json(const struct record_type *type, void *record, const cJSON *object);

/* Overwrites `copy`. */
void record_copy(const struct record_type *type, void *copy, const void *record);

/* Frees what the record owns, and zeroes it. */
void record_close(const struct record_type *type, void *record);

/* The same for a `struct NAME_list`, whose JSON is an array. */
cJSON *record_list_to_json(const struct record_type *type, const void *list);
const char *record_list_from_json(const struct record_type *type, void *list, const cJSON *array);
void record_list_copy(const struct record_type *type, void *copy, const void *list);
void record_list_close(const struct record_type *type, void *list);

/* A member of a record, or a part of one, for code that goes by the list of fields. */
struct record_value {
    const struct record_field *field;
    enum record_kind kind; /* of the member, which for an item of a list is not that of the field */
    const void *member;    /* NULL if it has no value */
};

struct record_value record_value_at(const struct record_type *type, const void *record,
                                    size_t field);

/* `path` is written as in C, such as "directions.each[0].from". The type must have it. */
struct record_value record_find(const struct record_type *type, const void *record,
                                const char *path);
struct record_value record_find_within(struct record_value value, const char *path);

/* The text of a path, which the compiler checks. */
#define RECORD_PATH(name, path) (&#path[0 * sizeof(((struct name *)0)->path)])

/* These return NAN if there is no number. For the first, a flag is 0 or 1, and a list its length.
 */
double record_number(struct record_value value);
#define RECORD_NUMBER(record, key) ((record)->has.key ? (double)(record)->key : __builtin_nan(""))

/* Appends a cleaned copy of `text`. The second does nothing if the list already has it. */
void texts_add(struct texts *texts, const char *text);
void texts_add_unique(struct texts *texts, const char *text);
bool texts_have(const struct texts *texts, const char *text);

/* Returns `text`. */
const char *texts_join(const struct texts *texts, const char *separator, char *text, size_t size);

cJSON *texts_to_json(const struct texts *texts);
struct texts texts_from_json(const cJSON *array);
void texts_close(struct texts *texts);

/* These take a text that may be NULL. */
bool text_is(const char *text, const char *wanted);
bool text_is_empty(const char *text);

/* Sets a text, a flag, a number or JSON. It copies texts and JSON. NULL and NAN set it to null. */
#define RECORD_SET(record, key, value) \
    _Generic((record)->key, \
        char *: record_set_text, \
        bool: record_set_flag, \
        uint64_t: record_set_count, \
        double: record_set_real, \
        cJSON *: record_set_json)(&(record)->key, &(record)->has.key, &(record)->is_null.key, value)

/* Sets a member that has no value to null. */
#define RECORD_SET_NULL(record, key) ((void)((record)->is_null.key = true))

/* Marks a nested record or a list as present, even if it stays empty, and points to it. */
#define RECORD_PUT(record, key) (record_mark(&(record)->has.key), &(record)->key)

/*
 * Appends a zeroed item to a list, and points to it. The earlier items may move. A list is any
 * struct that begins with `each` and `count`.
 */
#define LIST_ADD(list) \
    ((__typeof__((list)->each))record_list_add(list, LIST_ITEM_SIZE(__typeof__(*(list)))))
#define RECORD_ADD(record, key) LIST_ADD(RECORD_PUT(record, key))

/* Declares `item`, which points to each item of a list in turn. The second may change the items. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name that is declared. */
#define FOR_EACH(item, list)                                   \
    for (__typeof__(*(list)->each) const *item = (list)->each; \
         item != NULL && item < (list)->each + (list)->count; item++)
#define FOR_EACH_MUTABLE(item, list)                     \
    for (__typeof__(*(list)->each) *item = (list)->each; \
         item != NULL && item < (list)->each + (list)->count; item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Declares the struct, its list, and typed forms of the functions above. */
#define RECORD_DECLARE(name, FIELDS)                                         \
    /* NOLINTNEXTLINE(*.Padding): the members have the order of the keys. */ \
    struct name {                                                            \
        FIELDS(RECORD_MEMBER)                                                \
        struct {                                                             \
            FIELDS(RECORD_MARK)                                              \
        } has, is_null;                                                      \
    };                                                                       \
    const struct record_type *name##_type(void);                             \
    RECORD_FUNCTIONS(name, record, name##_type())                            \
    struct name##_list {                                                     \
        struct name *each;                                                   \
        size_t count;                                                        \
    };                                                                       \
    RECORD_FUNCTIONS(name##_list, record_list, name##_type())                \
    struct name

#define RECORD_DEFINE(name, FIELDS)                                               \
    const struct record_type *name##_type(void)                                   \
    {                                                                             \
        typedef struct name record;                                               \
        static const struct record_field fields[] = {FIELDS(RECORD_FIELD)};       \
        static const struct record_type type = {#name,                            \
                                                fields,                           \
                                                sizeof(fields) / sizeof(*fields), \
                                                sizeof(record),                   \
                                                offsetof(record, has),            \
                                                offsetof(record, is_null)};       \
        return &type;                                                             \
    }                                                                             \
    struct name

/* The rest serves the macros above. */

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type. */
#define LIST_ITEM_SIZE(type)                                                                 \
    sizeof(struct {                                                                          \
        _Static_assert(offsetof(type, each) == 0 && offsetof(type, count) == sizeof(void *), \
                       "a list must begin with each and count");                             \
        __typeof__(*((type *)0)->each) item;                                                 \
    })
/* NOLINTEND(bugprone-macro-parentheses) */

#define RECORD_MEMBER(kind, key, ...) RECORD_MEMBER_##kind key;
#define RECORD_MARK(kind, key, ...) bool key;
#define RECORD_FIELD(what, name, when, ...) \
    {.key = #name,                          \
     .offset = offsetof(record, name),      \
     .kind = RECORD_##what,                 \
     .presence = RECORD_##when,             \
     __VA_ARGS__},
#define RECORD_RECORD(name) RECORD_RECORD, .type = name##_type
#define RECORD_LIST(name) RECORD_LIST, .type = name##_type

#define RECORD_FUNCTIONS(name, generic, type)                                      \
    static inline cJSON *name##_to_json(const struct name *from)                   \
    {                                                                              \
        return generic##_to_json(type, from);                                      \
    }                                                                              \
    static inline const char *name##_from_json(struct name *to, const cJSON *from) \
    {                                                                              \
        return generic##_from_json(type, to, from);                                \
    }                                                                              \
    static inline void name##_copy(struct name *to, const struct name *from)       \
    {                                                                              \
        generic##_copy(type, to, from);                                            \
    }                                                                              \
    static inline void name##_close(struct name *closed)                           \
    {                                                                              \
        generic##_close(type, closed);                                             \
    }

void record_set_text(char **member, bool *has, bool *is_null, const char *value);
void record_set_flag(bool *member, bool *has, bool *is_null, bool value);
void record_set_count(uint64_t *member, bool *has, bool *is_null, uint64_t value);
void record_set_real(double *member, bool *has, bool *is_null, double value);
void record_set_json(cJSON **member, bool *has, bool *is_null, const cJSON *value);
void record_mark(bool *has);
void *record_list_add(void *list, size_t item_size);

#endif
