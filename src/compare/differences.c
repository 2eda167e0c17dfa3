#include "src/compare/differences.h"

#include <stdio.h>
#include <string.h>

#include "lib/compiler.h"

enum {
    MAX_DIFFERENCES = 100,
    MAX_SETTINGS = 1000,
};

struct value {
    char text[512];
};

static struct value format_value(const cJSON *item)
{
    struct value value = {""};
    if (cJSON_IsNumber(item))
        snprintf(value.text, sizeof(value.text), "%.15g", item->valuedouble);
    else if (cJSON_IsBool(item))
        snprintf(value.text, sizeof(value.text), "%s", cJSON_IsTrue(item) ? "true" : "false");
    else if (cJSON_IsArray(item))
        json_join(item, ", ", value.text, sizeof(value.text));
    else
        snprintf(value.text, sizeof(value.text), "%s", json_as_text(item));
    return value;
}

/* A difference that several rows or hosts share is listed once, and `count` says how many. */
static void add_difference(cJSON *list, const char *where, const char *what, const char *base,
                           const char *new)
{
    cJSON *item = NULL;
    size_t length = 0;
    if (strcmp(base, new) == 0)
        return;
    cJSON_ArrayForEach (item, list) {
        if (json_is(item, "what", what) && json_is(item, "base", base) &&
            json_is(item, "new", new)) {
            json_set_count(item, "count", json_count(item, "count") + 1);
            return;
        }
        if (++length == MAX_DIFFERENCES)
            return;
    }
    item = json_push_object(list);
    json_set_text(item, "what", what);
    json_set_text(item, "where", where);
    json_set_text(item, "base", base[0] == '\0' ? NULL : base);
    json_set_text(item, "new", new[0] == '\0' ? NULL : new);
    json_set_count(item, "count", 1);
}

static void compare_member(cJSON *list, const char *where, const char *what, const cJSON *base,
                           const cJSON *new, const char *key)
{
    add_difference(list, where, what, format_value(json_get(base, key)).text,
                   format_value(json_get(new, key)).text);
}

static void compare_members(cJSON *list, const char *where, const cJSON *base, const cJSON *new)
{
    const cJSON *const objects[COMPARE_SIDES] = {base, new};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const cJSON *member = cJSON_IsObject(objects[side]) ? objects[side]->child : NULL;
        for (size_t i = 0; member != NULL && i < MAX_SETTINGS; member = member->next, i++) {
            if (side == BASE || json_get(base, member->string) == NULL)
                compare_member(list, where, member->string, base, new, member->string);
        }
    }
}

static void compare_hosts(cJSON *list, const cJSON *base, const cJSON *new)
{
    static const struct {
        const char *key, *name;
        bool of_gpu;
    } facts[] = {
        {"ucx", "UCX version", false},
        {"ucxtool", "ucxtool version", false},
        {"hostname", "host name", false},
        {"cpu", "CPU", false},
        {"affinity", "CPU affinity", false},
        {"kernel", "kernel", false},
        {"name", "GPU", true},
        {"driver", "GPU driver", true},
        {"ucx_config_files", "UCX configuration files", false},
    };
    const char *role = json_text(base, "role");
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        compare_member(list, role, facts[i].name, facts[i].of_gpu ? json_get(base, "gpu") : base,
                       facts[i].of_gpu ? json_get(new, "gpu") : new, facts[i].key);
    compare_members(list, role, json_get(base, "ucx_config"), json_get(new, "ucx_config"));
}

cJSON *differences_find(const struct archive sides[static COMPARE_SIDES],
                        const struct matched_rows *matched)
{
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < matched->count; i++) {
        const cJSON *const *rows = matched->entries[i].rows;
        if (rows[BASE] == NULL || rows[NEW] == NULL)
            continue;
        const char *id = json_text(rows[BASE], "id");
        add_difference(list, id, "transport", figure_route(rows[BASE]).text,
                       figure_route(rows[NEW]).text);
        /* The id of a transfer includes neither its size nor its number of pairs. */
        compare_member(list, id, "size_bytes", rows[BASE], rows[NEW], "size_bytes");
        compare_member(list, id, "pairs", rows[BASE], rows[NEW], "pairs");
    }
    const cJSON *base = archive_first_with_rows(&sides[BASE]);
    const cJSON *new = archive_first_with_rows(&sides[NEW]);
    const cJSON *other = cJSON_GetArrayItem(json_get(new, "hosts"), 0);
    for (const cJSON *host = cJSON_GetArrayItem(json_get(base, "hosts"), 0);
         host != NULL && other != NULL; host = host->next, other = other->next)
        compare_hosts(list, host, other);
    if (json_get(base, "plan") != NULL && json_get(new, "plan") != NULL)
        compare_members(list, "plan", json_get(base, "plan"), json_get(new, "plan"));
    compare_members(list, "environment", json_get(json_get(base, "plan"), "environment"),
                    json_get(json_get(new, "plan"), "environment"));
    return list;
}
