#include "src/report/report.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <time.h>

#include "src/base/file.h"
#include "src/base/log.h"

enum {
    MAX_WARNINGS = 100
};

RECORD_DEFINE(report_error, REPORT_ERROR_FIELDS);
RECORD_DEFINE(report_gpu, REPORT_GPU_FIELDS);
RECORD_DEFINE(report_device, REPORT_DEVICE_FIELDS);
RECORD_DEFINE(report_transport, REPORT_TRANSPORT_FIELDS);
RECORD_DEFINE(report_counter, REPORT_COUNTER_FIELDS);
RECORD_DEFINE(report_finding, REPORT_FINDING_FIELDS);
RECORD_DEFINE(report_host, REPORT_HOST_FIELDS);
RECORD_DEFINE(report_plan, REPORT_PLAN_FIELDS);
RECORD_DEFINE(report_path, REPORT_PATH_FIELDS);
RECORD_DEFINE(report_failed_host, REPORT_FAILED_HOST_FIELDS);
RECORD_DEFINE(report_client, REPORT_CLIENT_FIELDS);
RECORD_DEFINE(report_check, REPORT_CHECK_FIELDS);
RECORD_DEFINE(report_suspect, REPORT_SUSPECT_FIELDS);
RECORD_DEFINE(report_host_verdict, REPORT_HOST_VERDICT_FIELDS);
RECORD_DEFINE(report_congestion, REPORT_CONGESTION_FIELDS);
RECORD_DEFINE(report_together, REPORT_TOGETHER_FIELDS);
RECORD_DEFINE(report_load, REPORT_LOAD_FIELDS);
RECORD_DEFINE(report_overall, REPORT_OVERALL_FIELDS);
RECORD_DEFINE(report_difference, REPORT_DIFFERENCE_FIELDS);
RECORD_DEFINE(report_run, REPORT_RUN_FIELDS);
RECORD_DEFINE(report_host_change, REPORT_HOST_CHANGE_FIELDS);
RECORD_DEFINE(report_verdicts, REPORT_VERDICTS_FIELDS);
RECORD_DEFINE(report_comparison, REPORT_COMPARISON_FIELDS);
RECORD_DEFINE(report_set_aside, REPORT_SET_ASIDE_FIELDS);
RECORD_DEFINE(report_trial, REPORT_TRIAL_FIELDS);
RECORD_DEFINE(report_tuning, REPORT_TUNING_FIELDS);
RECORD_DEFINE(report_connection, REPORT_CONNECTION_FIELDS);
RECORD_DEFINE(report_unknown_call, REPORT_UNKNOWN_CALL_FIELDS);
RECORD_DEFINE(report_mix, REPORT_MIX_FIELDS);
RECORD_DEFINE(report_data, REPORT_DATA_FIELDS);

void report_open(struct report *report, const char *command)
{
    const time_t now = time(NULL);
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));

    *report = (struct report){.data.schema = REPORT_SCHEMA};
    RECORD_SET(&report->data, command, command);
    RECORD_SET(&report->data, started_at, stamp);
    report_label(report, NULL);
}

void report_open_served(struct report *report, const char *address)
{
    report_open(report, "listen");
    report_name_client(report, address);
}

void report_name_client(struct report *report, const char *address)
{
    report_client_close(&report->data.client);
    report->data.has.client = address != NULL;
    if (address == NULL)
        RECORD_SET_NULL(&report->data, client);
    else
        RECORD_SET(&report->data.client, address, address);
}

void report_label(struct report *report, const char *label)
{
    RECORD_SET(&report->data, label, text_is_empty(label) ? NULL : label);
}

void report_close(struct report *report)
{
    report_data_close(&report->data);
    cJSON_Delete(report->root);
    *report = (struct report){0};
}

void report_warn(struct report *report, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (report->data.warnings.count < MAX_WARNINGS)
        texts_add_unique(&report->data.warnings, text);
}

void report_flush_warnings(struct report *report)
{
    while (report->warnings_shown < report->data.warnings.count)
        say("warning: %s", report->data.warnings.each[report->warnings_shown++]);
}

void report_conclude(struct report *report, const struct error *outcome)
{
    RECORD_SET(&report->data, ok, outcome->kind == ERROR_NONE);
    if (!report->data.ok) {
        struct report_error *error = RECORD_PUT(&report->data, error);
        RECORD_SET(error, kind, error_kind_name(outcome->kind));
        RECORD_SET(error, side, outcome->side == SIDE_LOCAL ? "local" : "peer");
        RECORD_SET(error, message, outcome->message);
    }
    cJSON *root = report_data_to_json(&report->data);
    if (report->root != NULL)
        json_set(root, "results", cJSON_DetachItemFromObject(report->root, "results"));
    cJSON_Delete(report->root);
    report->root = root;
    result_list_close(&report->data.results);
}

/* A mesh that has judged its hosts is a result, whatever it found. */
static bool is_result(const struct report_data *data)
{
    return data->ok || (data->has.host_verdicts && !text_is(data->error.kind, "interrupted") &&
                        !text_is(data->error.kind, "usage"));
}

int report_save(const struct report *report, const char *path, struct error *err)
{
    char failed_path[PATH_MAX];
    if (!is_result(&report->data) && file_would_replace(path)) {
        snprintf(failed_path, sizeof(failed_path), "%s.failed", path);
        say("the run failed, so %s is left as it was; the report goes to %s", path, failed_path);
        path = failed_path;
    }
    char *text = cJSON_Print(report->root);
    const int result = file_replace(path, text, err);
    free(text);
    return result;
}
