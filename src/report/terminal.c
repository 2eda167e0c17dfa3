/* A document as text that fits a terminal of 80 columns. */
#include <string.h>
#include <sys/param.h>

#include "src/report/document.h"

enum {
    PAGE_WIDTH = 80,
    WIDE = 9, /* so that tables of figures line up with each other */
    GAP = 2,
    INDENT = 2,
    LEAST_WIDTH = 4, /* of a column that has given way */
};

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static int width_of(const char *text)
{
    int width = 0;
    for (; *text != '\0'; text++)
        width += starts_character(*text);
    return width;
}

/* Returns how many bytes go on a line of `room` columns. A number stays with its unit. */
static size_t find_break(const char *text, int room)
{
    size_t last_space = 0;
    size_t end = 0;
    for (int width = 0; text[end] != '\0'; end++) {
        if (text[end] == ' ' && end > 0 &&
            (last_space == 0 || !strchr("0123456789", text[end - 1])))
            last_space = end;
        width += starts_character(text[end]);
        if (width > room)
            return last_space > 0 ? last_space : end;
    }
    return end;
}

/* The cursor is at column `at`, and further lines begin at `indent`. It ends no line. */
static void print_wrapped(const char *text, int at, int indent, FILE *out)
{
    for (;; at = indent) {
        const size_t length = find_break(text, PAGE_WIDTH - at);
        fwrite(text, 1, length, out);
        text += length + strspn(text + length, " ");
        if (*text == '\0')
            return;
        fprintf(out, "\n%*s", indent, "");
    }
}

static void print_paragraph(const char *text, int indent, FILE *out)
{
    fprintf(out, "%*s", indent, "");
    print_wrapped(text, indent, indent + INDENT, out);
    fputc('\n', out);
}

/* The columns of a table that are printed side by side. */
struct panel {
    const struct block *table;
    int widths[BLOCK_MAX_COLUMNS]; /* 0 for a column that is not in it */
    bool has_notes_below;
};

static int width_of_panel(const struct panel *panel)
{
    int width = -GAP;
    for (size_t column = 0; column < BLOCK_MAX_COLUMNS; column++)
        width += panel->widths[column] > 0 ? panel->widths[column] + GAP : 0;
    return width;
}

/* A cell that is wider than its column pushes the rest of its row to the next line. */
static void print_row(const struct panel *panel, size_t first, FILE *out)
{
    const size_t columns = strlen(panel->table->columns);
    int at = 0;
    int start = 0;
    for (size_t column = 0; column < columns; column++) {
        const struct cell cell = document_cell(panel->table, first + column);
        const int width = width_of(cell.text);
        const int room = panel->widths[column];
        if (room > 0 && width > 0) {
            const int wanted = start + (cell.is_right ? room - width : 0);
            const int place = MAX(MIN(start, INDENT), MIN(wanted, PAGE_WIDTH - width));
            if (at > 0 && at + GAP > place) {
                fputc('\n', out);
                at = 0;
            }
            fprintf(out, "%*s", place - at, "");
            print_wrapped(cell.text, place, INDENT, out);
            at = place + width;
        }
        start += room > 0 ? room + GAP : 0;
    }
    fputc('\n', out);
    const struct cell last = document_cell(panel->table, first + columns - 1);
    if (panel->has_notes_below && !last.is_title && last.text[0] != '\0')
        print_paragraph(last.text, 2 * INDENT, out);
}

static void print_panel(const struct panel *panel, FILE *out)
{
    const size_t columns = strlen(panel->table->columns);
    for (size_t first = 0; first + columns <= panel->table->texts.count; first += columns)
        print_row(panel, first, out);
}

/* Narrows the widest text, until the panel fits. */
static void narrow_texts(struct panel *panel)
{
    const char *letters = panel->table->columns;
    while (width_of_panel(panel) > PAGE_WIDTH) {
        int *widest = NULL;
        for (size_t column = 0; letters[column] != '\0'; column++)
            if (letters[column] == 'l' && (widest == NULL || panel->widths[column] > *widest))
                widest = &panel->widths[column];
        if (widest == NULL || *widest <= LEAST_WIDTH)
            return;
        --*widest;
    }
}

