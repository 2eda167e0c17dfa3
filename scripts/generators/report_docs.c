/*
 * usage: report_docs schema
 *        report_docs keys TYPE [PART]
 *
 * Prints the JSON Schema of a report, or one list of ucxtool-report(5), from the table of fields.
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

/* Adds the types that it refers to to `definitions`. */
static void describe_type(cJSON *schema, const struct record_type *type, cJSON *definitions)
{
    json_set_text(schema, "type", "object");
    cJSON *required = json_set(schema, "required", cJSON_CreateArray());
    cJSON *properties = json_set(schema, "properties", cJSON_CreateObject());
    FOR_EACH (field, type) {
        if (is_required(field))
            json_push_unique(required, field->key);
        json_set(properties, field->key, describe_field(field));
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

/* Returns the word as a line of mdoc, or "" if it is plain text. */
static struct phrase macro_for(const char *word, int length)
{
    const char *section = memchr(word, '(', (size_t)length);
    if (word[0] == '`')
        return phrase_of(".Li %.*s", length - 2, word + 1);
    if (word[0] == '{' || word[0] == '[')
        return phrase_of(".%s %.*s", word[0] == '{' ? "Cm" : "Sx", length - 2, word + 1);
    if (word[0] == '-')
        return phrase_of(".Fl %.*s", length - 1, word + 1);
    if (word[0] == '/' || text_starts(word, "UCX_"))
        return phrase_of(".%s %.*s", word[0] == '/' ? "Pa" : "Ev", length, word);
    if (section != NULL && section > word)
        return phrase_of(".Xr %.*s %c", (int)(section - word), word, section[1]);
    return (struct phrase){""};
}

/* Prints the marks that record.h describes as mdoc, and each sentence on a new line. */
static void print_help(const char *text)
{
    bool is_in_line = false;
    for (const char *word = text; *word != '\0'; word += strspn(word, " ")) {
        const char *end = strchrnul(word[0] == '`' ? strchr(word + 1, '`') : word, ' ');
        const bool has_stop = strchr(".,:;", end[-1]) != NULL;
        const struct phrase macro = macro_for(word, (int)(end - word) - has_stop);
        if (macro.text[0] != '\0')
            printf("%s%s%s%.*s\n", is_in_line ? "\n" : "", macro.text, has_stop ? " " : "",
                   has_stop, end - 1);
        else
            printf("%s%.*s%s", is_in_line ? " " : "", (int)(end - word), word,
                   end[-1] == '.' ? "\n" : "");
        is_in_line = macro.text[0] == '\0' && end[-1] != '.';
        word = end;
    }
    assert(!is_in_line);
}

/* Prints a sentence such as "It is a, b or c", unless there are no words, and closes them. */
static void print_series(const char *start, struct texts *words, const char *conjunction)
{
    if (words->count == 0)
        return;
    printf("%s\n.Li ", start);
    for (size_t i = 0; i < words->count; i++) {
        printf("%s", words->each[i]);
        if (i + 2 == words->count)
            printf("\n%s\n.Li ", conjunction);
        else
            fputs(i + 1 == words->count ? " .\n" : " , ", stdout);
    }
    texts_close(words);
}

/* Names the keys of a type that has no list of its own, and those of the records in it. */
static void print_nested_keys(const struct record_type *type, const char *start)
{
    struct texts always = {0};
    struct texts sometimes = {0};
    FOR_EACH (field, type)
        texts_add(is_required(field) ? &always : &sometimes, field->key);
    print_series(start, &always, "and");
    print_series("It may also have", &sometimes, "and");
    FOR_EACH (field, type) {
        if (field->kind != RECORD_RECORD)
            continue;
        printf("Its\n.Li %s\n", field->key);
        print_nested_keys(field->type(), "has");
    }
}

static void print_description(const struct record_field *field)
{
    print_help(field->help);
    if (field->words != NULL) {
        struct texts words = words_of(field);
        print_series("It is", &words, "or");
    }
    const bool names_keys = strstr(field->help, " keys ") != NULL;
    if (field->type != NULL && field->type()->each->help == NULL && !names_keys)
        print_nested_keys(field->type(), field->kind == RECORD_LIST ? "Each has" : "It has");
}

static void print_keys(const struct record_type *type, const char *part)
{
    const struct record_field *described = NULL;
    FOR_EACH (field, type) {
        if (!text_is(or_empty(field->part), part))
            continue;
        if (field->help == NULL) {
            assert(described != NULL);
            printf(" , %s", field->key);
            continue;
        }
        if (described != NULL) {
            putchar('\n');
            print_description(described);
        }
        printf(".It Li %s", field->key);
        described = field;
    }
    assert(described != NULL);
    putchar('\n');
    print_description(described);
}

static const struct record_type *find_type(const struct record_type *type, const char *name)
{
    const struct record_type *found = text_is(type->name, name) ? type : NULL;
    FOR_EACH (field, type)
        if (found == NULL && field->type != NULL)
            found = find_type(field->type(), name);
    return found;
}

/* NOLINTEND(misc-no-recursion) */

int main(int argc, char **argv)
{
    json_init();
    if (argc == 2 && text_is(argv[1], "schema")) {
        print_schema();
        return 0;
    }
    const bool wants_keys = (argc == 3 || argc == 4) && text_is(argv[1], "keys");
    const struct record_type *type = wants_keys ? find_type(report_data_type(), argv[2]) : NULL;
    if (type == NULL) {
        fputs("usage: report_docs schema | report_docs keys TYPE [PART]\n", stderr);
        return 2;
    }
    print_keys(type, argc == 4 ? argv[3] : "");
    return 0;
}
