#include "lib/coll/coll_bench.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

/*
 * The inputs of a collective are small integers. Every type holds them and all partial results
 * exactly, in whatever order they are combined.
 */
enum {
    PERIOD = 1021, /* a prime, so that a block in the wrong place differs */
    PERIODS_IN_PIECE = 16,
    SMALL = 60,
    NO_RESULT = 0x7b,
    ROUNDING_STEPS = 4,
};

/* A run of elements that repeats with the period, long enough to copy and compare in bulk. */
struct piece {
    size_t element;
    uint8_t bytes[(size_t)PERIOD * PERIODS_IN_PIECE * sizeof(int64_t)];
};

static uint64_t hash_of(uint64_t seed, uint64_t rank, uint64_t phase)
{
    uint64_t bits = (seed << 24) + (rank << 12) + phase + 1;
    for (int round = 0; round < 3; round++)
        bits = (bits ^ bits >> 29) * UINT64_C(0x9e3779b97f4a7c15);
    return bits >> 32;
}

/* The limit up to which the type holds every integer exactly. */
static int64_t exact_range(enum coll_type type)
{
    if (type == COLL_BFLOAT16)
        return 256;
    if (type == COLL_INT8)
        return 64;
    return type == COLL_FLOAT16 ? 2048 : 1 << 24;
}

static int64_t input(const struct coll_bench *coll, uint32_t rank, size_t phase)
{
    const int64_t range = exact_range(coll->call.type);
    const int64_t ranks = coll->team.size;
    const int64_t bits = (int64_t)hash_of(coll->seed, rank, phase);
    /* This differs by element, so that each rank gives the special value for some elements. */
    const int64_t turn = (rank + (int64_t)phase) % ranks;
    if (!collectives[coll->call.op].reduces)
        return bits % (2 * range) - range;
    switch (coll->call.reduce) {
    case COLL_SUM:
        /*
         * If the sum over all ranks would not be exact in the type, only some ranks contribute to
         * each element.
         */
        return turn >= range ? 0 : (1 + bits % MAX(1, range / ranks)) * (phase % 2 == 0 ? 1 : -1);
    case COLL_AVG:
        /* With two terms for each element, rounding cannot hide one that is missing. */
        return turn >= 2 ? 0 : (range / 4 + bits % (range / 4)) * (phase % 2 == 0 ? 1 : -1);
    case COLL_PROD:
        return (turn < 3 ? 2 + turn : 1) * (bits % 2 == 0 ? 1 : -1);
    default:
        if (turn != 0)
            return bits % (2 * (int64_t)SMALL) - SMALL;
        return (SMALL + 1 + bits % SMALL) * (coll->call.reduce == COLL_MAX ? 1 : -1);
    }
}

static double result(const struct coll_bench *coll, size_t phase)
{
    int64_t all = input(coll, 0, phase);
    for (uint32_t rank = 1; rank < coll->team.size; rank++) {
        const int64_t one = input(coll, rank, phase);
        if (coll->call.reduce == COLL_SUM || coll->call.reduce == COLL_AVG)
            all += one;
        else if (coll->call.reduce == COLL_PROD)
            all *= one;
        else if ((one > all) == (coll->call.reduce == COLL_MAX))
            all = one;
    }
    return (double)all / (coll->call.reduce == COLL_AVG ? coll->team.size : 1);
}

static void encode(uint8_t *to, double value, enum coll_type type)
{
    const float as_float = (float)value;
    const int64_t whole = (int64_t)value;
    const int32_t word = (int32_t)whole;
    const int8_t byte = (int8_t)whole;
    const uint16_t half = float16_from(as_float);
    const uint16_t bfloat = bfloat16_from(as_float);
    const void *const forms[COLL_TYPES] = {&as_float, &value, &word, &whole, &half, &bfloat, &byte};
    memcpy(to, forms[type], coll_type_size(type));
}

/*
 * Covers `count` elements from `first`. They are the input of `rank` or, if there is no such rank,
 * the expected result.
 */
