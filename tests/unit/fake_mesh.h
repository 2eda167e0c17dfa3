/* A mesh of made-up links, on which the suspects_*.c tests run the search for suspects. */
#ifndef TESTS_UNIT_FAKE_MESH_H
#define TESTS_UNIT_FAKE_MESH_H

#include "src/mesh/fabric.h"

#define BANDWIDTH 1e10 /* of a healthy link, in bytes a second */

enum {
    MOST_RANKS = 256,
    MEASUREMENTS_PER_RETEST = 6, /* three of the link, and three of the reference link */
};

/* How a link behaves in one condition. */
struct behaviour {
    double speed; /* as a share of BANDWIDTH */
    double latency_us;
    enum error_kind fault;
};

struct fake_link {
    struct behaviour together, alone;
    const char *transport;
    bool is_internal;
    unsigned slow_measurements; /* this many of the next retests run at a tenth of the speed */
    unsigned measurements;      /* how many times the link was measured alone */
};

struct fake_mesh {
    uint32_t ranks;
    struct mesh_options options;
    struct plan plan;
    struct fake_link *links;
    /* Each measurement is slowed by up to `jitter`. With probability `outliers` it is 5x slower. */
    double jitter, outliers;
    unsigned short random[3];
    /* The retest measurement, counted from 1, that loses a rank or fails; 0 means never. */
    unsigned lose_at, fail_at;
    uint32_t rank_to_lose;

    unsigned measurements;
    struct coordinator coordinator;
    struct fabric fabric;
    struct report report;
    char suspects[8192]; /* such as "host 2, link 1>3" */
    char reason[1200];   /* of the first suspect */
};

extern struct fake_mesh mesh;

size_t link_count(void);
struct fake_link *link_at(uint32_t from, uint32_t to);
const struct reading *reading_at(uint32_t from, uint32_t to);
void close_mesh(void);

/* Replaces the mesh with one whose links are all healthy and equal. */
void start_mesh(uint32_t ranks);

void slow_link(uint32_t from, uint32_t to, double speed);
void delay_link(uint32_t from, uint32_t to, double latency_us);
void break_link(uint32_t one, uint32_t other);
void lose_rank(uint32_t rank);

/* Slows what the rank sends, but not what it receives. */
void slow_host(uint32_t rank, double speed);

/* Measures all links together, and then searches among them. */
int run_search(struct error *err);

bool finds(const char *expected);
bool reason_is(const char *expected);
const struct result *bandwidth_row(uint32_t from, uint32_t to);

/* Whether the link's rows are from a measurement alone, at this speed. */
bool was_replaced(uint32_t from, uint32_t to, double speed);

const char *first_warning(void);
void add_limit(const char *bandwidth);

#endif
