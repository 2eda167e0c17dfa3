/*
 * The state of a mesh while it runs, and what its modules offer each other. mesh.c calls them in
 * about the order in which they stand here. This header is private to src/mesh.
 */
#ifndef SRC_MESH_FABRIC_H
#define SRC_MESH_FABRIC_H

#include "src/measure/checks.h"
#include "src/mesh/links.h"
#include "src/mesh/mesh.h"
#include "src/report/progress.h"

/* TCP needs this long to recover from four losses in a row, which load alone rarely causes. */
#define LONG_STALL_NS (1400 * NS_PER_MS)

/* The share of its speed that a link must lose in a slump. */
#define SLUMP_TOLERANCE 0.5

/* What the links of one rank have shown on one rail. */
struct standing {
    double rate;       /* as in its place */
    double figures[2]; /* by metric: the median of its links, or NAN */
    bool is_proved;    /* by good links */
    bool is_suspect;
};

/* A rail's reference over the network, by which rails are compared. */
struct rail_sample {
    size_t rail;
    const struct baseline *baseline;
    uint32_t from, to;
    double rate, usual;
    unsigned detour;
};

struct rail_samples {
    struct rail_sample *each;
    size_t count;
};

/* The readings of a soak that have not been searched for slumps yet. */
struct speeds {
    struct speed *each;
    size_t count;
    enum metric metric;
    int64_t spared_at; /* when a link last had its usual speed */
};

/* What is known of a rank, apart from its links. */
struct host {
    /* Its entry in the report, before any link added its settings. */
    struct report_host description;
    char *label;    /* in the id of a row */
    uint32_t stack; /* the first rank that has the same network stack */
    uint32_t site;  /* the same, or the rank itself if all have one stack; a fault has one site */
    struct texts rails;             /* its device on each rail; empty without --per-device */
    const struct report_gpu **gpus; /* its GPU on each rail; NULL for host memory */
    struct timeline timeline;       /* of a soak's bandwidth, and of the outages */
    struct spans recent;            /* outages */
    struct standing *standings;     /* by rail */
    char *throttling;               /* a sentence, if its CPU quota has slowed a reading */
    const char *doubt;              /* why good links do not prove it, or NULL */
    bool is_local;                  /* its network stack is the coordinator's */
    /* The rest is about the current rail. */
    bool is_suspect;
    bool is_outage_confirmed; /* one also held up a link to a host other than the coordinator's */
    double quickest;          /* the seconds for a largest message on its best link, or 0 */
    struct evidence evidence;
    struct streak streaks[2]; /* in a soak, as a sender and as a receiver; a ring uses one */
};

/* How far the steps of the pattern have come on a rail. */
struct pace {
    uint64_t done;
    int64_t overhead;  /* of a step, beyond the time of its rows; the last ones count most */
    bool has_failed;   /* some link, ever */
    bool has_measured; /* some link, in this pass */
    bool is_hopeless;  /* none in the first pass, so the cause is in the options or the hosts */
};

struct fabric {
    const struct mesh_options *options;
    const struct plan *whole; /* of the run, as the user gave it */
    struct coordinator *coordinator;
    struct report *report;
    struct plan plan; /* of one reading of a link */
    struct progress progress;
    struct time_origin origin;
    uint32_t ranks;
    struct host *hosts;     /* by rank */
    struct host own;        /* the coordinator's, for the outages that all ranks share */
    bool has_several_hosts; /* among the ranks that have joined */
    uint32_t remote_stacks; /* whose outages are watched */
    size_t rows_of_reading;
    int64_t row_time; /* in the steps of the pattern, unless a soak runs out of time */
    size_t stalls_of_link, intervals_of_row; /* that each one keeps */
    struct texts warned;                     /* the links' warnings that have been passed on */
    uint64_t largest_passing;                /* on the last link that lost large messages, or 0 */

    /* The current rail. Without --per-device there is one. */
    size_t rail, rails;
    size_t first_together_item; /* on the checklist; those of the other rails follow */
    struct links links;
    struct pace pace;
    struct baselines baselines; /* in a soak, of the last whole pass */
    bool is_congested;
    /* The failures of the last round, which count unless all links fail in the next one. */
    struct probes failed;
    bool has_all_failed; /* in the last round */
    struct speeds speeds;