static void make_piece(struct piece *piece, const struct coll_bench *coll, uint32_t rank,
                       size_t first, size_t count)
{
    const size_t element = piece->element = coll_type_size(coll->call.type);
    for (size_t i = 0; i < MIN(count, PERIOD); i++) {
        const size_t phase = (first + i) % PERIOD;
        encode(piece->bytes + i * element,
               rank < coll->team.size ? (double)input(coll, rank, phase) : result(coll, phase),
               coll->call.type);
    }
    for (size_t i = 1; i < PERIODS_IN_PIECE && i * PERIOD < count; i++)
        memcpy(piece->bytes + i * PERIOD * element, piece->bytes, PERIOD * element);
}

static int fill(struct buffer *buffer, const struct piece *piece, size_t count, struct error *err)
{
    const size_t stride = (size_t)PERIOD * PERIODS_IN_PIECE;
    for (size_t at = 0; at < count; at += stride) {
        worker_note_progress(buffer->worker);
        if (memory_copy(buffer->memory, buffer->data + at * piece->element, piece->bytes,
                        MIN(stride, count - at) * piece->element, err) != 0)
            return -1;
    }
    return 0;
}

/* Writes this rank's input, and fills its output with a value that cannot be a result. */
static int values_load(struct coll_bench *coll, struct error *err)
{
    const struct coll_call *call = &coll->call;
    const size_t share = call->count / coll->team.size;
    const struct collective *op = &collectives[call->op];
    struct piece piece = {.element = coll_type_size(call->type)};
    memset(piece.bytes, NO_RESULT, sizeof(piece.bytes));
    if (fill(&coll->out, &piece, op->out_is_share ? share : call->count, err) != 0)
        return -1;
    if (op->has_root && coll->team.rank != call->root)
        return 0;
    const size_t count = op->in_is_share ? share : call->count;
    make_piece(&piece, coll, coll->team.rank, 0, count);
    return fill(op->has_root ? &coll->out : &coll->in, &piece, count, err);
}

/*
 * By how many of the type's smallest steps a result may be off. For an average, NCCL and UCC
 * multiply by 1/ranks, which is exact only for a power of two.
 */
static uint64_t allowed_steps(const struct coll_bench *coll)
{
    const enum coll_type type = coll->call.type;
    const bool is_exact = coll->call.reduce != COLL_AVG || !collectives[coll->call.op].reduces ||
                          coll->engine == &engine_ucx || powerof2(coll->team.size) ||
                          type == COLL_INT8 || type == COLL_INT32 || type == COLL_INT64;
    return is_exact ? 0 : ROUNDING_STEPS;
}

/* Returns the offset of the first byte that differs in an element that is wrong, or `length`. */
static size_t find_wrong_byte(const struct piece *piece, const uint8_t *found, size_t length,
                              uint64_t steps)
{
    for (size_t byte = 0; byte < length; byte++) {
        uint64_t one = 0;
        uint64_t other = 0;
        if (found[byte] == piece->bytes[byte])
            continue;
        memcpy(&one, found + byte - byte % piece->element, piece->element);
        memcpy(&other, piece->bytes + byte - byte % piece->element, piece->element);
        if (MAX(one, other) - MIN(one, other) > steps)
            return byte;
    }
    return length;
}

static int compare(const struct coll_bench *coll, const struct piece *piece, size_t first,
                   size_t count, struct error *err)
{
    const size_t stride = (size_t)PERIOD * PERIODS_IN_PIECE;
    const struct buffer *out = &coll->out;
    uint8_t found[sizeof(piece->bytes)];
    for (size_t at = 0; at < count; at += stride) {
        const size_t length = MIN(stride, count - at) * piece->element;
        worker_note_progress(out->worker);
        if (memory_copy(out->memory, found, out->data + (first + at) * piece->element, length,
                        err) != 0)
            return -1;
        if (memcmp(found, piece->bytes, length) == 0)
            continue;
        const size_t byte = find_wrong_byte(piece, found, length, allowed_steps(coll));
        if (byte == length)
            continue;
        return fail(
            err, ERROR_INTEGRITY,
            "the result of %s is wrong at element %zu, where a byte is 0x%02x and not 0x%02x",
            collectives[coll->call.op].name, first + at + byte / piece->element, found[byte],
            piece->bytes[byte]);
    }
    return 0;
}

