#include "src/compare/conf_file.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/ucx/conf.h"
#include "src/base/file.h"
#include "src/base/lines.h"
#include "src/base/text.h"
#include "src/compare/tunables.h"

#define HEADING "# Written by 'ucxtool tune'."
#define LEFT_OUT "# Left out by 'ucxtool tune': "
#define OWN_SECTION "[ucxtool tune]"

enum {
    MAX_FILE_BYTES = 16 << 20
};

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

static void put_settings(FILE *out, const cJSON *settings, const cJSON *left_out)
{
    const cJSON *setting = NULL;
    bool must_agree = false;
    cJSON_ArrayForEach (setting, settings)
        must_agree |= tunables_must_agree(setting->string);
    fprintf(out, "\n" HEADING "%s", must_agree ? " Give these settings to both ends." : "");
    cJSON_ArrayForEach (setting, settings)
        fprintf(out, "\n%s=%s", setting->string, json_as_text(setting));
    cJSON_ArrayForEach (setting, left_out)
        fprintf(out, "\n" LEFT_OUT "%s=%s", setting->string, json_as_text(setting));
}

/*
 * Each line is put after a newline. The settings go at the top of a flat file. In any other they go
 * at the end, where they override the rest, in a section that has no condition.
 */
static void put_lines(FILE *out, const struct texts *lines, const cJSON *settings,
                      const cJSON *left_out)
{
    const bool at_top = is_flat(lines);
    bool may_remove = at_top;
    if (at_top)
        put_settings(out, settings, left_out);
    FOR_EACH (item, lines) {
        const char *line = *item;
        char name[128];
        snprintf(name, sizeof(name), "%.*s", (int)strcspn(line, "=:"), line);
        if (first_letter(line) == '[')
            may_remove = text_starts(line, OWN_SECTION);
        const bool is_replaced = text_starts(line, HEADING) || text_starts(line, LEFT_OUT) ||
                                 json_get(settings, text_trim(name)) != NULL;
        if (!may_remove || !is_replaced)
            fprintf(out, "\n%s", line);
    }
    if (!may_remove)
        fputs("\n" OWN_SECTION, out);
    if (!at_top)
        put_settings(out, settings, left_out);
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

static int write_lines(const char *path, const struct texts *lines, const cJSON *settings,
                       const cJSON *left_out, struct error *err)
{
    char *text = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&text, &length);
    if (out == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    put_lines(out, lines, settings, left_out);
    int result = fclose(out) == 0
                     ? 0
                     : fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    if (result == 0)
        result = check_text(path, text + 1, settings, err);
    if (result == 0)
        result = replace(path, text + 1, err);
    free(text);
    return result;
}

int conf_file_write(const char *path, const cJSON *settings, const cJSON *left_out,
                    struct error *err)
{
    const bool exists = file_would_replace(path);
    if (exists && settings->child == NULL)
        return 0;
    struct texts lines = {0};
    int result = exists ? read_lines(path, &lines, err) : 0;
    if (result == 0)
        result = write_lines(path, &lines, settings, left_out, err);
    texts_close(&lines);
    return result != 0 ? -1 : check_in_force(path, settings, err);
}
