#include <sys/param.h>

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

struct sweeps {
    struct history history;
    struct name_index setups; /* the hosts and settings of each, until they prove to be a history */
    bool is_history;
};

static void add_setup(struct name_index *setups, const cJSON *report)
{
    cJSON *setup = cJSON_CreateArray();
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, json_get(report, "hosts")) {
        cJSON_AddItemReferenceToArray(setup, json_get(host, "hostname"));
        cJSON_AddItemReferenceToArray(setup, json_get(host, "ucx_config"));
    }
    char *text = cJSON_PrintUnformatted(setup);
    name_index_get(setups, text);
    cJSON_free(text);
    cJSON_Delete(setup);
}

static bool is_sweep(const cJSON *report)
{
    return json_is(report, "command", "bench") || json_is(report, "command", "coll");
}

/*
 * More sweeps than a plot has colours for are drawn as a history, if they have a row in common and
 * most of them repeat the hosts and settings of another.
 */
static bool add_sweep(void *context, const struct saved_report *saved)
{
    struct sweeps *sweeps = context;
    if (!is_sweep(saved->report))
        return true;
    history_add(&sweeps->history, saved);
    if (!sweeps->is_history) {
        add_setup(&sweeps->setups, saved->report);
        sweeps->is_history = sweeps->history.longest > MAX(CHART_COLOURS, 2 * sweeps->setups.count);
    }
    return !sweeps->is_history;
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
    struct sweeps sweeps = {0};
    if (arguments->format == &format_html)
        *archive = (struct archive){.keeps = add_sweep, .context = &sweeps};
    for (int i = 0; i < arguments->file_count && err->kind == ERROR_NONE; i++)
        archive_read(archive, arguments->files[i], err);
    if (err->kind == ERROR_NONE && sweeps.is_history)
        replace_sweeps(archive, &sweeps.history, arguments);
    archive->context = NULL;
    history_close(&sweeps.history);
    name_index_close(&sweeps.setups);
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
    options_parse(&argp, argc, argv, &arguments);

    output_begin(&failure, "report", &err);
    failure.quiet = render(&arguments, &archive, &err) == 0 || arguments.format != &format_json;
    status_flush_stdout(&err);
    archive_close(&archive);
    return output_end(&failure, &err);
}
