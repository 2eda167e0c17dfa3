#include "src/measure/mix.h"

#include <errno.h>
#include <fts.h>
#include <inttypes.h>
#include <math.h>
#include <stddef.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/lines.h"
#include "src/base/name_index.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/measure/nccl_log.h"

enum {
    /* Beyond the first, sizes that are close are joined, at most up to a factor of two. */
    USUAL_KINDS = 256,
    MOST_KINDS = PLAN_MAX_SIZES,
    FIRST_JOINED_BITS = 12,
    MOST_RANKS = 16384,
    MOST_COMMUNICATORS =
        128, /* of a process; its later ones count as if their setup were missing */
    MOST_UNKNOWN = 32,
    MOST_PLACES = 10, /* of lines that cannot be read */
    NO_ORDINAL = MOST_COMMUNICATORS,
    BYTES_BETWEEN_POLLS = 4 << 20,
};

/*
 * A communicator has a different address in each process, and the same id. Where the ids show
 * nothing, the ranks are taken to have set theirs up in the same order, so that the `ordinal` among
 * those of one size tells them apart.
 */
struct communicator {
    uint64_t address, device, id;
    uint32_t size, rank, ordinal;
    uint32_t stride; /* as the ids show it, or 0 */
};

struct logged_process {
    size_t first_file, copy_file; /* that have its first setup, counted from 1 */
    struct {
        struct communicator *each;
        size_t count;
    } communicators;
    struct {
        struct logged_rank {
            uint64_t device;
            size_t number;
        } * each;
        size_t count;
    } ranks;
};

/* The members are in the order by which the rows are sorted. */
struct kind_key {
    uint64_t ranks;
    uint64_t layout; /* the communicator's ordinal, and in the end its stride */
    uint64_t op;     /* from COLL_OPS on, it counts the unknown names */
    uint64_t type, reduce;
    uint64_t count; /* its highest bits */
};

/* Calls that make one row. */
struct kind {
    struct kind_key key;
    double lines, elements; /* of all ranks */
    struct {
        struct rank_calls {
            uint64_t made, received; /* the second has the Recv calls of sendrecv */
        } * each;
        size_t count;
    } by_rank;
};

struct mix {
    struct coordinator *waiting;
    struct report *report;
    struct name_index process_names, file_names;
    struct texts unknown;
    struct {
        struct logged_process *each;
        size_t count;
    } processes;
    struct kind kinds[MOST_KINDS + 1];
    size_t kind_count, rank_count;
    int kept_bits;    /* of a count */
    uint32_t largest; /* communicator, which is taken to be the whole job */
    uint64_t calls, unpolled_bytes;
};

static int by_numbers(const uint64_t *one, const uint64_t *other, size_t bytes)
{
    for (size_t i = 0; i < bytes / sizeof(uint64_t); i++)
        if (one[i] != other[i])
            return one[i] < other[i] ? -1 : 1;
    return 0;
}

static int by_key(const void *left, const void *right)
{
    return by_numbers(left, right, sizeof(struct kind_key));
}

static struct rank_calls *calls_of(struct kind *kind, size_t rank)
{
    while (kind->by_rank.count <= rank)
        (void)LIST_ADD(&kind->by_rank);
    return &kind->by_rank.each[rank];
}

static uint64_t lines_of(const struct kind *kind, size_t rank)
{
    return rank < kind->by_rank.count
               ? kind->by_rank.each[rank].made + kind->by_rank.each[rank].received
               : 0;
}

/* Sorts the kinds, and joins those whose keys have become the same. */
static void join_kinds(struct mix *mix)
{
    size_t kept = 0;
    qsort(mix->kinds, mix->kind_count, sizeof(*mix->kinds), by_key);
    for (const struct kind *kind = mix->kinds; kind < mix->kinds + mix->kind_count; kind++) {
        if (kept == 0 || by_key(&mix->kinds[kept - 1], kind) != 0) {
            mix->kinds[kept++] = *kind;
            continue;
        }
        struct kind *into = &mix->kinds[kept - 1];
        into->lines += kind->lines;
        into->elements += kind->elements;
        for (size_t rank = 0; rank < kind->by_rank.count; rank++) {
            calls_of(into, rank)->made += kind->by_rank.each[rank].made;
            calls_of(into, rank)->received += kind->by_rank.each[rank].received;
        }
        free(kind->by_rank.each);
    }
    mix->kind_count = kept;
}

