#include "src/report/matrix.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "src/base/text.h"

static bool belong_together(const cJSON *row, const cJSON *other)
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
        if (belong_together(row, matrices->each[i - 1].first_row))
            return &matrices->each[i - 1];
    if (matrices->count == MATRIX_MAX_COUNT)
        return NULL;
    struct matrix *matrix = &matrices->each[matrices->count++];
    *matrix = (struct matrix){row, figure_metric(row), cJSON_malloc(cells * sizeof(double))};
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
    for (size_t rank = 0; rank < ranks; rank++)
        matrices->hostnames[rank] = "";
    cJSON_ArrayForEach (item, json_get(report, "suspects"))
        if (json_is(item, "kind", "host") && json_count(item, "rank") < ranks)
            matrices->hostnames[json_count(item, "rank")] = json_text(item, "hostname");
    cJSON_ArrayForEach (item, json_get(report, "hosts"))
        if (json_count(item, "rank") < ranks)
            matrices->hostnames[json_count(item, "rank")] = json_text(item, "hostname");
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
        cJSON_free(matrices->each[i].figures);
}

struct phrase matrix_title(const struct matrix *matrix)
{
    const cJSON *row = matrix->first_row;
    const char *device = json_text(row, "device");
    struct phrase title = {""};
    text_append(title.text, sizeof(title), "%s %s%s at %s%s%s", json_text(row, "mode"),
                matrix->metric == METRIC_LATENCY ? "latency" : "bandwidth",
                json_is(row, "test", "bibw") ? " both ways" : "",
                units_size(json_count(row, "size_bytes")).text, device[0] == '\0' ? "" : " over ",
                device);
    text_clean(title.text);
    return title;
}

static int by_value(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

struct link_summary matrix_summarise(const double *figures, size_t count, size_t stride,
                                     enum metric metric)
{
    double *sorted = cJSON_malloc((count + 1) * sizeof(*sorted));
    size_t kept = 0;
    sorted[0] = (double)NAN;
    for (size_t i = 0; i < count; i++)
        if (figures[i * stride] > 0)
            sorted[kept++] = figures[i * stride];
    qsort(sorted, kept, sizeof(*sorted), by_value);
    const size_t last = kept == 0 ? 0 : kept - 1;
    const struct link_summary summary = {
        .best = sorted[metric == METRIC_LATENCY ? 0 : last],
        .median = (sorted[last / 2] + sorted[kept / 2]) / 2,
        .worst = sorted[metric == METRIC_LATENCY ? last : 0],
    };
    cJSON_free(sorted);
    return summary;
}
