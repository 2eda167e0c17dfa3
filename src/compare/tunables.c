#include "src/compare/tunables.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/compiler.h"
#include "lib/ucx/conf.h"
#include "src/base/file.h"
#include "src/base/lines.h"
#include "src/base/text.h"
#include "src/compare/measurements.h"
#include "src/host/settings.h"

#define THRESHOLD "UCX_RNDV_THRESH"
#define TWO_SIDED "tag,am,stream"
#define RENDEZVOUS "tag,am"

#define HEADING "# Written by 'ucxtool tune'."
#define LEFT_OUT "# Left out by 'ucxtool tune': "
#define OWN_SECTION "[ucxtool tune]"

enum {
    MAX_FILE_BYTES = 16 << 20
};

/* They are tried in this order, which has the largest gains first. */
static const struct usual_tunable {
    const char *transports, *modes; /* it matters if a row has one of each; NULL is any mode */
    const char *names, *values;
    unsigned from_ucx;
    bool is_segment;
} usual_tunables[] = {
    {"tcp", NULL, "UCX_TCP_TX_SEG_SIZE,UCX_TCP_RX_SEG_SIZE", "128K,512K,2M", 0, true},
    /* A message of 16 or 32 KiB fits in such a segment, together with its headers. */
    {"shm", TWO_SIDED, "UCX_MM_SEG_SIZE", "17K,33K", 0, true},
    {"cma", NULL, "UCX_CMA_SEG_SIZE", "4M", 0, false},
    {"rdma", TWO_SIDED, "UCX_IB_SEG_SIZE", "17K,33K", 0, true},
    {"tcp,rdma,shm", RENDEZVOUS, "UCX_RNDV_SCHEME", "put_zcopy,get_zcopy", 0, false},
    {"tcp,rdma,shm", RENDEZVOUS, THRESHOLD, "8K,33K,128K,512K,inf", 0, false},
    {"tcp,rdma,shm", NULL, "UCX_ZCOPY_THRESH", "4K,inf", 0, false},
    {"shm", TWO_SIDED, "UCX_MM_FIFO_SIZE", "256", 0, false},
    {"cma", "get", "UCX_PROTOS", "^get/zcopy", 22, false},
    {"rdma", RENDEZVOUS, "UCX_MAX_RNDV_RAILS", "1,4", 0, false},
    {"rdma", TWO_SIDED, "UCX_MAX_EAGER_RAILS", "2", 0, false},
    {"rdma", "put,get", "UCX_MAX_RMA_RAILS", "2,4", 16, false},
};

/* Returns the count of tunables if none has that name. */
static size_t index_of(const struct tunables *tunables, const char *name)
{
    size_t index = 0;
    while (index < tunables->count && !texts_have(&tunables->each[index].names, name))
        index++;
    return index;
}

static int add_value(struct tunables *tunables, const char *name, const char *value,
                     struct error *err)
{
    const size_t index = index_of(tunables, name);
    if (value[0] == '\0')
        return fail(err, ERROR_USAGE, "a value of %s is empty", name);
    if (index == MAX_TUNABLES || tunables->each[index].values.count == MAX_TUNABLE_VALUES)
        return fail(err, ERROR_USAGE, "the most is %d settings, with %d values each", MAX_TUNABLES,
                    MAX_TUNABLE_VALUES);
    if (index == tunables->count)
        texts_add(&tunables->each[tunables->count++].names, name);
    texts_add_unique(&tunables->each[index].values, value);
    return 0;
}

static int add_assignment(struct tunables *tunables, const char *assignment, struct error *err)
{
    cJSON *settings = cJSON_CreateObject();
    int result = settings_add(settings, assignment, err);
    if (result == 0)
        result = add_value(tunables, settings->child->string, json_as_text(settings->child), err);
    cJSON_Delete(settings);
    return result;
}

