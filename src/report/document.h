/* A report as people read it, before it becomes text, Markdown or HTML. Its text is clean. */
#ifndef SRC_REPORT_DOCUMENT_H
#define SRC_REPORT_DOCUMENT_H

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

struct document {
    struct block *blocks;
    size_t count;
};

/* With `whole`, it has a title, and the error and the warnings that a run tells on stderr. */
struct document document_open(const struct archive *archive, size_t index, bool whole);
void document_close(struct document *document);

/* For what fills it. These two return the new block's lines. */
cJSON *document_add(struct document *document, enum block_kind kind);
cJSON *document_add_table(struct document *document, const char *columns, const char *titles);

/* Returns the new line, for its cells. */
cJSON *document_add_row(cJSON *table);
void document_add_cell(cJSON *line, const char *text);
void document_add_spread(cJSON *line, const cJSON *row);

void document_collectives(struct document *document, const cJSON *report);
void document_mesh(struct document *document, const cJSON *report);
void document_rows(struct document *document, const cJSON *report);
void document_info(struct document *document, const cJSON *report);
void document_comparison(struct document *document, const cJSON *report);

#endif
