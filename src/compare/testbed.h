/*
 * Runs rounds between two commands, for `compare --run` and `tune`. In a round, each command gives
 * one report. If they can, both stay alive and measure each row in alternating slices. Only one of
 * them does anything at a time, from its start to its exit. Otherwise they run whole.
 */
#ifndef SRC_COMPARE_TESTBED_H
#define SRC_COMPARE_TESTBED_H

#include "src/compare/measurements.h"
#include "src/compare/slices.h"

enum testbed_mode {
    TESTBED_ANY_COMMANDS, /* the same two in each round, which take turns if they can */
    TESTBED_WHOLE,        /* the same two, which never do */
    /* Benches of this program, which may change between rounds. A round in which they cannot take
     * turns fails, and a bench that fails gives its own error. */
    TESTBED_OWN_BENCHES,
};

/* The reports of the rounds so far. It starts zeroed. */
struct rounds {
    struct archive sides[COMPARE_SIDES];
    size_t count;
    enum pairing pairing;
};

/* A command must not change what the other measures by more than `threshold`. */
struct testbed *testbed_open(enum testbed_mode mode, double threshold);

/* Lets the first rounds spend this long in all on long slices, in which a rare stall can show. */
void testbed_watch_for_stalls(struct testbed *testbed, int64_t ns);

/*
 * Adds a round. If the commands turn out to be unable to take turns, it first drops the rounds in
 * slices. The reports of a round that fails are dropped, unless it is the first; no other may
 * follow that.
 */
int testbed_run_round(struct testbed *testbed, const struct command commands[static COMPARE_SIDES],
                      struct rounds *rounds, struct error *err);

/* Says why the commands run whole, or returns NULL as long as they take turns. */
const char *testbed_obstacle(const struct testbed *testbed);

/* The user expects whole runs with --whole, and of a command that has no slices. */
bool testbed_obstacle_is_unexpected(const struct testbed *testbed);

/* Tells it what a row needs. Returns whether the row needs no more rounds. */
bool testbed_settle_row(struct testbed *testbed, const char *id, enum row_need need);

void testbed_close(struct testbed *testbed);
void rounds_close(struct rounds *rounds);

#endif
