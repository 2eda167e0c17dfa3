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
        return fail(err, ERROR_USAGE, "%s is not UTF-8 text; it may be UTF-16, or compressed",
                    name);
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

void lines_close(const struct lines *lines)
{
    free(lines->text);
}
