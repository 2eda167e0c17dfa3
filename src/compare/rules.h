/* What the user has said of the rows of a comparison: which are judged, and by what. */
#ifndef SRC_COMPARE_RULES_H
#define SRC_COMPARE_RULES_H

#include "src/report/archive.h"
#include "src/report/report.h"

#define DEFAULT_THRESHOLD "5%"

enum rule_kind {
    RULE_ONLY,
    RULE_IGNORE,
    RULE_THRESHOLD,
    RULE_BETTER,
};

/* An option for the rows whose ids match a pattern. Of two of one kind, the later one counts. */
struct row_rule {
    enum rule_kind kind;
    const char *glob; /* NULL for a --better without one */
    double threshold;
    bool is_lower_better;
};

struct rules {
    struct row_rule *each;
    size_t count;
    double threshold;    /* of the rows that have none of their own */
    enum metric latency; /* the figure by which rows of latency are judged */
    bool has_metric;     /* the user has chosen that, so no other figure counts */
};

/* Takes an option's value, which must outlive the rules. */
int rules_add(struct rules *rules, enum rule_kind kind, const char *text, struct error *err);
int rules_set_metric(struct rules *rules, const char *text, struct error *err);

double rules_threshold(const struct rules *rules, const char *id);
bool rules_ignore(const struct rules *rules, const char *id);

/*
 * Returns an empty archive that also reads the numbers of other benchmarks. For each row that it
 * reads, result_metric() gives the figure that the rules ask for.
 */
struct archive rules_archive(const struct rules *rules);

/* Fails if a pattern matches none of the report's rows. For --ignore, it only warns. */
int rules_check(const struct rules *rules, struct report *report, struct error *err);

/* Appends the options that would give these rules. */
void rules_describe(const struct rules *rules, char *text, size_t size);

void rules_close(struct rules *rules);

#endif