/* If many of the rows' names need a line of their own, all get one, so that the rows look alike. */
static void even_out_names(struct panel *panel)
{
    const struct texts *cells = &panel->table->texts;
    const size_t columns = strlen(panel->table->columns);
    size_t long_names = 0;
    for (size_t first = 0; first < cells->count; first += columns)
        long_names += width_of(cells->each[first]) > panel->widths[0];
    if (4 * long_names > cells->count / columns)
        panel->widths[0] = LEAST_WIDTH;
}

/* Gives the figures what room is left, up to the width at which tables line up. */
static void widen_figures(struct panel *panel)
{
    for (int width = 1; width <= WIDE; width++) {
        struct panel wider = *panel;
        for (size_t column = 0; column < BLOCK_MAX_COLUMNS; column++)
            if (panel->table->columns[column] == 'w')
                wider.widths[column] = MAX(wider.widths[column], width);
        if (width_of_panel(&wider) <= PAGE_WIDTH)
            *panel = wider;
    }
}

/* Returns the names of a matrix's rows, and up to `count` of its columns from `first` on. */
static struct panel part_of(const struct panel *whole, size_t first, size_t count)
{
    struct panel panel = {whole->table, .widths = {whole->widths[0]}};
    for (size_t column = first; column < MIN(first + count, BLOCK_MAX_COLUMNS); column++)
        panel.widths[column] = whole->widths[column];
    return panel;
}

static bool parts_fit(const struct panel *whole, size_t count)
{
    for (size_t first = 1; first < BLOCK_MAX_COLUMNS; first += count) {
        const struct panel panel = part_of(whole, first, count);
        if (width_of_panel(&panel) > PAGE_WIDTH)
            return false;
    }
    return true;
}

/* A matrix is cut into as few equal parts as will fit. */
static void print_matrix(const struct panel *whole, FILE *out)
{
    const size_t columns = strlen(whole->table->columns) - 1;
    size_t count = columns;
    for (size_t parts = 2; count > 1 && !parts_fit(whole, count); parts++)
        count = (columns + parts - 1) / parts;
    for (size_t first = 1; first <= columns; first += count) {
        struct panel panel = part_of(whole, first, count);
        if (first > 1)
            fputc('\n', out);
        narrow_texts(&panel);
        print_panel(&panel, out);
    }
}

static void print_table(const struct block *table, FILE *out)
{
    struct panel panel = {.table = table};
    const size_t last = strlen(table->columns) - 1;
    for (size_t i = 0; i < table->texts.count; i++) {
        const struct cell cell = document_cell(table, i);
        panel.widths[cell.column] = MAX(panel.widths[cell.column], width_of(cell.text));
    }
    if (table->columns[last] == 'm') {
        print_matrix(&panel, out);
        return;
    }
    panel.has_notes_below = table->columns[last] == 'n' && width_of_panel(&panel) > PAGE_WIDTH;
    if (panel.has_notes_below)
        panel.widths[last] = 0;
    narrow_texts(&panel);
    even_out_names(&panel);
    widen_figures(&panel);
    print_panel(&panel, out);
}

static bool follows_closely(const struct block *block)
{
    return block[-1].kind == BLOCK_HEADING || block[-1].kind == BLOCK_TITLE ||
           block->kind == BLOCK_DETAILS;
}

static void print_lines(const struct block *block, FILE *out)
{
    FOR_EACH (line, &block->texts) {
        if (block->kind == BLOCK_VERBATIM || block->kind == BLOCK_WHOLE_LINES)
            fprintf(out, "%s\n", *line);
        else
            print_paragraph(*line, block->kind == BLOCK_DETAILS ? INDENT : 0, out);
    }
}

void document_print_text(const struct document *document, FILE *out)
{
    FOR_EACH (block, document) {
        if (block->kind == BLOCK_APPENDIX)
            continue;
        if (block > document->each && !follows_closely(block))
            fputc('\n', out);
        if (block->kind == BLOCK_TABLE)
            print_table(block, out);
        else
            print_lines(block, out);
    }
}
