#include "src/compare/testbed.h"

#include <assert.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/file.h"
#include "src/cluster/address.h"
#include "src/measure/turns.h"
#include "src/report/words.h"

/* One command may be waiting for something that the other holds, such as a lock or a node. */
#define PARTNER_WAIT_NS (30 * NS_PER_S)

enum {
    MAX_REPEATS = 8 /* in one round */
};

static const char letters[COMPARE_SIDES] = {'A', 'B'};

struct testbed {
    enum testbed_mode mode;
    double threshold;
    char *directory;    /* of the sockets, or NULL */
    bool has_directory; /* it exists */
    struct offer_socket sockets[COMPARE_SIDES];
    struct slices slices;
    char obstacle[400]; /* why the commands must run whole; "" as long as they need not */
    bool is_expected;
};

/* One round in slices. */
struct round {
    struct testbed *testbed;
    struct archive *sides;
    bool is_probe; /* it is not yet known whether the commands can take turns */
    struct command_run runs[COMPARE_SIDES];
    struct command_run *first, *second; /* in the order in which they start */
    struct msg_paired terms;
};

/*
 * Takes a socket's name away, so that not even SIGKILL leaves it behind. This user's commands then
 * reach it through /proc, in any network namespace. Without /proc, it keeps its name.
 */
static void hide_socket(struct offer_socket *offers)
{
    char *descriptors = realpath("/proc/self/fd", NULL);
    offers->handle = descriptors == NULL ? -1 : open(offers->path, O_PATH | O_CLOEXEC);
    if (offers->handle >= 0) {
        unlink(offers->path);
        free(offers->path);
        offers->path = xasprintf("%s/%d", descriptors, offers->handle);
    }
    free(descriptors);
}

static bool open_sockets(struct testbed *testbed)
{
    testbed->has_directory = mkdtemp(testbed->directory) != NULL;
    if (!testbed->has_directory)
        return false;
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        struct offer_socket *offers = &testbed->sockets[side];
        offers->path = xasprintf("%s/%c", testbed->directory, letters[side]);
        offers->fd = local_listen(offers->path);
        if (offers->fd < 0)
            return false;
        hide_socket(offers);
    }
    testbed->has_directory = rmdir(testbed->directory) != 0;
    return true;
}

struct testbed *testbed_open(enum testbed_mode mode, double threshold)
{
    const char *parent = getenv("TMPDIR");
    struct testbed *testbed = xmalloc(sizeof(*testbed));
    *testbed = (struct testbed){mode, threshold, .sockets = {{NULL, -1, -1}, {NULL, -1, -1}}};
    if (mode == TESTBED_WHOLE) {
        snprintf(testbed->obstacle, sizeof(testbed->obstacle), "--whole was given");
        testbed->is_expected = true;
        return testbed;
    }
    testbed->directory =
        xasprintf("%s/ucxtool-XXXXXX", parent != NULL && parent[0] == '/' ? parent : "/tmp");
    if (!open_sockets(testbed))
        snprintf(testbed->obstacle, sizeof(testbed->obstacle),
                 "no socket can be made in %.200s: %m", testbed->directory);
    return testbed;
}

void testbed_close(struct testbed *testbed)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        const struct offer_socket *offers = &testbed->sockets[side];
        if (offers->fd >= 0 && offers->handle < 0)
            unlink(offers->path);
        fd_close(offers->fd);
        fd_close(offers->handle);
        free(offers->path);
    }
    if (testbed->has_directory)
        rmdir(testbed->directory);
    free(testbed->directory);
    slices_close(&testbed->slices);
    free(testbed);
}

void testbed_watch_for_stalls(struct testbed *testbed, int64_t ns)
{
    testbed->slices.watch_ns = ns;
}

const char *testbed_obstacle(const struct testbed *testbed)
{
    return testbed->obstacle[0] == '\0' ? NULL : testbed->obstacle;
}

bool testbed_obstacle_is_unexpected(const struct testbed *testbed)
{
    return testbed_obstacle(testbed) != NULL && !testbed->is_expected;
}

bool testbed_settle_row(struct testbed *testbed, const char *id, enum row_need need)
{
    if (testbed_obstacle(testbed) != NULL)
        return need <= NEED_NOTHING;
    return slices_settle_row(&testbed->slices, id, need);
}

static int start(struct command_run *run, int64_t until, struct error *err)
{
    if (command_start(run, err) != 0)
        return -1;
    const int offered = command_await_offer(run, until, err);
    if (offered == 0)
        return command_leave(run, "is no bench or coll that can take turns here");
    return offered > 0 ? 0 : -1;
}

/*
 * In a probe the first command reaches its peer only once the second has made its offer. If that
 * ran whole instead, it would wait for ever in the queue of the same listener.
 */