/* Fails with ERROR_INTEGRITY unless this rank's output is right. */
static int values_check(const struct coll_bench *coll, uint64_t *checked_bytes, struct error *err)
{
    const struct coll_call *call = &coll->call;
    const struct collective *op = &collectives[call->op];
    const uint32_t ranks = coll->team.size;
    const size_t share = call->count / ranks;
    const size_t count = op->gathers || op->scatters ? share : call->count;
    struct piece piece;
    for (uint32_t block = 0; block < (op->gathers ? ranks : 1); block++) {
        const uint32_t sender = op->shifts ? (coll->team.rank + ranks - 1) % ranks : block;
        const uint32_t origin = op->reduces ? ranks : op->has_root ? call->root : sender;
        make_piece(&piece, coll, origin, op->scatters ? coll->team.rank * share : 0, count);
        if (compare(coll, &piece, block * count, count, err) != 0)
            return -1;
        *checked_bytes += count * piece.element;
    }
    return 0;
}

_Static_assert(COLL_BENCH_MAX_BATCH * sizeof(int64_t) <= TEAM_LEAST_WORK,
               "a batch's times can be reduced");

int coll_bench_open(struct coll_bench *coll, const struct coll_bench_options *options,
                    struct error *err)
{
    const bool built_in = options->engine == &engine_ucx;
    const enum buffer_origin origin = built_in ? BUFFER_FROM_MEMORY : BUFFER_PRIVATE;
    const struct worker_options worker = {.features = UCP_FEATURE_TAG,
                                          .peers = options->ranks - 1,
                                          .params = options->params,
                                          .progress = options->progress};
    struct team *team = &coll->team;
    team->over_tcp = options->over_tcp;
    coll->engine = options->engine;
    coll->use = (struct engine_use){.team = team, .memory = &coll->memory};
    coll->mark = clock_mark();
    coll->times_all = options->times_all;
    if (memory_open(&coll->memory, options->memory, err) != 0 ||
        memory_probe(&coll->memory,
                     (built_in ? 3 : 2) * options->largest * options->ranks_on_machine, err) != 0 ||
        team_open(team, options->rank, options->ranks, options->split,
                  built_in ? options->largest : 0, &worker, err) != 0 ||
        buffer_open(&coll->in, &team->worker, &coll->memory, origin, options->largest, err) != 0)
        return -1;
    return buffer_open(&coll->out, &team->worker, &coll->memory, origin, options->largest, err);
}

/* The group's own barrier comes last, so that a slow rank elsewhere cannot stagger its start. */
static int barrier_of_all(struct team *team)
{
    team_enter(team, &team->whole);
    const int result = algorithm_barrier(team);
    team_enter(team, &team->group);
    return result != 0 || team->group.size == team->whole.size ? result : algorithm_barrier(team);
}

int coll_bench_start(struct coll_bench *coll, struct error *err)
{
    if (team_flush(&coll->team) != 0 || barrier_of_all(&coll->team) != 0)
        return worker_check(&coll->team.worker, "connecting", err);
    if (coll->engine->open != NULL && coll->engine->open(&coll->use, err) != 0)
        return -1;
    barrier_of_all(&coll->team);
    return worker_check(&coll->team.worker, "connecting", err);
}

int coll_bench_begin_row(struct coll_bench *coll, const struct coll_call *call, uint32_t window,
                         uint64_t seed, struct error *err)
{
    const size_t bytes = call->count * coll_type_size(call->type);
    if (bytes > coll->out.length ||
        bytes != coll_fit_size(call->op, call->type, coll->team.size, false, bytes) ||
        call->root >= coll->team.size || window == 0)
        return fail(err, ERROR_REFUSED, "%zu elements, root %u or a window of %u is out of range",
                    call->count, call->root, window);
    if (coll->engine == &engine_ucx && collectives[call->op].links_all_ranks &&
        !team_links_all_ranks(&coll->team))
        return fail(err, ERROR_REFUSED, "%s needs a connection to every rank",
                    collectives[call->op].name);
    coll->call = *call;
    coll->call.in = coll->in.data;
    coll->call.out = coll->out.data;
    coll->window = window;
    coll->seed = 2 * (seed + coll->team.first);
    coll->has_run = false;
    return values_load(coll, err);
}

