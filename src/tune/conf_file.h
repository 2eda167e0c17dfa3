/* Writes settings to a ucx.conf, which every program that uses UCX reads. */
#ifndef SRC_TUNE_CONF_FILE_H
#define SRC_TUNE_CONF_FILE_H

#include "lib/error.h"
#include "src/base/json.h"

/* Puts the settings at the top, in place of their old values. The file's other lines stay. */
int conf_file_write(const char *path, const cJSON *settings, struct error *err);

#endif
