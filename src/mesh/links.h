/*
 * The links of a mesh, each in one direction, their readings (links.c), and how they compare with
 * each other (baselines.c). Nothing here measures. This header is private to src/mesh.
 */
#ifndef SRC_MESH_LINKS_H
#define SRC_MESH_LINKS_H

#include "src/base/text.h"
#include "src/cluster/incidents.h"
#include "src/host/hardware.h"
#include "src/measure/plan.h"
#include "src/measure/timeline.h"
#include "src/report/result.h"

/* Why a measurement failed. If it did not, the kind is ERROR_NONE. */
struct fault {
    enum error_kind kind;
    enum error_cause cause;
    char *message;
};

/* One measurement of a link. With neither rows nor a fault, it was not measured. */
struct reading {
    struct result_list rows;
    struct fault fault;         /* it may come with the rows of small messages */
    struct incidents incidents; /* its stalls, and then its failure */
    bool is_internal;           /* to one network stack, whatever the transport */
    int64_t at;                 /* when it began, on clock_ns() */
};

enum suspect_cause {
    SUSPECT_SLOW,
    SUSPECT_DEAD,
    SUSPECT_UNSTEADY,
    SUSPECT_MTU,
    SUSPECT_ERRORS,
    SUSPECT_LOSS,
    SUSPECT_LIMIT,
    SUSPECT_THROTTLED,
    SUSPECT_SHARED,
};

/* The sum of the faults seen on a link or a host that works most of the time. */
struct evidence {
    unsigned weight;
    uint32_t stalls, failures, slumps;
    int64_t first_at, longest_stall;
};

/* What small messages in turn have shown. They fill no queue, so a sound network loses none. */
struct losses {
    uint64_t round_trips, retransmits;
    unsigned probes; /* that were made for this alone */
    bool is_hinted;  /* some row had a retransmit, which its own load may have caused */
};

/* What is wrong with a link. A host's reason names its peers between the two texts. */
struct flaw {
    enum suspect_cause cause;
    char *symptom; /* such as "100 Mb/s", or NULL if nothing is confirmed */
    char *detail;  /* such as "; the others get 377 Mb/s" */
};

enum {
    SLUMP_READINGS = 3
};

/* Readings in a row that are all far slower than is usual for their links. */
struct streak {
    uint64_t count, singular; /* those beside which some other link kept its speed */
    int64_t since, last_at;
    struct link *links[SLUMP_READINGS]; /* of the last ones */
};

struct link {
    uint32_t from, to;
    struct link *next; /* from the same rank, in the order of `to` */
    struct link *reverse;
    struct reading reading;    /* the last one */
    struct result_list loaded; /* the first rows, if it was measured again */
    char *first_fault;         /* its message, or NULL */
    double least_loaded;       /* the lowest bandwidth beside other links, or 0 */
    struct timeline stalls;    /* of all its readings */
    struct evidence evidence;
    struct history *history; /* of a soak, or NULL */
    int64_t bad_since;       /* in a soak: from when every reading was slow or failed, or 0 */
    struct losses losses;
    bool is_asked;   /* by the pattern, and not only by a search */
    bool is_suspect; /* in either direction */
    /* These belong to the search for slow and dead links. */
    double severity; /* 0 if it looks healthy; HUGE_VAL if it is dead */
    bool is_retested, uses_network;
    bool lacks_reference; /* it is slow, but may be so by design, like those of a faulty host */
    struct flaw flaw;
    /* These belong to the search for slumps. */
    double usual_cost, best_cost;
    struct streak streak;
};

enum {
    MOST_DISTANCES = 4 /* such as within a rack, within a row, within a room, and beyond */
};

/* Where a rank is on a rail. */
struct place {
    uint32_t site;
    double rate; /* the nominal one of its port, in bytes a second, or 0 if that is not known */
    double own_share; /* of `rate`, if its port has less and missing hosts may have too; or 0 */
    uint32_t group[MOST_DISTANCES]; /* ranks with the same one are at most that far apart */
    /* The rest is zero for host memory. */
    const struct report_gpu *gpu;
    enum pci_distance to_adapter; /* from the GPU */
    uint32_t rail;                /* of the adapter that UCX takes for the GPU, if it may choose */
};