static uint64_t keep_bits(uint64_t count, int bits)
{
    const int dropped = MAX(0, 64 - __builtin_clzll(count | 1) - bits);
    return count >> dropped << dropped;
}

static int limit_kinds(struct mix *mix, struct error *err)
{
    while (mix->kind_count > USUAL_KINDS && mix->kept_bits > 1) {
        mix->kept_bits = MIN(FIRST_JOINED_BITS, mix->kept_bits - 1);
        for (size_t i = 0; i < mix->kind_count; i++)
            mix->kinds[i].key.count = keep_bits(mix->kinds[i].key.count, mix->kept_bits);
        join_kinds(mix);
    }
    if (mix->kind_count > MOST_KINDS)
        return fail(err, ERROR_USAGE, "the logs have more than %d kinds of call; give fewer logs",
                    MOST_KINDS);
    return 0;
}

/* Adds calls of one rank, which have `elements` each. */
static int add_calls(struct mix *mix, struct kind_key key, size_t rank, struct rank_calls calls,
                     double elements, struct error *err)
{
    struct kind *kind = mix->kinds;
    key.count = keep_bits(key.count, mix->kept_bits);
    while (kind < mix->kinds + mix->kind_count &&
           (kind->key.count != key.count || by_key(kind, &key) != 0))
        kind++;
    if (kind == mix->kinds + mix->kind_count)
        mix->kinds[mix->kind_count++] = (struct kind){.key = key};
    calls_of(kind, rank)->made += calls.made;
    calls_of(kind, rank)->received += calls.received;
    kind->lines += (double)(calls.made + calls.received);
    kind->elements += (double)(calls.made + calls.received) * elements;
    return limit_kinds(mix, err);
}

static struct kind_key key_of_unknown(struct mix *mix, const char *name)
{
    size_t number = 0;
    if (mix->unknown.count >= MOST_UNKNOWN && !texts_have(&mix->unknown, name))
        name = "others";
    texts_add_unique(&mix->unknown, name);
    while (!text_is(mix->unknown.each[number], name))
        number++;
    return (struct kind_key){.op = COLL_OPS + number};
}

/* NCCL counts the elements of one rank's share, where a buffer has shares. */
static uint64_t bytes_per_count(const struct kind_key *key)
{
    const struct collective *op = &collectives[key->op];
    return coll_type_size((enum coll_type)key->type) *
           (op->gathers || op->scatters ? key->ranks : 1);
}

/* Unsigned integers and fp8 are measured as the signed integers of their width. */
static struct kind_key key_of(struct mix *mix, const struct log_entry *call, uint32_t ordinal)
{
    static const struct {
        const char *name;
        enum coll_op op;
    } ops[] = {{"AllReduce", COLL_ALL_REDUCE}, {"AllGather", COLL_ALL_GATHER},
               {"Send", COLL_SENDRECV},        {"ReduceScatter", COLL_REDUCE_SCATTER},
               {"Recv", COLL_SENDRECV},        {"Broadcast", COLL_BROADCAST},
               {"AllToAll", COLL_ALL_TO_ALL},  {"AllToAllPivot", COLL_ALL_TO_ALL}};
    static const enum coll_type types[] = {COLL_INT8,    COLL_INT8,     COLL_INT32,   COLL_INT32,
                                           COLL_INT64,   COLL_INT64,    COLL_FLOAT16, COLL_FLOAT32,
                                           COLL_FLOAT64, COLL_BFLOAT16, COLL_INT8,    COLL_INT8};
    static const enum coll_reduce reduces[] = {COLL_SUM, COLL_PROD, COLL_MAX, COLL_MIN, COLL_AVG};
    /* RCCL logs a call under another name if it hands it to MSCCL or MSCCL++. */
    static const char *const prefixes[] = {"mscclFunc", "mscclpp_nccl"};
    const char *name = call->name;
    for (size_t p = 0; p < COUNT_OF(prefixes); p++)
        name += text_starts(name, prefixes[p]) ? strlen(prefixes[p]) : 0;
    size_t i = 0;
    while (i < COUNT_OF(ops) && strcasecmp(name, ops[i].name) != 0)
        i++;
    if (i == COUNT_OF(ops))
        return key_of_unknown(mix, call->name);
    const uint64_t reduce = collectives[ops[i].op].reduces ? call->reduce : 0;
    if (call->type >= COUNT_OF(types))
        return key_of_unknown(mix,
                              phrase_of("%s of datatype %" PRIu64, call->name, call->type).text);
    if (reduce >= COUNT_OF(reduces))
        return key_of_unknown(mix, phrase_of("%s with a custom op", call->name).text);
    const struct kind_key key = {call->ranks,       ordinal,         ops[i].op,
                                 types[call->type], reduces[reduce], call->count};
    if (call->count == 0 || call->count > MAX_MESSAGE_SIZE / bytes_per_count(&key))
        return key_of_unknown(
            mix,
            phrase_of("%s of %s", call->name, call->count == 0 ? "no data" : "too much data").text);
    return key;
}

