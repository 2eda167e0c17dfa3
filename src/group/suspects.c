#include "src/group/suspects.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "src/base/text.h"
#include "src/bench/judge.h"
#include "src/group/gauge.h"

/* Of its partners, to make a rank a suspect. */
#define HOST_SHARE 0.75

enum {
    TURNS = 3,     /* in which a link must be slow beside a good one */
    WITNESSES = 3, /* links that confirm a host */
    SPARE_TRIALS = 16,
};

/* Of a link. */
struct case_file {
    double doubt; /* 0 if it is sound; HUGE_VAL if it is dead */
    bool is_tried, is_far;
    char *reason; /* if it was found at fault */
};

struct inquiry {
    const struct suspect_search *search;
    struct reading *readings;
    struct case_file *cases;
    struct gauges gauges;
    uint32_t ranks;
    uint32_t trials_left; /* so that the time of this too grows only with the ranks */
    bool is_far;          /* any link is */
    bool is_named[MESH_MAX_RANKS];
};

static int measure_alone(const struct inquiry *inquiry, size_t link, struct reading *reading,
                         struct error *err)
{
    struct probe probe = {.from = (uint32_t)(link / inquiry->ranks),
                          .to = (uint32_t)(link % inquiry->ranks)};
    const int result = inquiry->search->measure(inquiry->search->context, &probe, err);
    cJSON *row = NULL;
    cJSON_ArrayForEach (row, probe.reading.rows)
        json_set_flag(row, "alone", true);
    /* Wrong data is a finding that no later success undoes. */
    if ((probe.reading.rows == NULL && probe.reading.fault == NULL) ||
        json_is(reading->fault, "kind", error_kind_name(ERROR_INTEGRITY))) {
        reading_close(&probe.reading);
    } else {
        reading_close(reading);
        *reading = probe.reading;
    }
    return result;
}

static void convict(struct case_file *file, const char *reason)
{
    file->reason = cJSON_malloc(strlen(reason) + 1);
    memcpy(file->reason, reason, strlen(reason) + 1);
}

/* A noisy machine slows any link now and then. So its best must lose to the model's worst. */
static int hold_to_model(struct inquiry *inquiry, size_t link, const struct gauge *gauge,
                         struct error *err)
{
    struct reading *reading = &inquiry->readings[link];
    const enum reach reach = gauge_reach(reading);
    const double sign = gauge->metric == METRIC_LATENCY ? 1 : -1;
    double best = HUGE_VAL;
    double worst = -HUGE_VAL;
    for (int turn = 0; turn < TURNS; turn++) {
        struct reading model = {0};
        if ((turn > 0 && measure_alone(inquiry, link, reading, err) != 0) ||
            measure_alone(inquiry, gauge->model[reach], &model, err) != 0)
            return -1;
        best = fmin(best, sign * gauge_read(gauge, reading));
        worst = fmax(worst,
                     sign * (model.rows != NULL ? gauge_read(gauge, &model) : gauge->usual[reach]));
        reading_close(&model);
        if (!(gauge_shortfall(&inquiry->gauges, gauge, fabs(best), fabs(worst)) > 1))
            return 0;
    }
    char reason[256] = "";
    text_append(reason, sizeof(reason), "slow: %s %s at %s is %s at best, beside %s on a good link",
                gauge->mode->name, gauge->metric == METRIC_LATENCY ? "latency" : "bandwidth",
                units_size(gauge->size).text, figure_text(fabs(best), gauge->metric).text,
                figure_text(fabs(worst), gauge->metric).text);
    convict(&inquiry->cases[link], reason);
    return 0;
}

static int try_link(struct inquiry *inquiry, size_t link, struct error *err)
{
    struct case_file *file = &inquiry->cases[link];
    struct reading *reading = &inquiry->readings[link];
    double shortfall = 0;
    if (file->is_tried)
        return 0;
    file->is_tried = true;
    inquiry->trials_left -= inquiry->trials_left > 0;
    /* Alone it may beat what the others did together, and still lose to what they do alone. */
    const struct gauge *before = gauges_find_worst(&inquiry->gauges, reading, &shortfall);
    if (measure_alone(inquiry, link, reading, err) != 0)
        return -1;
    const struct gauge *gauge = gauges_find_worst(&inquiry->gauges, reading, &shortfall);
    if (reading->fault != NULL) {
        char reason[1100] = "";
        text_append(reason, sizeof(reason), "dead: %s", json_text(reading->fault, "message"));
        convict(file, reason);
    } else if ((gauge != NULL || before != NULL) &&
               hold_to_model(inquiry, link, gauge != NULL ? gauge : before, err) != 0) {
        return -1;
    }
    if (file->reason == NULL)
        file->doubt = 0;
    return 0;
}

