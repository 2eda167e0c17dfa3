#include "cmd/output.h"

#include <string.h>
#include <unistd.h>

#include "cmd/options.h"
#include "cmd/status.h"
#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/cluster/launcher.h"
#include "src/fs/job.h"

#define OWN_FORMATS "text, json, csv, markdown, html, junit or prometheus"

enum {
    QUIET = 'q',
    FORMAT = KEYS_OUTPUT,
    JSON,
    REPORT,
    METRICS,
    LABEL,
};

static const struct argp_option option_list[] = {
    {"format", FORMAT, "FORMAT", 0, OWN_FORMATS " (default: text on a terminal, else json)", 0},
    {"json", JSON, NULL, 0, "the same as --format json", 0},
    {"report", REPORT, "FILE", 0, "also write the JSON report to FILE", 0},
    {"metrics", METRICS, "FILE", 0, "also write metrics for Prometheus to FILE, even on failure",
     0},
    {"label", LABEL, "TEXT", 0, "name this run in its report, such as by a commit", 0},
    {"quiet", QUIET, NULL, 0, "leave out the report on stdout, and the progress", 0},
    {0},
};

static error_t parse(int key, char *arg, struct argp_state *state)
{
    struct output *output = state->input;
    struct error err = {0};
    switch (key) {
    case ARGP_KEY_INIT:
        output->format =
            isatty(STDOUT_FILENO) && !launcher_fakes_terminal() ? &format_text : &format_json;
        return 0;
    case FORMAT:
        output->format_given = true;
        if (format_parse(arg, &output->format, &(struct error){0}) != 0)
            error_set(&err, ERROR_USAGE, "'%s' is not " OWN_FORMATS, arg);
        else if (output->format == &format_gha)
            error_set(&err, ERROR_USAGE, "only 'ucxtool report' prints gha, from a saved report");
        return options_check(state, option_list, key, &err);
    case JSON:
        output->format = &format_json;
        output->format_given = true;
        return 0;
    case REPORT:
        if (strcmp(arg, "-") == 0)
            argp_error(state, "--report takes a file; for JSON on stdout, give --json");
        output->file = arg;
        return 0;
    case METRICS:
        if (strcmp(arg, "-") == 0)
            argp_error(state, "--metrics takes a file; for stdout, give --format prometheus");
        output->metrics = arg;
        return 0;
    case ARGP_KEY_END:
        if (output->file != NULL && output->metrics != NULL &&
            file_is_same(output->file, output->metrics))
            argp_error(state, "--report and --metrics name the same file");
        return 0;
    case LABEL:
        output->label = arg;
        return 0;
    case QUIET:
        output->quiet = true;
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

const struct argp options_output = {.options = option_list, .parser = parse};

const char *output_find_writer(const struct output *output, const char *path)
{
    if (output->file != NULL && file_is_same(output->file, path))
        return "--report";
    return output->metrics != NULL && file_is_same(output->metrics, path) ? "--metrics" : NULL;
}

void output_refuse_overwrite(const struct output *output, const struct argp_state *state,
                             const char *path, const char *dash)
{
    if (path != NULL && strcmp(path, "-") == 0)
        path = dash;
    const char *option = path == NULL ? NULL : output_find_writer(output, path);
    if (option != NULL)
        argp_error(state, "%s: %s is also a file of the transfer, and would be overwritten", option,
                   path);
}

/* A file that cannot be written is dropped, so that its error is printed only once. */
static void check_file(const struct output *output, const char *option, const char **path,
                       struct error *err)
{
    struct error problem = {0};
    if (*path != NULL && output->has_payload && job_names_stdout(*path))
        error_set(&problem, ERROR_USAGE, "%s cannot name stdout, which carries the payload",
                  option);
    else if (*path == NULL || file_check_writable(*path, &problem) == 0)
        return;
    *path = NULL;
    error_copy(err, &problem);
}

int output_begin(struct output *output, const char *command, struct error *err)
{
    struct error problem = {0};
    signals_catch();
    report_open(&output->report, command);
    report_set_label(output->report.root, output->label);
    check_file(output, "--report", &output->file, &problem);
    check_file(output, "--metrics", &output->metrics, &problem);
    if (problem.kind == ERROR_NONE)
        return 0;
    error_copy(err, &problem);
    return -1;
}

/*
 * If the report cannot be written, a successful run fails. If the run has already failed, the write
 * error is only printed.
 */
static void note_loss(struct error *outcome, const struct error *loss)
{
    if (outcome->kind == ERROR_NONE)
        *outcome = *loss;
    else
        say("%s", loss->message);
}

int output_end(struct output *output, struct error *outcome)
{
    struct report *report = &output->report;
    struct error unsaved = {0};
    struct error unexported = {0};
    struct error unprinted = {0};
    signals_check(outcome);
    report_conclude(report, outcome);
    if (output->file != NULL && report_save(report, output->file, &unsaved) != 0) {
        note_loss(outcome, &unsaved);
        report_conclude(report, outcome);
    }
    if (output->metrics != NULL &&
        format_save_own(&format_prometheus, report->root, output->metrics, &unexported) != 0) {
        note_loss(outcome, &unexported);
        report_conclude(report, outcome);
    }
    if (!output->quiet && output->has_payload && output->format_given) {
        format_print_own(output->format, report->root, stderr);
    } else if (!output->quiet && !output->has_payload) {
        format_print_own(output->format, report->root, stdout);
        if (status_flush_stdout(&unprinted) != 0)
            note_loss(outcome, &unprinted);
    }
    report_flush_warnings(report);
    report_close(report);
    return status_of(outcome);
}
