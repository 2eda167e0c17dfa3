#include "src/fs/changes.h"

#include <stdlib.h>

void changes_add(FILE *changes, enum change change, const char *path, bool is_directory)
{
    if (changes != NULL)
        fprintf(changes, "%c%s%s%c", change, path, is_directory ? "/" : "", '\0');
}

void changes_end(FILE *changes)
{
    if (changes != NULL)
        fputc('\0', changes);
}

static const char *name_of(char change)
{
    return change == CHANGE_SEND     ? "send"
           : change == CHANGE_CREATE ? "create"
           : change == CHANGE_DELETE ? "delete"
                                     : "update";
}

cJSON *changes_read(FILE *changes)
{
    cJSON *list = cJSON_CreateArray();
    char *record = NULL;
    size_t size = 0;
    while (getdelim(&record, &size, '\0', changes) > 1) {
        cJSON *change = json_push_object(list);
        json_set_text(change, "action", name_of(record[0]));
        json_set_text(change, "path", record + 1);
    }
    free(record);
    return list;
}