/* Ticks are converted to nanoseconds only after the timing. */
static int time_windows(struct coll_bench *coll, size_t count, struct error *err)
{
    struct team *team = &coll->team;
    const int64_t began = clock_read_ns(CLOCK_REALTIME);
    const uint64_t first_tick = clock_ticks();
    for (size_t i = 0; i < count; i++) {
        worker_note_progress(&team->worker);
        if (unlikely(barrier_of_all(team) != 0))
            return worker_check(&team->worker, collectives[coll->call.op].name, err);
        const uint64_t start = clock_ticks();
        if (unlikely(coll->engine->run(&coll->use, &coll->call, coll->window, err) != 0))
            return -1;
        coll->times[i] = (int64_t)(clock_ticks() - start);
        coll->starts[i] = (int64_t)(start - first_tick);
    }
    const double ns_per_tick = clock_ns_per_tick(coll->mark);
    for (size_t i = 0; i < count; i++) {
        coll->times[i] = llround(fmax(1, (double)coll->times[i] * ns_per_tick));
        coll->starts[i] = began + llround((double)coll->starts[i] * ns_per_tick);
    }
    return 0;
}

int coll_bench_run(struct coll_bench *coll, size_t count, struct error *err)
{
    const struct coll_call longest = {.op = COLL_ALL_REDUCE,
                                      .type = COLL_INT64,
                                      .reduce = COLL_MAX,
                                      .count = count,
                                      .in = (const uint8_t *)coll->times,
                                      .out = (uint8_t *)coll->longest};
    if (count == 0 || count > COLL_BENCH_MAX_BATCH)
        return fail(err, ERROR_REFUSED, "a batch of %zu is out of range", count);
    coll->has_run = true;
    /* The ranks get their orders at different times. That delay must not count in the batch. */
    if (barrier_of_all(&coll->team) != 0)
        return worker_check(&coll->team.worker, collectives[coll->call.op].name, err);
    const int64_t began = clock_ns();
    if (time_windows(coll, count, err) != 0)
        return -1;
    /* A rank that is still being timed must not be slowed by receiving the others' times. */
    const bool has_met = barrier_of_all(&coll->team) == 0;
    coll->wall = clock_ns() - began;
    team_enter(&coll->team, coll->times_all ? &coll->team.whole : &coll->team.group);
    if (has_met)
        algorithm_all_reduce(&coll->team, &longest);
    team_enter(&coll->team, &coll->team.group);
    return worker_check(&coll->team.worker, collectives[coll->call.op].name, err);
}

int coll_bench_verify(struct coll_bench *coll, struct route *route, uint64_t *checked_bytes,
                      struct error *err)
{
    struct team *team = &coll->team;
    if (coll->has_run && values_check(coll, checked_bytes, err) != 0)
        return -1;
    coll->seed++;
    coll->has_run = false;
    if (values_load(coll, err) != 0)
        return -1;
    team->tracing = true;
    if (coll->engine->run(&coll->use, &coll->call, 1, err) != 0)
        return -1;
    if (team_end_trace(team, route) != 0 || algorithm_barrier(team) != 0)
        return worker_check(&team->worker, collectives[coll->call.op].name, err);
    return values_check(coll, checked_bytes, err);
}

int coll_bench_drain(struct coll_bench *coll, struct error *err)
{
    if (coll->engine->close != NULL && coll->use.state != NULL)
        coll->engine->close(&coll->use);
    coll->use.state = NULL;
    if (barrier_of_all(&coll->team) == 0)
        team_flush(&coll->team);
    return worker_check(&coll->team.worker, "closing", err);
}

void coll_bench_close(struct coll_bench *coll)
{
    buffer_close(&coll->in);
    buffer_close(&coll->out);
    team_close(&coll->team);
    memory_close(&coll->memory);
}
