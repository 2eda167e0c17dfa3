#include "src/compare/sweep_history.h"

#include <sys/param.h>

#include "src/compare/trend.h"
#include "src/report/chart.h"

struct sweeps {
    struct history history;
    struct name_index setups; /* each different set of hosts and settings, until is_history */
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
    free(text);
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

/* Replaces the sweeps with the report that `compare --trend` gives for them. */
static void replace_sweeps(struct archive *archive, struct history *history, char *first,
                           char *last)
{
    const struct comparison comparison = {{first, last}, .threshold = DEFAULT_THRESHOLD};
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

int sweep_history_read(struct archive *archive, char *const *files, size_t count, struct error *err)
{
    struct sweeps sweeps = {0};
    *archive = (struct archive){.keeps = add_sweep, .context = &sweeps};
    for (size_t i = 0; i < count && err->kind == ERROR_NONE; i++)
        archive_read(archive, files[i], err);
    if (err->kind == ERROR_NONE && sweeps.is_history)
        replace_sweeps(archive, &sweeps.history, files[0], files[count - 1]);
    archive->context = NULL;
    history_close(&sweeps.history);
    name_index_close(&sweeps.setups);
    return err->kind == ERROR_NONE ? 0 : -1;
}
