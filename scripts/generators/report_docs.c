/*
 * usage: report_docs schema
 *
 * Prints the JSON Schema of a report from the table of fields.
 */
#include <assert.h>
#include <stdio.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/report_fields.h"

/* Types nest only a few levels deep. */
/* NOLINTBEGIN(misc-no-recursion) */

static const char head[] = "'$schema': 'https://json-schema.org/draft/2020-12/schema',"
                           "'title': 'ucxtool report, schema 1',"
                           "'description': 'See ucxtool-report(5). Later releases may add keys.'";

#define IF(key, rule) "'if': {'properties': {'" key "': {" rule "}}}"
#define ROWS(name) "{'properties': {'results': {'items': {'$ref': '#/$defs/" name "'}}}}"
#define FIGURES "'latency_us': {'type': 'object'}, 'bandwidth_bytes_per_s': {'type': 'number'}"
#define COUNTS "'size_bytes': {'minimum': 1}, 'iterations': {'minimum': 1}"

/* clang-format off */

/* The rules that tie several fields together. */
static const char report_rules[] =
    "'allOf': ["
    "  {" IF("ok", "'const': true") ","
    "   'then': {'properties': {'error': {'type': 'null'}}},"
    "   'else': {'properties': {'error': {'type': 'object'}}}},"
    "  {" IF("command", "'enum': ['compare', 'tune']") ", 'then': " ROWS("verdict_row") ","
    "   'else': {" IF("command", "'const': 'coll'") ","
    "            'then': " ROWS("coll_or_mix_row") ", 'else': " ROWS("pair_row") "}},"
    "  {" IF("command", "'const': 'mesh'") ", 'then': " ROWS("mesh_row") "}]";

static const struct {
    const char *name;
    unsigned kind;
    const char *rules;
} row_kinds[] = {
    {"pair_row", ROW_PAIR,
     "'properties': {'repeats': {'items': {'required': ['messages_per_s']}}},"
     "'allOf': ["
     "  {" IF("test", "'const': 'transfer'") ", 'then': {'required': ['checksum']},"
     "   'else': {'properties': {" COUNTS ", 'directions': {'items': {'properties': {"
     "       'bandwidth_bytes_per_s': {'type': 'number'}, 'messages_per_s': {'type': 'number'}}}}}}},"
     "  {" IF("test", "'const': 'lat'") ","
     "   'then': {'properties': {'latency_us': {'type': 'object'}}}},"
     "  {" IF("test", "'enum': ['bw', 'bibw']") ", 'then': {'properties': {"
     "       'latency_us': {'type': 'null'}, 'bandwidth_bytes_per_s': {'type': 'number'}}}},"
     "  {" IF("test", "'const': 'bibw'") ", 'then': {'required': ['directions']}}]"},
    {"coll_row", ROW_COLL,
     "'$ref': '#/$defs/result_repeat',"
     "'properties': {'test': {'const': 'coll'}, " COUNTS ", " FIGURES ", 'repeats': {'items': {"
     "    'required': ['algbw_bytes_per_s', 'busbw_bytes_per_s'], 'properties': {" FIGURES "}}}}"},
    {"coll_or_mix_row", 0,
     IF("test", "'const': 'mix'") ", 'then': {'required': ['op', 'ranks', 'size_bytes', 'calls']},"
     "'else': {'$ref': '#/$defs/coll_row'}"},
    {"mesh_row", ROW_MESH, ""},
    {"verdict_row", ROW_VERDICT, ""},
};

/* clang-format on */

/* Adds keywords that are written as JSON with single quotes. Those for "items" are added to it. */
static void add_rules(cJSON *schema, const char *rules)
{
    char *text = xasprintf("{%s}", or_empty(rules));
    for (char *quote = text; (quote = strchr(quote, '\'')) != NULL;)
        *quote = '"';
    cJSON *parsed = cJSON_Parse(text);
    assert(parsed != NULL);
    for (const cJSON *rule = parsed->child; rule != NULL; rule = rule->next) {
        if (text_is(rule->string, "items") && json_get(schema, "items") != NULL)
            json_merge(json_get(schema, "items"), rule);
        else
            json_set_copy(schema, rule->string, rule);
    }
    cJSON_Delete(parsed);
    free(text);
}

static bool is_nullable(const struct record_field *field)
{
    return field->presence == RECORD_NULLABLE || field->presence == RECORD_OPTIONAL_NULLABLE;
}

static bool is_required(const struct record_field *field)
{
    return field->presence == RECORD_ALWAYS || field->presence == RECORD_NULLABLE;
}

/* The values that the field may have, and "null" if it may be that. */
static struct texts words_of(const struct record_field *field)
{
    struct texts words = {0};
    for (const char *at = field->words; *at != '\0'; at += strspn(at, " ")) {
        const int length = (int)strcspn(at, " ");
        texts_add(&words, phrase_of("%.*s", length, at).text);
        at += length;
    }
    if (is_nullable(field))
        texts_add(&words, "null");
    return words;
}

