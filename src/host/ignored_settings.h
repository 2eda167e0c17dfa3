/* Finds the settings, and the lines of ucx.conf files, that UCX ignores, mostly without a word. */
#ifndef SRC_HOST_IGNORED_SETTINGS_H
#define SRC_HOST_IGNORED_SETTINGS_H

#include "lib/error.h"
#include "src/report/record.h"

#define IGNORED_SETTING_FIELDS(F)                                                          \
    F(TEXT, name, OPTIONAL) /* absent for a line that assigns nothing */                   \
    F(TEXT, problem, ALWAYS)                                                               \
    F(FLAG, is_mistake, ALWAYS) /* in any release, and in a file that is not the site's */ \
    F(FLAG, is_minor, ALWAYS)   /* UCX warns of it, or it is installed with UCX for others */
RECORD_DECLARE(ignored_setting, IGNORED_SETTING_FIELDS);

/*
 * Appends what UCX ignores of this process's variables and files. `sources` gets the path of each
 * setting that comes from a file. Call it once UCX has loaded its modules.
 */
void ignored_find(struct ignored_setting_list *ignored, cJSON *sources, bool checks_installed);

/* Whether ignored_find() looks for that setting among those of the modules. */
bool ignored_needs_catalog(const char *name);

/* If a line of UCX's log is about a setting from a file, this adds the file's path to the error. */
void ignored_name_source(const char *log, struct error *err);

#endif
