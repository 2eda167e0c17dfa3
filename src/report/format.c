#include "src/report/format.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/base/text.h"

static void print_json(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < archive->count; i++) {
        const cJSON *report = archive->reports[i].report;
        char *text = archive->count == 1 ? cJSON_Print(report) : cJSON_PrintUnformatted(report);
        fprintf(out, "%s\n", text);
        free(text);
    }
}

const struct format format_json = {.name = "json", .print = print_json};

int format_parse(const char *name, const struct format **format, struct error *err)
{
    static const struct format *const formats[] = {
        &format_text, &format_json,  &format_csv,        &format_markdown,
        &format_html, &format_junit, &format_prometheus, &format_gha,
    };
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(formats[i]->name, name) == 0) {
            *format = formats[i];
            return 0;
        }
    }
    return fail(err, ERROR_USAGE, "'%s' is not " FORMAT_NAMES, name);
}

void format_print_own(const struct format *format, cJSON *report, FILE *out)
{
    struct saved_report saved = {.report = report};
    report_data_from_json(&saved.data, report);
    format->print(&(const struct archive){.reports = &saved, .count = 1}, out);
    report_data_close(&saved.data);
}

int format_save_own(const struct format *format, cJSON *report, const char *path, struct error *err)
{
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);
    if (memory != NULL)
        format_print_own(format, report, memory);
    if (memory == NULL || fclose(memory) != 0) {
        free(text);
        return fail(err, ERROR_SYSTEM, "there is no memory for the text of %s", path);
    }
    /* file_replace() adds the last newline. */
    text[length - 1] = '\0';
    const int result = file_replace(path, text, err);
    free(text);
    return result;
}

struct label format_label(const struct archive *archive, size_t index)
{
    const struct saved_report *saved = &archive->reports[index];
    struct label label = {""};
    if (archive->count == 1)
        return label;
    if (archive->reports[archive->count - 1].number != archive->count) {
        const size_t length = strlen(saved->source);
        const size_t most = 200;
        text_append(label.text, sizeof(label.text), "%s%s%s", length > most ? "..." : "",
                    saved->source + (length > most ? length - most : 0),
                    saved->number > 0 ? ", " : "");
    }
    if (saved->number > 0)
        text_append(label.text, sizeof(label.text), "report %zu", saved->number);
    text_clean(label.text);
    return label;
}

void format_markup(const char *text, FILE *out)
{
    for (; *text != '\0'; text++) {
        if (strchr("&<>\"'", *text) != NULL)
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}
