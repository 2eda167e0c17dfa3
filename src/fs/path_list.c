#include "src/fs/path_list.h"

#include <string.h>

#include "src/base/alloc.h"
#include "src/base/lines.h"

/* In hex, it must fit in a frame of CHANNEL_LOGIN_LIMIT. */
#define MAX_LIST_SIZE ((size_t)100 << 20)

char *path_list_read(const char *file, struct error *err)
{
    struct lines lines;
    char *paths = NULL;
    size_t size = 0;
    FILE *text = or_abort(open_memstream(&paths, &size));
    if (strcmp(file, "-") == 0)
        lines_read(&lines, stdin, "stdin", MAX_LIST_SIZE, err);
    else
        lines_open(&lines, file, MAX_LIST_SIZE, err);
    for (const char *line = NULL; (line = lines_next(&lines)) != NULL;)
        if (line[strspn(line, " \t")] != '\0' && line[0] != '#' && line[0] != ';')
            fprintf(text, "%s\n", line);
    lines_close(&lines);
    if (fclose(text) != 0)
        error_set(err, ERROR_SYSTEM, "out of memory");
    return paths;
}

/* Returns the number of `path`, whose last name is `name`, and adds it to its parent if it is new.
 */
static size_t add_name(struct path_list *list, size_t parent, const char *path, const char *name)
{
    const size_t count = list->index.count;
    const struct indexed_name found = name_index_get(&list->index, path);
    if (found.number < count)
        return found.number;
    list->each = array_grow(list->each, count, sizeof(*list->each));
    list->each[count] = (struct listed_path){.path = found.name};
    struct directory_names *names = &list->each[parent].below;
    for (size_t i = 0; count > 0 && i <= strlen(name); i++) {
        names->text = array_grow(names->text, names->size, 1);
        names->text[names->size++] = name[i];
    }
    return count;
}

/* As with rsync, a leading slash means nothing, and a leading "./" names the top too. */
static int add_path(struct path_list *list, const char *line, struct error *err)
{
    char path[PATH_MAX];
    size_t number = 0;
    size_t used = 0;
    if (strlen(line) >= PATH_MAX)
        return fail(err, ERROR_USAGE, "--files-from: the path '%.100s...' is too long", line);
    for (const char *name = line + strspn(line, "/"); *name != '\0'; name += strspn(name, "/")) {
        const size_t length = strcspn(name, "/");
        const bool is_dots = length <= 2 && strspn(name, ".") == length;
        if (is_dots && (length == 2 || (number > 0 && name[1] != '\0')))
            return fail(err, ERROR_USAGE,
                        "--files-from: '%.300s' has '%.*s' in it; write it as a plain path inside "
                        "the source",
                        line, (int)length, name);
        if (is_dots) {
            list->each[number].is_named = true;
            list->each[number].has_slash |= name[1] == '\0';
        } else {
            used += (size_t)sprintf(path + used, "%s%.*s", used == 0 ? "" : "/", (int)length, name);
            number = add_name(list, number, path, path + used - length);
        }
        name += length;
    }
    list->each[number].is_named = true;
    list->each[number].has_slash |= number == 0 || line[strlen(line) - 1] == '/';
    return 0;
}

int path_list_open(struct path_list *list, const char *paths, struct error *err)
{
    char *text = xstrdup(paths);
    char *rest = text;
    add_name(list, 0, "", "");
    list->each->is_found = true;
    for (const char *line = NULL; err->kind == ERROR_NONE && (line = strsep(&rest, "\n")) != NULL;)
        if (line[0] != '\0')
            add_path(list, line, err);
    free(text);
    return err->kind == ERROR_NONE ? 0 : -1;
}

void path_list_close(struct path_list *list)
{
    for (size_t i = 0; i < list->index.count; i++)
        free(list->each[i].below.text);
    free(list->each);
    name_index_close(&list->index);
}

struct listed_path *path_list_find(const struct path_list *list, const char *path)
{
    const struct indexed_name *found = name_index_find(&list->index, path);
    return found == NULL ? NULL : &list->each[found->number];
}
