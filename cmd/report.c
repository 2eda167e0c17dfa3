#include "cmd/commands.h"
#include "cmd/options.h"
#include "cmd/output.h"
#include "cmd/status.h"
#include "src/compare/sweep_history.h"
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
    size_t file_count;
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
        arguments->file_count = (size_t)(state->argc - state->next);
        break;
    case ARGP_KEY_NO_ARGS:
        error_set(&err, ERROR_USAGE, "give a report's file, or - for stdin");
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return options_check(state, option_list, key, &err);
}

static int read_reports(const struct arguments *arguments, struct archive *archive,
                        struct error *err)
{
    if (arguments->format == &format_html)
        return sweep_history_read(archive, arguments->files, arguments->file_count, err);
    for (size_t i = 0; i < arguments->file_count; i++)
        if (archive_read(archive, arguments->files[i], err) != 0)
            return -1;
    return 0;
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
