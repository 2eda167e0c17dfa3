#include "src/host/ignored_settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/ucx/catalog.h"
#include "lib/ucx/conf.h"
#include "lib/ucx/library.h"
#include "src/base/text.h"
#include "src/host/settings.h"

RECORD_DEFINE(ignored_setting, IGNORED_SETTING_FIELDS);

struct search {
    struct ignored_setting_list *ignored;
    cJSON *sources;
    const cJSON *in_force;
    struct catalog catalog;
    size_t file;         /* the index of the one that is being read */
    char path[PATH_MAX]; /* of that file */
    bool is_unreadable;  /* all its lines have the fault that has been reported */
};

static struct ignored_setting *add_ignored(const struct search *search, const char *name,
                                           const char *problem)
{
    struct ignored_setting *ignored = LIST_ADD(search->ignored);
    RECORD_SET(ignored, name, name);
    RECORD_SET(ignored, problem, problem);
    return ignored;
}

/* Whether the text is the name of a setting, but for its letter case or its prefix. */
static bool resembles_setting(struct search *search, const char *text)
{
    char name[128];
    snprintf(name, sizeof(name), "UCX_%.*s", (int)strcspn(text, " \t=:"), text);
    for (char *letter = name; *letter != '\0'; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    return strcasestr(text, "UCX_") != NULL || catalog_has(&search->catalog, name);
}

static const char *find_fault_of_name(const char *name)
{
    if (text_starts(name, "export ") || text_starts(name, "set ") || text_starts(name, "setenv "))
        return "a ucx.conf is no shell script; write only NAME=VALUE";
    if (!text_starts(name, "UCX_") || name[strspn(name, SETTING_NAME_CHARACTERS)] != '\0')
        return "a setting's name begins with UCX_, and has only capitals, digits and underscores";
    return NULL;
}

static const char *find_fault_of_value(const char *value)
{
    if (value[0] == '"' || value[0] == '\'')
        return "UCX takes the quotes as part of the value; remove them";
    if (strstr(value, " #") != NULL || strstr(value, "\t#") != NULL)
        return "UCX takes the comment as part of the value; give it a line of its own";
    return NULL;
}

/* Returns why UCX does not read a line as its writer meant it, or NULL. */
static const char *find_fault(struct search *search, const struct conf_line *line, const char *text)
{
    if (line->name == NULL)
        return "UCX ignores a line that is not NAME=VALUE";
    if (line->is_cut)
        return "the line is too long, so UCX reads only its start";
    if (isspace((unsigned char)line->text[0]) && line->value[0] != '\0' &&
        text_starts(text, line->value))
        return "UCX takes an indented line as the value of the setting above it; remove the indent";
    if (find_fault_of_name(line->name) == NULL)
        return find_fault_of_value(line->value);
    /* Any other name in a section is a condition, such as "CPU model". */
    return line->section[0] == '\0' || resembles_setting(search, line->name)
               ? find_fault_of_name(line->name)
               : NULL;
}

static const char *find_fault_of_file(const struct conf_line *line)
{
    const char *carriage_return = strchr(line->text, '\r');
    if (strlen(line->text) < line->length)
        return "the file is not UTF-8 text, so UCX ignores it; it may be UTF-16";
    if (carriage_return != NULL && carriage_return[strspn(carriage_return, "\r\n")] != '\0')
        return "a line ends in CR alone, which UCX does not take for its end; save the file with "
               "LF";
    return NULL;
}

static void check_line(void *context, const struct conf_line *line)
{
    struct search *search = context;
    const char *text = line->text + text_bom_length(line->text, strlen(line->text));
    text += strspn(text, " \t\r\n");
    if (search->is_unreadable)
        return;
    const char *fault = find_fault_of_file(line);
    search->is_unreadable = fault != NULL;
    if (fault == NULL && strchr("#;[", text[0]) == NULL)
        fault = find_fault(search, line, text);
    if (line->name != NULL && getenv(line->name) == NULL &&
        json_is(search->in_force, line->name, line->value))
        json_set_text(search->sources, line->name, search->path);
    if (fault == NULL)
        return;
    char *problem = xasprintf("%s, line %zu: %s", search->path, line->number, fault);
    add_ignored(search, NULL, problem)->is_mistake =
        !conf_is_installed(search->file) &&
        (search->is_unreadable || resembles_setting(search, text));
    free(problem);
}

static void read_files(struct search *search)
{
    for (search->file = 0; conf_path(search->file) != NULL; search->file++) {
        search->is_unreadable = false;
        if (realpath(conf_path(search->file), search->path) != NULL)
            conf_read_lines(search->file, check_line, search);
    }
}

static bool is_installed(const char *path)
{
    char resolved[PATH_MAX];
    for (size_t i = 0; conf_path(i) != NULL && conf_is_installed(i); i++)
        if (realpath(conf_path(i), resolved) != NULL && strcmp(resolved, path) == 0)
            return true;
    return false;
}

/* Nearly every run has these, whose faults UCX reports, and the catalog takes time. */
bool ignored_needs_catalog(const char *name)
{
    return !text_list_has("UCX_NET_DEVICES,UCX_TLS,UCX_CONFIG_DIR", name);
}

static void check_setting(struct search *search, const char *name, const char *value)
{
    const char *path = json_text(search->sources, name);
    const char *separator = path[0] == '\0' ? "" : ": ";
    const bool is_known = catalog_has(&search->catalog, name);
    if (is_known && !catalog_rejects(&search->catalog, name, value))
        return;
    char *problem =
        is_known ? xasprintf("%s%sUCX does not accept '%s' for %s", path, separator, value, name)
                 : xasprintf("%s%sUCX %s has no setting %s", path, separator,
                             inventory_ucx_version(), name);
    add_ignored(search, name, problem)->is_minor =
        !is_known && (path[0] == '\0' || is_installed(path));
    free(problem);
}

void ignored_find(struct ignored_setting_list *ignored, cJSON *sources, bool checks_installed)
{
    struct texts files = {0};
    cJSON *in_force = settings_in_force(&files);
    struct search search = {.ignored = ignored, .sources = sources, .in_force = in_force};
    const cJSON *setting = NULL;
    read_files(&search);
    cJSON_ArrayForEach (setting, in_force)
        if (ignored_needs_catalog(setting->string) &&
            (checks_installed || !is_installed(json_text(sources, setting->string))))
            check_setting(&search, setting->string, json_as_text(setting));
    catalog_close(&search.catalog);
    cJSON_Delete(in_force);
    texts_close(&files);
}

/* UCX quotes a value that it refuses, or the item of a list. Of an empty list it gives the name. */
static bool log_is_about(const char *log, const char *name, const char *value)
{
    char quoted[256];
    const char *rest = value + (value[0] == '^');
    snprintf(quoted, sizeof(quoted), "'%.200s'", value);
    bool is_quoted = strstr(log, quoted) != NULL;
    for (char item[128]; !is_quoted && text_next_item(&rest, item, sizeof(item));) {
        snprintf(quoted, sizeof(quoted), "%s'", item);
        is_quoted = item[0] != '\0' && strstr(log, quoted) != NULL;
    }
    return is_quoted || strstr(log, name) != NULL;
}

void ignored_name_source(const char *log, struct error *err)
{
    struct texts files = {0};
    struct ignored_setting_list ignored = {0};
    cJSON *in_force = settings_in_force(&files);
    struct search search = {&ignored, cJSON_CreateObject(), .in_force = in_force};
    const cJSON *source = NULL;
    read_files(&search);
    cJSON_ArrayForEach (source, search.sources)
        if (log_is_about(log, source->string, json_text(in_force, source->string)))
            error_append(err, "; %s is set in %s", source->string, json_as_text(source));
    catalog_close(&search.catalog);
    ignored_setting_list_close(&ignored);
    cJSON_Delete(search.sources);
    cJSON_Delete(in_force);
    texts_close(&files);
}
