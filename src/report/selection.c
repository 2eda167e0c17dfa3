#include "src/report/selection.h"

#include <strings.h>

#include "src/base/text.h"

enum {
    MAX_TESTS_NAMED = 16
};

static bool names_test(const char *test, const char *item)
{
    return strcasecmp(test, item) == 0;
}

int selection_keep_tests(struct archive *archive, const char *list, struct error *err)
{
    cJSON *present = cJSON_CreateArray();
    char names[1024];
    for (size_t i = 0; i < archive->count; i++) {
        cJSON *rows = json_get(archive->reports[i].report, "results");
        for (cJSON *row = rows->child, *next = NULL; row != NULL; row = next) {
            next = row->next;
            if (cJSON_GetArraySize(present) < MAX_TESTS_NAMED)
                json_push_unique(present, json_text(row, "test"));
            if (!text_list_matches(list, json_text(row, "test"), names_test))
                cJSON_Delete(cJSON_DetachItemViaPointer(rows, row));
        }
    }
    json_join(present, ", ", names, sizeof(names));
    cJSON_Delete(present);
    for (char item[128]; text_next_item(&list, item, sizeof(item));)
        if (item[0] == '\0' || !text_list_matches(names, item, names_test))
            return fail(err, ERROR_USAGE, "--test: no row has the test '%s'; there %s%s", item,
                        names[0] == '\0' ? "are no rows" : "are rows of ", names);
    return 0;
}
