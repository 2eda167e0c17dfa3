/* The layout of a report, before it is printed as text, Markdown or HTML. Its text is clean. */
#ifndef SRC_REPORT_DOCUMENT_H
#define SRC_REPORT_DOCUMENT_H

#include "src/report/archive.h"

enum block_kind {
    BLOCK_TITLE,
    BLOCK_HEADING, /* the heading of the next block */
    BLOCK_ALERTS,
    BLOCK_LINES,
    BLOCK_VERBATIM, /* lines that are laid out with spaces */
    BLOCK_TABLE,
};

struct block {
    enum block_kind kind;
    cJSON *lines; /* strings; for a table, arrays of strings with the titles first */
    /* One letter for each column: 'l' left, 'r' right, 'w' right and wide, 'v' a verdict. */
    const char *columns;
};

struct document {
    struct block *blocks;
    size_t count;
};

/* `whole` adds a title, and the error and warnings that a live run prints on stderr. */
struct document document_open(const struct archive *archive, size_t index, bool whole);
void document_close(struct document *document);

/* The rest is for the code that fills a document. These two return the new block's lines. */
cJSON *document_add(struct document *document, enum block_kind kind);
cJSON *document_add_table(struct document *document, const char *columns, const char *titles);

/* Returns the new line, to which the caller adds cells. */
cJSON *document_add_row(cJSON *table);
void document_add_cell(cJSON *line, const char *text);
void document_add_spread(cJSON *line, const cJSON *row);

/* Adds a line with a verdict's id, its two values, its change and its interval, and returns it. */
cJSON *document_add_change(cJSON *table, const cJSON *row);

/* The line that names the hosts of a group. */
void document_add_ranks(struct document *document, const cJSON *report);

/* For a run over time: the range of each row's intervals, and the stalls and outages. */
void document_add_intervals(struct document *document, const cJSON *report);
void document_add_stalls(struct document *document, const cJSON *report);

/* The suspects and the congestion of a mesh. */
void document_add_verdicts(struct document *document, const cJSON *report);

void document_collectives(struct document *document, const cJSON *report);
void document_mesh(struct document *document, const cJSON *report);
void document_rows(struct document *document, const cJSON *report);
void document_info(struct document *document, const cJSON *report);
void document_connection(struct document *document, const cJSON *report);
void document_tuning(struct document *document, const cJSON *report);
void document_comparison(struct document *document, const cJSON *report);

#endif
