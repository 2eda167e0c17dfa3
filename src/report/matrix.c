#include "src/report/matrix.h"

#include <math.h>
#include <sys/param.h>

#include "src/base/text.h"

/* The shades span at least this ratio, so that nearly equal links look the same. */
#define MIN_RANGE 4.0

bool matrix_suits(const cJSON *report)
{
    const cJSON *plan = json_get(report, "plan");
    return json_is(plan, "pattern", "") || json_is(plan, "pattern", "pairs");
}

bool matrix_holds_both(const cJSON *row, const cJSON *other)
{
    return json_count(row, "size_bytes") == json_count(other, "size_bytes") &&
           json_count(row, "rail") == json_count(other, "rail") &&
           json_is(row, "test", json_text(other, "test")) &&
           json_is(row, "mode", json_text(other, "mode"));
}

/* Finds or adds the row's matrix. Returns NULL if there are too many matrices. */
static struct matrix *matrix_for(struct matrices *matrices, const cJSON *row)
{
    const size_t cells = matrices->ranks * matrices->ranks;
    for (size_t i = matrices->count; i > 0; i--)
        if (matrix_holds_both(row, matrices->each[i - 1].first_row))
            return &matrices->each[i - 1];
    if (matrices->count == MATRIX_MAX_COUNT)
        return NULL;
    struct matrix *matrix = &matrices->each[matrices->count++];
    *matrix = (struct matrix){row, figure_metric(row), xmalloc(cells * sizeof(double))};
    for (size_t i = 0; i < cells; i++)
        matrix->figures[i] = (double)NAN;
    return matrix;
}

void matrices_open(struct matrices *matrices, const cJSON *report)
{
    const size_t ranks = MIN(json_count(report, "ranks"), MATRIX_MAX_RANKS);
    const cJSON *item = NULL;
    matrices->ranks = ranks;
    matrices->count = 0;
    matrices->names = rank_names_open(report);
    cJSON_ArrayForEach (item, json_get(report, "results")) {
        const uint64_t from = json_count(item, "from");
        const uint64_t to = json_count(item, "to");
        struct matrix *matrix = from < ranks && to < ranks ? matrix_for(matrices, item) : NULL;
        if (matrix != NULL)
            matrix->figures[from * ranks + to] = figure_value(item, matrix->metric);
    }
}

void matrices_close(struct matrices *matrices)
{
    for (size_t i = 0; i < matrices->count; i++)
        free(matrices->each[i].figures);
    rank_names_close(&matrices->names);
}

struct phrase matrix_title(const cJSON *row)
{
    const char *device = json_text(row, "device");
    struct phrase title = {""};
    text_append(title.text, sizeof(title), "%s %s%s at %s%s%s", json_text(row, "mode"),
                figure_metric(row) == METRIC_LATENCY ? "latency" : "bandwidth",
                json_is(row, "test", "bibw") ? " both ways" : "",
                units_size(json_count(row, "size_bytes")).text, device[0] == '\0' ? "" : " over ",
                device);
    text_clean(title.text);
    return title;
}

struct link_summary matrix_summarise(const double *figures, size_t count, size_t stride,
                                     enum metric metric)
{
    double *sorted = xmalloc((count + 1) * sizeof(*sorted));
    size_t kept = 0;
    sorted[0] = (double)NAN;
    for (size_t i = 0; i < count; i++)
        if (figures[i * stride] > 0)
            sorted[kept++] = figures[i * stride];
    figure_sort(sorted, kept);
    const size_t last = kept == 0 ? 0 : kept - 1;
    const struct link_summary summary = {
        .best = sorted[metric == METRIC_LATENCY ? 0 : last],
        .median = (sorted[last / 2] + sorted[kept / 2]) / 2,
        .worst = sorted[metric == METRIC_LATENCY ? last : 0],
    };
    free(sorted);
    return summary;
}

int matrix_shade(double figure, struct link_summary all)
{
    const double range = fmax(log(MIN_RANGE), fabs(log(all.worst / all.best)));
    const double slowness = fabs(log(figure / all.best)) / range;
    return slowness >= 0 ? (int)fmin(MATRIX_SHADES - 1, MATRIX_SHADES * slowness) : -1;
}
