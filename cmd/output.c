#include "cmd/output.h"

#include <stdio.h>
#include <string.h>

#include "src/base/file.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/fs/job.h"
#include "src/report/checklist.h"

int status_of(const struct error *outcome)
{
    static const enum status statuses[] = {
        [ERROR_NONE] = STATUS_OK,
        [ERROR_CHECK] = STATUS_CHECK,
        [ERROR_USAGE] = STATUS_USAGE,
        [ERROR_PEER] = STATUS_PEER,
        [ERROR_REFUSED] = STATUS_REFUSED,
        [ERROR_INTEGRITY] = STATUS_INTEGRITY,
        [ERROR_SYSTEM] = STATUS_SYSTEM,
        [ERROR_UNSETTLED] = STATUS_UNSETTLED,
        [ERROR_INTERRUPTED] = STATUS_SYSTEM,
    };
    signals_begin_ending();
    if (outcome->kind != ERROR_NONE) {
        say("%s", outcome->message);
        log_finish();
        signals_reraise();
    }
    return (int)statuses[outcome->kind];
}

static int flush(FILE *out, struct error *err)
{
    if (fflush(out) != 0 || ferror(out))
        return fail(err, ERROR_SYSTEM, "cannot write to %s: %m",
                    out == stdout ? "stdout" : "stderr");
    return 0;
}

int status_flush_stdout(struct error *err)
{
    return flush(stdout, err);
}

void output_check(const struct output *output, struct error *err)
{
    if (output->file != NULL && strcmp(output->file, "-") == 0)
        error_set(err, ERROR_USAGE, "--report takes a file; for JSON on stdout, give --json");
    if (output->metrics != NULL && strcmp(output->metrics, "-") == 0)
        error_set(err, ERROR_USAGE, "--metrics takes a file; for stdout, give --format prometheus");
}

const char *output_find_writer(const struct output *output, const char *path)
{
    if (output->file != NULL && file_is_same(output->file, path))
        return "--report";
    return output->metrics != NULL && file_is_same(output->metrics, path) ? "--metrics" : NULL;
}

void output_refuse_overwrite(const struct output *output, const char *path, const char *dash,
                             struct error *err)
{
    if (path != NULL && strcmp(path, "-") == 0)
        path = dash;
    const char *option = path == NULL ? NULL : output_find_writer(output, path);
    if (option != NULL)
        error_set(err, ERROR_USAGE,
                  "%s: %s is also a file of the transfer, and would be overwritten", option, path);
}

void output_carry_stdio(struct output *output, struct error *err)
{
    output->has_payload = true;
    output_refuse_overwrite(output, "-", "/dev/stdin", err);
    output_refuse_overwrite(output, "-", "/dev/stdout", err);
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
    report_label(&output->report, output->label);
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

static void save_metrics(struct output *output, struct error *outcome)
{
    struct report *report = &output->report;
    struct error loss = {0};
    if (output->metrics == NULL ||
        format_save_own(&format_prometheus, report->root, output->metrics, &loss) == 0)
        return;
    note_loss(outcome, &loss);
    report_conclude(report, outcome);
}

/*
 * Neither file may claim success if the other is lost. The metrics come first, because they can be
 * corrected, whereas an earlier report that was replaced is gone.
 */
static void save_files(struct output *output, struct error *outcome)
{
    struct error loss = {0};
    save_metrics(output, outcome);
    if (output->file == NULL || report_save(&output->report, output->file, &loss) == 0)
        return;
    const bool was_ok = outcome->kind == ERROR_NONE;
    note_loss(outcome, &loss);
    report_conclude(&output->report, outcome);
    if (was_ok && output->metrics != NULL && file_would_replace(output->metrics))
        save_metrics(output, outcome);
}

int output_end(struct output *output, struct error *outcome)
{
    struct report *report = &output->report;
    struct error unprinted = {0};
    signals_check(outcome);
    checklist_conclude(report, outcome);
    report_conclude(report, outcome);
    save_files(output, outcome);
    signals_begin_ending();
    if (!output->quiet && (output->format_given || !output->has_payload)) {
        FILE *out = output->has_payload ? stderr : stdout;
        clearerr(stderr); /* a message that was lost earlier is no loss of the report */
        format_print_own(output->format, report->root, out);
        if (flush(out, &unprinted) != 0)
            note_loss(outcome, &unprinted);
    }
    report_flush_warnings(report);
    report_close(report);
    return status_of(outcome);
}
