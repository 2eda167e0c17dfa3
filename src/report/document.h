/* A report for people, as blocks of clean text that can be printed as text, Markdown or HTML. */
#ifndef SRC_REPORT_DOCUMENT_H
#define SRC_REPORT_DOCUMENT_H

#include <stdio.h>

#include "src/report/record.h"

/* A cell that begins with this shows a fault. */
#define BAD_MARK "*"

enum block_kind {
    BLOCK_TITLE,
    BLOCK_HEADING, /* the heading of the next block */
    BLOCK_ALERTS,  /* verdicts that are bad */
    BLOCK_WARNINGS,
    BLOCK_DETAILS, /* of the block before */
    BLOCK_LINES,
    BLOCK_WHOLE_LINES, /* lines that are never wrapped, since they are copied or parsed */
    BLOCK_VERBATIM,    /* lines that are laid out with spaces */
    BLOCK_TABLE,
    BLOCK_APPENDIX, /* a long table, which only HTML has, and shows on request */
};

enum {
    BLOCK_MAX_COLUMNS = 15
};

struct block {
    enum block_kind kind;
    struct texts texts; /* its lines; for a table, its cells row by row, with the titles first */
    /*
     * One letter for each column: 'l' left, 'r' right, 'w' right and wide, 'v' a verdict, 'm' a
     * column of a matrix, and last of all 'n' a note, which text may put below its row.
     */
    char columns[BLOCK_MAX_COLUMNS + 1];
};

/* It starts zeroed. A block to which nothing is added is left out. */
struct document {
    struct block *each;
    size_t count;
    enum block_kind next_kind; /* of the block that the next text goes to */
    bool is_new;               /* that block is not in the list yet */
    size_t before_plots; /* the blocks that HTML has above the plots; 0 for those up to a table */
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

struct cell {
    const char *text;
    size_t column;
    bool is_title, is_last, is_right;
    const char *style; /* "bad", "doubt", "good", "remark" or "" */
};

struct cell document_cell(const struct block *table, size_t index);

/* Wraps lines and tables at 80 columns. terminal.c has it. */
void document_print_text(const struct document *document, FILE *out);
void document_print_markdown(const struct document *document, FILE *out);

/* The page needs no other file and runs no script. Its style sheet has the colours of the plots. */
extern const char html_head[];
void html_print_block(const struct block *block, FILE *out);

/* Prints HTML or XML, and escapes the text of each %s. It also knows %d, %zu and %.Nf. */
void markup(FILE *out, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