/* An address may be used again, so the last one counts. */
static const struct communicator *find_communicator(const struct logged_process *process,
                                                    const struct log_entry *call)
{
    const struct communicator *found = NULL;
    FOR_EACH (each, &process->communicators)
        if (each->address == call->communicator && each->size == call->ranks)
            found = each;
    return found;
}

/* The end of a torn line, or the job's own output, may have run into the name of a known host. */
static struct logged_process *find_process(struct mix *mix, const struct log_entry *entry)
{
    for (const char *name = entry->process; name[0] != '\0'; name++) {
        const struct indexed_name *seen = name_index_find(&mix->process_names, name);
        if (seen == NULL)
            continue;
        struct logged_process *known = &mix->processes.each[seen->number];
        if (name == entry->process || entry->is_glued ||
            (entry->name[0] != '\0' && find_communicator(known, entry) != NULL))
            return known;
    }
    name_index_get(&mix->process_names, entry->process);
    return LIST_ADD(&mix->processes);
}

/* One process may drive several GPUs, and is then a rank for each. */
static size_t find_rank(struct mix *mix, struct logged_process *process, uint64_t device)
{
    FOR_EACH (rank, &process->ranks)
        if (rank->device == device)
            return rank->number;
    *LIST_ADD(&process->ranks) = (struct logged_rank){device, mix->rank_count};
    return mix->rank_count++;
}

/* A launcher may save a rank's lines twice: in its own file, and in that of the whole job. */
static void add_setup(struct logged_process *process, const struct log_entry *setup, size_t file)
{
    const struct communicator *first = process->communicators.each;
    struct communicator made = {setup->communicator, setup->device, setup->id,
                                (uint32_t)setup->ranks, .rank = (uint32_t)setup->rank};
    if (first == NULL)
        process->first_file = file;
    else if (file != process->first_file && first->address == made.address && first->id == made.id)
        process->copy_file = file;
    FOR_EACH (earlier, &process->communicators)
        made.ordinal += earlier->device == made.device && earlier->size == made.size;
    if (process->communicators.count < MOST_COMMUNICATORS && file != process->copy_file)
        *LIST_ADD(&process->communicators) = made;
}

static int add_call(struct mix *mix, struct logged_process *process, const struct log_entry *call,
                    struct error *err)
{
    const struct communicator *used = find_communicator(process, call);
    const bool receives = text_is(call->name, "Recv");
    mix->calls++;
    if (process->copy_file == mix->file_names.count)
        return 0;
    return add_calls(mix, key_of(mix, call, used != NULL ? used->ordinal : NO_ORDINAL),
                     find_rank(mix, process, used != NULL ? used->device : call->device),
                     (struct rank_calls){!receives, receives}, (double)call->count, err);
}

static int read_line(struct mix *mix, struct line_stream *stream, const char *path,
                     struct error *err)
{
    struct report_mix *summary = &mix->report->data.mix;
    const uint64_t calls_before = mix->calls;
    struct log_line line = {.next = stream->line};
    nccl_log_strip_colours(stream->line);
    if (nccl_log_is_folded(stream->line))
        return fail(err, ERROR_USAGE,
                    "Ray has folded many calls into the line %s:%zu; run the job with "
                    "RAY_DEDUP_LOGS=0, or with NCCL_DEBUG_FILE",
                    path, stream->number);
    for (struct log_entry entry; nccl_log_next(&line, &entry);) {
        struct logged_process *process = find_process(mix, &entry);
        mix->largest = MAX(mix->largest, (uint32_t)entry.ranks);
        if (entry.name[0] == '\0')
            add_setup(process, &entry, mix->file_names.count);
        else if (add_call(mix, process, &entry, err) != 0)
            return -1;
        if (MAX(mix->rank_count, mix->processes.count) > MOST_RANKS)
            return fail(err, ERROR_USAGE, "the logs are of more than %d ranks; give only some",
                        MOST_RANKS);
    }
    if (stream->continues)
        return 0;
    summary->lines++;
    if (!stream->is_cut && !stream->has_zeros &&
        nccl_log_count_traces(stream->line) <= mix->calls - calls_before)
        return 0;
    if (summary->unreadable_lines++ < MOST_PLACES)
        texts_add(&summary->unreadable, phrase_of("%.400s:%zu", path, stream->number).text);
    return 0;
}