static int start_both(struct round *round, struct error *err)
{
    if (start(round->first, NEVER, err) != 0)
        return -1;
    if (!round->is_probe && (command_accept(round->first, round->terms, NEVER, err) != 0 ||
                             slices_measure_alone(&round->testbed->slices, round->first, err) != 0))
        return -1;
    return start(round->second, clock_ns() + PARTNER_WAIT_NS, err);
}

static int accept_both(struct round *round, struct error *err)
{
    if (!round->first->is_ready && command_accept(round->first, round->terms, NEVER, err) != 0)
        return -1;
    return command_accept(round->second, round->terms, clock_ns() + PARTNER_WAIT_NS, err);
}

/* Commands that are slow to start, as through ssh, make several repeats, each with new runners. */
static int measure_repeats(struct round *round, int64_t start_ns, struct error *err)
{
    const int64_t enough = clock_ns() + 2 * start_ns;
    for (int repeat = 0; repeat == 0 || (repeat < MAX_REPEATS && clock_ns() < enough); repeat++)
        if (slices_measure_repeat(&round->testbed->slices, round->first, round->second, err) != 0)
            return -1;
    return 0;
}

/* Returns 1 if both commands make another offer, 0 if both exit, or -1. */
static int end_turns(struct round *round, struct error *err)
{
    /* Both let go of their peers before either goes on to whatever its script does next. */
    command_end_turns(round->first);
    command_end_turns(round->second);
    command_hang_up(round->first);
    const int first_goes_on = command_await_offer(round->first, NEVER, err);
    if (first_goes_on < 0)
        return -1;
    command_hang_up(round->second);
    const int second_goes_on = command_await_offer(round->second, NEVER, err);
    if (second_goes_on < 0 || second_goes_on == first_goes_on)
        return second_goes_on;
    return command_leave(first_goes_on > 0 ? round->second : round->first,
                         "runs fewer measurements than the other");
}

/* A script may run one bench after another. Each takes turns with its counterpart. */
static int take_turns(struct round *round, struct error *err)
{
    int64_t counted = 0;
    int goes_on = start_both(round, err) == 0 ? 1 : -1;
    while (goes_on > 0) {
        if (accept_both(round, err) != 0 ||
            measure_repeats(round, round->second->waited - counted, err) != 0)
            return -1;
        counted = round->second->waited;
        goes_on = end_turns(round, err);
    }
    return goes_on;
}

static int finish(const struct round *round, struct command_run *run, struct archive *archive,
                  struct error *err)
{
    const size_t before = archive->count;
    if (command_finish(run, archive, err) == 0)
        return 0;
    if (round->testbed->mode != TESTBED_OWN_BENCHES || archive->count == before)
        return -1;
    const struct report_data *report = &archive->each[before].data;
    if (!report->has.error)
        return -1;
    *err = (struct error){0};
    return fail(err, error_kind_named(report->error.kind), "%s", report->error.message);
}

/*
 * Sets the obstacle. A command that fails before anything is measured may only lack what the other
 * holds, such as a port, so it gets another try in a whole run. A later failure counts. If command
 * A has made no offer in a probe, it has run whole, and its report is kept.
 */
static int give_up(struct round *round, struct error *err)
{
    struct testbed *testbed = round->testbed;
    struct command_run *run = &round->runs[round->runs[BASE].obstacle != NULL ? BASE : NEW];
    const bool ran_whole =
        round->is_probe && round->second->child.pid == 0 && !run->channel.is_open;
    const bool has_measured = !round->is_probe || testbed->slices.has_measured;
    struct archive unused = {0};
    struct error failure = {0};
    command_hang_up(round->first);
    command_hang_up(round->second);
    if (command_await_exit(round->first, round->second, err) != 0 ||
        command_await_exit(round->second, round->first, err) != 0)
        return -1;
    if (run->has_left && ran_whole)
        finish(round, run, &round->sides[run->side], err);
    else if (run->has_left)
        finish(round, run, &unused, has_measured ? err : &failure);
    archive_close(&unused);
    snprintf(
        testbed->obstacle, sizeof(testbed->obstacle), "command %c %s%.300s", letters[run->side],
        failure.kind == ERROR_NONE ? run->obstacle : "could not take turns: ", failure.message);
    testbed->is_expected = run->has_left && failure.kind == ERROR_NONE && !has_measured;
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Adds a report to each side, unless it fails or sets the obstacle. */
static int run_in_slices(struct testbed *testbed, const struct command *commands,
                         struct rounds *rounds, struct error *err)
{
    /* Our own benches need no probe, and begin as the round after one does. */
    const size_t number = rounds->count + (testbed->mode == TESTBED_OWN_BENCHES ? 2 : 1);
    char token[TURN_TOKEN_SIZE];
    /* With a new token in each round, a listener's other clients get their turns in between. */
    snprintf(token, sizeof(token), "%s-%" PRIx64, strrchr(testbed->directory, '-') + 1,
             (uint64_t)clock_ns());
    /* The scheduler has put this process on a CPU that is likely to be free. */
    struct round round = {testbed, rounds->sides, .is_probe = number == 1,
                          .terms = {token, (uint64_t)sched_getcpu()}};
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++)
        round.runs[side] =
            (struct command_run){&commands[side], side, .offers = &testbed->sockets[side]};
    round.first = &round.runs[number % 2 == 1 ? BASE : NEW];
    round.second = &round.runs[number % 2 == 1 ? NEW : BASE];

    int result = take_turns(&round, err);
    for (enum compare_side side = BASE; side < COMPARE_SIDES && result == 0; side++)
        result = finish(&round, &round.runs[side], &rounds->sides[side], err);
    if (result != 0 && err->kind == ERROR_NONE)
        result = give_up(&round, err);
    command_close(&round.runs[BASE]);
    command_close(&round.runs[NEW]);
    return result;
}

