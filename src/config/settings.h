/* UCX settings: a JSON object of strings, under their full names such as "UCX_TLS". */
#ifndef SRC_CONFIG_SETTINGS_H
#define SRC_CONFIG_SETTINGS_H

#include "lib/error.h"
#include "src/base/json.h"

/* Takes NAME=VALUE, where NAME may leave out "UCX_". */
int settings_add(cJSON *settings, const char *assignment, struct error *err);

/* Sets a comma-separated list, without the spaces around its items. */
int settings_add_list(cJSON *settings, const char *name, const char *list, struct error *err);

/* Refuses what a listener must not take from a client: a setting that names a file or a module. */
int settings_check_remote(const cJSON *settings, struct error *err);

/* Puts them in this process's environment. */
void settings_export(const cJSON *settings);

#endif
