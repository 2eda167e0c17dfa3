/* Writes settings to a ucx.conf, which every program that uses UCX reads. */
#ifndef SRC_COMPARE_CONF_FILE_H
#define SRC_COMPARE_CONF_FILE_H

#include "lib/error.h"
#include "src/base/json.h"

/*
 * Puts the settings in place of their old values, and those that are `left_out` into comments. The
 * file's other lines stay. It fails unless UCX, as it reads the file here, gets these values.
 */
int conf_file_write(const char *path, const cJSON *settings, const cJSON *left_out,
                    struct error *err);

#endif
