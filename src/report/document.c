#include "src/report/document.h"

#include <assert.h>
#include <ctype.h>
#include <stdarg.h>
#include <string.h>

#include "src/base/text.h"
#include "src/report/result.h"

void document_begin(struct document *document, enum block_kind kind)
{
    document->next_kind = kind;
    document->is_new = true;
}

__attribute__((format(printf, 2, 0))) static void add_formatted(struct document *document,
                                                                const char *format, va_list args)
{
    char text[2048];
    vsnprintf(text, sizeof(text), format, args);
    if (document->is_new)
        LIST_ADD(document)->kind = document->next_kind;
    document->is_new = false;
    assert(document->count > 0);
    texts_add(&document->each[document->count - 1].texts, text);
}

void document_add(struct document *document, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    add_formatted(document, format, args);
    va_end(args);
}

void document_add_text(struct document *document, const char *text)
{
    document_add(document, "%s", or_empty(text));
}

void document_begin_with(struct document *document, enum block_kind kind, const char *format, ...)
{
    document_begin(document, kind);
    va_list args;
    va_start(args, format);
    add_formatted(document, format, args);
    va_end(args);
}

void document_add_column(struct document *document, char column, const char *title)
{
    document_add_text(document, title);
    struct block *table = &document->each[document->count - 1];
    assert(table->texts.count <= BLOCK_MAX_COLUMNS);
    table->columns[table->texts.count - 1] = column;
}

void document_begin_table(struct document *document, const char *columns, const char *titles)
{
    document_begin(document, BLOCK_TABLE);
    for (char title[32]; text_next_item(&titles, title, sizeof(title));)
        document_add_column(document, *columns++, title);
}

void document_close(struct document *document)
{
    FOR_EACH_MUTABLE (block, document)
        texts_close(&block->texts);
    free(document->each);
    *document = (struct document){0};
}

static const char *style_of(char letter, const char *text)
{
    if (letter == 'n')
        return "remark";
    if (letter != 'v')
        return text_starts(text, BAD_MARK) ? "bad" : "";
    if (verdict_is_bad(text) || text_is(text, "FAIL"))
        return "bad";
    if (text_is(text, "unmeasured") || text_is(text, "inconclusive"))
        return "doubt";
    return text_is(text, "pass") || text_is(text, "improved") ? "good" : "";
}

struct cell document_cell(const struct block *table, size_t index)
{
    const size_t columns = strlen(table->columns);
    const char *text = table->texts.each[index];
    const char letter = table->columns[index % columns];
    return (struct cell){
        .text = text,
        .column = index % columns,
        .is_title = index < columns,
        .is_last = index % columns == columns - 1,
        .is_right = letter == 'r' || letter == 'w' || letter == 'm',
        .style = style_of(letter, text),
    };
}

/* Markdown as GitHub and GitLab read it, for a pull request or a job summary. */

/* GitHub and GitLab turn these into links and notify the users named, even after a backslash. */
static bool starts_autolink(const char *text, const char *at)
{
    return *at == '@' || (*at == ':' && isalpha((unsigned char)at[1])) ||
           strncmp(at, "://", 3) == 0 || (*at == '#' && isdigit((unsigned char)at[1])) ||
           (*at == '.' && at - text >= 3 && strncasecmp(at - 3, "www", 3) == 0);
}

static void print_markdown(const char *text, FILE *out)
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

static void print_markdown_table(const struct block *table, FILE *out)
{
    for (size_t i = 0; i < table->texts.count; i++) {
        const struct cell cell = document_cell(table, i);
        const bool is_bad = text_is(cell.style, "bad");
        fputs(is_bad ? "| **" : "| ", out);
        print_markdown(cell.text, out);
        fprintf(out, "%s %s", is_bad ? "**" : "", cell.is_last ? "|\n" : "");
        if (!cell.is_title || !cell.is_last)
            continue;
        for (size_t column = 0; column <= i; column++)
            fputs(document_cell(table, column).is_right ? "|---:" : "|---", out);
        fputs("|\n", out);
    }
}

