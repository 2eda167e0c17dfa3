/* The reader of saved reports, and all that relies on it: the formats and the comparison. */
#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/compare/change_points.h"
#include "src/compare/trend.h"
#include "src/report/format.h"
#include "tests/fuzz/fuzz.h"

static void print_all(const struct archive *archive)
{
    static const struct format *const formats[] = {&format_text,     &format_json, &format_csv,
                                                   &format_markdown, &format_html, &format_junit,
                                                   &format_gha};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        char *text = NULL;
        size_t length = 0;
        if (formats[i]->check != NULL && formats[i]->check(archive, &(struct error){0}) != 0)
            continue;
        FILE *out = open_memstream(&text, &length);
        formats[i]->print(archive, out);
        fclose(out);
        REQUIRE(strlen(text) == length && strchr(text, '\033') == NULL);
        REQUIRE(formats[i] != &format_html || strstr(text, "<script") == NULL);
        free(text);
    }
}

/* The first line is the base, and the rest the new side. */
static void compare(const uint8_t *data, size_t size)
{
    const uint8_t *newline = memchr(data, '\n', size - 1);
    const size_t split = newline == NULL ? 0 : (size_t)(newline + 1 - data);
    const int fds[COMPARE_SIDES] = {fuzz_file(data, split == 0 ? size : split),
                                    fuzz_file(data + split, size - split)};
    char paths[COMPARE_SIDES][32];
    struct report report;
    struct error err = {0};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        snprintf(paths[side], sizeof(paths[side]), "/proc/self/fd/%d", fds[side]);
    report_open(&report, "compare");
    compare_run(&(const struct comparison){.sources = {paths[BASE], paths[NEW]}, .threshold = 0.05},
                &report, &err);
    report_conclude(&report, &err);
    fuzz_print(report.root);
    report_close(&report);
    close(fds[BASE]);
    close(fds[NEW]);
}

/* Each report comes several times, so that the history is long enough to be judged. */
static void find_trend(const struct archive *archive)
{
    struct history history = {0};
    struct report report;
    struct error err = {0};
    for (size_t i = 0; i < LEAST_FOR_LEVELS * archive->count; i++)
        history_add(&history, &archive->reports[i / LEAST_FOR_LEVELS]);
    report_open(&report, "compare");
    trend_judge(&(const struct comparison){.threshold = DEFAULT_THRESHOLD}, &history, &report,
                &err);
    report_conclude(&report, &err);
    fuzz_print(report.root);
    report_close(&report);
    history_close(&history);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct archive archive = {0};
    struct error err = {0};
    if (archive_parse(&archive, (const char *)data, size, "input", &err) == 0) {
        print_all(&archive);
        compare(data, size);
        find_trend(&archive);
    } else {
        REQUIRE(err.kind == ERROR_USAGE && strstr(err.message, "input") != NULL);
    }
    archive_close(&archive);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    return fuzz_mutate_json(data, size, most, seed);
}
