#include "src/compare/measurements.h"

#include <stdio.h>
#include <string.h>

enum {
    MAX_WARNINGS_PASSED = 20
};

static bool has_unverified_row(const cJSON *report)
{
    const cJSON *row = NULL;
    cJSON_ArrayForEach (row, json_get(report, "results"))
        if (cJSON_IsFalse(json_get(row, "verified")))
            return true;
    return false;
}

int measurement_check(const struct saved_report *saved, struct error *err)
{
    const cJSON *error = json_get(saved->report, "error");
    char which[48] = "";
    if (archive_is_comparison(saved))
        return fail(err, ERROR_USAGE, "%s is itself a comparison, not a measurement",
                    saved->source);
    if (has_unverified_row(saved->report))
        return fail(err, ERROR_CHECK, "%s has a row whose data was not verified", saved->source);
    if (json_flag(saved->report, "ok") && !cJSON_IsObject(error))
        return 0;
    if (saved->number > 0)
        snprintf(which, sizeof(which), "report %zu of ", saved->number);
    return fail(err, ERROR_CHECK, "%s%s is of a run that failed: %s", which, saved->source,
                cJSON_IsObject(error) ? json_text(error, "message") : "it gives no cause");
}

int measurements_check(const struct archive *archive, size_t from, struct error *err)
{
    for (size_t i = from; i < archive->count; i++)
        if (measurement_check(&archive->reports[i], err) != 0)
            return -1;
    return 0;
}

int measurements_check_rows(const struct archive *base, struct error *err)
{
    if (archive_first_with_rows(base) != NULL)
        return 0;
    return fail(err, ERROR_USAGE, "%s has no rows to compare with", base->reports[0].source);
}

/* Copies of one report would look like separate runs that agree perfectly. */
void measurements_warn_of_copies(struct report *report, const struct archive *archive)
{
    char *previous = NULL;
    for (size_t i = 0; archive->count > 1 && i < archive->count; i++) {
        const cJSON *rows = json_get(archive->reports[i].report, "results");
        char *text = cJSON_PrintUnformatted(rows);
        if (previous != NULL && rows->child != NULL && strcmp(previous, text) == 0)
            report_warn(report, "%s has copies of one report, which make the intervals too narrow",
                        archive->reports[i].source);
        free(previous);
        previous = text;
    }
    free(previous);
}

/* Copies the words that have no digit. Figures and the ids of rows have one. */
static const char *without_numbers(const char *text, char *words, size_t size)
{
    size_t used = 0;
    for (size_t length = 0; *text != '\0'; text += length + strspn(text + length, " ")) {
        length = strcspn(text, " ");
        if (strcspn(text, "0123456789") < length || used + length >= size)
            continue;
        memcpy(words + used, text, length);
        used += length;
    }
    words[used] = '\0';
    return words;
}

void measurements_pass_warnings(struct report *report, const struct archive *archive,
                                const char *name)
{
    cJSON *seen = cJSON_CreateArray();
    for (size_t i = 0; i < archive->count; i++) {
        const cJSON *warnings = json_get(archive->reports[i].report, "warnings");
        const cJSON *warning = NULL;
        cJSON_ArrayForEach (warning, warnings) {
            char words[1024];
            without_numbers(json_as_text(warning), words, sizeof(words));
            if ((i > 0 && json_has_text(seen, words)) ||
                cJSON_GetArraySize(seen) == MAX_WARNINGS_PASSED)
                continue;
            json_push_format(seen, "%s", words);
            report_warn(report, "%s warns: %s", name, json_as_text(warning));
        }
    }
    cJSON_Delete(seen);
}
