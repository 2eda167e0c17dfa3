/* Finds the JSON objects in a file's text, and checks their size and depth before cJSON parses. */
#include "src/report/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/name_index.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/report/benchmarks.h"
#include "src/report/report.h"

enum {
    PIECE_BYTES = 256 << 10,  /* a file is parsed in pieces of whole lines, to save memory */
    LEAST_RECORD_VALUES = 16, /* what a row or a host counts as, since even an empty one is large */
    MAX_TESTS_NAMED = 16,
};

struct scan {
    const char *text, *end; /* of the current piece */
    const char *source;
    bool is_last;           /* no text follows this piece */
    const char *unfinished; /* the start of an object that goes on in the next piece, or NULL */
    size_t lines, bytes;    /* before this piece */
    size_t values;          /* the number of JSON values seen so far */
    size_t reports;
    bool saw_text, saw_json;
};

static size_t line_number(const struct scan *scan, const char *at)
{
    const char *end = MIN(at, scan->end);
    size_t number = scan->lines + 1;
    for (const char *line = scan->text;
         line < end && (line = memchr(line, '\n', (size_t)(end - line))) != NULL; line++)
        number++;
    return number;
}

static const char *skip_space(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r' || *at == '\n'))
        at++;
    return at;
}

static bool has_text(const char *start, const char *end, const char *text)
{
    return memmem(start, (size_t)(end - start), text, strlen(text)) != NULL;
}

static int check_encoding(struct scan *scan, struct error *err)
{
    scan->saw_text |= skip_space(scan->text, scan->end) < scan->end;
    if (scan->is_last && !scan->saw_text)
        return fail(err, ERROR_USAGE, "%s is empty", scan->source);
    if (memchr(scan->text, 0, (size_t)(scan->end - scan->text)) != NULL)
        return fail(
            err, ERROR_USAGE,
            "%s is not UTF-8 text, since it has zero bytes; it may be UTF-16, compressed or "
            "damaged",
            scan->source);
    return 0;
}

static int fail_too_many(const struct scan *scan, struct error *err)
{
    return fail(err, ERROR_USAGE, "%s holds more than the limit of %d values", scan->source,
                ARCHIVE_MAX_VALUES);
}

/* Before the last piece this sets no error, and only stops the parsing. */
static int fail_truncated(struct scan *scan, const char *start, struct error *err)
{
    if (!scan->is_last) {
        scan->unfinished = start;
        return -1;
    }
    return fail(err, ERROR_USAGE, "%s is truncated: the JSON that starts in line %zu never ends",
                scan->source, line_number(scan, start));
}

/* Returns the quote that ends a string, the newline that breaks it off, or `end`. */
static const char *find_string_end(const char *at, const char *end)
{
    while (at < end && *at != '"' && *at != '\n')
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at;
}

/* Finds where the object at `start` ends, by its brackets alone. */
static int find_object_end(struct scan *scan, const char *start, const char **end,
                           struct error *err)
{
    size_t depth = 0;
    size_t values = scan->values;
    for (const char *at = start; at < scan->end; at++) {
        if (*at == '"') {
            if ((at = find_string_end(at + 1, scan->end)) == scan->end)
                break;
            if (*at == '\n')
                return fail(err, ERROR_USAGE,
                            "%s is truncated or damaged: a string in line %zu never ends",
                            scan->source, line_number(scan, at));
        } else if ((*at == '}' || *at == ']') && --depth == 0) {
            *end = at + 1;
            scan->values = values;
            return 0;
        } else if ((*at == '{' || *at == '[') && ++depth > ARCHIVE_MAX_DEPTH) {
            return fail(err, ERROR_USAGE, "%s is nested deeper than the limit of %d levels",
                        scan->source, ARCHIVE_MAX_DEPTH);
        } else if ((*at == ',' || *at == '{' || *at == '[') && ++values > ARCHIVE_MAX_VALUES) {
            return fail_too_many(scan, err);
        }
    }
    return fail_truncated(scan, start, err);
}

/* Fails if the skipped text looks like the remains of a damaged report. */
static int check_skipped_text(const struct scan *scan, const char *start, const char *end,
                              struct error *err)
{
    static const char *const keys[] = {"\"bandwidth_bytes_per_s\"", "\"ucx_config\""};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        const char *key = memmem(start, (size_t)(end - start), keys[i], strlen(keys[i]));
        if (key != NULL)
            return fail(
                err, ERROR_USAGE,
                "%s is truncated or damaged: line %zu is part of a report that has no start; if "
                "every line has a prefix, remove the prefix",
                scan->source, line_number(scan, key));
    }
    return 0;
}