/* It takes space only for the links that are asked for. */
struct links {
    uint32_t ranks;
    struct link **first; /* by the rank that they lead from */
    size_t count;
    struct place *places; /* by rank */
    unsigned farthest;    /* of the distances that the latencies show */
};

#define FOR_EACH_LINK_FROM(each, links, rank) \
    for (struct link * (each) = (links)->first[rank]; (each) != NULL; (each) = (each)->next)

/* In the order of `from`, and then of `to`. A `break` ends only those of one rank. */
#define FOR_EACH_LINK(each, links)                                              \
    for (uint32_t each##_from = 0; each##_from < (links)->ranks; each##_from++) \
        FOR_EACH_LINK_FROM (each, links, each##_from)

/* A link to be measured, and then its reading. */
struct probe {
    struct link *link;
    struct reading reading;
    bool has_rail; /* of its own, in place of the fabric's current one */
    size_t rail;
};

/* Links that are measured at the same time. It starts zeroed. */
struct probes {
    struct probe *each;
    size_t count;
};

/* Links within a machine and links over a network have separate references. */
enum link_scope {
    SCOPE_LOCAL,
    SCOPE_NETWORK,
    SCOPE_COUNT,
};

/* A link is compared only with those of its class. */
struct link_class {
    enum link_scope scope;
    double rate;       /* the lower nominal rate of its ends */
    unsigned distance; /* for latency only */
    unsigned detour;   /* 0 for the shortest way that GPU data can take; see detour_of() */
};

/* One of the best links of a class, but not the very best, whose result may be luck. */
struct reference {
    struct link_class class;
    struct link *link;
    double usual;      /* its figure, times `scale` */
    double scale;      /* 1, unless the class is slow as a whole and the link is of another rate */
    struct link *lone; /* the very best, if it is far ahead of all others, or else NULL */
    bool has_common_end; /* all links of the class have one rank, which may be what slows them */
};

enum {
    MOST_CLASSES = 64
};

/* A row by which links are compared: latency at the smallest size, or bandwidth at the largest. */
struct baseline {
    const struct mode *mode;
    enum test test;
    uint64_t size;
    enum metric metric;
    double tolerance;
    struct reference references[MOST_CLASSES];
    size_t reference_count;
};

struct baselines {
    struct baseline each[MODE_COUNT * TEST_COUNT];
    size_t count;
};

static inline bool reading_has_failed(const struct reading *reading)
{
    return reading->fault.kind != ERROR_NONE;
}

static inline bool reading_is_whole(const struct reading *reading)
{
    return reading->rows.count > 0 && !reading_has_failed(reading);
}

static inline bool reading_is_empty(const struct reading *reading)
{
    return reading->rows.count == 0 && !reading_has_failed(reading);
}

static inline bool reading_has_stalled(const struct reading *reading)
{
    return incidents_last(&reading->incidents, INCIDENT_STALL) != NULL;
}

/* Whether something other than the link, such as a CPU quota, has set its figures. */
bool reading_is_disturbed(const struct reading *reading);

/* For a slow or failed reading: when its last stall began, or else when the reading began. */
int64_t reading_bad_since(const struct reading *reading);

/* Whether its data went through a network device, even if only within one machine. */
bool reading_uses_adapter(const struct reading *reading);

enum link_scope reading_scope(const struct reading *reading);
void reading_close(struct reading *reading);

void links_open(struct links *links, uint32_t ranks);

/* Each link's `history` must have been closed. */
void links_close(struct links *links);

/* Returns NULL if the link has not been asked for. */
struct link *links_find(const struct links *links, uint32_t from, uint32_t to);

/* Adds the link and its reverse, if they are new. */
struct link *links_get(struct links *links, uint32_t from, uint32_t to);

/* Keeps the reading's fault, if it is the link's first. */
void link_note_fault(struct link *link, const struct reading *reading);

/*
 * Takes the reading over, unless it is empty or the link has had corrupt data. One with fewer rows
 * replaces only those. With `keeps_first`, the link's first rows are kept as `loaded`.
 */
void link_record(struct link *link, struct reading *reading, bool keeps_first);

/* Notes what the reading shows about lost packets. */
void link_note_losses(struct link *link, const struct reading *reading);

/* Those of both directions, since a round trip uses both. */
struct losses link_losses(const struct link *link);
bool link_is_lossy(const struct link *link);

/* Whether its last reading is whole, and nothing speaks against it. */
bool link_is_good(const struct link *link);

void flaw_clear(struct flaw *flaw);

void probes_add(struct probes *probes, struct link *link);

/* Whether all have one end in common, as those of an incast or a fanout do. */
bool probes_share_rank(const struct probes *probes);

/* Closes the readings that no link has taken, and leaves the list empty. */
void probes_clear(struct probes *probes);

/* Finds the distances, and chooses the references, from the links' last readings. */
void baselines_set(struct baselines *baselines, const struct plan *plan, double tolerance,
                   struct links *links);

/* Returns the figure of these rows for this baseline, or NAN if it was not measured. */
double baseline_read(const struct baseline *baseline, const struct result_list *rows);

/* The figure, with the sign that makes the best one the lowest. */
double baseline_cost(const struct baseline *baseline, double figure);

/* Returns more than 1 if `figure` is too slow compared with `usual`. Larger is worse. */
double baseline_shortfall(const struct baseline *baseline, double figure, double usual);

/* The factor that makes a figure of one nominal rate a reference for another, or NAN. */
double baseline_scale(const struct baseline *baseline, double figure, double its_rate, double rate);

/* The plan, with the baseline's row alone. */
struct plan baseline_plan(const struct baseline *baseline, const struct plan *whole);

/* The baseline that a reading misses by most. If it is fast enough, this is all zero. */
struct miss {
    const struct baseline *baseline;
    const struct reference *reference;
    double shortfall;
};

/* `skipped` has a bit for each baseline. */
struct miss baselines_judge(const struct baselines *baselines, uint32_t skipped,
                            const struct links *links, const struct link *link,
                            const struct reading *reading);

enum {
    CONTEST_ROUNDS = 3,      /* in which a link must be slower than the reference */
    MOST_CONTEST_ROUNDS = 7, /* if the reference is unsteady itself */
};

/* A link and a reference that are measured in turn. Each figure is a cost: lower is better. */
struct contest {
    const struct baseline *baseline;
    double scale;                      /* of the reference's figures */
    double usual;                      /* of the reference, before the contest */
    double best;                       /* of the link */
    double costs[MOST_CONTEST_ROUNDS]; /* of the reference, in order */
    int rounds, least_rounds;
    double beside; /* the figure of the reference that the link is too slow for, or 0 */
};

struct contest contest_open(const struct baseline *baseline, double usual, double scale,
                            int least_rounds);

/*
 * Adds a round, and returns whether that decides it. Noise can slow either one. So the link is slow
 * if its best is behind the reference's worst, and sound if it keeps up with the reference's best.
 * Each later round sets aside one more extreme of the reference, until its median decides.
 */
bool contest_add(struct contest *contest, const struct reading *link,
                 const struct reading *reference);

/* flaws.c. Rates are in bits, as those of ports are. */
struct phrase flaw_figure(double figure, enum metric metric);

/* The last one gives no symptom if the rows meet every limit. */
struct flaw flaw_of_slowness(const struct plan *plan, const struct contest *contest);
struct flaw flaw_of_failure(const struct fault *fault);
struct flaw flaw_of_loss(const struct link *link);
struct flaw flaw_of_limit(const struct plan *plan, const struct result_list *rows);

/* Whether the link has lost only large messages. */
bool fault_spares_small_messages(const struct fault *fault);

#endif
