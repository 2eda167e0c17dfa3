/* Reports for a terminal. */
#include <string.h>
#include <sys/param.h>

#include "src/report/document.h"
#include "src/report/format.h"

enum {
    MAX_COLUMNS = 80,
    WIDE = 9, /* so that tables of figures line up with each other */
    GAP = 2,
};

static int width_of(const char *text)
{
    int width = 0;
    for (; *text != '\0'; text++)
        width += (*text & 0xc0) != 0x80;
    return width;
}

static void print_table(const struct block *block, FILE *out)
{
    const size_t count = MIN(strlen(block->columns), MAX_COLUMNS);
    int widths[MAX_COLUMNS] = {0};
    const cJSON *line = NULL;
    cJSON_ArrayForEach (line, block->lines) {
        const cJSON *cell = line->child;
        for (size_t i = 0; i < count && cell != NULL; i++, cell = cell->next)
            widths[i] = MAX(MAX(widths[i], width_of(cell->valuestring)),
                            block->columns[i] == 'w' ? WIDE : 0);
    }
    cJSON_ArrayForEach (line, block->lines) {
        const cJSON *cell = line->child;
        int pending_spaces = 0; /* printed only if a non-empty cell follows */
        for (size_t i = 0; i < count && cell != NULL; i++, cell = cell->next) {
            const int spare = widths[i] - width_of(cell->valuestring);
            const int before = strchr("rw", block->columns[i]) != NULL ? spare : 0;
            pending_spaces += before;
            if (cell->valuestring[0] != '\0') {
                fprintf(out, "%*s%s", pending_spaces, "", cell->valuestring);
                pending_spaces = 0;
            }
            pending_spaces += spare - before + GAP;
        }
        fputc('\n', out);
    }
}

static void print_document(const struct document *document, FILE *out)
{
    for (size_t i = 0; i < document->count; i++) {
        const struct block *block = &document->blocks[i];
        const cJSON *line = NULL;
        if (i > 0 && block[-1].kind != BLOCK_HEADING && block[-1].kind != BLOCK_TITLE)
            fputc('\n', out);
        if (block->kind == BLOCK_TABLE)
            print_table(block, out);
        else
            cJSON_ArrayForEach (line, block->lines)
                fprintf(out, "%s\n", line->valuestring);
    }
}

static void print(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < archive->count; i++) {
        struct document document = document_open(archive, i, archive->reports[i].source != NULL);
        if (i > 0)
            fputc('\n', out);
        print_document(&document, out);
        document_close(&document);
    }
}

const struct format format_text = {.name = "text", .print = print};