static void print_markdown_lines(const struct block *block, FILE *out)
{
    static const char *const openings[] = {
        [BLOCK_TITLE] = "### ",     [BLOCK_HEADING] = "#### ", [BLOCK_ALERTS] = "> **",
        [BLOCK_WARNINGS] = "> ",    [BLOCK_DETAILS] = "- ",    [BLOCK_LINES] = "- ",
        [BLOCK_WHOLE_LINES] = "- ",
    };
    for (size_t i = 0; i < block->texts.count; i++) {
        if (openings[block->kind][0] == '>' && i > 0)
            fputs(">\n", out);
        fputs(openings[block->kind], out);
        print_markdown(block->texts.each[i], out);
        fputs(block->kind == BLOCK_ALERTS ? "**\n" : "\n", out);
    }
}

static void print_preformatted(const struct block *block, const char *opening, FILE *out)
{
    fputs(opening, out);
    FOR_EACH (line, &block->texts)
        markup(out, "%s\n", *line);
    fputs("</pre>\n", out);
}

void document_print_markdown(const struct document *document, FILE *out)
{
    FOR_EACH (block, document) {
        if (block->kind == BLOCK_APPENDIX)
            continue;
        if (block->kind == BLOCK_TABLE)
            print_markdown_table(block, out);
        else if (block->kind == BLOCK_VERBATIM)
            print_preformatted(block, "<pre>\n", out);
        else
            print_markdown_lines(block, out);
        fputc('\n', out);
    }
}

/* HTML. */

static void print_escaped(const char *text, FILE *out)
{
    for (; *text != '\0'; text++) {
        if (strchr("&<>\"'", *text) != NULL)
            fprintf(out, "&#%d;", *text);
        else
            fputc(*text, out);
    }
}

void markup(FILE *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *at = format; *at != '\0'; at++) {
        if (*at != '%') {
            fputc(*at, out);
        } else if (*++at == 's') {
            print_escaped(va_arg(args, const char *), out);
        } else if (*at == 'd') {
            fprintf(out, "%d", va_arg(args, int));
        } else if (*at == 'z') {
            fprintf(out, "%zu", va_arg(args, size_t));
            at++;
        } else {
            assert(at[0] == '.' && at[2] == 'f');
            fprintf(out, "%.*f", at[1] - '0', va_arg(args, double));
            at += 2;
        }
    }
    va_end(args);
}

