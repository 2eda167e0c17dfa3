#include "src/report/line_name.h"

#include <string.h>

#include "src/base/text.h"

enum {
    MOST_NAMED = 3,
    MOST_COMPARED = 32, /* reports; the lines of more cannot be told apart by eye anyway */
};

/* The options that change settings come first, since they say it in fewer words. */
static cJSON *list_settings(const cJSON *report)
{
    const cJSON *plan = json_get(report, "plan");
    const cJSON *host = cJSON_GetArrayItem(json_get(report, "hosts"), 0);
    const cJSON *setting = NULL;
    cJSON *list = cJSON_CreateArray();
    if (!json_is(plan, "like", ""))
        json_push_format(list, "like %s", json_text(plan, "like"));
    if (json_is(plan, "error_handling", "peer"))
        json_push_format(list, "peer error handling");
    if (json_flag(plan, "tuned"))
        json_push_format(list, "tuned");
    if (!json_is(host, "ucx", ""))
        json_push_format(list, "UCX %s", json_text(host, "ucx"));
    cJSON_ArrayForEach (setting, json_get(host, "ucx_config"))
        json_push_format(list, "%s=%s", or_empty(setting->string), json_as_text(setting));
    return list;
}

static struct label name_differences(cJSON *const *lists, size_t count, size_t index)
{
    struct label label = {""};
    const cJSON *item = NULL;
    size_t named = 0;
    cJSON_ArrayForEach (item, lists[index]) {
        bool is_common = true;
        for (size_t i = 0; i < count; i++)
            is_common &= json_has_text(lists[i], json_as_text(item));
        if (!is_common && named++ < MOST_NAMED)
            text_append(label.text, sizeof(label.text), "%s%.60s", named == 1 ? "" : ", ",
                        json_as_text(item));
    }
    if (named > MOST_NAMED)
        text_append(label.text, sizeof(label.text), " and %zu more", named - MOST_NAMED);
    return named == 0 ? (struct label){"defaults"} : label;
}

struct label line_name(const struct archive *archive, size_t index)
{
    const char *given = json_text(archive->reports[index].report, "label");
    struct label label = format_label(archive, index);
    if (archive->count > 1 && given[0] != '\0')
        snprintf(label.text, sizeof(label.text), "%s", given);
    if (archive->count == 1 || archive->count > MOST_COMPARED || given[0] != '\0')
        return label;

    cJSON *lists[MOST_COMPARED] = {NULL};
    for (size_t i = 0; i < archive->count; i++)
        lists[i] = list_settings(archive->reports[i].report);
    const struct label differences = name_differences(lists, archive->count, index);
    size_t alike = 0;
    for (size_t i = 0; i < archive->count; i++)
        alike += strcmp(name_differences(lists, archive->count, i).text, differences.text) == 0;
    for (size_t i = 0; i < archive->count; i++)
        cJSON_Delete(lists[i]);
    if (alike > 1 && alike < archive->count)
        text_append(label.text, sizeof(label.text), ": %s", differences.text);
    return alike == 1 ? differences : label;
}
