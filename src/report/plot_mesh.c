/* A heat map for each matrix of a mesh. Slower links are darker, relative to the best link. */
#include "src/report/format.h"
#include "src/report/matrix.h"
#include "src/report/plot.h"

enum {
    LEFT = 130,
    TOP = 20,
    SIDE = 420,
    MAX_LABELS = 32,
    MAX_RANKS_WITH_FIGURES = 6,
    MAX_RANKS_WITH_TOOLTIPS = 64,
};

static void print_cell(const struct matrices *matrices, const struct matrix *matrix, size_t link,
                       int shade, FILE *out)
{
    const size_t from = link / matrices->ranks;
    const size_t to = link % matrices->ranks;
    const double pitch = (double)SIDE / (double)matrices->ranks;
    const double x = LEFT + pitch * (double)to;
    const double y = TOP + pitch * (double)from;
    const struct figure figure = figure_text(matrix->figures[link], matrix->metric);
    fprintf(out, "<rect class=\"h%c\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\">",
            shade < 0 ? 'x' : '0' + shade, x, y, 0.96 * pitch, 0.96 * pitch);
    if (matrices->ranks <= MAX_RANKS_WITH_TOOLTIPS || shade != 0) {
        fputs("<title>", out);
        format_markup(matrices->names.hostnames[from], out);
        fprintf(out, " (%zu) to ", from);
        format_markup(matrices->names.hostnames[to], out);
        fprintf(out, " (%zu): %s</title>", to, shade < 0 ? "not measured" : figure.text);
    }
    fputs("</rect>\n", out);
    if (matrices->ranks <= MAX_RANKS_WITH_FIGURES)
        fprintf(out, "<text class=\"%s\" x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n",
                shade >= 0 && shade <= MATRIX_SHADES / 2 ? "dark" : "light", x + 0.48 * pitch,
                y + 0.48 * pitch + 4, figure.text);
}

static void print_map(const struct matrices *matrices, const struct matrix *matrix, FILE *out)
{
    const size_t ranks = matrices->ranks;
    const struct link_summary all =
        matrix_summarise(matrix->figures, ranks * ranks, 1, matrix->metric);
    fputs("<figure><figcaption>", out);
    format_markup(matrix_title(matrix->first_row).text, out);
    fprintf(out,
            "</figcaption>\n<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"a heat map\">\n",
            LEFT + SIDE + 10, TOP + SIDE);
    for (size_t rank = 0; rank < ranks; rank += (ranks + MAX_LABELS - 1) / MAX_LABELS) {
        const double middle = SIDE * ((double)rank + 0.5) / (double)ranks;
        if (ranks <= MAX_LABELS / 2 || rank % ((ranks + MAX_LABELS - 1) / MAX_LABELS * 2) == 0)
            fprintf(out, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%zu</text>",
                    LEFT + middle, TOP - 6, rank);
        fprintf(out, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">", LEFT - 6, TOP + middle + 4);
        format_markup(matrices->names.hostnames[rank], out);
        fprintf(out, " %zu</text>\n", rank);
    }
    for (size_t link = 0; link < ranks * ranks; link++)
        if (link / ranks != link % ranks)
            print_cell(matrices, matrix, link, matrix_shade(matrix->figures[link], all), out);
    fprintf(out,
            "</svg>\n<p class=\"soft\">From the row's rank to the column's. The best is %s and the "
            "median %s; "
            "darker is slower, down to %s; grey was not measured.</p></figure>\n",
            figure_text(all.best, matrix->metric).text,
            figure_text(all.median, matrix->metric).text,
            figure_text(all.worst, matrix->metric).text);
}

void plot_mesh(const cJSON *report, FILE *out)
{
    struct matrices matrices;
    if (!matrix_suits(report))
        return;
    matrices_open(&matrices, report);
    fputs("<div class=\"plots\">\n", out);
    for (size_t i = 0; i < matrices.count; i++)
        print_map(&matrices, &matrices.each[i], out);
    fputs("</div>\n", out);
    matrices_close(&matrices);
}