const char html_head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>ucxtool report</title>\n<style>\n"
    ":root { color-scheme: light dark; --ink: #1b1f24; --paper: #fff; --faint: #d8dde3;\n"
    "  --soft: #5c6672; --bad: #c62828; --good: #1b7f3b; --doubt: #9a6700; }\n"
    "@media (prefers-color-scheme: dark) { :root { --ink: #e3e7eb; --paper: #15181c;\n"
    "  --faint: #363c44; --soft: #9aa4af; --bad: #ff7b72; --good: #56d364; --doubt: #e3b341; } }\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);\n"
    "  max-width: 1200px; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere; }\n"
    "h1 { font-size: 1.5em; } h2 { font-size: 1.2em; margin-top: 1.6em; }\n"
    "h3, figcaption { font-size: 1em; font-weight: 600; margin: 1.2em 0 .3em; }\n"
    "p { margin: .2em 0; } pre, .wide { overflow-x: auto; margin: .6em 0; }\n"
    ".alert, .warning { border-left: 4px solid var(--bad); padding: .1em .7em;\n"
    "  margin: .8em 0 .4em; } .alert { font-weight: 600; } .warning { border-color: #e69f00; }\n"
    ".detail { color: var(--soft); margin-left: 1em; } summary { cursor: pointer; }\n"
    ".doubt { color: var(--doubt); font-weight: 600; }\n"
    ".bad { color: var(--bad); font-weight: 600; } .good { color: var(--good); }\n"
    ".soft { color: var(--soft); }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: .2em .7em; border-bottom: 1px solid var(--faint); text-align: left;\n"
    "  white-space: nowrap; } .r { text-align: right; }\n"
    "td.remark { color: var(--soft); white-space: normal; min-width: 16em; }\n"
    ".plots { display: grid; gap: 0 2em;\n"
    "  grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)); }\n"
    "figure { margin: 0; } svg { width: 100%; height: auto; font-size: 12px; }\n"
    "text { fill: var(--soft); } .grid { stroke: var(--faint); }\n"
    ".line { fill: none; stroke: currentColor; stroke-width: 2; }\n"
    ".band { fill: currentColor; opacity: .14; } .dot { fill: currentColor; }\n"
    ".turn { fill: var(--paper); stroke: currentColor; stroke-width: 2; }\n"
    ".note { fill: currentColor; paint-order: stroke; stroke: var(--paper); stroke-width: 3; }\n"
    ".thin { stroke-width: 1; opacity: .55; } .mark { stroke: var(--soft); stroke-dasharray: 3 3; "
    "}\n"
    ".key { margin-right: 1.2em; display: inline-block; }\n"
    ".c0 { color: #1f77c4; } .c1 { color: #e06c00; } .c2 { color: #009e73; }\n"
    ".c3 { color: #c94f9b; } .c4 { color: #8661d1; } .c5 { color: #a08a00; }\n"
    ".c6 { color: #17a2b8; } .c7 { color: #8c8c8c; }\n"
    ".h0 { fill: #fff3d6; } .h1 { fill: #fee0a8; } .h2 { fill: #fdc27d; } .h3 { fill: #fc9f5b; }\n"
    ".h4 { fill: #f4743f; } .h5 { fill: #da4527; } .h6 { fill: #b01c13; } .h7 { fill: #7a0a0a; }\n"
    ".hx { fill: #666; } .dark { fill: #1b1f24; } .light { fill: #fff; }\n"
    ".small { font-size: 11px; } text.bad { fill: var(--bad); } .fault { stroke: #1f77c4; }\n"
    ".stall { fill: var(--bad); opacity: .3; } .cut { fill: #1f77c4; }\n"
    "</style>\n</head>\n<body>\n<h1>ucxtool report</h1>\n";

static void print_html_table(const struct block *table, FILE *out)
{
    fputs("<div class=\"wide\"><table>\n", out);
    for (size_t i = 0; i < table->texts.count; i++) {
        const struct cell cell = document_cell(table, i);
        const char *tag = cell.is_title ? "th" : "td";
        if (cell.column == 0)
            fputs("<tr>", out);
        if (cell.is_right || cell.style[0] != '\0')
            markup(out, "<%s class=\"%s%s%s\">%s</%s>", tag, cell.style,
                   cell.is_right && cell.style[0] != '\0' ? " " : "", cell.is_right ? "r" : "",
                   cell.text, tag);
        else
            markup(out, "<%s>%s</%s>", tag, cell.text, tag);
        if (cell.is_last)
            fputs("</tr>\n", out);
    }
    fputs("</table></div>\n", out);
}

static void print_html_lines(const struct block *block, FILE *out)
{
    static const char *const classes[BLOCK_TABLE] = {
        [BLOCK_ALERTS] = "alert", [BLOCK_WARNINGS] = "warning", [BLOCK_DETAILS] = "detail"};
    const char *heading = block->kind == BLOCK_TITLE ? "h2" : "h3";
    FOR_EACH (line, &block->texts) {
        if (block->kind == BLOCK_TITLE || block->kind == BLOCK_HEADING)
            markup(out, "<%s>%s</%s>\n", heading, *line, heading);
        else if (classes[block->kind] != NULL)
            markup(out, "<p class=\"%s\">%s</p>\n", classes[block->kind], *line);
        else
            markup(out, "<p>%s</p>\n", *line);
    }
}

void html_print_block(const struct block *block, FILE *out)
{
    if (block->kind == BLOCK_APPENDIX) {
        fputs("<details><summary>the whole table</summary>\n", out);
        print_html_table(block, out);
        fputs("</details>\n", out);
    } else if (block->kind == BLOCK_TABLE) {
        print_html_table(block, out);
    } else if (block->kind == BLOCK_VERBATIM) {
        print_preformatted(block, "<pre>", out);
    } else {
        print_html_lines(block, out);
    }
}
