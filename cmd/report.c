#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "cmd/status.h"
#include "src/compare/trend.h"
#include "src/report/chart.h"
#include "src/report/selection.h"

enum {
    TEST = 't',
    FORMAT = KEYS_COMMAND,
    JSON,
};

static const struct argp_option option_list[] = {
    {"format", FORMAT, "FORMAT", 0, FORMAT_NAMES " (default: text)", 0},
    {"json", JSON, NULL, 0, "the same as --format json", 0},
    {"test", TEST, "LIST", 0, "only the rows of these tests, such as lat or bw", 0},
    {0},
};

struct arguments {
    const struct format *format;
    const char *tests;
    char **files;
    int file_count;
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct arguments *arguments = state->input;
    struct error err = {0};
    switch (key) {
    case FORMAT:
        format_parse(arg, &arguments->format, &err);
        break;
    case JSON:
        arguments->format = &format_json;
        break;
    case TEST:
        arguments->tests = arg;
        break;
    case ARGP_KEY_ARGS:
        arguments->files = state->argv + state->next;
        arguments->file_count = state->argc - state->next;
        break;
    case ARGP_KEY_NO_ARGS:
        error_set(&err, ERROR_USAGE, "give a report's file, or - for stdin");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

/* More sweeps than a plot has colours for are drawn as a history, if they have a row in common. */
static bool is_history(const struct history *history)
{
    return history->longest > CHART_COLOURS;
}

static bool is_sweep(const cJSON *report)
{
    return json_is(report, "command", "bench") || json_is(report, "command", "coll");
}

static bool add_to_history(void *history, const struct saved_report *saved)
{
    if (!is_sweep(saved->report))
        return true;
    history_add(history, saved);
    return !is_history(history);
}

/* Puts the report of `compare --trend` in the place of the sweeps. */
static void replace_sweeps(struct archive *archive, struct history *history,
                           const struct arguments *arguments)
{
    const struct comparison comparison = {
        {arguments->files[0], arguments->files[arguments->file_count - 1]},
        .threshold = DEFAULT_THRESHOLD};
    struct report trend;
    struct error outcome = {0};
    size_t kept = 0;
    report_open(&trend, "compare");
    trend_judge(&comparison, history, &trend, &outcome);
    report_conclude(&trend, &outcome);
    for (size_t i = 0; i < archive->count; i++) {
        if (is_sweep(archive->reports[i].report))
            cJSON_Delete(archive->reports[i].report);
        else
            archive->reports[kept++] = archive->reports[i];
    }
    archive->reports[kept] = (struct saved_report){trend.root, "the history", 0};
    archive->count = kept + 1;
}

static int read_reports(const struct arguments *arguments, struct archive *archive,
                        struct error *err)
{
    struct history history = {0};
    if (arguments->format == &format_html)
        *archive = (struct archive){.keeps = add_to_history, .context = &history};
    for (int i = 0; i < arguments->file_count && err->kind == ERROR_NONE; i++)
        archive_read(archive, arguments->files[i], err);
    if (err->kind == ERROR_NONE && is_history(&history))
        replace_sweeps(archive, &history, arguments);
    archive->context = NULL;
    history_close(&history);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int render(const struct arguments *arguments, struct archive *archive, struct error *err)
{
    if (read_reports(arguments, archive, err) != 0)
        return -1;
    if (arguments->tests != NULL && selection_keep_tests(archive, arguments->tests, err) != 0)
        return -1;
    if (arguments->format->check != NULL && arguments->format->check(archive, err) != 0)
        return -1;
    arguments->format->print(archive, stdout);
    return 0;
}

int cmd_report(int argc, char **argv)
{
    static const struct argp argp = {
        .options = option_list,
        .parser = parse,
        .args_doc = "FILE...",
        .doc = "Print saved reports of any command in another format.",
    };
    struct arguments arguments = {.format = &format_text};
    struct archive archive = {0};
    struct output failure = {.format = &format_json};
    struct error err = {0};
    argp_parse(&argp, argc, argv, 0, NULL, &arguments);

    output_begin(&failure, "report", &err);
    failure.quiet = render(&arguments, &archive, &err) == 0 || arguments.format != &format_json;
    status_flush_stdout(&err);
    archive_close(&archive);
    return output_end(&failure, &err);
}