static bool is_possible(bool has_figure, double figure)
{
    return !has_figure || !isnan(figure_or_nan(figure));
}

static bool has_possible_figures(const struct result *row, enum metric metric)
{
    const bool is_latency = metric == METRIC_LATENCY;
    bool possible =
        is_possible(is_latency ? row->latency_us.has.p50 : row->has.bandwidth_bytes_per_s,
                    result_figure(row, metric));
    FOR_EACH (repeat, &row->repeats)
        possible &=
            is_possible(is_latency ? repeat->latency_us.has.p50 : repeat->has.bandwidth_bytes_per_s,
                        result_repeat_figure(repeat, metric));
    return possible;
}

/* `mistyped` is a key of the row whose value has not the type that the table gives, or NULL. */
static int check_row(const struct result *row, size_t number, const char *mistyped,
                     struct error *err)
{
    const enum metric metric = result_metric(row);
    const char *figure = metric == METRIC_LATENCY ? "p50" : "bandwidth_bytes_per_s";
    if (row->id[0] == '\0')
        return fail(err, ERROR_USAGE, "has no id in row %zu", number);
    if (text_is(mistyped, figure) || !has_possible_figures(row, metric))
        return fail(err, ERROR_USAGE, "has a %s that is not a positive number in %.200s",
                    metric == METRIC_LATENCY ? "p50 latency" : "bandwidth", row->id);
    if (mistyped != NULL)
        return fail(err, ERROR_USAGE, "has a value of the wrong type for \"%s\" in %.200s",
                    mistyped, row->id);
    return 0;
}

static int read_rows(struct result_list *rows, const cJSON *array, struct error *err)
{
    struct name_index ids = {0};
    int result = 0;
    for (const cJSON *item = array->child; item != NULL && result == 0; item = item->next) {
        struct result *row = LIST_ADD(rows);
        const char *mistyped = result_from_json(row, item);
        result = check_row(row, rows->count, mistyped, err);
        if (result == 0 && name_index_get(&ids, row->id).number + 1 != rows->count)
            result = fail(err, ERROR_USAGE, "has two rows with the id %.200s", row->id);
    }
    name_index_close(&ids);
    return result;
}

static const char *find_lack(const cJSON *object)
{
    if (json_number(object, "schema") != REPORT_SCHEMA)
        return "a \"schema\" of 1";
    if (json_text(object, "command")[0] == '\0')
        return "a \"command\"";
    if (!cJSON_IsBool(json_get(object, "ok")))
        return "an \"ok\" of true or false";
    return cJSON_IsArray(json_get(object, "results")) ? NULL : "a list of \"results\"";
}

/* The caller adds the subject to an error such as "has no id". */
static int read_report(struct report_data *report, const cJSON *object, struct error *err)
{
    const double schema = json_number(object, "schema");
    if (schema > REPORT_SCHEMA)
        return fail(err, ERROR_USAGE,
                    "has schema %g, which is newer than the %d that this ucxtool reads; upgrade it",
                    schema, REPORT_SCHEMA);
    if (find_lack(object) != NULL)
        return fail(err, ERROR_USAGE, "is not a ucxtool report: it lacks %s", find_lack(object));
    /* The rows are read one by one, so that an error can name its row. */
    cJSON *results = json_get(object, "results");
    cJSON *first_row = results->child;
    results->child = NULL;
    report_data_from_json(report, object);
    results->child = first_row;
    return read_rows(&report->results, results, err);
}

/* Whether `object` does not look like a report at all. */
static bool is_foreign(const cJSON *object)
{
    const bool has_rows = json_get(object, "results") != NULL;
    const bool has_command = json_get(object, "command") != NULL;
    const bool has_schema = json_get(object, "schema") != NULL;
    return has_rows + has_command + has_schema < 2 &&
           !(json_number(object, "schema") > REPORT_SCHEMA);
}

static bool names_test(const char *test, const char *item)
{
    return strcasecmp(test, item) == 0;
}

