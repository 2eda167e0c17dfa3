#include "src/compare/interleave.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/cluster/local.h"
#include "src/cluster/turns.h"
#include "src/compare/slices.h"

/* One command may be waiting for something that the other holds, such as a lock or a node. */
#define PARTNER_WAIT_NS (30 * NS_PER_S)

enum {
    MAX_REPEATS = 8 /* in one round */
};

struct round {
    struct interleaver *interleaver;
    uint64_t number;
    enum compare_side first;
    struct sliced_command *order[COMPARE_SIDES]; /* the one that starts first, and the other */
    struct msg_paired terms;
};

void interleaver_open(struct interleaver *interleaver, const struct command *commands,
                      const char *obstacle)
{
    const char *parent = getenv("TMPDIR");
    char *directory = interleaver->directory;
    *interleaver = (struct interleaver){commands, .sides = {{.socket_fd = -1}, {.socket_fd = -1}}};
    if (obstacle != NULL) {
        snprintf(interleaver->obstacle, sizeof(interleaver->obstacle), "%s", obstacle);
        return;
    }
    snprintf(directory, PATH_MAX, "%s/ucxtool-XXXXXX",
             parent != NULL && parent[0] == '/' ? parent : "/tmp");
    bool is_open = mkdtemp(directory) != NULL;
    for (enum compare_side side = BASE; side < COMPARE_SIDES && is_open; side++) {
        struct sliced_command *sliced = &interleaver->sides[side];
        snprintf(sliced->socket_path, PATH_MAX, "%.4000s/%c", directory, commands[side].letter);
        is_open = (sliced->socket_fd = local_listen(sliced->socket_path)) >= 0;
    }
    interleaver->needs_warning = !is_open;
    if (!is_open)
        snprintf(interleaver->obstacle, sizeof(interleaver->obstacle),
                 "no socket can be made in %.200s: %m", directory);
}

void interleaver_close(struct interleaver *interleaver)
{
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        if (interleaver->sides[side].socket_fd < 0)
            continue;
        close(interleaver->sides[side].socket_fd);
        unlink(interleaver->sides[side].socket_path);
    }
    rmdir(interleaver->directory);
    sliced_rows_close(&interleaver->rows);
}

/* Returns the place of the row in the command's list, or -1. */
static int index_of(const struct sliced_command *sliced, const char *id)
{
    const cJSON *item = NULL;
    int index = 0;
    cJSON_ArrayForEach (item, sliced->ids) {
        if (strcmp(json_as_text(item), id) == 0)
            return index;
        index++;
    }
    return -1;
}

static struct slice_side slice_side_of(const struct round *round, size_t which,
                                       struct sliced_row *row, size_t index)
{
    struct sliced_command *command = round->order[which];
    return (struct slice_side){command, index,
                               &row->operation_ns[command - round->interleaver->sides]};
}

/* The runners are stopped afterwards, so that both commands begin their turns with new ones. */
static int measure_first_alone(const struct round *round, struct error *err)
{
    size_t index = 0;
    for (const cJSON *id = round->order[0]->ids->child; id != NULL; id = id->next, index++) {
        struct sliced_row *row = sliced_rows_get(&round->interleaver->rows, json_as_text(id));
        if (!row->is_decided && row->is_in_doubt && row->length != SLICE_UNKNOWN &&
            slices_alone(slice_side_of(round, 0, row, index), row->length, false, &row->speed_alone,
                         err) != 0)
            return -1;
    }
    return SLICED_ORDER(round->order[0], err, MSG_END_REPEAT);
}

/* Measures the undecided rows of one command. Rows that both have are done with the first one. */
static int measure_rows(const struct round *round, size_t which, struct error *err)
{
    size_t index = 0;
    for (const cJSON *id = round->order[which]->ids->child; id != NULL; id = id->next, index++) {
        struct sliced_row *row = sliced_rows_get(&round->interleaver->rows, json_as_text(id));
        const int other = index_of(round->order[1 - which], row->id);
        const struct slice_side sides[COMPARE_SIDES] = {
            slice_side_of(round, which, row, index),
            slice_side_of(round, 1 - which, row, (size_t)other)};
        double speeds[COMPARE_SIDES];
        if (row->is_decided || (other >= 0 && which != 0))
            continue;
        if ((other >= 0 ? slices_alternate(sides, &row->length, speeds, err)
                        : slices_alone(sides[0], row->length, true, speeds, err)) != 0)
            return -1;
        round->interleaver->has_measured = true;
        if (other >= 0)
            sliced_row_add_speeds(row, round->first, speeds);
    }
    return 0;
}

static bool have_common_row(const struct round *round)
{
    const cJSON *id = NULL;
    cJSON_ArrayForEach (id, round->order[0]->ids)
        if (index_of(round->order[1], json_as_text(id)) >= 0)
            return true;
    return false;
}

/* Commands that are slow to start, as through ssh, make several repeats, each with new runners. */
static int measure_repeats(const struct round *round, int64_t start_ns, struct error *err)
{
    const int64_t enough = clock_ns() + start_ns;
    if (!have_common_row(round)) {
        round->order[1]->obstacle = "has no row in common with the other";
        return -1;
    }
    for (int repeat = 0; repeat == 0 || (repeat < MAX_REPEATS && clock_ns() < enough); repeat++)
        if (measure_rows(round, 0, err) != 0 || measure_rows(round, 1, err) != 0 ||
            SLICED_ORDER(round->order[0], err, MSG_END_REPEAT) != 0 ||
            SLICED_ORDER(round->order[1], err, MSG_END_REPEAT) != 0)
            return -1;
    return 0;
}

