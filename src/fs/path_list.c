#include "src/fs/path_list.h"

#include <string.h>

#include "src/base/alloc.h"
#include "src/base/lines.h"
#include "src/base/text.h"
#include "src/fs/file_list.h"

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

/* Drops the slashes and dots that mean nothing. To rsync, an inner "/./" would cut the path. */
static int clean_path(char path[static PATH_MAX], const char *line, struct error *err)
{
    size_t used = 0;
    if (strlen(line) >= PATH_MAX)
        return fail(err, ERROR_USAGE, "--files-from: the path '%.100s...' is too long", line);
    path[0] = '\0';
    for (const char *name = line + strspn(line, "/"); *name != '\0'; name += strspn(name, "/")) {
        const size_t length = strcspn(name, "/");
        const bool is_dots = length <= 2 && strspn(name, ".") == length;
        if (is_dots && (length == 2 || (used > 0 && name[1] != '\0')))
            return fail(err, ERROR_USAGE,
                        "--files-from: '%.300s' has '%.*s' in it; write it as a plain path inside "
                        "the source",
                        line, (int)length, name);
        if (!is_dots)
            used += (size_t)sprintf(path + used, "%s%.*s", used == 0 ? "" : "/", (int)length, name);
        name += length;
    }
    return 0;
}

static void add_path(struct path_list *list, char *path, bool has_slash)
{
    size_t number = 0;
    for (char *name = path, *end = NULL; *name != '\0'; name = end + (*end != '\0')) {
        end = strchrnul(name, '/');
        const char next = *end;
        *end = '\0';
        number = add_name(list, number, path, name);
        *end = next;
    }
    list->each[number].is_named = true;
    list->each[number].has_slash |= has_slash;
}

/* As with rsync, a leading "./" names the top too. */
int path_list_open(struct path_list *list, const char *paths, path_filter *is_excluded,
                   void *context, struct error *err)
{
    char path[PATH_MAX];
    char *text = xstrdup(paths);
    char *rest = text;
    add_name(list, 0, "", "");
    list->each->is_found = true;
    for (const char *line = NULL; (line = strsep(&rest, "\n")) != NULL && line[0] != '\0' &&
                                  clean_path(path, line, err) == 0;) {
        const bool has_slash = !file_list_allows_name(basename(line));
        if (path[0] != '\0' && is_excluded(path, has_slash, context))
            continue;
        add_path(list, path, has_slash);
        list->each->is_named |= text_starts(line, "./");
    }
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