/* `array` is the scratch JSON that the rows were read from. */
static void drop_other_tests(struct archive *archive, struct result_list *rows, cJSON *array)
{
    cJSON *next = array->child;
    size_t kept = 0;
    FOR_EACH_MUTABLE (row, rows) {
        cJSON *item = next;
        next = item->next;
        if (archive->seen_tests.count < MAX_TESTS_NAMED)
            texts_add_unique(&archive->seen_tests, row->test);
        if (text_list_matches(archive->tests, row->test, names_test)) {
            rows->each[kept++] = *row;
        } else {
            result_close(row);
            cJSON_DetachItemViaPointer(array, item);
        }
    }
    rows->count = kept;
}

/* `object` is the scratch JSON that begins at `start`. */
static int add_report(struct archive *archive, struct scan *scan, cJSON *object, const char *start,
                      struct error *err)
{
    struct saved_report saved = {.source = scan->source, .number = ++scan->reports};
    struct error invalid = {0};
    if ((is_foreign(object) ? benchmarks_read(&saved.data, object, &invalid)
                            : read_report(&saved.data, object, &invalid)) != 0) {
        saved_report_close(&saved);
        return fail(err, ERROR_USAGE, "%s: the JSON in line %zu %s", scan->source,
                    line_number(scan, start), invalid.message);
    }
    if (archive->choose_metrics != NULL &&
        archive->choose_metrics(archive->rules, &saved, err) != 0) {
        saved_report_close(&saved);
        return -1;
    }
    if (archive->tests != NULL)
        drop_other_tests(archive, &saved.data.results, json_get(object, "results"));
    if (archive->keeps != NULL && !archive->keeps(archive->context, &saved)) {
        saved_report_close(&saved);
        scan->values = scan->bytes = 0;
        return 0;
    }
    if (archive->keeps_json) {
        report_data_close(&saved.data);
        json_clean(object);
        saved.json = archive->count == 0 ? cJSON_Print(object) : cJSON_PrintUnformatted(object);
    }
    *LIST_ADD(archive) = saved;
    return 0;
}

static size_t count_records(const cJSON *report)
{
    return 1 + (size_t)cJSON_GetArraySize(json_get(report, "results")) +
           (size_t)cJSON_GetArraySize(benchmarks_list(report)) +
           (size_t)cJSON_GetArraySize(json_get(report, "hosts"));
}

/* JSON from other programs, such as a line of their log, is skipped. */
static int parse_object(struct archive *archive, struct scan *scan, const char **at,
                        struct error *err)
{
    const size_t values_before = scan->values;
    const char *start = *at;
    const char *stop = start;
    if (find_object_end(scan, start, at, err) != 0)
        return -1;
    cJSON *object = json_parse_scratch(start, (size_t)(*at - start), &stop);
    const bool is_report =
        !is_foreign(object) || (archive->choose_metrics != NULL && benchmarks_list(object) != NULL);
    int result = 0;
    scan->saw_json = true;
    if (is_report)
        scan->values =
            MAX(scan->values, values_before + LEAST_RECORD_VALUES * count_records(object));
    if (object == NULL)
        result = fail(err, ERROR_USAGE, "%s is damaged: line %zu is not valid JSON", scan->source,
                      line_number(scan, stop));
    else if (!is_report)
        result = check_skipped_text(scan, start, *at, err);
    else if (scan->values > ARCHIVE_MAX_VALUES)
        result = fail_too_many(scan, err);
    else
        result = add_report(archive, scan, object, start, err);
    json_drop_scratch();
    return result;
}

/*
 * Whether a bracket starts another benchmark's list, and not text or a list of reports. It is also
 * true if the piece ends too soon to tell.
 */
static bool starts_benchmarks(const struct scan *scan, const char *bracket)
{
    const char *first = skip_space(bracket + 1, scan->end);
    const char *end = scan->end;
    struct scan trial = *scan;
    struct error fault = {0};
    if (first == scan->end || *first != '{')
        return first == scan->end && !scan->is_last;
    find_object_end(&trial, first, &end, &fault);
    return trial.unfinished != NULL ||
           (!has_text(first, end, "\"schema\"") &&
            (has_text(first, end, "\"value\"") || has_text(first, end, "\"unit\"")));
}

/*
 * A brace followed by a quote starts an object in two cases: it is first or last in its line, or
 * the line contains a report's first key, as after a syslog prefix. Other braces are plain text.
 */
