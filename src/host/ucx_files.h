/* The ucx.conf files that UCX reads, and the settings that it takes from them. */
#ifndef SRC_HOST_UCX_FILES_H
#define SRC_HOST_UCX_FILES_H

#include "src/base/json.h"

/* Adds their paths to the array `files`, and their settings to the object `settings`. */
void ucx_files_read(cJSON *files, cJSON *settings);

#endif
