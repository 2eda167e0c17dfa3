/* The heat maps of a mesh. Slower links are darker, relative to the best link. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "src/base/text.h"
#include "src/report/document.h"
#include "src/report/plot.h"

enum {
    SIDE = 420,
    GAP = 6,
    LABEL_HEIGHT = 13,
    MAX_RANKS_WITH_FIGURES = 6,
    MAX_RANKS_WITH_TOOLTIPS = 64,
};

struct heat_map {
    const struct standings *standings;
    const struct link_group *group;
    struct matrix matrix;
    struct figure_range all;
    double sound;
    int left, top;
    double pitch;
    FILE *out;
};

static double figure_of(const struct heat_map *map, const struct result *row)
{
    return row == NULL ? (double)NAN : result_figure(row, map->group->metric);
}

static void print_cell(const struct heat_map *map, size_t from, size_t to)
{
    const size_t ranks = map->matrix.ranks;
    const struct result *row = map->matrix.rows[from * ranks + to];
    const bool is_bad = standings_link_is_bad(map->standings, map->group,
                                              (struct link_ends){from, to}, row, map->sound);
    const char *shade = plot_shade(figure_of(map, row), map->all);
    const struct figure figure = link_figure_text(figure_of(map, row), map->group->metric);
    /* A frame lies within the cell. */
    const double frame = is_bad ? fmin(4, map->pitch / 7) : 0;
    const double side = 0.96 * map->pitch - frame;
    const double x = map->left + map->pitch * (double)to + frame / 2;
    const double y = map->top + map->pitch * (double)from + frame / 2;
    markup(map->out, "<rect class=\"%s%s\" x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\"",
           shade, is_bad ? " fault" : "", x, y, side, side);
    if (is_bad)
        markup(map->out, " stroke-width=\"%.2f\"", frame);
    fputc('>', map->out);
    if (ranks <= MAX_RANKS_WITH_TOOLTIPS || is_bad || !text_is(shade, "h0"))
        markup(map->out, "<title>%s to %s: %s</title>",
               rank_names_describe(&map->standings->names, from).text,
               rank_names_describe(&map->standings->names, to).text,
               text_is(shade, "hx") ? "not measured" : figure.text);
    fputs("</rect>\n", map->out);
    if (ranks <= MAX_RANKS_WITH_FIGURES)
        markup(map->out,
               "<text class=\"small %s\" x=\"%.1f\" y=\"%.1f\" text-anchor=\"middle\">%s</text>\n",
               strcmp(shade, "h4") <= 0 ? "dark" : "light", x + side / 2, y + side / 2 + 4,
               figure.text);
}

static void print_labels(const struct heat_map *map)
{
    const size_t step = (size_t)ceil(LABEL_HEIGHT / map->pitch);
    for (size_t rank = 0; rank < map->matrix.ranks; rank++) {
        if (!plot_names_rank(map->standings, rank, step))
            continue;
        const double middle = map->pitch * ((double)rank + 0.48) + 4;
        plot_rank(map->standings, rank, map->left - GAP, map->top + middle, false, map->out);
        plot_rank(map->standings, rank, map->left + middle, map->top - GAP, true, map->out);
    }
}

static void print_map(struct heat_map *map)
{
    const size_t ranks = map->matrix.ranks;
    const enum metric metric = map->group->metric;
    struct reals figures = {0};
    for (size_t i = 0; i < ranks * ranks; i++)
        *LIST_ADD(&figures) = figure_of(map, map->matrix.rows[i]);
    map->all = figure_range_of(&figures, metric);
    free(figures.each);
    map->sound = standings_sound_figure(map->standings, map->group);
    map->left = map->top = plot_room_for_ranks(map->standings);
    map->pitch = (double)SIDE / (double)ranks;

    plot_begin(map->group->title.text, MAX(map->left + SIDE + GAP, CHART_WIDTH), map->top + SIDE,
               "a heat map", map->out);
    print_labels(map);
    for (size_t from = 0; from < ranks; from++)
        for (size_t to = 0; to < ranks; to++)
            if (from != to)
                print_cell(map, from, to);
    markup(map->out,
           "</svg>\n<p class=\"soft\">From the row's host to the column's. The best is %s and the "
           "median %s; darker is slower, down to %s; grey was not measured. A host that failed "
           "is red, and a link that shows a fault has a blue frame.</p></figure>\n",
           link_figure_text(map->all.best, metric).text,
           link_figure_text(map->all.median, metric).text,
           link_figure_text(map->all.worst, metric).text);
}

void plot_mesh(const struct standings *standings, FILE *out)
{
    if (!matrix_suits(standings->report))
        return;
    fputs("<div class=\"plots\">\n", out);
    FOR_EACH (group, &standings->groups) {
        struct heat_map map = {standings, group, matrix_of(group, &standings->names), .out = out};
        if (map.matrix.rows != NULL)
            print_map(&map);
        free(map.matrix.rows);
    }
    fputs("</div>\n", out);
}
