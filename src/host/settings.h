/* UCX settings: a JSON object of strings, under their full names such as "UCX_TLS". */
#ifndef SRC_HOST_SETTINGS_H
#define SRC_HOST_SETTINGS_H

#include "lib/error.h"
#include "src/base/json.h"

/* Takes NAME=VALUE, where NAME may leave out "UCX_". */
int settings_add(cJSON *settings, const char *assignment, struct error *err);

/* Sets a comma-separated list, without the spaces around its items. */
int settings_add_list(cJSON *settings, const char *name, const char *list, struct error *err);

/*
 * Refuses a name that is not a UCX setting, and a setting that names a file or a module. With
 * `trusts`, it accepts settings that name a file or a module, and the engines' variables. A setting
 * that `allowed` has with the same value is always accepted.
 */
int settings_check_remote(const cJSON *settings, bool trusts, const cJSON *allowed,
                          struct error *err);

/* This process's variables for NCCL, RCCL and UCC, as a new object. */
cJSON *settings_of_engines(void);

/* Puts them in this process's environment. */
void settings_export(const cJSON *settings);

/* Writes them as NAME=VALUE, with spaces between them. Returns `text`. */
const char *settings_format(const cJSON *settings, char *text, size_t size);

#endif