static int parse_line(struct archive *archive, struct scan *scan, const char **at,
                      struct error *err)
{
    const char *newline = memchr(*at, '\n', (size_t)(scan->end - *at));
    const char *end = newline == NULL ? scan->end : newline + 1;
    const char *first = skip_space(*at, end);
    const bool has_key = has_text(*at, end, "\"schema\"");
    while (*at < end) {
        const char *text = *at;
        const char *brace = memchr(*at, '{', (size_t)(end - *at));
        const char *next = brace == NULL ? NULL : skip_space(brace + 1, scan->end);
        const char *bracket = memrchr(*at, '[', (size_t)((brace == NULL ? end : brace) - *at));
        if (archive->choose_metrics != NULL && bracket != NULL &&
            starts_benchmarks(scan, bracket)) {
            *at = bracket;
            return parse_object(archive, scan, at, err);
        }
        if (next == scan->end)
            return fail_truncated(scan, brace, err);
        *at = brace == NULL ? end : brace + 1;
        if (check_skipped_text(scan, text, *at, err) != 0)
            return -1;
        if (brace == NULL || *next != '"' || (brace != first && next < end && !has_key))
            continue;
        *at = brace;
        if (parse_object(archive, scan, at, err) != 0)
            return -1;
    }
    return 0;
}

/* Parses a piece, and gives the number of its bytes that are done with. */
static int parse_piece(struct archive *archive, struct scan *scan, const char *text, size_t length,
                       size_t *used, struct error *err)
{
    scan->text = text + (scan->saw_text ? 0 : text_bom_length(text, length));
    scan->end = text + length;
    scan->unfinished = NULL;
    if (check_encoding(scan, err) != 0)
        return -1;
    for (const char *at = scan->text; at < scan->end && scan->unfinished == NULL;)
        if (parse_line(archive, scan, &at, err) != 0 && scan->unfinished == NULL)
            return -1;
    *used = scan->unfinished == NULL ? length : (size_t)(scan->unfinished - text);
    scan->lines = line_number(scan, text + *used) - 1;
    scan->bytes += *used;
    return 0;
}

static int parse_last_piece(struct archive *archive, struct scan *scan, const char *text,
                            size_t length, struct error *err)
{
    size_t used = 0;
    scan->is_last = true;
    if (parse_piece(archive, scan, text, length, &used, err) != 0)
        return -1;
    if (scan->reports == 0)
        return fail(
            err, ERROR_USAGE, "%s is not a ucxtool report: %s%s", scan->source,
            scan->saw_json ? "its JSON has no \"schema\" with \"results\""
                           : "it has no JSON object; save one with --json or --report",
            archive->choose_metrics == NULL
                ? ""
                : "; nor is it a list such as [{\"name\": \"x\", \"unit\": \"ms\", \"value\": 1}]");
    if (scan->reports == 1 && archive->count > 0 &&
        archive->each[archive->count - 1].source == scan->source)
        archive->each[archive->count - 1].number = 0;
    return 0;
}

int archive_parse(struct archive *archive, const char *text, size_t length, const char *source,
                  struct error *err)
{
    return parse_last_piece(archive, &(struct scan){.source = source}, text, length, err);
}

static int fail_too_large(const char *source, struct error *err)
{
    return fail(err, ERROR_USAGE, "%s is larger than the limit of %d MiB", source,
                ARCHIVE_MAX_BYTES >> 20);
}

/* Parses only once the buffer is full. If no whole object fits in it, the buffer doubles. */
static int parse_whole_lines(struct archive *archive, struct scan *scan, struct read_buffer *buffer,
                             struct error *err)
{
    const char *newline = NULL;
    size_t used = 0;
    if (buffer->length < MAX(buffer->room, PIECE_BYTES) ||
        (newline = memrchr(buffer->text, '\n', buffer->length)) == NULL)
        return 0;
    if (parse_piece(archive, scan, buffer->text, (size_t)(newline + 1 - buffer->text), &used,
                    err) != 0)
        return -1;
    buffer->length -= used;
    memmove(buffer->text, buffer->text + used, buffer->length);
    return scan->bytes > ARCHIVE_MAX_BYTES ? fail_too_large(scan->source, err) : 0;
}