int tunables_add(struct tunables *tunables, const char *text, struct error *err)
{
    const char *at = strchr(text, '=');
    if (at == NULL)
        return fail(err, ERROR_USAGE, "'%s' is not NAME=VALUE,VALUE...", text);
    const size_t name_length = (size_t)(at - text) + 1;
    char *assignment = xstrdup(text);
    while (*at != '\0' && err->kind == ERROR_NONE) {
        char *end = assignment + name_length;
        for (at += 1 + strspn(at + 1, " "); *at != '\0' && *at != ','; at++) {
            at += at[0] == '\\' && at[1] == ',';
            *end++ = *at;
        }
        *end = '\0';
        add_assignment(tunables, text_trim(assignment), err);
    }
    free(assignment);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool matters(const struct usual_tunable *usual, const struct result_list *rows)
{
    FOR_EACH (row, rows)
        FOR_EACH (transport, &row->transports)
            if (text_list_matches(usual->transports, *transport, transport_matches) &&
                (usual->modes == NULL || text_list_has(usual->modes, or_empty(row->mode))))
                return true;
    return false;
}

static bool is_known(const struct usual_tunable *usual, const struct report_host_list *hosts)
{
    char oldest[16];
    snprintf(oldest, sizeof(oldest), "1.%u", usual->from_ucx);
    FOR_EACH (host, hosts)
        if (strverscmp(host->ucx, oldest) < 0)
            return false;
    return true;
}

static bool is_free(const struct usual_tunable *usual, const cJSON *given, struct report *report)
{
    const char *rest = usual->names;
    for (char name[64]; text_next_item(&rest, name, sizeof(name));) {
        if (json_get(given, name) == NULL && getenv(name) == NULL)
            continue;
        report_warn(report, "%s keeps the value that you gave it; to try others, use --try", name);
        return false;
    }
    return true;
}

static struct texts split(const char *list)
{
    struct texts items = {0};
    for (char item[64]; text_next_item(&list, item, sizeof(item));)
        texts_add(&items, item);
    return items;
}

void tunables_choose(struct tunables *tunables, const struct report_data *bench, const cJSON *given,
                     struct report *report)
{
    for (const struct usual_tunable *usual = usual_tunables;
         usual < usual_tunables + COUNT_OF(usual_tunables); usual++) {
        if (!matters(usual, &bench->results) || !is_known(usual, &bench->hosts) ||
            !is_free(usual, given, report))
            continue;
        struct tunable *tunable = &tunables->each[tunables->count++];
        *tunable = (struct tunable){split(usual->names), split(usual->values), usual->is_segment};
        /* A profile or a ucx.conf may have replaced a default that was better. */
        if (text_list_has(THRESHOLD ",UCX_RNDV_SCHEME,UCX_ZCOPY_THRESH", usual->names) &&
            json_get(measurement_settings(bench), usual->names) != NULL)
            texts_add(&tunable->values, "auto");
    }
}

cJSON *tunables_make_change(const struct tunables *tunables, size_t index, size_t number)
{
    const struct tunable *tunable = &tunables->each[index];
    const bool moves_threshold =
        tunable->is_segment && index_of(tunables, THRESHOLD) < tunables->count;
    const size_t for_each_value = moves_threshold ? 2 : 1;
    if (number / for_each_value >= tunable->values.count)
        return NULL;
    const char *value = tunable->values.each[number / for_each_value];
    cJSON *change = cJSON_CreateObject();
    FOR_EACH (name, &tunable->names)
        json_set_text(change, *name, value);
    if (number % for_each_value == 1)
        json_set_text(change, THRESHOLD, value);
    return change;
}

const cJSON *tunables_find_changed(const cJSON *settings, const cJSON *values)
{
    const cJSON *setting = settings->child;
    while (setting != NULL && json_is(values, setting->string, json_as_text(setting)))
        setting = setting->next;
    return setting;
}

void tunables_close(struct tunables *tunables)
{
    for (size_t i = 0; i < tunables->count; i++) {
        texts_close(&tunables->each[i].names);
        texts_close(&tunables->each[i].values);
    }
    tunables->count = 0;
}

static bool matches_pattern(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, 0) == 0;
}

/*
 * Whether a peer that has another value of this setting may crash, hang or fail to connect. The
 * segments of cma and knem only cut up one end's own copies.
 */
static bool must_agree(const char *name)
{
    return !text_list_matches("UCX_CMA_SEG_SIZE,UCX_KNEM_SEG_SIZE,UCX_SCOPY_SEG_SIZE", name,
                              matches_pattern) &&
           text_list_matches(
               "*_SEG_SIZE,*_FIFO_SIZE,*_FIFO_ELEM_SIZE,*_UNIFIED_MODE,*_PROTO_ENABLE,"
               "*_ADDRESS_VERSION,*_SA_DATA_VERSION,*_AF_PRIO,*_ERROR_HANDLING,"
               "*_TM_ENABLE,*_PATH_MTU,*_PKEY,*_GID_INDEX,*_ADDR_TYPE",
               name, matches_pattern);
}

struct division tunables_divide(const cJSON *settings, bool takes_all)
{
    const struct division division = {cJSON_CreateObject(), cJSON_CreateObject()};
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, settings) {
        const bool is_written = takes_all || !must_agree(setting->string);
        json_set_copy(is_written ? division.written : division.left_out, setting->string, setting);
    }
    return division;
}

void division_close(struct division division)
{
    cJSON_Delete(division.written);
    cJSON_Delete(division.left_out);
}

/* Adds the file's lines to the list, as they are. */
static int read_lines(const char *path, struct texts *list, struct error *err)
{
    struct lines lines;
    FILE *in = fopen(path, "re");
    if (in == NULL)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", path);
    const int result = lines_read(&lines, in, path, MAX_FILE_BYTES, err);
    for (const char *line = lines_next(&lines); line != NULL; line = lines_next(&lines))
        *LIST_ADD(list) = xstrdup(line);
    lines_close(&lines);
    fclose(in);
    if (result != 0)
        error_append(err, "; it was left as it is");
    return result;
}

static char first_letter(const char *line)
{
    return line[strspn(line, " \t\f\v")];
}

