#include "src/host/settings.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "lib/ucx/conf.h"
#include "src/base/text.h"

enum {
    NAME_SIZE = 96,
    VALUE_SIZE = 1024,
};

static bool is_of_ucx(const char *name)
{
    return text_starts(name, "UCX_");
}

static int check(const char *name, const char *value, struct error *err)
{
    const size_t length = strlen(name);
    if (!is_of_ucx(name) || length == strlen("UCX_") || length >= NAME_SIZE - 1 ||
        strspn(name, SETTING_NAME_CHARACTERS) != length)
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
    return text_starts(name, "NCCL_") || text_starts(name, "RCCL_") || text_starts(name, "HSA_") ||
           text_starts(name, "UCC_");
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

static void add_variables(cJSON *settings, bool (*is_wanted)(const char *name))
{
    for (char *const *variable = environ; *variable != NULL; variable++) {
        const char *equals = strchr(*variable, '=');
        char name[128] = "";
        if (equals == NULL || !is_wanted(*variable))
            continue;
        text_append(name, sizeof(name), "%.*s", (int)(equals - *variable), *variable);
        text_clean(name);
        json_set_text(settings, name, equals + 1);
    }
}

cJSON *settings_of_engines(void)
{
    cJSON *settings = cJSON_CreateObject();
    add_variables(settings, is_of_engine);
    return settings;
}

struct reading {
    cJSON *settings;
    char conditional_section[64]; /* the last one with a line that is not a setting, or "" */
};

/* UCX decides which file wins, and whether a section applies to this machine. */
static int add_from_file(void *context, const char *section, const char *name, const char *written)
{
    struct reading *reading = context;
    if (!is_of_ucx(name)) {
        snprintf(reading->conditional_section, sizeof(reading->conditional_section), "%s", section);
        return 1;
    }
    char *value = conf_value(name, written,
                             section[0] != '\0' && text_is(section, reading->conditional_section));
    char key[256];
    snprintf(key, sizeof(key), "%s", name);
    text_clean(key);
    if (value != NULL)
        json_set_text(reading->settings, key, value);
    free(value);
    return 1;
}

static cJSON *read_settings(struct texts *files, bool reads_installed)
{
    cJSON *settings = cJSON_CreateObject();
    for (size_t i = 0; conf_path(i) != NULL; i++) {
        struct error refusal = {0}; /* the runner that meets it reports it */
        struct reading reading = {.settings = settings};
        char resolved[PATH_MAX];
        if ((reads_installed || !conf_is_installed(i)) &&
            realpath(conf_path(i), resolved) != NULL &&
            conf_read(i, add_from_file, &reading, &refusal) == 0)
            texts_add_unique(files, resolved);
    }
    add_variables(settings, is_of_ucx);
    return settings;
}

cJSON *settings_in_force(struct texts *files)
{
    conf_reload();
    return read_settings(files, true);
}

cJSON *settings_of_user(void)
{
    struct texts files = {0};
    cJSON *settings = read_settings(&files, false);
    texts_close(&files);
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

#define SHM "posix,sysv,cma,knem,xpmem,shm,sm,mm"
#define RC "rc_verbs,rc_mlx5"
#define DC "dc_mlx5"
#define UD "ud_verbs,ud_mlx5"
#define RDMA RC "," DC "," UD ",srd,gga_mlx5"

/*
 * Includes the aliases that UCX_TLS accepts. The aliases of shm are also listed as its members, so
 * that a UCX_TLS list can be filtered by family.
 */
static const struct {
    const char *name, *members;
} families[] = {
    {"shm", SHM},
    {"sm", SHM},
    {"rc", RC},
    {"dc", DC},
    {"ud", UD},
    {"mm", "posix,sysv,xpmem"},
    {"rc_x", "rc_mlx5"},
    {"rc_v", "rc_verbs"},
    {"dc_x", "dc_mlx5"},
    {"ud_x", "ud_mlx5"},
    {"ud_v", "ud_verbs"},
    {"ib", RDMA},
    {"rdma", RDMA},
    {"cuda", "cuda_copy,cuda_ipc,gdr_copy"},
    {"rocm", "rocm_copy,rocm_ipc,rocm_gdr"},
};

bool transport_matches(const char *transport, const char *wanted)
{
    char name[64];
    snprintf(name, sizeof(name), "%.*s", (int)strcspn(transport, "/"), transport);
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strcasecmp(families[i].name, wanted) == 0)
            return text_list_has(families[i].members, name);
    return strcasecmp(name, wanted) == 0 || strcasecmp(transport, wanted) == 0;
}

bool transport_is_known(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (strcmp(families[i].name, name) == 0 || text_list_has(families[i].members, name))
            return true;
    return text_list_has("all,self,tcp,rc_gda,gga,ze,ze_copy,ze_ipc,gaudi,ugni", name);
}

const char *transport_tcp_device(const char *transport)
{
    return text_starts(transport, "tcp/") ? transport + strlen("tcp/") : NULL;
}

const char *transport_network_device(const char *transport)
{
    const char *slash = strchr(transport, '/');
    const bool is_network =
        transport_matches(transport, "rdma") || transport_matches(transport, "tcp");
    return slash != NULL && is_network ? slash + 1 : NULL;
}

bool device_matches(const char *device, const char *wanted)
{
    return text_starts(device, wanted) && strchr(":", device[strlen(wanted)]) != NULL;
}