    size_t first_host_item, first_rail_item, first_limit_item; /* on the checklist */
    struct checks expectations;
    struct rail_samples samples;

    /* What fails the run, beside the suspects and the limits. */
    int64_t general_failure_at;  /* the first that points to no host or link, or 0 */
    const char *general_failure; /* what the links did then */
    struct error worst_fault;    /* one that is more serious than a suspect */
};

/* A rank may be lost during any measurement. */
static inline bool fabric_is_present(const struct fabric *fabric, uint32_t rank)
{
    return fabric->coordinator->members[rank].state == MEMBER_PRESENT;
}

static inline bool fabric_is_trusted(const struct fabric *fabric, uint32_t rank)
{
    return fabric_is_present(fabric, rank) && !fabric->hosts[rank].is_suspect;
}

/* Whether both its ends are trusted, and the link itself is no suspect. */
static inline bool fabric_trusts_link(const struct fabric *fabric, const struct link *link)
{
    return !link->is_suspect && fabric_is_trusted(fabric, link->from) &&
           fabric_is_trusted(fabric, link->to);
}

static inline const char *fabric_name(const struct fabric *fabric, uint32_t rank)
{
    return fabric->coordinator->members[rank].name;
}

/* Returns NULL without --per-device. */
static inline const char *fabric_device_on(const struct fabric *fabric, uint32_t rank, size_t rail)
{
    const struct texts *rails = &fabric->hosts[rank].rails;
    return rail < rails->count ? rails->each[rail] : NULL;
}

static inline const char *fabric_device(const struct fabric *fabric, uint32_t rank)
{
    return fabric_device_on(fabric, rank, fabric->rail);
}

/* Returns NULL for host memory, and after the last rail. */
static inline const struct report_gpu *fabric_gpu_on(const struct fabric *fabric, uint32_t rank,
                                                     size_t rail)
{
    const struct host *host = &fabric->hosts[rank];
    return host->gpus != NULL && rail < fabric->rails ? host->gpus[rail] : NULL;
}

static inline const struct report_gpu *fabric_gpu(const struct fabric *fabric, uint32_t rank)
{
    return fabric_gpu_on(fabric, rank, fabric->rail);
}

static inline bool fabric_is_soak(const struct fabric *fabric)
{
    return fabric->whole->duration != 0;
}

/* Whether its figures are those of one span of time, in which all its links are busy. */
static inline bool pattern_is_load(enum pattern pattern)
{
    return pattern_has_root(pattern) || pattern == PATTERN_BISECTION;
}

static inline struct miss fabric_judge(const struct fabric *fabric, const struct link *link,
                                       const struct reading *reading)
{
    return baselines_judge(&fabric->baselines, 0, &fabric->links, link, reading);
}

/* Whether one message of that rank outlasts a row, whose length then depends on the messages. */
static inline bool fabric_is_sluggish(const struct fabric *fabric, uint32_t rank)
{
    return fabric->plan.iterations == 0 &&
           fabric->hosts[rank].quickest * NS_PER_S > 2 * (double)fabric->plan.time;
}

static inline bool fabric_link_is_sluggish(const struct fabric *fabric, const struct link *link)
{
    return fabric_is_sluggish(fabric, link->from) || fabric_is_sluggish(fabric, link->to);
}

/* Whether a link with `other` tests the rank's network at its full rate, if it has one to test. */
static inline bool fabric_is_partner(const struct fabric *fabric, uint32_t rank, uint32_t other)
{
    const struct place *places = fabric->links.places;
    return !fabric->has_several_hosts || pattern_is_load(fabric->options->pattern) ||
           (places[rank].site != places[other].site && places[other].rate >= places[rank].rate);
}

/* devices.c: the hosts' network devices. */

/* For --per-device: sets `rails` in the fabric and in each host. Fails if there is none. */
int devices_find_rails(struct fabric *fabric, struct error *err);

