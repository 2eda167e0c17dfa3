/* The links of a mesh that have been measured, each in one direction, and what was seen on them. */
#ifndef SRC_MESH_LINKS_H
#define SRC_MESH_LINKS_H

#include "src/measure/timeline.h"

/* One measurement of a link. With neither rows nor a fault, it was not measured. */
struct reading {
    cJSON *rows;      /* an array that is not empty, or NULL */
    cJSON *fault;     /* a "kind", a "cause" and a "message"; it may come with the small rows */
    bool is_internal; /* to one network stack, whatever the transport */
    int64_t at;       /* when it began, on clock_ns() */
    struct spans stalls;
};

enum suspect_cause {
    SUSPECT_SLOW,
    SUSPECT_DEAD,
    SUSPECT_UNSTEADY,
    SUSPECT_MTU,
    SUSPECT_ERRORS,
};

/* The faults seen on a link or a host that works most of the time. See evidence.h. */
struct evidence {
    unsigned weight;
    uint32_t stalls, failures, slumps;
    int64_t first_at, longest_stall;
};

struct link {
    uint32_t from, to;
    struct link *reverse;
    struct reading reading; /* the last one */
    cJSON *loaded;          /* the first rows, if it was measured again */
    cJSON *first_fault;
    double least_loaded;    /* the lowest bandwidth beside other links, or 0; see congestion.h */
    struct timeline stalls; /* of all its readings */
    struct evidence evidence;
    struct link_history *history; /* of a soak, or NULL */
    int64_t bad_since;            /* in a soak: from when every reading was slow or failed, or 0 */
    bool is_suspect;              /* in either direction */
    /* These belong to suspects_find(). */
    double severity; /* 0 if it looks healthy; HUGE_VAL if it is dead */
    bool is_retested, uses_network;
    char *reason; /* once it is confirmed as faulty */
    enum suspect_cause cause;
};

/* It takes space only for the links that are asked for. */
struct links {
    uint32_t ranks;
    struct outgoing {
        struct link **each; /* in the order of their `to` */
        size_t count;
    } * of_rank;
    size_t count;
};

#define FOR_EACH_LINK_FROM(each, links, rank)                                  \
    for (struct link * (each) = links_next(links, rank, NULL); (each) != NULL; \
         (each) = links_next(links, rank, each))

/* In the order of `from`, and then of `to`. A `break` ends only those of one rank. */
#define FOR_EACH_LINK(each, links)                                              \
    for (uint32_t each##_from = 0; each##_from < (links)->ranks; each##_from++) \
        FOR_EACH_LINK_FROM (each, links, each##_from)

void links_open(struct links *links, uint32_t ranks);

/* Each link's `history` must have been closed. */
void links_close(struct links *links);

/* Adds the link and its reverse, if they are new. */
struct link *links_get(struct links *links, uint32_t from, uint32_t to);

/* Returns the rank's link that follows `link`, or its first if that is NULL, or NULL at the end. */
struct link *links_next(const struct links *links, uint32_t rank, const struct link *link);

/*
 * Takes the reading over, unless it is empty or the link has had corrupt data. With `keeps_first`,
 * the link's first rows are kept as `loaded`. Its first fault is always kept.
 */
void link_record(struct link *link, struct reading *reading, bool keeps_first);

/* Whether it has rows and no fault. */
bool reading_is_whole(const struct reading *reading);

/* Whether it has neither rows nor a fault. */
bool reading_is_empty(const struct reading *reading);

const cJSON *reading_last_row(const struct reading *reading);

/* For a slow or failed reading: when its last stall began, or else when the reading began. */
int64_t reading_bad_since(const struct reading *reading);

void reading_close(struct reading *reading);

#endif
