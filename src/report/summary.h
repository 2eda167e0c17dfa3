/* What both the tables and the plots derive from a report: names of ranks, stalls and matrices. */
#ifndef SRC_REPORT_SUMMARY_H
#define SRC_REPORT_SUMMARY_H

#include "src/report/report.h"

/* Whether the run came to its end, so that its status is a verdict and no other error. */
bool run_was_judged(const struct report_data *report);

struct rank_names {
    size_t count;
    const char **hostnames; /* they point into the report */
    bool *shares_host;      /* with another rank */
    const char *domain;     /* that all the names are in, or "" */
};

struct rank_names rank_names_open(const struct report_data *report);
void rank_names_close(const struct rank_names *names);

/* Returns "" for a rank that is unknown, or never came. */
const char *rank_names_host(const struct rank_names *names, uint64_t rank);

/* Such as "node3", or "node3 rank 7" if that host has several ranks. It leaves the domain out. */
struct phrase rank_names_describe(const struct rank_names *names, uint64_t rank);

/* The stall of a row, or the outage of a host. The other of the two is NULL. */
struct listed_stall {
    const struct result_stall *stall;
    const struct result *row;
    const struct report_host *host;
};

struct stall_list {
    struct listed_stall *each; /* in the order of their starts */
    size_t count;
    uint64_t dropped; /* stalls that were counted, and not kept in the report */
};

struct stall_list stall_list_open(const struct report_data *report);
void stall_list_close(const struct stall_list *list);

/* Says what stalled, or which host was cut off. */
struct phrase stall_list_describe(const struct listed_stall *stall, const struct rank_names *names);

/* The rows of a mesh that have the same rail, mode, test and size. */
struct link_group {
    const struct result **each;
    size_t count;
    enum metric metric;
    struct phrase title;
};

struct link_groups {
    struct link_group *each;
    size_t count;
};

struct link_groups link_groups_open(const struct report_data *report);
void link_groups_close(const struct link_groups *groups);

/* Whether the mesh measured every pair. The other patterns would leave a matrix nearly empty. */
bool matrix_suits(const struct report_data *report);

struct link_ends {
    uint64_t from, to;
};

static inline struct link_ends link_ends_of(const struct result *row)
{
    return (struct link_ends){row->from, row->to};
}

struct matrix {
    size_t ranks;
    const struct result **rows; /* at from * ranks + to; NULL where there is none */
};

/* The caller frees the rows. They are NULL if no row is between ranks that a matrix can hold. */
struct matrix matrix_of(const struct link_group *group, const struct rank_names *names);

/* A summary of figures. All fields are NAN if there are none. */
struct figure_range {
    double best, median, worst;
};

struct figure_range figure_range_of(const struct reals *figures, enum metric metric);

#endif