static int keep_alive(struct mix *mix, size_t bytes, struct error *err)
{
    mix->unpolled_bytes += bytes + 1;
    if (mix->unpolled_bytes < BYTES_BETWEEN_POLLS)
        return 0;
    mix->unpolled_bytes = 0;
    return mix->waiting == NULL ? signals_check(err)
                                : order_rest(mix->waiting, NS_PER_MS / 10, err);
}

/* A directory of logs may hold other files too, such as checkpoints. */
static int read_file(struct mix *mix, const char *path, bool is_named, struct error *err)
{
    struct report_mix *summary = &mix->report->data.mix;
    const struct report_mix before = *summary;
    const uint64_t calls_before = mix->calls;
    struct line_stream stream = {.file = fopen(path, "re")};
    bool has_zeros = false;
    while (stream.file != NULL && line_stream_next(&stream) &&
           read_line(mix, &stream, path, err) == 0 && keep_alive(mix, stream.length, err) == 0)
        has_zeros |= stream.has_zeros;
    if (signals_check(err) == 0 && (stream.file == NULL || ferror(stream.file)))
        error_set(err, ERROR_USAGE, "cannot read %s: %m", path);
    if (stream.file != NULL)
        fclose(stream.file);
    if (!has_zeros || mix->calls > calls_before) {
        summary->files++;
    } else if (is_named) {
        error_set(err, ERROR_USAGE, "%s " NOT_TEXT, path);
    } else {
        report_warn(mix->report, "skipped %s, which " NOT_TEXT, path);
        summary->lines = before.lines;
        summary->unreadable_lines = before.unreadable_lines;
        while (summary->unreadable.count > before.unreadable.count)
            free(summary->unreadable.each[--summary->unreadable.count]);
    }
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
    return strcmp((*left)->fts_name, (*right)->fts_name);
}