int archive_read_some(struct read_buffer *buffer, int fd, const char *source, struct error *err)
{
    if (buffer->length == buffer->room) {
        const size_t room = MIN(MAX(2 * buffer->room, 65536), (size_t)ARCHIVE_MAX_BYTES + 1);
        char *text = realloc(buffer->text, room);
        if (text == NULL)
            return fail(err, ERROR_SYSTEM, "out of memory while reading %s", source);
        buffer->text = text;
        buffer->room = room;
    }
    const ssize_t count = read(fd, buffer->text + buffer->length, buffer->room - buffer->length);
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        return fail(err, ERROR_USAGE, "cannot read %s: %m", source);
    buffer->length += (size_t)MAX(count, 0);
    return buffer->length > ARCHIVE_MAX_BYTES ? fail_too_large(source, err) : count > 0;
}

/* A run that fails leaves the last good report as it was, and writes its own beside that. */
static int check_not_stale(const char *path, int fd, struct error *err)
{
    char *failed_path = xasprintf("%s.failed", path);
    struct stat own;
    struct stat failed;
    int result = 0;
    if (fstat(fd, &own) == 0 && S_ISREG(own.st_mode) && stat(failed_path, &failed) == 0 &&
        (failed.st_mtim.tv_sec != own.st_mtim.tv_sec
             ? failed.st_mtim.tv_sec > own.st_mtim.tv_sec
             : failed.st_mtim.tv_nsec >= own.st_mtim.tv_nsec))
        result = fail(err, ERROR_USAGE,
                      "%s is out of date, since a later run failed and wrote %s; read that, or "
                      "remove it to use the older report",
                      path, failed_path);
    free(failed_path);
    return result;
}

static int read_file(struct archive *archive, const char *path, struct error *err)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    const char *source = is_stdin ? "stdin" : path;
    struct pollfd file = {is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC), POLLIN, 0};
    if (file.fd < 0)
        return signals_check(err) != 0 ? -1 : fail(err, ERROR_USAGE, "cannot read %s: %m", path);
    struct read_buffer buffer = {0};
    struct scan scan = {.source = source};
    int result = is_stdin || check_not_stale(path, file.fd, err) == 0 ? 1 : -1;
    while (result > 0)
        result = parse_whole_lines(archive, &scan, &buffer, err) != 0 ||
                         signals_poll(&file, 1, NEVER, err) < 0
                     ? -1
                     : archive_read_some(&buffer, file.fd, source, err);
    if (result == 0)
        result = parse_last_piece(archive, &scan, buffer.text, buffer.length, err);
    free(buffer.text);
    if (!is_stdin)
        close(file.fd);
    return result;
}

int archive_read(struct archive *archive, char *const *paths, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (read_file(archive, paths[i], err) != 0)
            return -1;
    return 0;
}

int archive_check_tests(const struct archive *archive, struct error *err)
{
    const char *list = archive->tests;
    char names[1024];
    texts_join(&archive->seen_tests, ", ", names, sizeof(names));
    for (char item[128]; text_next_item(&list, item, sizeof(item));)
        if (item[0] == '\0' || !text_list_matches(names, item, names_test))
            return fail(err, ERROR_USAGE, "--test: no row has the test '%s'; there %s%s", item,
                        names[0] == '\0' ? "are no rows" : "are rows of ", names);
    return 0;
}

struct phrase archive_label(const struct archive *archive, size_t index)
{
    const struct saved_report *saved = &archive->each[index];
    struct phrase label = {""};
    if (archive->count == 1)
        return label;
    if (archive->each[archive->count - 1].number != archive->count) {
        const size_t length = strlen(saved->source);
        const size_t most = 200;
        phrase_add(&label, "%s%s%s", length > most ? "..." : "",
                   saved->source + (length > most ? length - most : 0),
                   saved->number > 0 ? ", " : "");
    }
    if (saved->number > 0)
        phrase_add(&label, "report %zu", saved->number);
    return label;
}

bool archive_is_comparison(const struct saved_report *saved)
{
    return text_is(saved->data.command, "compare") || text_is(saved->data.command, "tune");
}

void saved_report_close(struct saved_report *saved)
{
    free(saved->json);
    report_data_close(&saved->data);
}

void archive_truncate(struct archive *archive, size_t count)
{
    while (archive->count > count)
        saved_report_close(&archive->each[--archive->count]);
}

void archive_close(struct archive *archive)
{
    archive_truncate(archive, 0);
    free(archive->each);
    texts_close(&archive->seen_tests);
    *archive = (struct archive){0};
}
