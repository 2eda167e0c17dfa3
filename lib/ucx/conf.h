/*
 * The ucx.conf files. UCX obeys one whoever wrote it, and a setting can name a file to overwrite or
 * a module to load. It reads them before main(), and has no setting or hook for that. So conf.c
 * replaces fopen(), checks the very file that UCX gets, and withholds it if another user may have
 * written it. Every other call of fopen() works as before.
 */
#ifndef LIB_UCX_CONF_H
#define LIB_UCX_CONF_H

#include "lib/error.h"

/* Fails if a file was withheld. Call it before UCX is used, which would lack those settings. */
int conf_check(struct error *err);

/* The paths that UCX has tried, and then NULL. A later file overrides an earlier one. */
const char *conf_path(size_t index);

/* It gets each assignment as UCX's parser reads it, and returns nonzero. */
typedef int conf_visitor(void *context, const char *section, const char *name, const char *value);

/* Reads the file at conf_path(index) again, if there is one. Fails if it would be withheld. */
int conf_read(size_t index, conf_visitor *visit, void *context, struct error *err);

void conf_parse(const char *text, conf_visitor *visit, void *context);

#endif
