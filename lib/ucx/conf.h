/*
 * The ucx.conf files. UCX obeys one whoever wrote it, and a setting can name a file to overwrite or
 * a module to load. So UCX gets its files from conf_open(), which withholds one that another user
 * may have written.
 */
#ifndef LIB_UCX_CONF_H
#define LIB_UCX_CONF_H

#include <stdio.h>

#include "lib/error.h"

/* For UCX's own calls. Returns NULL if there is no such file, or if it is withheld. */
FILE *conf_open(const char *path);

/* Fails if a file was withheld. Call it before UCX is used, which would lack those settings. */
int conf_check(struct error *err);

/* The paths that UCX has tried, and then NULL. A later file overrides an earlier one. */
const char *conf_path(size_t index);

/* It gets each assignment as UCX's parser reads it, and returns nonzero. */
typedef int conf_visitor(void *context, const char *section, const char *name, const char *value);

/* Reads the file at conf_path(index) again, if there is one. Fails if it would be withheld. */
int conf_read(size_t index, conf_visitor *visit, void *context, struct error *err);

/* Whether the file at conf_path(index) belongs to UCX's installation, and so to the site. */
bool conf_is_installed(size_t index);

/* A line of a file, and what UCX's parser makes of it. */
struct conf_line {
    size_t number;
    const char *text;
    size_t length;                      /* which counts any null bytes in the text */
    bool is_cut;                        /* it is longer than the parser's buffer */
    const char *section, *name, *value; /* all NULL unless the parser finds an assignment */
};

typedef void conf_line_visitor(void *context, const struct conf_line *line);

/* Like conf_read(), but visits every line. It visits none of a file that is withheld. */
void conf_read_lines(size_t index, conf_line_visitor *visit, void *context);

void conf_parse(const char *text, conf_visitor *visit, void *context);

/* Has UCX read its files again, which may have changed since this process started. */
void conf_reload(void);

/*
 * Returns the value that UCX has for a setting that one of its files assigns as `written`, or NULL
 * if that is in a section for other machines. Free it. A UCX of another release than the build's
 * can confirm only UCP's settings in a section that has a condition, so the rest give NULL there.
 */
char *conf_value(const char *name, const char *written, bool is_conditional);

#endif
