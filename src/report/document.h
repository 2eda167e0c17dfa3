/* A report for people, as blocks of clean text that can be printed as text, Markdown or HTML. */
#ifndef SRC_REPORT_DOCUMENT_H
#define SRC_REPORT_DOCUMENT_H

#include <stdio.h>

#include "src/report/record.h"

enum block_kind {
    BLOCK_TITLE,
    BLOCK_HEADING, /* the heading of the next block */
    BLOCK_ALERTS,
    BLOCK_LINES,
    BLOCK_VERBATIM, /* lines that are laid out with spaces */
    BLOCK_TABLE,
};

enum {
    BLOCK_MAX_COLUMNS = 15
};

struct block {
    enum block_kind kind;
    struct texts texts; /* its lines; for a table, its cells row by row, with the titles first */
    /* One letter for each column: 'l' left, 'r' right, 'w' right and wide, 'v' a verdict. */
    char columns[BLOCK_MAX_COLUMNS + 1];
};

/* It starts zeroed. A block to which nothing is added is left out. */
struct document {
    struct block *each;
    size_t count;
    enum block_kind next_kind; /* of the block that the next text goes to */
    bool is_new;               /* that block is not in the list yet */
};

void document_begin(struct document *document, enum block_kind kind);

/* Adds a line, or the next cell of a table, of up to 2,047 bytes. */
void document_add(struct document *document, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void document_add_text(struct document *document, const char *text);

/* Begins a block and adds its first line. */
void document_begin_with(struct document *document, enum block_kind kind, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Begins a table. `titles` has commas between them. More columns may be added before any cell. */
void document_begin_table(struct document *document, const char *columns, const char *titles);
void document_add_column(struct document *document, char column, const char *title);

void document_close(struct document *document);

void document_print_text(const struct document *document, FILE *out);
void document_print_markdown(const struct document *document, FILE *out);

/* The page needs no other file and runs no script. Its style sheet has the colours of the plots. */
extern const char html_head[];
void html_print_block(const struct block *block, FILE *out);

/* Prints HTML or XML, and escapes the text of each %s. It also knows %d, %zu and %.Nf. */
void markup(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
