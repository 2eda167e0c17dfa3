#include "src/compare/advice.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "src/base/secrets.h"
#include "src/base/text.h"
#include "src/compare/conclusion.h"
#include "src/report/figure.h"

enum {
    COMMAND_SIZE = 360,
    ADVICE_SIZE = 1000,
};

/* The number of repeats that a row needs is only an estimate, so the advice asks for more. */
#define ROUNDS_MARGIN 1.5

static bool is_inconclusive(const cJSON *verdict_row)
{
    return json_is(verdict_row, "verdict", verdict_name(VERDICT_INCONCLUSIVE));
}

static void add_criteria(char *advice, const struct comparison *comparison)
{
    text_append(advice, ADVICE_SIZE, "ucxtool compare --run%s%s",
                comparison->runs_whole ? " --whole" : "", comparison->strict ? " --strict" : "");
    if (comparison->threshold != DEFAULT_THRESHOLD)
        text_append(advice, ADVICE_SIZE, " --threshold %g%%", 100 * comparison->threshold);
}

/* A command that is too long to show whole, or has a key in it, is not shown. */
static void add_command(char *advice, const char *command, const char *placeholder)
{
    char quoted[COMMAND_SIZE + 40] = "";
    text_append_quoted(quoted, sizeof(quoted), command);
    const bool fits = strlen(quoted) + 1 < sizeof(quoted) && strchr(command, '\n') == NULL;
    text_append(advice, ADVICE_SIZE, " %s",
                fits && !secrets_are_in(command) ? quoted : placeholder);
}

static void advise_more_rounds(char *advice, const struct report *report,
                               const struct comparison *comparison)
{
    const cJSON *summary = json_get(report->root, "comparison");
    const cJSON *row = NULL;
    double needed = 2 * json_number(summary, "rounds");
    cJSON_ArrayForEach (row, report->results)
        needed = fmax(needed, ROUNDS_MARGIN * json_number(row, "repeats_needed"));
    needed = fmin(fmax(needed, 8), MAX_ROUNDS);
    text_append(
        advice, ADVICE_SIZE, "raise --threshold, or allow about %.0f min with: ",
        ceil(json_number(summary, "seconds") * needed / json_number(summary, "rounds") / 60));
    add_criteria(advice, comparison);
    text_append(advice, ADVICE_SIZE, " --rounds %.0f", needed);
    add_command(advice, comparison->sources[BASE], "COMMAND_A");
    add_command(advice, comparison->sources[NEW], "COMMAND_B");
}

static void add_option(char *command, const char *option, const char *value)
{
    text_append(command, COMMAND_SIZE, "%s%s ", option[0] == '\0' ? "" : " ", option);
    text_append_shell_word(command, COMMAND_SIZE, value);
}

/* Adds an option that lists the values of `key` among these rows, unless it is `usual`. */
static void add_list(char *command, const char *option, const cJSON *rows, const char *key,
                     const char *usual)
{
    cJSON *values = cJSON_CreateArray();
    const cJSON *row = NULL;
    char text[COMMAND_SIZE];
    cJSON_ArrayForEach (row, rows) {
        if (cJSON_GetArraySize(values) == COMMAND_SIZE)
            break;
        snprintf(text, sizeof(text), "%" PRIu64, json_count(row, key));
        if (!(strcmp(key, "window") == 0 && json_is(row, "test", "lat")))
            json_push_unique(values,
                             cJSON_IsNumber(json_get(row, key)) ? text : json_text(row, key));
    }
    if (json_join(values, ",", text, sizeof(text))[0] != '\0' && strcmp(text, usual) != 0)
        add_option(command, option, text);
    cJSON_Delete(values);
}

