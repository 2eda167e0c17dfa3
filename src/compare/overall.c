#include "src/compare/overall.h"

#include <math.h>
#include <string.h>

void overall_add(struct overall *overall, const char *test, enum metric metric,
                 const struct judgement *judgement)
{
    size_t index = 0;
    while (index < overall->count && strcmp(overall->tests[index].name, test) != 0)
        index++;
    if (index == OVERALL_MAX_TESTS || !isfinite(judgement->margin))
        return;
    if (index == overall->count)
        overall->tests[overall->count++] = (struct overall_test){.name = test, .metric = metric};
    overall->tests[index].rows++;
    overall->tests[index].log_change += log1p(judgement->change);
    overall->tests[index].margin += judgement->margin;
}

cJSON *overall_describe(const struct overall *overall)
{
    cJSON *list = cJSON_CreateArray();
    for (const struct overall_test *test = overall->tests; test < overall->tests + overall->count;
         test++) {
        const double rows = (double)test->rows;
        cJSON *item = json_push_object(list);
        json_set_text(item, "test", test->name);
        json_set_text(item, "metric", figure_metric_name(test->metric));
        json_set_count(item, "rows", test->rows);
        json_set_real(item, "change", expm1(test->log_change / rows));
        json_set_real(item, "change_low", expm1((test->log_change - test->margin) / rows));
        json_set_real(item, "change_high", expm1((test->log_change + test->margin) / rows));
    }
    return list;
}
