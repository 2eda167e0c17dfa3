/* The reader of saved reports, and all that relies on it: the formats and the comparison. */
#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/compare/change_points.h"
#include "src/compare/trend.h"
#include "src/report/format.h"
#include "tests/fuzz/fuzz.h"

static void print(const struct format *format, const struct archive *archive)
{
    char *text = NULL;
    size_t length = 0;
    if (format->check != NULL && format->check(archive, &(struct error){0}) != 0)
        return;
    FILE *out = open_memstream(&text, &length);
    format->print(archive, out);
    fclose(out);
    REQUIRE(strlen(text) == length && strchr(text, '\033') == NULL);
    REQUIRE(format != &format_html || strstr(text, "<script") == NULL);
    free(text);
}

static void finish(struct report *report, const struct error *outcome)
{
    report_conclude(report, outcome);
    fuzz_print(report->root);
    report_close(report);
}

/* Each file comes several times, so that the history is long enough to be judged. */
static void find_trend(const struct comparison *comparison)
{
    char *files[COMPARE_SIDES * LEAST_FOR_LEVELS];
    struct report report;
    struct error err = {0};
    for (size_t i = 0; i < COUNT_OF(files); i++)
        files[i] = comparison->sources[i / LEAST_FOR_LEVELS];
    report_open(&report, "compare");
    trend_run(comparison, files, COUNT_OF(files), &report, &err);
    finish(&report, &err);
}

/* The first line is the base, and the rest the new side. */
static void compare(const uint8_t *data, size_t size)
{
    const uint8_t *newline = memchr(data, '\n', size - 1);
    const size_t split = newline == NULL ? 0 : (size_t)(newline + 1 - data);
    const int fds[COMPARE_SIDES] = {fuzz_file(data, split == 0 ? size : split),
                                    fuzz_file(data + split, size - split)};
    char paths[COMPARE_SIDES][32];
    const struct comparison comparison = {{paths[BASE], paths[NEW]}, .rules.threshold = 0.05};
    struct report report;
    struct error err = {0};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        snprintf(paths[side], sizeof(paths[side]), "/proc/self/fd/%d", fds[side]);
    report_open(&report, "compare");
    compare_run(&comparison, &report, &err);
    finish(&report, &err);
    find_trend(&comparison);
    close(fds[BASE]);
    close(fds[NEW]);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct format *const formats[] = {&format_text, &format_csv,   &format_markdown,
                                                   &format_html, &format_junit, &format_prometheus,
                                                   &format_gha};
    struct archive archive = {0};
    struct archive whole = {.keeps_json = true};
    struct error err = {0};
    if (archive_parse(&archive, (const char *)data, size, "input", &err) == 0) {
        for (size_t i = 0; i < COUNT_OF(formats); i++)
            print(formats[i], &archive);
        REQUIRE(archive_parse(&whole, (const char *)data, size, "input", &err) == 0);
        print(&format_json, &whole);
        compare(data, size);
    } else {
        REQUIRE(err.kind == ERROR_USAGE && strstr(err.message, "input") != NULL);
    }
    archive_close(&archive);
    archive_close(&whole);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return fuzz_mutate_json(data, size, most, seed);
}