/* A report has the settings that ucxtool chose too, so this takes only those that differ. */
static void add_settings(char *command, const cJSON *own, const cJSON *other)
{
    const cJSON *settings = json_get(cJSON_GetArrayItem(json_get(own, "hosts"), 0), "ucx_config");
    const cJSON *others = json_get(cJSON_GetArrayItem(json_get(other, "hosts"), 0), "ucx_config");
    const bool is_tuned = json_flag(json_get(own, "plan"), "tuned");
    for (const cJSON *setting = cJSON_IsObject(settings) ? settings->child : NULL; setting != NULL;
         setting = setting->next) {
        char assignment[COMMAND_SIZE];
        snprintf(assignment, sizeof(assignment), "%s=%s", setting->string, json_as_text(setting));
        if (strcmp(setting->string, "UCX_TLS") == 0)
            add_option(command, "--tls", json_as_text(setting));
        else if (!is_tuned && !json_is(others, setting->string, json_as_text(setting)))
            add_option(command, "--ucx", assignment);
    }
    text_append(command, COMMAND_SIZE, "%s%s", is_tuned ? " --tuned" : "",
                json_is(json_get(own, "plan"), "wait", "sleep") ? " --wait sleep" : "");
}

static void add_remeasurement(char *advice, const cJSON *rows, const cJSON *own, const cJSON *other)
{
    const cJSON *hosts = json_get(own, "hosts");
    const char *server = json_text(cJSON_GetArrayItem(hosts, 1), "hostname");
    const bool is_coll = json_is(rows->child, "test", "coll");
    char command[COMMAND_SIZE] = "";
    text_append(command, sizeof(command), "ucxtool %s", is_coll ? "coll" : "bench");
    if (!is_coll && server[0] != '\0' && server[0] != '-' &&
        !json_is(cJSON_GetArrayItem(hosts, 0), "hostname", server))
        add_option(command, "", server);
    if (is_coll) {
        add_list(command, "--ranks", rows, "ranks", "");
        add_list(command, "--op", rows, "op", "");
        add_list(command, "--engine", rows, "engine", "ucx");
        add_list(command, "--dtype", rows, "dtype", "float32");
    } else {
        add_list(command, "-m", rows, "mode", "tag");
        add_list(command, "-t", rows, "test", "lat,bw");
        add_list(command, "-P", rows, "pairs", "1");
        add_list(command, "--peer-mem", rows, "peer_mem", json_text(rows->child, "mem"));
    }
    add_list(command, "-s", rows, "size_bytes", "");
    add_list(command, "-w", rows, "window", is_coll ? "1" : "32");
    add_list(command, "--mem", rows, "mem", "host");
    add_settings(command, own, other);
    if (strlen(command) + 1 < sizeof(command))
        add_command(advice, command, "COMMAND");
    else
        text_append(advice, ADVICE_SIZE, " COMMAND");
}

/* The base's rows come first in a comparison, in their order. */
static cJSON *list_inconclusive_rows(const struct report *report, const cJSON *base)
{
    cJSON *rows = cJSON_CreateArray();
    const cJSON *verdict_row = report->results->child;
    for (cJSON *row = json_get(base, "results")->child; row != NULL && verdict_row != NULL;
         row = row->next, verdict_row = verdict_row->next)
        if (is_inconclusive(verdict_row) && !json_is(row, "test", "transfer") &&
            json_get(row, "from") == NULL)
            cJSON_AddItemReferenceToArray(rows, row);
    return rows;
}

static void advise_slices(char *advice, const struct report *report,
                          const struct comparison *comparison,
                          const struct archive sides[static COMPARE_SIDES])
{
    const cJSON *base = archive_first_with_rows(&sides[BASE]);
    const cJSON *new = archive_first_with_rows(&sides[NEW]);
    cJSON *rows = list_inconclusive_rows(report, base);
    text_append(advice, ADVICE_SIZE, "to decide, run the base's build and the new one in turns: ");
    add_criteria(advice, comparison);
    if (rows->child == NULL) {
        text_append(advice, ADVICE_SIZE, " BASE_COMMAND NEW_COMMAND");
    } else {
        add_remeasurement(advice, rows, base, new);
        add_remeasurement(advice, rows, new, base);
    }
    cJSON_Delete(rows);
}

void advice_set(struct report *report, const struct comparison *comparison,
                const struct archive sides[static COMPARE_SIDES])
{
    char advice[ADVICE_SIZE] = "";
    if (conclusion_count_of(report, VERDICT_INCONCLUSIVE) == 0)
        return;
    if (comparison->runs)
        advise_more_rounds(advice, report, comparison);
    else
        advise_slices(advice, report, comparison, sides);
    json_set_text(json_get(report->root, "comparison"), "advice", advice);
}
