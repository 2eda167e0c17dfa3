/* Reports for a pull request or a job summary, in GitHub's and GitLab's Markdown. */
#include <ctype.h>
#include <string.h>

#include "src/report/document.h"
#include "src/report/figure.h"
#include "src/report/format.h"

/* GitHub and GitLab turn these into links and notify the users named, even after a backslash. */
static bool starts_autolink(const char *text, const char *at)
{
    return *at == '@' || (*at == ':' && isalpha((unsigned char)at[1])) ||
           strncmp(at, "://", 3) == 0 || (*at == '#' && isdigit((unsigned char)at[1])) ||
           (*at == '.' && at - text >= 3 && strncasecmp(at - 3, "www", 3) == 0);
}

static void print_escaped(const char *text, FILE *out)
{
    text += strspn(text, " ");
    const char *after_digits = text + strspn(text, "0123456789");
    for (const char *at = text; *at != '\0'; at++) {
        const bool opens_list = at == after_digits && strchr("+-.)", *at) != NULL &&
                                (at[1] == ' ' || at[1] == '-' || at[1] == '\0');
        const bool within_word = *at == '_' && at > text && isalnum((unsigned char)at[-1]) &&
                                 isalnum((unsigned char)at[1]);
        if (*at == '<' || *at == '>' || *at == '&')
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
        else if (opens_list || (strchr("\\`*_[]|~#!$", *at) != NULL && !within_word))
            fprintf(out, "\\%c", *at);
        else
            fputc(*at, out);
        if (starts_autolink(text, at) ||
            (*at == 'w' && at[1] == '.' && starts_autolink(text, at + 1)))
            fputs("<!---->", out);
    }
}

static void print_table(const struct block *block, FILE *out)
{
    const cJSON *line = NULL;
    cJSON_ArrayForEach (line, block->lines) {
        const char *column = block->columns;
        const cJSON *cell = NULL;
        cJSON_ArrayForEach (cell, line) {
            const bool bad = *column++ == 'v' && figure_is_bad(cell->valuestring);
            fputs(bad ? "| **" : "| ", out);
            print_escaped(cell->valuestring, out);
            fputs(bad ? "** " : " ", out);
        }
        fputs("|\n", out);
        for (column = block->columns; line == block->lines->child && *column != '\0'; column++)
            fprintf(out, "|---%s%s", strchr("rw", *column) != NULL ? ":" : "",
                    column[1] == '\0' ? "|\n" : "");
    }
}

static void print_block(const struct block *block, FILE *out)
{
    static const char *const openings[] = {
        [BLOCK_TITLE] = "### ",
        [BLOCK_HEADING] = "#### ",
        [BLOCK_ALERTS] = "> ",
        [BLOCK_LINES] = "- ",
    };
    const cJSON *line = NULL;
    if (block->kind == BLOCK_TABLE) {
        print_table(block, out);
    } else if (block->kind == BLOCK_VERBATIM) {
        fputs("<pre>\n", out);
        cJSON_ArrayForEach (line, block->lines) {
            format_markup(line->valuestring, out);
            fputc('\n', out);
        }
        fputs("</pre>\n", out);
    } else {
        cJSON_ArrayForEach (line, block->lines) {
            fputs(openings[block->kind], out);
            print_escaped(line->valuestring, out);
            fputs(block->kind == BLOCK_ALERTS && line->next != NULL ? "\n>\n" : "\n", out);
        }
    }
    fputc('\n', out);
}

static void print(const struct archive *archive, FILE *out)
{
    for (size_t i = 0; i < archive->count; i++) {
        struct document document = document_open(archive, i, true);
        for (size_t block = 0; block < document.count; block++)
            print_block(&document.blocks[block], out);
        document_close(&document);
    }
}

const struct format format_markdown = {.name = "markdown", .print = print};