static bool is_in_question(const struct inquiry *inquiry, uint32_t rank)
{
    return !inquiry->is_named[rank] && inquiry->search->is_present(inquiry->search->context, rank);
}

/* Of the two ways between two ranks, the one that is confirmed, or else the one in more doubt. */
static size_t worse_way(const struct inquiry *inquiry, uint32_t one, uint32_t other)
{
    const size_t out = (size_t)one * inquiry->ranks + other;
    const size_t back = (size_t)other * inquiry->ranks + one;
    if (inquiry->cases[out].reason != NULL || inquiry->cases[back].reason != NULL)
        return inquiry->cases[out].reason != NULL ? out : back;
    return inquiry->cases[back].doubt > inquiry->cases[out].doubt ? back : out;
}

/* The share of a rank's partners to which a link is in doubt. Sound ones on its own machine tell
 * nothing. */
static double doubted_share(const struct inquiry *inquiry, uint32_t rank, uint32_t *doubted,
                            uint32_t *partners)
{
    uint32_t sound[REACHES] = {0};
    *doubted = 0;
    for (uint32_t other = 0; other < inquiry->ranks; other++) {
        const struct case_file *file = &inquiry->cases[worse_way(inquiry, rank, other)];
        if (other != rank && is_in_question(inquiry, other))
            ++*(file->doubt > 0 ? doubted : &sound[file->is_far ? REACH_FAR : REACH_NEAR]);
    }
    *partners = *doubted + sound[inquiry->is_far ? REACH_FAR : REACH_NEAR];
    return *doubted < 2 ? 0 : (double)*doubted / *partners;
}

/* Either names the rank, or clears one of its links. */
static int try_host(struct inquiry *inquiry, uint32_t rank, struct error *err)
{
    const char *example = NULL;
    uint32_t doubted = 0;
    uint32_t partners = 0;
    doubted_share(inquiry, rank, &doubted, &partners);
    for (uint32_t other = 0, heard = 0; other < inquiry->ranks && heard < WITNESSES; other++) {
        const size_t link = worse_way(inquiry, rank, other);
        if (other == rank || !is_in_question(inquiry, other) || inquiry->cases[link].doubt == 0)
            continue;
        if (try_link(inquiry, link, err) != 0)
            return -1;
        if ((example = inquiry->cases[link].reason) == NULL || !is_in_question(inquiry, rank))
            return 0;
        heard++;
    }
    char reason[1200] = "";
    text_append(reason, sizeof(reason), "its links with %u of %u ranks are at fault; one is %s",
                doubted, partners, example);
    inquiry->search->add_host(inquiry->search->context, rank, reason);
    inquiry->is_named[rank] = true;
    return 0;
}

/* A link that noise has slowed a little must not count for as much as one that is far too slow. */
static double weight_of(const struct case_file *file)
{
    return log(fmax(1, fmin(file->doubt, 100)));
}

/* Of two ranks with the same share, the one whose links are worse, both ways together, is first. */
static double suspicion_of(const struct inquiry *inquiry, uint32_t rank)
{
    uint32_t doubted = 0;
    uint32_t partners = 0;
    double ways = 0;
    if (!is_in_question(inquiry, rank))
        return 0;
    const double share = doubted_share(inquiry, rank, &doubted, &partners);
    for (size_t other = 0; other < inquiry->ranks; other++)
        if (is_in_question(inquiry, (uint32_t)other))
            ways += weight_of(&inquiry->cases[(size_t)rank * inquiry->ranks + other]) +
                    weight_of(&inquiry->cases[other * inquiry->ranks + rank]);
    return share < HOST_SHARE ? 0 : share + ways * 1e-9;
}