static void add_enum(cJSON *schema, const struct record_field *field)
{
    struct texts words = words_of(field);
    cJSON *values = json_set(schema, "enum", cJSON_CreateArray());
    FOR_EACH (word, &words)
        cJSON_AddItemToArray(values, text_is(*word, "null") ? cJSON_CreateNull()
                                                            : cJSON_CreateString(*word));
    texts_close(&words);
}

static void add_type(cJSON *schema, const struct record_field *field)
{
    static const char *const names[] = {
        [RECORD_TEXT] = "string", [RECORD_FLAG] = "boolean", [RECORD_COUNT] = "integer",
        [RECORD_REAL] = "number", [RECORD_EXACT] = "number", [RECORD_TEXTS] = "array",
        [RECORD_REALS] = "array", [RECORD_JSON] = "object",  [RECORD_LIST] = "array",
    };
    const char *const types[] = {names[field->kind], "null"};
    json_set(schema, "type",
             is_nullable(field) ? cJSON_CreateStringArray(types, 2) : cJSON_CreateString(types[0]));
    if (field->kind == RECORD_COUNT)
        add_rules(schema, RULE_FROM(0));
    else if (field->kind == RECORD_TEXTS)
        add_rules(schema, "'items': {'type': 'string'}");
    else if (field->kind == RECORD_REALS)
        add_rules(schema, "'items': {'type': ['number', 'null']}");
    else if (field->kind == RECORD_LIST)
        add_rules(schema, phrase_of("'items': {'$ref': '#/$defs/%s'}", field->type()->name).text);
}

static cJSON *describe_field(const struct record_field *field)
{
    cJSON *schema = cJSON_CreateObject();
    if (field->words != NULL) {
        add_enum(schema, field);
    } else if (field->kind == RECORD_RECORD) {
        const struct phrase link = phrase_of("'$ref': '#/$defs/%s'", field->type()->name);
        const struct phrase or_null = phrase_of("'anyOf': [{'type': 'null'}, {%s}]", link.text);
        add_rules(schema, is_nullable(field) ? or_null.text : link.text);
    } else {
        add_type(schema, field);
    }
    add_rules(schema, field->rule);
    return schema;
}

/* Adds the help of `described`, which is the field itself or the last one before it with a help. */
static void add_description(cJSON *schema, const struct record_field *field,
                            const struct record_field *described)
{
    const bool is_general = field->part == NULL || text_is(field->part, "some");
    char *text = field != described ? xasprintf("See `%s`.", described->key)
                 : is_general       ? xstrdup(field->help)
                                    : xasprintf("(%s) %s", field->part, field->help);
    for (char *brace = text; (brace = strpbrk(brace, "{}")) != NULL;)
        *brace = '`';
    json_set_text(schema, "description", text);
    free(text);
}

/* Adds the types that it refers to to `definitions`. */
static void describe_type(cJSON *schema, const struct record_type *type, cJSON *definitions)
{
    json_set_text(schema, "type", "object");
    cJSON *required = json_set(schema, "required", cJSON_CreateArray());
    cJSON *properties = json_set(schema, "properties", cJSON_CreateObject());
    const struct record_field *described = NULL;
    FOR_EACH (field, type) {
        if (is_required(field))
            json_push_unique(required, field->key);
        cJSON *property = json_set(properties, field->key, describe_field(field));
        if (field->help != NULL)
            described = field;
        if (described != NULL)
            add_description(property, field, described);
        if (field->type != NULL && json_get(definitions, field->type()->name) == NULL)
            describe_type(json_set(definitions, field->type()->name, cJSON_CreateObject()),
                          field->type(), definitions);
    }
}

static void print_schema(void)
{
    cJSON *schema = cJSON_CreateObject();
    cJSON *definitions = cJSON_CreateObject();
    add_rules(schema, head);
    describe_type(schema, report_data_type(), definitions);
    add_rules(schema, report_rules);
    for (size_t i = 0; i < sizeof(row_kinds) / sizeof(*row_kinds); i++) {
        cJSON *row = json_set(definitions, row_kinds[i].name, cJSON_CreateObject());
        cJSON *required = json_set(row, "required", cJSON_CreateArray());
        FOR_EACH (field, result_type())
            if ((field->required & row_kinds[i].kind) != 0)
                json_push_unique(required, field->key);
        add_rules(row, row_kinds[i].rules);
    }
    json_set(schema, "$defs", definitions);
    char *text = cJSON_Print(schema);
    puts(text);
    free(text);
    cJSON_Delete(schema);
}

/* NOLINTEND(misc-no-recursion) */

int main(int argc, char **argv)
{
    if (argc != 2 || !text_is(argv[1], "schema")) {
        fputs("usage: report_docs schema\n", stderr);
        return 2;
    }
    json_init();
    print_schema();
    return 0;
}