static int start(const struct round *round, size_t which, int64_t until, struct error *err)
{
    struct sliced_command *sliced = round->order[which];
    const struct interleaver *interleaver = round->interleaver;
    if (sliced_start(sliced, &interleaver->commands[sliced - interleaver->sides], err) != 0)
        return -1;
    const int offered = sliced_await_offer(sliced, until, err);
    if (offered == 0) {
        sliced->has_left = true;
        sliced->obstacle = "is no bench or coll that can take turns here";
    }
    return offered > 0 ? 0 : -1;
}

/*
 * In round 1 the first command reaches its peer only once the second has made its offer. If that
 * ran whole instead, it would wait for ever in the queue of the same listener.
 */
static int start_both(const struct round *round, struct error *err)
{
    if (start(round, 0, NEVER, err) != 0 ||
        (round->number > 1 && (sliced_accept(round->order[0], round->terms, NEVER, err) != 0 ||
                               measure_first_alone(round, err) != 0)))
        return -1;
    return start(round, 1, clock_ns() + PARTNER_WAIT_NS, err);
}

/* A script may run one bench after another. Each takes turns with its counterpart. */
static int take_turns(const struct round *round, struct error *err)
{
    struct sliced_command *const *order = round->order;
    if (start_both(round, err) != 0)
        return -1;
    for (int64_t counted = 0;;) {
        if ((order[0]->ids == NULL && sliced_accept(order[0], round->terms, NEVER, err) != 0) ||
            sliced_accept(order[1], round->terms, clock_ns() + PARTNER_WAIT_NS, err) != 0 ||
            measure_repeats(round, 2 * (order[1]->run.waited - counted), err) != 0)
            return -1;
        counted = order[1]->run.waited;
        /* Both let go of their peers before either goes on to whatever its script does next. */
        sliced_end(order[0]);
        sliced_end(order[1]);
        const int first_goes_on = sliced_go_on(order[0], err);
        const int second_goes_on = first_goes_on < 0 ? -1 : sliced_go_on(order[1], err);
        if (second_goes_on >= 0 && first_goes_on != second_goes_on) {
            order[first_goes_on]->has_left = true;
            order[first_goes_on]->obstacle = "runs fewer measurements than the other";
            return -1;
        }
        if (second_goes_on <= 0)
            return second_goes_on;
    }
}

static void finish(struct interleaver *interleaver, enum compare_side side, struct archive *archive,
                   struct error *err)
{
    const size_t before = archive->count;
    command_finish(&interleaver->sides[side].run, archive, err);
    const cJSON *failure =
        archive->count > before ? json_get(archive->reports[before].report, "error") : NULL;
    if (cJSON_IsObject(failure))
        error_set(&interleaver->own_failure, error_kind_named(json_text(failure, "kind")), "%s",
                  json_text(failure, "message"));
}

/*
 * A command that fails before anything is measured may only lack what the other holds, such as a
 * port, so it gets another try in a whole run. A later failure counts.
 */
static int give_up(const struct round *round, struct archive sides[static COMPARE_SIDES],
                   struct error *err)
{
    struct interleaver *interleaver = round->interleaver;
    const enum compare_side side = interleaver->sides[BASE].obstacle != NULL ? BASE : NEW;
    struct sliced_command *sliced = &interleaver->sides[side];
    const bool ran_whole = round->number == 1 && interleaver->sides[NEW].run.child.pid == 0 &&
                           !sliced->channel.is_open;
    struct archive unused = {0};
    struct error failure = {0};
    sliced_hang_up(round->order[0]);
    sliced_hang_up(round->order[1]);
    if (sliced_await_exit(round->order[0], round->order[1], err) != 0 ||
        sliced_await_exit(round->order[1], round->order[0], err) != 0)
        return -1;
    if (sliced->has_left)
        finish(interleaver, side, ran_whole ? &sides[side] : &unused,
               ran_whole || interleaver->has_measured ? err : &failure);
    archive_close(&unused);
    snprintf(
        interleaver->obstacle, sizeof(interleaver->obstacle), "command %c %s%.300s",
        interleaver->commands[side].letter,
        failure.kind == ERROR_NONE ? sliced->obstacle : "could not take turns: ", failure.message);
    interleaver->needs_warning =
        !sliced->has_left || failure.kind != ERROR_NONE || interleaver->has_measured;
    return err->kind == ERROR_NONE ? 0 : -1;
}

int interleave_round(struct interleaver *interleaver, uint64_t number,
                     struct archive sides[static COMPARE_SIDES], struct error *err)
{
    const enum compare_side first = number % 2 == 1 ? BASE : NEW;
    char token[TURN_TOKEN_SIZE];
    const struct round round = {
        .interleaver = interleaver,
        .number = number,
        .first = first,
        .order = {&interleaver->sides[first], &interleaver->sides[1 - first]},
        /* The scheduler has put this process on a CPU that is likely to be free. */
        .terms = {token, (uint64_t)sched_getcpu()},
    };
    interleaver->own_failure = (struct error){0};
    /* With a new token in each round, a listener's other clients get their turns in between. */
    snprintf(token, sizeof(token), "%s-%" PRIx64, strrchr(interleaver->directory, '-') + 1,
             (uint64_t)clock_ns());
    if (take_turns(&round, err) == 0) {
        for (enum compare_side side = BASE; side < COMPARE_SIDES && err->kind == ERROR_NONE; side++)
            finish(interleaver, side, &sides[side], err);
    } else if (err->kind == ERROR_NONE) {
        give_up(&round, sides, err);
    }
    for (enum compare_side side = BASE; side < COMPARE_SIDES; side++) {
        sliced_hang_up(&interleaver->sides[side]);
        command_close(&interleaver->sides[side].run);
        interleaver->sides[side].obstacle = NULL;
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}
