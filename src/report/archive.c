/* Finds the JSON objects in a file's text, and checks their size and depth before cJSON parses. */
#include "src/report/archive.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/compiler.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/report/validate.h"

/* A file is parsed in pieces of whole lines, so that it need not fit in memory. */
enum {
    PIECE_BYTES = 256 << 10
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

static int check_encoding(struct scan *scan, struct error *err)
{
    const size_t length = (size_t)(scan->end - scan->text);
    const unsigned char *byte = (const unsigned char *)scan->text;
    scan->saw_text |= skip_space(scan->text, scan->end) < scan->end;
    if (scan->is_last && !scan->saw_text)
        return fail(err, ERROR_USAGE, "%s is empty", scan->source);
    if (memchr(byte, 0, length) == NULL)
        return 0;
    if (length >= 4 && byte[0] == 0x1f && byte[1] == 0x8b)
        return fail(err, ERROR_USAGE, "%s is compressed; unpack it with gunzip", scan->source);
    if (length >= 4 && ((byte[0] >= 0xfe && byte[0] + byte[1] == 0xfe + 0xff) ||
                        ((byte[0] == 0) != (byte[1] == 0) && (byte[0] == 0) == (byte[2] == 0) &&
                         (byte[1] == 0) == (byte[3] == 0))))
        return fail(err, ERROR_USAGE,
                    "%s is in UTF-16, and a report must be in UTF-8; convert it with "
                    "'iconv -f UTF-16 -t UTF-8'",
                    scan->source);
    return fail(err, ERROR_USAGE,
                "%s has zero bytes in it, so it is damaged or not a ucxtool report", scan->source);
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
            return fail(err, ERROR_USAGE, "%s holds more than the limit of %d values", scan->source,
                        ARCHIVE_MAX_VALUES);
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

/* JSON from other programs, such as a line of their log, is skipped. */
static int parse_object(struct archive *archive, struct scan *scan, const char **at,
                        struct error *err)
{
    const char *start = *at;
    const char *stop = start;
    if (find_object_end(scan, start, at, err) != 0)
        return -1;
    cJSON *report = cJSON_ParseWithLengthOpts(start, (size_t)(*at - start), &stop, false);
    if (report == NULL)
        return fail(err, ERROR_USAGE, "%s is damaged: line %zu is not valid JSON", scan->source,
                    line_number(scan, stop));
    struct error invalid = {0};
    scan->saw_json = true;
    if (validate_is_foreign(report) || validate_report(report, &invalid) != 0) {
        cJSON_Delete(report);
        return invalid.kind == ERROR_NONE
                   ? check_skipped_text(scan, start, *at, err)
                   : fail(err, ERROR_USAGE, "%s: the JSON in line %zu %s", scan->source,
                          line_number(scan, start), invalid.message);
    }
    struct saved_report saved = {report, scan->source, ++scan->reports};
    saved_report_reload(&saved);
    if (archive->keeps != NULL && !archive->keeps(archive->context, &saved)) {
        saved_report_close(&saved);
        scan->values = scan->bytes = 0;
        return 0;
    }
    archive->reports = array_grow(archive->reports, archive->count, sizeof(saved));
    archive->reports[archive->count++] = saved;
    return 0;
}

/*
 * A brace followed by a quote starts an object in two cases: it is first or last in its line, or
 * the line contains a report's first key, as after a syslog prefix. Other braces are plain text.
 */
static int parse_line(struct archive *archive, struct scan *scan, const char **at,
                      struct error *err)
{
    static const char key[] = "\"schema\"";
    const char *newline = memchr(*at, '\n', (size_t)(scan->end - *at));
    const char *end = newline == NULL ? scan->end : newline + 1;
    const char *first = skip_space(*at, end);
    const bool has_key = memmem(*at, (size_t)(end - *at), key, sizeof(key) - 1) != NULL;
    while (*at < end) {
        const char *text = *at;
        const char *brace = memchr(*at, '{', (size_t)(end - *at));
        const char *next = brace == NULL ? NULL : skip_space(brace + 1, scan->end);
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
        return fail(err, ERROR_USAGE, "%s is not a ucxtool report: %s", scan->source,
                    scan->saw_json ? "its JSON has no \"schema\" with \"results\""
                                   : "it has no JSON object; save one with --json or --report");
    if (scan->reports == 1 && archive->count > 0 &&
        archive->reports[archive->count - 1].source == scan->source)
        archive->reports[archive->count - 1].number = 0;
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

int archive_read(struct archive *archive, const char *path, struct error *err)
{
    const bool is_stdin = strcmp(path, "-") == 0;
    const char *source = is_stdin ? "stdin" : path;
    struct pollfd file = {is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC), POLLIN, 0};
    if (file.fd < 0)
        return signals_check(err) != 0 ? -1 : fail(err, ERROR_USAGE, "cannot read %s: %m", path);
    struct read_buffer buffer = {0};
    struct scan scan = {.source = source};
    int result = 1;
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

const cJSON *archive_first_with_rows(const struct archive *archive)
{
    for (size_t i = 0; i < archive->count; i++)
        if (json_get(archive->reports[i].report, "results")->child != NULL)
            return archive->reports[i].report;
    return NULL;
}

bool archive_is_comparison(const struct saved_report *saved)
{
    return json_is(saved->report, "command", "compare") ||
           json_is(saved->report, "command", "tune");
}

void saved_report_reload(struct saved_report *saved)
{
    report_data_close(&saved->data);
    report_data_from_json(&saved->data, saved->report);
}

void saved_report_close(struct saved_report *saved)
{
    cJSON_Delete(saved->report);
    report_data_close(&saved->data);
}

void archive_truncate(struct archive *archive, size_t count)
{
    while (archive->count > count)
        saved_report_close(&archive->reports[--archive->count]);
}

void archive_close(struct archive *archive)
{
    archive_truncate(archive, 0);
    free(archive->reports);
    *archive = (struct archive){0};
}