static int run_whole(const struct command *commands, struct rounds *rounds, struct error *err)
{
    int result = 0;
    for (size_t turn = 0; turn < COMPARE_SIDES && result == 0; turn++) {
        const enum compare_side side = (rounds->count + turn) % 2 == 0 ? BASE : NEW;
        struct command_run run = {&commands[side], .side = side};
        if (rounds->sides[side].count > rounds->count)
            continue; /* it has run whole in the probe */
        result = command_start(&run, err);
        if (result == 0)
            result = command_finish(&run, &rounds->sides[side], err);
        if (result != 0)
            error_append(err, " (in round %zu, command %c)", rounds->count + 1, letters[side]);
        command_close(&run);
    }
    return result;
}

static void keep_rounds(struct rounds *rounds, size_t count)
{
    archive_truncate(&rounds->sides[BASE], count);
    archive_truncate(&rounds->sides[NEW], count);
    rounds->count = count;
}

static void check_disturbance(struct testbed *testbed)
{
    const char *id = slices_find_disturbed(&testbed->slices, testbed->threshold);
    if (id != NULL)
        snprintf(testbed->obstacle, sizeof(testbed->obstacle),
                 "one command changes what the other measures in %.200s; it may configure "
                 "something that both use",
                 row_name(id).text);
}

static int run_any_commands(struct testbed *testbed, const struct command *commands,
                            struct rounds *rounds, struct error *err)
{
    if (testbed_obstacle(testbed) == NULL) {
        if (run_in_slices(testbed, commands, rounds, err) != 0) {
            error_append(err, " (in round %zu)", rounds->count + 1);
            return -1;
        }
        if (testbed_obstacle(testbed) == NULL)
            check_disturbance(testbed);
        if (testbed_obstacle(testbed) == NULL) {
            rounds->pairing = PAIRING_REPEATS;
            return 0;
        }
        if (rounds->count > 0)
            keep_rounds(rounds, 0);
    }
    rounds->pairing = PAIRING_RUNS;
    return run_whole(commands, rounds, err);
}

/* The only obstacle that lasts is that the sockets could not be made. */
static int run_own_benches(struct testbed *testbed, const struct command *commands,
                           struct rounds *rounds, struct error *err)
{
    if (testbed_obstacle(testbed) != NULL)
        return fail(err, ERROR_SYSTEM, "%s", testbed->obstacle);
    slices_change_commands(&testbed->slices);
    rounds->pairing = PAIRING_REPEATS;
    int result = run_in_slices(testbed, commands, rounds, err);
    if (result == 0 && testbed_obstacle(testbed) != NULL)
        result = fail(err, ERROR_PEER, "two runs could not take turns: %s", testbed->obstacle);
    testbed->obstacle[0] = '\0';
    return result;
}

int testbed_run_round(struct testbed *testbed, const struct command commands[static COMPARE_SIDES],
                      struct rounds *rounds, struct error *err)
{
    assert(rounds->sides[BASE].count == rounds->count && rounds->sides[NEW].count == rounds->count);
    const int result = testbed->mode == TESTBED_OWN_BENCHES
                           ? run_own_benches(testbed, commands, rounds, err)
                           : run_any_commands(testbed, commands, rounds, err);
    if (result == 0)
        rounds->count++;
    else if (rounds->count > 0)
        keep_rounds(rounds, rounds->count);
    return result;
}

void rounds_close(struct rounds *rounds)
{
    archive_close(&rounds->sides[BASE]);
    archive_close(&rounds->sides[NEW]);
    *rounds = (struct rounds){0};
}
