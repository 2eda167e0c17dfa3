/* One page that needs no other file and runs no script: the plots, and then the tables. */
#include <string.h>

#include "src/report/document.h"
#include "src/report/figure.h"
#include "src/report/format.h"
#include "src/report/plot.h"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
    "<title>ucxtool report</title>\n<style>\n"
    ":root { color-scheme: light dark; --ink: #1b1f24; --paper: #fff; --faint: #d8dde3;\n"
    "  --soft: #5c6672; --bad: #c62828; --good: #1b7f3b; }\n"
    "@media (prefers-color-scheme: dark) { :root { --ink: #e3e7eb; --paper: #15181c;\n"
    "  --faint: #363c44; --soft: #9aa4af; --bad: #ff7b72; --good: #56d364; } }\n"
    "body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);\n"
    "  max-width: 1200px; margin: 1.5em auto; padding: 0 1em; overflow-wrap: anywhere; }\n"
    "h1 { font-size: 1.5em; } h2 { font-size: 1.2em; margin-top: 1.6em; }\n"
    "h3, figcaption { font-size: 1em; font-weight: 600; margin: 1.2em 0 .3em; }\n"
    "p { margin: .2em 0; } pre, .wide { overflow-x: auto; margin: .6em 0; }\n"
    ".alert { border-left: 4px solid #e69f00; padding: .1em .7em; margin: .4em 0; }\n"
    ".bad { color: var(--bad); font-weight: 600; } .good { color: var(--good); }\n"
    ".soft { color: var(--soft); }\n"
    "table { border-collapse: collapse; font-variant-numeric: tabular-nums; }\n"
    "th, td { padding: .2em .7em; border-bottom: 1px solid var(--faint); text-align: left;\n"
    "  white-space: nowrap; } .r { text-align: right; }\n"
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
    ".stall { fill: var(--bad); opacity: .3; } .cut { fill: #1f77c4; }\n"
    "</style>\n</head>\n<body>\n<h1>ucxtool report</h1>\n";

static void print_table(const struct block *block, FILE *out)
{
    const cJSON *line = NULL;
    fputs("<div class=\"wide\"><table>\n", out);
    cJSON_ArrayForEach (line, block->lines) {
        const char *tag = line == block->lines->child ? "th" : "td";
        const char *column = block->columns;
        fputs("<tr>", out);
        for (const cJSON *cell = line->child; cell != NULL; cell = cell->next, column++) {
            const bool bad = *column == 'v' && figure_is_bad(cell->valuestring);
            fprintf(out, "<%s%s>", tag,
                    bad                             ? " class=\"bad\""
                    : strchr("rw", *column) != NULL ? " class=\"r\""
                                                    : "");
            format_markup(cell->valuestring, out);
            fprintf(out, "</%s>", tag);
        }
        fputs("</tr>\n", out);
    }
    fputs("</table></div>\n", out);
}

static void print_block(const struct block *block, FILE *out)
{
    static const char *const tags[][2] = {
        [BLOCK_TITLE] = {"<h2>", "</h2>"},
        [BLOCK_HEADING] = {"<h3>", "</h3>"},
        [BLOCK_ALERTS] = {"<p class=\"alert\">", "</p>"},
        [BLOCK_LINES] = {"<p>", "</p>"},
        [BLOCK_VERBATIM] = {"", ""},
    };
    const cJSON *line = NULL;
    if (block->kind == BLOCK_TABLE) {
        print_table(block, out);
        return;
    }
    fputs(block->kind == BLOCK_VERBATIM ? "<pre>" : "", out);
    cJSON_ArrayForEach (line, block->lines) {
        fputs(tags[block->kind][0], out);
        format_markup(line->valuestring, out);
        fprintf(out, "%s\n", tags[block->kind][1]);
    }
    fputs(block->kind == BLOCK_VERBATIM ? "</pre>\n" : "", out);
}

static void print(const struct archive *archive, FILE *out)
{
    fputs(head, out);
    plot_sweeps(archive, out);
    for (size_t i = 0; i < archive->count; i++) {
        const cJSON *report = archive->reports[i].report;
        struct document document = document_open(archive, i, true);
        size_t block = 0;
        for (; block < document.count && document.blocks[block].kind != BLOCK_HEADING &&
               document.blocks[block].kind != BLOCK_TABLE;
             block++)
            print_block(&document.blocks[block], out);
        if (json_get(json_get(report, "comparison"), "runs") != NULL)
            plot_history(report, out);
        else if (archive_is_comparison(&archive->reports[i]))
            plot_verdicts(report, out);
        if (json_is(report, "command", "mesh")) {
            plot_soak(report, out);
            plot_mesh(report, out);
        } else {
            plot_timelines(report, out);
        }
        for (; block < document.count; block++)
            print_block(&document.blocks[block], out);
        document_close(&document);
    }
    fputs("</body>\n</html>\n", out);
}

const struct format format_html = {.name = "html", .print = print};