/* Why the rank cannot use that device, or NULL. */
const char *devices_why_unusable(const struct node *node, const char *name);

/*
 * Lists each host's devices in the report. A device whose MTU or rate is not that of most hosts
 * gives its host a finding, and the report a warning.
 */
void devices_compare(const struct fabric *fabric);

/*
 * Gives each suspect the counters that rose on its hosts. A host that is no suspect becomes one if
 * its counters show a faulty cable or port.
 */
void devices_judge_counters(struct fabric *fabric);

/* gpus.c: the ranks' GPUs. */

/*
 * Sets each host's `gpus`, after devices_compare(). On a rail, or as the only rank of a host with a
 * named device, a rank uses the GPU that is nearest to the adapter, unless --mem has a number.
 */
void gpus_choose(struct fabric *fabric);

/* Fills in the part of the rank's place on the current rail that depends on its GPU. */
void gpus_place(const struct fabric *fabric, uint32_t rank, struct place *place);

/* probe.c: the only module that measures. */

/*
 * Measures the links at once, and keeps their incidents as evidence. No rank may be in two, unless
 * they follow each other and have it at one end; then all those fail if one does. A rank that is
 * lost leaves its link's reading empty.
 */
int fabric_probe(struct fabric *fabric, const struct plan *plan, struct probes *probes,
                 struct error *err);

/*
 * Moves to the front up to `width` probes that have no host in common, and returns them. Ranks that
 * shared a port would all look as slow as a faulty one.
 */
struct probes fabric_take_round(const struct fabric *fabric, struct probes rest, size_t width);

/* patterns.c: which links are measured together, and for how long. */

/* Sets how long one reading takes, and how much of its timeline each link and host keeps. */
void pattern_plan(struct fabric *fabric);

/* Gives the links of the current rail their readings: once, or over and over for a soak. */
int pattern_run(struct fabric *fabric, struct error *err);

/* Whether it is worth calling pattern_run() again, after the search for suspects. */
bool pattern_has_time(const struct fabric *fabric);

/* How long a link may stall. Near the end of a soak, a sure fault is not waited out. */
int64_t pattern_link_timeout(const struct fabric *fabric);

/* The time until a soak must have ended, its search included. It is NEVER in any other run. */
int64_t pattern_time_to_end(const struct fabric *fabric);

/* Whether a soak has no time for more readings. */
bool pattern_is_overdue(const struct fabric *fabric);

/* follow_up.c: more links, where those of the pattern leave a question open. */

/*
 * Gives a partner to each rank that no link can prove, as when its neighbours are gone or faulty.
 * Sets `*has_measured` if there was such a rank.
 */
int follow_up_cover(struct fabric *fabric, bool *has_measured, struct error *err);

/*
 * Measures the flagged links that were merely slow again, up to `width` at once, and only in the
 * rows that they missed. With `spares_long`, not in a row that lasts too long for noise to explain.
 */
int follow_up_flagged(struct fabric *fabric, size_t width, bool spares_long, struct error *err);

/* Sends small messages on the links that had retransmits, until it is clear which lose packets. */
int follow_up_losses(struct fabric *fabric, struct error *err);

/*
 * After the ring of --pattern quick, measures the links that look faulty once more. The ends of any
 * that still do are then measured with other partners, so that a host can be told from a link.
 */
int follow_up_ring(struct fabric *fabric, struct error *err);

/* soak.c: what --duration does with each reading. */

/* Takes note of the readings of one step, and leaves them as they are. */
void soak_note(struct fabric *fabric, const struct probes *probes);

/* Sets the link's `bad_since` by a new reading. soak_note() does that too. */
void soak_date_fault(const struct fabric *fabric, struct link *link, const struct reading *reading);

/* Sets the baselines by which the next pass is judged. */
void soak_end_pass(struct fabric *fabric);

/* The rows that the report will have of the link, but for their intervals. */
const struct result_list *soak_rows(const struct link *link);

/* Closes the link's history, and returns its rows with their totals and intervals. */
struct result_list soak_take_rows(struct link *link, const struct time_origin *origin);