static int try_hosts(struct inquiry *inquiry, struct error *err)
{
    for (;;) {
        double most = 0;
        uint32_t worst = 0;
        for (uint32_t rank = 0; rank < inquiry->ranks; rank++) {
            const double share = suspicion_of(inquiry, rank);
            worst = share > most ? rank : worst;
            most = fmax(most, share);
        }
        /* Where all links suffer from each other, every host is in doubt. The worst links keep
         * their share. */
        if (most == 0 || inquiry->trials_left <= inquiry->ranks)
            return 0;
        if (try_host(inquiry, worst, err) != 0)
            return -1;
    }
}

/* The link in most doubt that could still be a suspect of its own, or SIZE_MAX. */
static size_t next_link(const struct inquiry *inquiry, size_t *count)
{
    size_t worst = SIZE_MAX;
    *count = 0;
    for (uint32_t one = 0; one < inquiry->ranks; one++) {
        for (uint32_t other = 0; other < one && is_in_question(inquiry, one); other++) {
            const size_t link = worse_way(inquiry, other, one);
            if (!is_in_question(inquiry, other) || inquiry->cases[link].is_tried ||
                inquiry->cases[link].doubt == 0)
                continue;
            if ((*count)++ == 0 || inquiry->cases[link].doubt > inquiry->cases[worst].doubt)
                worst = link;
        }
    }
    return worst;
}

static void name_links(const struct inquiry *inquiry)
{
    for (uint32_t one = 0; one < inquiry->ranks; one++) {
        for (uint32_t other = one + 1; other < inquiry->ranks && is_in_question(inquiry, one);
             other++) {
            const size_t link = worse_way(inquiry, one, other);
            if (!is_in_question(inquiry, other) || inquiry->cases[link].reason == NULL)
                continue;
            inquiry->search->add_link(inquiry->search->context, (uint32_t)(link / inquiry->ranks),
                                      (uint32_t)(link % inquiry->ranks),
                                      inquiry->cases[link].reason);
        }
    }
}

static int inquire(struct inquiry *inquiry, struct error *err)
{
    const size_t links = (size_t)inquiry->ranks * inquiry->ranks;
    size_t open = 0;
    if (try_hosts(inquiry, err) != 0)
        return -1;
    for (size_t link = 0;
         (link = next_link(inquiry, &open)) != SIZE_MAX && inquiry->trials_left > 0;)
        if (try_link(inquiry, link, err) != 0)
            return -1;
    name_links(inquiry);
    if (open > 0)
        report_warn(inquiry->search->report,
                    "%zu more links were slow or dead when all were measured at once, and were not "
                    "tried alone",
                    open);
    /* Nor is a link held to a limit for what the others took from it. */
    for (size_t link = 0; link < links && inquiry->trials_left > 0; link++) {
        struct reading *reading = &inquiry->readings[link];
        if (inquiry->cases[link].is_tried ||
            judge_meets_limits(reading->rows, inquiry->search->plan))
            continue;
        inquiry->trials_left--;
        if (measure_alone(inquiry, link, reading, err) != 0)
            return -1;
    }
    return 0;
}

int suspects_find(const struct suspect_search *search, struct reading *readings, struct error *err)
{
    const uint32_t ranks = search->ranks;
    const size_t links = (size_t)ranks * ranks;
    struct inquiry inquiry = {.search = search,
                              .readings = readings,
                              .ranks = ranks,
                              .trials_left = WITNESSES * ranks + SPARE_TRIALS};
    if ((inquiry.cases = calloc(links, sizeof(struct case_file))) == NULL)
        return fail(err, ERROR_SYSTEM, "out of memory");
    gauges_set(&inquiry.gauges, search->plan, search->tolerance, readings, links);
    for (size_t link = 0; link < links; link++) {
        struct case_file *file = &inquiry.cases[link];
        file->is_far = readings[link].rows != NULL && gauge_reach(&readings[link]) == REACH_FAR;
        inquiry.is_far |= file->is_far;
        if (gauges_find_worst(&inquiry.gauges, &readings[link], &file->doubt) == NULL)
            file->doubt = readings[link].fault != NULL ? HUGE_VAL : 0;
    }
    const int result = inquire(&inquiry, err);
    for (size_t link = 0; link < links; link++)
        cJSON_free(inquiry.cases[link].reason);
    free(inquiry.cases);
    return result;
}
