/* A report as people read it, before it becomes text, Markdown or HTML. Its text is clean. */
#ifndef SRC_REPORT_OUTLINE_H
#define SRC_REPORT_OUTLINE_H

#include "src/report/archive.h"

enum block_kind {
    BLOCK_TITLE,
    BLOCK_HEADING, /* of the block after it */
    BLOCK_ALERTS,
    BLOCK_LINES,
    BLOCK_VERBATIM, /* lines that are laid out with spaces */
    BLOCK_TABLE,
};

struct block {
    enum block_kind kind;
    cJSON *lines;        /* strings; in a table arrays of them, the titles first */
    const char *columns; /* a letter each: 'l' left, 'r' right, 'w' right and wide, 'v' a verdict */
};

struct outline {
    struct block *blocks;
    size_t count;
};

/* With `whole`, it has a title, and the error and the warnings that a run tells on stderr. */
struct outline outline_open(const struct archive *archive, size_t index, bool whole);
void outline_close(struct outline *outline);

/* For what fills it. These two return the new block's lines. */
cJSON *outline_add(struct outline *outline, enum block_kind kind);
cJSON *outline_add_table(struct outline *outline, const char *columns, const char *titles);

/* Returns the new line, for its cells. */
cJSON *outline_add_row(cJSON *table);
void outline_add_cell(cJSON *line, const char *text);
void outline_add_spread(cJSON *line, const cJSON *row);

void outline_collectives(struct outline *outline, const cJSON *report);
void outline_mesh(struct outline *outline, const cJSON *report);
void outline_rows(struct outline *outline, const cJSON *report);
void outline_info(struct outline *outline, const cJSON *report);
void outline_comparison(struct outline *outline, const cJSON *report);

#endif
