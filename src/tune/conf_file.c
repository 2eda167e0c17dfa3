#include "src/tune/conf_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/file.h"
#include "src/base/text.h"

static const char heading[] = "# Written by 'ucxtool tune'. Give these settings to both ends.";

static bool is_replaced(const char *line, const cJSON *settings)
{
    char name[128];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(line, "=:"), line);
    return text_starts(line, heading) || json_get(settings, text_trim(name)) != NULL;
}

/* Lines after a [section] are for some machines only, and stay as they are. */
static int copy_other_lines(const char *path, const cJSON *settings, FILE *out, struct error *err)
{
    FILE *in = fopen(path, "re");
    char *line = NULL;
    size_t size = 0;
    bool in_section = false;
    if (in == NULL)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", path);
    for (ssize_t length = 0; (length = getline(&line, &size, in)) > 0;) {
        if (memchr(line, '\0', (size_t)length) != NULL) {
            error_set(err, ERROR_USAGE, "%s is not a text file in UTF-8, so it was left as it is",
                      path);
            break;
        }
        const char *text = line + text_bom_length(line, (size_t)length);
        in_section |= text[strspn(text, " \t")] == '[';
        if (in_section || !is_replaced(text, settings))
            fprintf(out, "\n%.*s", (int)strcspn(text, "\n"), text);
    }
    if (ferror(in))
        error_set(err, ERROR_SYSTEM, "cannot read %s: %m", path);
    free(line);
    fclose(in);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int conf_file_write(const char *path, const cJSON *settings, struct error *err)
{
    const bool exists = file_would_replace(path);
    const cJSON *setting = NULL;
    char *text = NULL;
    size_t length = 0;
    if (exists && settings->child == NULL)
        return 0;
    FILE *out = open_memstream(&text, &length);
    if (out == NULL)
        return fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    fputs(heading, out);
    cJSON_ArrayForEach (setting, settings)
        fprintf(out, "\n%s=%s", setting->string, json_as_text(setting));
    if (exists)
        copy_other_lines(path, settings, out, err);
    if (fclose(out) != 0)
        error_set(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    if (err->kind == ERROR_NONE)
        file_replace(path, text, err);
    free(text);
    return err->kind == ERROR_NONE ? 0 : -1;
}
