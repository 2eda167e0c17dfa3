/* A plan in frames and in reports. */
#include <math.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/measure/plan.h"

cJSON *plan_pack(const struct plan *plan)
{
    cJSON *packed = cJSON_CreateObject();
    char modes_text[128] = "";
    char tests[64] = "";
    char sizes[PLAN_MAX_SIZES * 12] = "";
    for (size_t i = 0; i < plan->mode_count; i++)
        text_append(modes_text, sizeof(modes_text), "%s%s", i == 0 ? "" : ",",
                    plan->modes[i]->name);
    for (size_t i = 0; i < plan->test_count; i++)
        text_append(tests, sizeof(tests), "%s%s", i == 0 ? "" : ",", test_name(plan->tests[i]));
    for (size_t i = 0; i < plan->size_count; i++)
        text_append(sizes, sizeof(sizes), "%s%ju", i == 0 ? "" : ",", (uintmax_t)plan->sizes[i]);
    json_set_text(packed, "modes", plan->takes_all_modes ? "all" : modes_text);
    json_set_text(packed, "tests", tests);
    json_set_text(packed, "sizes", sizes);
    json_set_flag(packed, "ends_only", plan->ends_only);
    json_set_u64(packed, "time_ns", (uint64_t)plan->time);
    json_set_count(packed, "iterations", plan->iterations);
    json_set_flag(packed, "fixed_warmup", plan->fixed_warmup);
    json_set_count(packed, "warmup", plan->warmup);
    json_set_count(packed, "repeats", plan->repeats);
    json_set_count(packed, "window", plan->window);
    json_set_count(packed, "pairs", plan->pairs);
    return packed;
}

int plan_unpack(struct plan *plan, const cJSON *packed, struct error *err)
{
    *plan = (struct plan){
        .time = (int64_t)(json_u64(packed, "time_ns") & INT64_MAX / 2),
        .iterations = json_count(packed, "iterations"),
        .fixed_warmup = json_flag(packed, "fixed_warmup"),
        .warmup = json_count(packed, "warmup"),
        .repeats = json_count(packed, "repeats"),
        .window = json_count(packed, "window"),
        .pairs = json_count(packed, "pairs"),
    };
    if (plan_set_modes(plan, json_text(packed, "modes"), err) != 0 ||
        plan_set_tests(plan, json_text(packed, "tests"), err) != 0 ||
        plan_set_sizes(plan, json_text(packed, "sizes"), err) != 0)
        return -1;
    plan->ends_only = json_flag(packed, "ends_only");
    return 0;
}

cJSON *plan_describe(const struct plan *plan, bool sleeps, bool tuned)
{
    const double unset = (double)NAN;
    cJSON *object = cJSON_CreateObject();
    json_set_real(object, "seconds", plan->iterations == 0 ? (double)plan->time / NS_PER_S : unset);
    json_set(object, "iterations",
             plan->iterations == 0 ? cJSON_CreateNull()
                                   : cJSON_CreateNumber((double)plan->iterations));
    json_set(object, "warmup",
             plan->fixed_warmup ? cJSON_CreateNumber((double)plan->warmup) : cJSON_CreateNull());
    json_set_count(object, "repeats", plan->repeats);
    json_set_text(object, "wait", sleeps ? "sleep" : "spin");
    json_set_flag(object, "tuned", tuned);
    return object;
}