/*
 * Whether each line stands alone, so that lines can be added and removed. A section may be for some
 * machines only, and an indented line continues the one before it.
 */
static bool is_flat(const struct texts *lines)
{
    FOR_EACH (item, lines) {
        const char *line = *item;
        const bool continues =
            isspace((unsigned char)line[0]) && strchr("#;", first_letter(line)) == NULL;
        if (line[0] == '[' || continues)
            return false;
    }
    return true;
}

static void put_settings(FILE *out, struct division division)
{
    const cJSON *setting = NULL;
    bool are_shared = false;
    cJSON_ArrayForEach (setting, division.written)
        are_shared |= must_agree(setting->string);
    fprintf(out, "\n" HEADING "%s", are_shared ? " Give these settings to both ends." : "");
    cJSON_ArrayForEach (setting, division.written)
        fprintf(out, "\n%s=%s", setting->string, json_as_text(setting));
    cJSON_ArrayForEach (setting, division.left_out)
        fprintf(out, "\n" LEFT_OUT "%s=%s", setting->string, json_as_text(setting));
}

/*
 * Each line is put after a newline. The settings go at the top of a flat file. In any other they go
 * at the end, where they override the rest, in a section that has no condition.
 */
static void put_lines(FILE *out, const struct texts *lines, struct division division)
{
    const bool at_top = is_flat(lines);
    bool may_remove = at_top;
    if (at_top)
        put_settings(out, division);
    FOR_EACH (item, lines) {
        const char *line = *item;
        char name[128];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(line, "=:"), line);
        if (first_letter(line) == '[')
            may_remove = text_starts(line, OWN_SECTION);
        const bool is_replaced = text_starts(line, HEADING) || text_starts(line, LEFT_OUT) ||
                                 json_get(division.written, text_trim(name)) != NULL;
        if (!may_remove || !is_replaced)
            fprintf(out, "\n%s", line);
    }
    if (!may_remove)
        fputs("\n" OWN_SECTION, out);
    if (!at_top)
        put_settings(out, division);
}

static int keep_last_value(void *values, const char *section, const char *name, const char *value)
{
    (void)section;
    json_set_text(values, name, value);
    return 1;
}

static int check_text(const char *path, const char *text, const cJSON *settings, struct error *err)
{
    cJSON *values = cJSON_CreateObject();
    conf_parse(text, keep_last_value, values);
    const cJSON *changed = tunables_find_changed(settings, values);
    if (changed != NULL)
        error_set(err, ERROR_CHECK, "%s was left as it is, because UCX would read %s there as '%s'",
                  path, changed->string, json_text(values, changed->string));
    cJSON_Delete(values);
    return changed == NULL ? 0 : -1;
}

/* If UCX reads the file here, no file that it reads later and no variable may override it. */
static int check_in_force(const char *path, const cJSON *settings, struct error *err)
{
    const cJSON *setting = NULL;
    size_t from = SIZE_MAX;
    for (size_t i = 0; conf_path(i) != NULL; i++)
        from = file_is_same(path, conf_path(i)) ? i : from;
    if (from == SIZE_MAX)
        return 0;
    cJSON *values = cJSON_CreateObject();
    for (size_t i = from; conf_path(i) != NULL && err->kind == ERROR_NONE; i++) {
        conf_read(i, keep_last_value, values, err);
        if ((setting = tunables_find_changed(settings, values)) != NULL)
            error_set(err, ERROR_CHECK, "%s was written, but %s overrides its %s; remove that line",
                      path, conf_path(i), setting->string);
    }
    cJSON_Delete(values);
    cJSON_ArrayForEach (setting, settings) {
        const char *variable = getenv(setting->string);
        if (variable != NULL && strcmp(variable, json_as_text(setting)) != 0)
            error_set(err, ERROR_CHECK,
                      "%s was written, but the variable %s overrides it; unset that", path,
                      setting->string);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* A ucx.conf that others can change would be refused. */
static int replace(const char *path, const char *text, struct error *err)
{
    const mode_t mask = umask(S_IWGRP | S_IWOTH);
    umask(mask | S_IWGRP | S_IWOTH);
    const int result = file_replace(path, text, err);
    umask(mask);
    return result;
}

static int write_lines(const char *path, const struct texts *lines, struct division division,
                       struct error *err)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    put_lines(out, lines, division);
    int result = fclose(out) == 0
                     ? 0
                     : fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    if (result == 0)
        result = check_text(path, text + 1, division.written, err);
    if (result == 0)
        result = replace(path, text + 1, err);
    free(text);
    return result;
}

int tunables_write(const char *path, struct division division, struct error *err)
{
    const bool exists = file_would_replace(path);
    if (exists && division.written->child == NULL)
        return 0;
    struct texts lines = {0};
    int result = exists ? read_lines(path, &lines, err) : 0;
    if (result == 0)
        result = write_lines(path, &lines, division, err);
    texts_close(&lines);
    return result != 0 ? -1 : check_in_force(path, division.written, err);
}