/* In a soak, prints a line about that span of time. */
void soak_print(const struct fabric *fabric, struct span span, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* slumps.c: the times in a soak when links were far slower than usual. */

/* soak_note() does this for the steps of the pattern. */
void slumps_note(struct fabric *fabric, const struct probes *probes);

/* Turns the readings so far into evidence. */
void slumps_find(struct fabric *fabric);

/* suspects.c: the faulty links of a rail, and the hosts whose links are mostly so. */

/*
 * These add a suspect to the report, on the current rail, and return its entry. `since` is on
 * clock_ns(), or 0 if it is not known.
 */
struct report_suspect *suspects_add_host(struct fabric *fabric, uint32_t rank,
                                         enum suspect_cause cause, int64_t since,
                                         const char *reason);
struct report_suspect *suspects_add_link(struct fabric *fabric, struct link *link,
                                         enum suspect_cause cause, int64_t since,
                                         const char *reason);

bool suspects_misses_limit(const struct fabric *fabric, const struct link *link);

/* Sets the baselines, and each link's `severity`, from the last readings. */
void suspects_flag(struct fabric *fabric);

/*
 * In a soak: since when a link of the rank with a trusted one has been flagged, or else 0. The
 * rank may have broken then, so a reading from before that says nothing for it.
 */
int64_t suspects_doubted_since(const struct fabric *fabric, uint32_t rank);

/* Links that look faulty are measured again alone, and get new readings. It may be repeated. */
int suspects_find(struct fabric *fabric, struct error *err);

/* Does the same by the last readings alone, for a run that was interrupted. */
void suspects_find_without_retests(struct fabric *fabric);

/* slow_rails.c: rails that are slow as a whole. */

/* Keeps the references of the current rail, once its suspects are known. */
void slow_rails_sample(struct fabric *fabric);

/* After the last rail: on one that is far slower than another, every host is slow. */
void slow_rails_find(struct fabric *fabric, struct error *err);

/* congestion.c: groups of hosts whose links are slow only when several are used at once. */

/* Keeps the bandwidth of a reading that was taken beside those of other links. */
void congestion_note(const struct fabric *fabric, const struct probe *probe);

/* Call it once the suspects are known. It tests inferred groups, or the halves of a bisection. */
int congestion_find(struct fabric *fabric, struct error *err);

/* unsteady.c: the hosts and links that work now, but had stalls, failures, slumps or outages. */

/* Has a rank of each host send stamps, by which its outages are found. */
void unsteady_watch_hosts(struct fabric *fabric);

/*
 * Takes the outages so far, and then the incidents of these readings. An outage counts against its
 * host. A stall or a failure that no outage explains counts against its link.
 */
void unsteady_note(struct fabric *fabric, const struct probes *probes);

/* For a link that has been far slower than before, from `since` on. */
void unsteady_note_slump(struct link *link, int64_t since);

/* For a fault of nearly all links at once, which fails the run and leaves every host in doubt. */
void unsteady_note_general(struct fabric *fabric, const char *what, int64_t since);

/*
 * Measures the ends of the links that have evidence with other partners, for a few seconds. That
 * shows whether a host is at fault.
 */
int unsteady_follow_up(struct fabric *fabric, struct error *err);

/* Adds the suspects. Call it after the slow and dead are known. */
void unsteady_judge(struct fabric *fabric);

/* verdicts.c: the checklist, and the verdict of each host. Nothing there measures. */

/* Puts every rank, rail, limit and expectation on the checklist. */
void verdicts_begin(struct fabric *fabric);

/* Judges the links of the current rail, and keeps the standing of each rank. */
void verdicts_end_rail(struct fabric *fabric);

/* Call it when the report has all rows and suspects. It sets `err` by the checklist. */
void verdicts_end(struct fabric *fabric, struct error *err);

/* together.c: rails that are slow only when they are used at once. */

/* Puts each rail on the checklist, before anything is measured. */
int together_plan(struct fabric *fabric, struct error *err);

/* Call it once the report has the rows of all rails. It adds the suspects. */
int together_run(struct fabric *fabric, struct error *err);

#endif