/* A file that is reached twice is read once. A pipe is read only if it was named. */
static int read_paths(struct mix *mix, char *const *paths, struct error *err)
{
    FTS *tree = fts_open(paths, FTS_LOGICAL, by_name);
    if (tree == NULL)
        return fail(err, ERROR_USAGE, "cannot read the logs: %m");
    for (const FTSENT *found; err->kind == ERROR_NONE && (found = fts_read(tree)) != NULL;) {
        const bool is_named = found->fts_level == FTS_ROOTLEVEL;
        const size_t seen = mix->file_names.count;
        if (found->fts_errno != 0 || (found->fts_info == FTS_SLNONE && is_named)) {
            errno = found->fts_errno != 0 ? found->fts_errno : ENOENT;
            error_set(err, ERROR_USAGE, "cannot read %s: %m", found->fts_path);
        } else if (found->fts_info == FTS_F || (found->fts_info == FTS_DEFAULT && is_named)) {
            const struct phrase identity = phrase_of("%ju %ju", (uintmax_t)found->fts_statp->st_dev,
                                                     (uintmax_t)found->fts_statp->st_ino);
            if (name_index_get(&mix->file_names, identity.text).number == seen)
                read_file(mix, found->fts_path, is_named, err);
        }
    }
    fts_close(tree);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static const struct communicator *nth_communicator(const struct logged_process *process,
                                                   uint64_t device, uint64_t size, uint64_t ordinal)
{
    FOR_EACH (each, &process->communicators)
        if (each->device == device && each->size == size && each->ordinal == ordinal)
            return each;
    return NULL;
}

/* One rank of a communicator. They are sorted by the numbers. */
struct comm_rank {
    uint64_t id, size, rank, job_rank;
    struct communicator *own;
};

static int by_comm_rank(const void *left, const void *right)
{
    return by_numbers(left, right, offsetof(struct comm_rank, own));
}

/* The even spacing of the logged ranks of one communicator, or 0. */
static uint32_t stride_of_members(const struct mix *mix, const struct comm_rank *first,
                                  const struct comm_rank *end)
{
    uint64_t stride = 0;
    for (const struct comm_rank *next = first + 1; next < end; next++) {
        if (next->rank == next[-1].rank || next->job_rank <= first->job_rank)
            return 0;
        if (stride == 0)
            stride = (next->job_rank - first->job_rank) / (next->rank - first->rank);
        if (next->job_rank != first->job_rank + stride * (next->rank - first->rank))
            return 0;
    }
    return stride != 0 && mix->largest % (stride * first->size) == 0 ? (uint32_t)stride : 0;
}

/* A rank whose number in the job is unknown gets the stride of the others. */
static void join_by_ids(const struct mix *mix)
{
    struct {
        struct comm_rank *each;
        size_t count;
    } members = {0};
    FOR_EACH (process, &mix->processes) {
        FOR_EACH_MUTABLE (own, &process->communicators) {
            const struct communicator *whole =
                nth_communicator(process, own->device, mix->largest, 0);
            *LIST_ADD(&members) =
                (struct comm_rank){own->id, own->size, whole != NULL ? own->rank : UINT64_MAX,
                                   whole != NULL ? whole->rank : 0, own};
        }
    }
    if (members.count > 0)
        qsort(members.each, members.count, sizeof(*members.each), by_comm_rank);
    for (size_t at = 0; at < members.count;) {
        const struct comm_rank *first = &members.each[at];
        size_t count = 0;
        size_t numbered = 0;
        while (at + count < members.count && first[count].id == first->id &&
               first[count].size == first->size)
            numbered += first[count++].rank != UINT64_MAX;
        const uint32_t stride =
            first->id != 0 ? stride_of_members(mix, first, first + numbered) : 0;
        for (; count > 0; count--)
            members.each[at++].own->stride = stride;
    }
    free(members.each);
}

/* Whether each rank would have its number in such a communicator, given its number in the job. */
static bool fits_stride(const struct mix *mix, const struct kind_key *key, uint32_t stride)
{
    FOR_EACH (process, &mix->processes) {
        FOR_EACH (own, &process->communicators) {
            if (own->size != key->ranks || own->ordinal != key->layout)
                continue;
            const struct communicator *whole =
                nth_communicator(process, own->device, mix->largest, 0);
            if (whole != NULL && whole->rank / stride % own->size != own->rank)
                return false;
        }
    }
    return true;
}

/* The logs show a stride only if just one fits them. */
static uint32_t find_stride(const struct mix *mix, const struct kind_key *key)
{
    uint32_t found = 0;
    size_t fitting = 0;
    for (uint32_t stride = 1; key->ranks > 1 && stride * key->ranks <= mix->largest && fitting < 2;
         stride++) {
        if (mix->largest % (stride * key->ranks) == 0 && fits_stride(mix, key, stride)) {
            found = stride;
            fitting++;
        }
    }
    if (fitting != 1 && key->ranks > 1)
        report_warn(mix->report,
                    "the logs show no even spacing for a communicator of %" PRIu64
                    " ranks, so its ranks are taken to be neighbours; give the logs of all ranks, "
                    "made with NCCL_DEBUG_SUBSYS=INIT,COLL",
                    key->ranks);
    return fitting == 1 ? found : 1;
}

/* Whether the setup of these calls is lost, and another rank has logged as many with its setup. */
static bool is_known_from_others(const struct kind *kind, const struct kind *all, size_t count)
{
    uint64_t most = 0;
    for (size_t rank = 0; rank < kind->by_rank.count; rank++)
        most = MAX(most, lines_of(kind, rank));
    for (const struct kind *other = all; other < all + count; other++) {
        struct kind_key without_setup = other->key;
        without_setup.layout = NO_ORDINAL;
        if (by_key(&without_setup, kind) != 0)
            continue;
        for (size_t rank = 0; rank < other->by_rank.count; rank++)
            if (lines_of(other, rank) >= most && lines_of(kind, rank) == 0)
                return true;
    }
    return false;
}

/* Adds each rank's calls under the stride of its communicator. `*guess` is 0 until it is needed. */
static void add_by_stride(struct mix *mix, const struct kind *kind, uint32_t *guess,
                          struct error *err)
{
    FOR_EACH (process, &mix->processes) {
        FOR_EACH (rank, &process->ranks) {
            struct kind_key key = kind->key;
            if (lines_of(kind, rank->number) == 0 || err->kind != ERROR_NONE)
                continue;
            const struct communicator *own =
                nth_communicator(process, rank->device, key.ranks, key.layout);
            const bool is_shown = own != NULL && own->stride != 0;
            if (!is_shown && *guess == 0)
                *guess = find_stride(mix, &key);
            key.layout = is_shown ? own->stride : *guess;
            add_calls(mix, key, rank->number, kind->by_rank.each[rank->number],
                      kind->elements / kind->lines, err);
        }
    }
}

static int set_strides(struct mix *mix, struct error *err)
{
    uint32_t guess = 0;
    join_by_ids(mix);
    join_kinds(mix);
    const size_t count = mix->kind_count;
    struct kind *logged = memcpy(xmalloc(sizeof(mix->kinds)), mix->kinds, sizeof(mix->kinds));
    mix->kind_count = 0;
    for (const struct kind *kind = logged; kind < logged + count; kind++) {
        if (kind > logged &&
            (kind->key.ranks != kind[-1].key.ranks || kind->key.layout != kind[-1].key.layout))
            guess = 0;
        if (!is_known_from_others(kind, logged, count))
            add_by_stride(mix, kind, &guess, err);
    }
    for (size_t i = 0; i < count; i++)
        free(logged[i].by_rank.each);
    free(logged);
    join_kinds(mix);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Every rank logs the same call, and some logs may be missing, so the busiest rank counts. */
static void add_row(const struct mix *mix, const struct kind *kind, struct rows *rows)
{
    const struct kind_key *key = &kind->key;
    uint64_t calls = 0;
    FOR_EACH (rank, &kind->by_rank)
        calls = MAX(calls, MAX(rank->made, rank->received));
    if (key->op >= COLL_OPS) {
        struct report_unknown_call *unknown = RECORD_ADD(&mix->report->data.mix, unknown);
        RECORD_SET(unknown, op, mix->unknown.each[key->op - COLL_OPS]);
        RECORD_SET(unknown, calls, calls);
        return;
    }
    *LIST_ADD(rows) = (struct row){
        .op = (enum coll_op)key->op,
        .test = TEST_LAT,
        .size = (uint64_t)llround(kind->elements / kind->lines) * bytes_per_count(key),
        .type = (enum coll_type)key->type,
        .reduce = (enum coll_reduce)key->reduce,
        .split = {(uint32_t)key->ranks, (uint32_t)key->layout},
        .calls = calls,
    };
}

static int conclude(struct mix *mix, struct rows *rows, struct error *err)
{
    struct report_mix *summary = &mix->report->data.mix;
    if (mix->calls == 0 && summary->unreadable.count > 0)
        return fail(err, ERROR_USAGE, "the logs have no call that can be read; see the line %s",
                    summary->unreadable.each[0]);
    if (summary->files == 0)
        return fail(err, ERROR_USAGE,
                    "the logs have no file of text; unpack any that are compressed");
    if (mix->calls == 0)
        return fail(err, ERROR_USAGE,
                    "the logs have no calls; run the job with NCCL_DEBUG=INFO and "
                    "NCCL_DEBUG_SUBSYS=INIT,COLL");
    if (set_strides(mix, err) != 0)
        return -1;
    for (size_t i = 0; i < mix->kind_count; i++)
        add_row(mix, &mix->kinds[i], rows);
    uint64_t unknown_calls = 0;
    FOR_EACH (unknown, &summary->unknown)
        unknown_calls += unknown->calls;
    if (unknown_calls + summary->unreadable_lines > 0)
        report_warn(mix->report, "the mix leaves out %s and %s that could not be read",
                    phrase_count(unknown_calls, "unknown call").text,
                    phrase_count(summary->unreadable_lines, "line").text);
    summary->ranks = mix->largest;
    summary->logged_ranks = mix->rank_count;
    summary->joined_sizes = mix->kept_bits <= FIRST_JOINED_BITS;
    return 0;
}

int mix_read(char *const *paths, struct coordinator *waiting, struct report *report,
             struct rows *rows, struct error *err)
{
    struct mix *mix = xcalloc(1, sizeof(*mix));
    mix->waiting = waiting;
    mix->report = report;
    mix->kept_bits = 64;
    (void)RECORD_PUT(&report->data, mix);
    const int result = read_paths(mix, paths, err) != 0 ? -1 : conclude(mix, rows, err);
    for (size_t i = 0; i < mix->kind_count; i++)
        free(mix->kinds[i].by_rank.each);
    FOR_EACH (process, &mix->processes) {
        free(process->communicators.each);
        free(process->ranks.each);
    }
    free(mix->processes.each);
    name_index_close(&mix->process_names);
    name_index_close(&mix->file_names);
    texts_close(&mix->unknown);
    free(mix);
    return result;
}
