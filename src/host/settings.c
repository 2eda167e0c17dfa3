#include "src/host/settings.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/text.h"

enum {
    NAME_SIZE = 96,
    VALUE_SIZE = 1024,
};

static int check(const char *name, const char *value, struct error *err)
{
    static const char name_characters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    const size_t length = strlen(name);
    if (!text_starts(name, "UCX_") || length == strlen("UCX_") || length >= NAME_SIZE - 1 ||
        strspn(name, name_characters) != length)
        return fail(err, ERROR_USAGE, "'%s' is not the name of a UCX setting", name);
    if (strlen(value) >= VALUE_SIZE - 1)
        return fail(err, ERROR_USAGE, "the value of %s is too long", name);
    return 0;
}

int settings_add(cJSON *settings, const char *assignment, struct error *err)
{
    const char *equals = strchr(assignment, '=');
    if (equals == NULL)
        return fail(err, ERROR_USAGE, "'%s' is not NAME=VALUE", assignment);
    char name[NAME_SIZE];
    snprintf(name, sizeof(name), "%s%.*s", strncasecmp(assignment, "UCX_", 4) == 0 ? "" : "UCX_",
             (int)(equals - assignment), assignment);
    for (char *letter = name; *letter != '\0'; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    if (check(name, equals + 1, err) != 0)
        return -1;
    json_set_text(settings, name, equals + 1);
    return 0;
}

int settings_add_list(cJSON *settings, const char *name, const char *list, struct error *err)
{
    char value[VALUE_SIZE] = "";
    const char *rest = list;
    for (char item[128]; text_next_item(&rest, item, sizeof(item));) {
        if (item[0] == '\0')
            return fail(err, ERROR_USAGE, "the list '%s' has an empty or overlong item", list);
        text_append(value, sizeof(value), "%s%s", value[0] == '\0' ? "" : ",", item);
    }
    if (check(name, value, err) != 0)
        return -1;
    json_set_text(settings, name, value);
    return 0;
}

static bool names_file_or_module(const char *name, const char *value)
{
    static const char *const words[] = {
        "_FILE_",    "_DIR_",  "_MODULE_",  "_MODULES_", "_PLUGIN_", "_DEST_",
        "_COMMAND_", "_MAIL_", "_PROFILE_", "_STATS_",   "_VFS_",    "_HANDLE_ERRORS_",
    };
    char padded[NAME_SIZE + 1];
    snprintf(padded, sizeof(padded), "%s_", name);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(padded, words[i]) != NULL)
            return true;
    /* Rates and the names of protocols have a slash too, but do not begin like a path. */
    return strcmp(strrchr(name, '_'), "_PATH") == 0 || value[0] == '/' ||
           strstr(value, "./") != NULL;
}

static bool is_of_engine(const char *name)
{
    return text_starts(name, "NCCL_") || text_starts(name, "RCCL_") || text_starts(name, "UCC_");
}

int settings_check_remote(const cJSON *settings, bool trusts, const cJSON *allowed,
                          struct error *err)
{
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, settings) {
        const char *name = setting->string;
        const char *value = json_as_text(setting);
        if ((trusts && is_of_engine(name)) || cJSON_Compare(setting, json_get(allowed, name), true))
            continue;
        if (check(name, value, err) != 0)
            return -1;
        if (!trusts && names_file_or_module(name, value))
            return fail(err, ERROR_REFUSED,
                        "a setting that names a file or a module is not accepted from another "
                        "host, and %s does; set it in the environment of " THIS_END,
                        name);
    }
    return 0;
}

cJSON *settings_of_engines(void)
{
    cJSON *settings = cJSON_CreateObject();
    for (char *const *variable = environ; *variable != NULL; variable++) {
        const char *equals = strchr(*variable, '=');
        char name[128] = "";
        if (equals == NULL || !is_of_engine(*variable))
            continue;
        text_append(name, sizeof(name), "%.*s", (int)(equals - *variable), *variable);
        text_clean(name);
        json_set_text(settings, name, equals + 1);
    }
    return settings;
}

void settings_export(const cJSON *settings)
{
    const cJSON *setting = NULL;
    cJSON_ArrayForEach (setting, settings)
        setenv(setting->string, json_as_text(setting), 1);
}

const char *settings_format(const cJSON *settings, char *text, size_t size)
{
    const cJSON *setting = NULL;
    text[0] = '\0';
    cJSON_ArrayForEach (setting, settings)
        text_append(text, size, "%s%s=%s", text[0] == '\0' ? "" : " ", setting->string,
                    json_as_text(setting));
    return text;
}
