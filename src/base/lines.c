#include "src/base/lines.h"

#include <string.h>

#include "src/base/alloc.h"
#include "src/base/text.h"
#include "src/base/units.h"

int lines_read(struct lines *lines, FILE *file, const char *name, size_t limit, struct error *err)
{
    *lines = (struct lines){.text = xmalloc(limit + 1)};
    const size_t length = fread(lines->text, 1, limit + 1, file);
    if (ferror(file))
        return fail(err, ERROR_USAGE, "cannot read %s: %m", name);
    if (memchr(lines->text, '\0', length) != NULL)
        return fail(err, ERROR_USAGE, "%s " NOT_TEXT, name);
    if (length > limit)
        return fail(err, ERROR_USAGE, "%s is over the limit of %s", name, units_size(limit).text);
    lines->text[length] = '\0';
    lines->next = lines->text;
    return 0;
}

int lines_open(struct lines *lines, const char *path, size_t limit, struct error *err)
{
    *lines = (struct lines){0};
    FILE *file = fopen(path, "re");
    if (file == NULL)
        return fail(err, ERROR_USAGE, "cannot read %s: %m", path);
    const int result = lines_read(lines, file, path, limit, err);
    fclose(file);
    return result;
}

char *lines_next(struct lines *lines)
{
    char *line = lines->next;
    if (line == NULL || line[0] == '\0')
        return NULL;
    char *end = line + strcspn(line, "\r\n");
    lines->next = end + (text_starts(end, "\r\n") ? 2 : end[0] != '\0');
    *end = '\0';
    lines->number++;
    /* A file that was joined from several has a mark at the start of each. */
    return line + text_bom_length(line, (size_t)(end - line));
}

bool line_stream_next(struct line_stream *stream)
{
    size_t length = 0;
    int next = 0;
    stream->is_cut = stream->continues;
    stream->has_zeros &= stream->continues;
    stream->number += !stream->continues;
    while (length + 1 < sizeof(stream->line) && (next = getc_unlocked(stream->file)) != EOF &&
           next != '\n' && next != '\r') {
        stream->has_zeros |= next == '\0';
        stream->line[length++] = (char)(next == '\0' ? ' ' : next);
    }
    if (next == '\r' && (next = getc_unlocked(stream->file)) != '\n')
        ungetc(next, stream->file);
    const size_t mark = text_bom_length(stream->line, length);
    stream->continues = length + 1 == sizeof(stream->line);
    stream->is_cut |= stream->continues;
    stream->length = length - mark;
    memmove(stream->line, stream->line + mark, stream->length);
    stream->line[stream->length] = '\0';
    return next != EOF || length > 0 || stream->is_cut;
}

void lines_close(const struct lines *lines)
{
    free(lines->text);
}
