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
RECORD_DEFINE(report_suspect, REPORT_SUSPECT_FIELDS);
RECORD_DEFINE(report_congestion, REPORT_CONGESTION_FIELDS);
RECORD_DEFINE(report_load, REPORT_LOAD_FIELDS);
RECORD_DEFINE(report_overall, REPORT_OVERALL_FIELDS);
RECORD_DEFINE(report_difference, REPORT_DIFFERENCE_FIELDS);
RECORD_DEFINE(report_run, REPORT_RUN_FIELDS);
RECORD_DEFINE(report_verdicts, REPORT_VERDICTS_FIELDS);
RECORD_DEFINE(report_comparison, REPORT_COMPARISON_FIELDS);
RECORD_DEFINE(report_set_aside, REPORT_SET_ASIDE_FIELDS);
RECORD_DEFINE(report_trial, REPORT_TRIAL_FIELDS);
RECORD_DEFINE(report_tuning, REPORT_TUNING_FIELDS);
RECORD_DEFINE(report_connection, REPORT_CONNECTION_FIELDS);
RECORD_DEFINE(report_data, REPORT_DATA_FIELDS);

void report_open(struct report *report, const char *command)
{
    const time_t now = time(NULL);
    struct tm utc;
    char stamp[32];
    strftime(stamp, sizeof(stamp), "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&now, &utc));

    *report = (struct report){.root = cJSON_CreateObject()};
    RECORD_SET(&report->data, command, command);
    RECORD_SET(&report->data, started_at, stamp);
    json_set_count(report->root, "schema", REPORT_SCHEMA);
    json_set_text(report->root, "command", command);
    json_set_flag(report->root, "ok", false);
    json_set_text(report->root, "started_at", stamp);
    json_set_text(report->root, "label", NULL);
    json_set_copy(report->root, "error", NULL);
    report->warnings = json_set(report->root, "warnings", cJSON_CreateArray());
    report->hosts = json_set(report->root, "hosts", cJSON_CreateArray());
    report->results = json_set(report->root, "results", cJSON_CreateArray());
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
    cJSON *client = json_set(report->root, "client",
                             address == NULL ? cJSON_CreateNull() : cJSON_CreateObject());
    if (address != NULL) {
        json_set_text(client, "address", address);
        json_set_text(client, "command", NULL);
    }
}

void report_set_label(cJSON *root, const char *label)
{
    json_set_text(root, "label", label == NULL || label[0] == '\0' ? NULL : label);
}

void report_label(struct report *report, const char *label)
{
    RECORD_SET(&report->data, label, text_is_empty(label) ? NULL : label);
}

void report_sync(struct report *report)
{
    const struct record_type *type = report_data_type();
    const bool *has = (const bool *)&report->data.has;
    const bool *is_null = (const bool *)&report->data.is_null;
    report->data.has.results |= report->data.results.count > 0;
    report->data.has.hosts |= report->data.hosts.count > 0;
    const char *served = json_text(json_get(report->root, "client"), "command");
    if (served[0] != '\0')
        RECORD_SET(&report->data.client, command, served);
    cJSON *typed = report_data_to_json(&report->data);
    for (size_t i = 0; i < type->count; i++) {
        const char *key = type->each[i].key;
        if (has[i] || is_null[i])
            json_set(report->root, key, cJSON_DetachItemFromObjectCaseSensitive(typed, key));
    }
    cJSON_Delete(typed);
    report->hosts = json_get(report->root, "hosts");
    report->results = json_get(report->root, "results");
}

void report_close(struct report *report)
{
    report_data_close(&report->data);
    cJSON_Delete(report->root);
    *report = (struct report){0};
}

cJSON *report_add_host(struct report *report, cJSON *host)
{
    cJSON_AddItemToArray(report->hosts, host);
    return host;
}

void report_warn(struct report *report, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    if (cJSON_GetArraySize(report->warnings) < MAX_WARNINGS)
        json_push_unique(report->warnings, text);
    if (report->data.warnings.count < MAX_WARNINGS)
        texts_add_unique(&report->data.warnings, text);
}

void report_flush_warnings(struct report *report)
{
    while (report->warnings_shown < cJSON_GetArraySize(report->warnings))
        say("warning: %s",
            json_as_text(cJSON_GetArrayItem(report->warnings, report->warnings_shown++)));
}

void report_conclude(struct report *report, const struct error *outcome)
{
    const bool ok = outcome->kind == ERROR_NONE;
    report_sync(report);
    json_set_flag(report->root, "ok", ok);
    if (ok)
        return;
    cJSON *error = json_set(report->root, "error", cJSON_CreateObject());
    json_set_text(error, "kind", error_kind_name(outcome->kind));
    json_set_text(error, "side", outcome->side == SIDE_LOCAL ? "local" : "peer");
    json_set_text(error, "message", outcome->message);
}

int report_save(const struct report *report, const char *path, struct error *err)
{
    char failed_path[PATH_MAX];
    if (!json_flag(report->root, "ok") && file_would_replace(path)) {
        snprintf(failed_path, sizeof(failed_path), "%s.failed", path);
        say("the run failed, so %s is left as it was; the report goes to %s", path, failed_path);
        path = failed_path;
    }
    char *text = cJSON_Print(report->root);
    const int result = file_replace(path, text, err);
    free(text);
    return result;
}
