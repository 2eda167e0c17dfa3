/*
 * A part of fault.so. With $STEADY_NS, a runner still moves and checks its data through UCX, but
 * reports that each operation took that many nanoseconds. So a real run has exact verdicts, however
 * busy the machine is.
 */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <cJSON.h>

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

/* Of the batch that the runner was last told to run: its own operations, and its peer's. */
static double counts[2];

/* It is 0 in any process but a runner. */
static double steady_ns(void)
{
    const char *ns = getenv("STEADY_NS");
    return ns != NULL && strcmp(program_invocation_name, "ucxtool") == 0 ? strtod(ns, NULL) : 0;
}

static cJSON *member(const cJSON *frame, const char *key)
{
    return REAL(cJSON_GetObjectItemCaseSensitive)(frame, key);
}

static void replace(cJSON *frame, const char *key, cJSON *value)
{
    REAL(cJSON_ReplaceItemInObjectCaseSensitive)(frame, key, value);
}

static void set_number(cJSON *frame, const char *key, double number)
{
    if (member(frame, key) != NULL)
        replace(frame, key, REAL(cJSON_CreateNumber)(number));
}

/* A histogram is its count, sum, least and greatest value, and then buckets with their counts. */
static void set_histogram(cJSON *frame, const char *key, double count, double value)
{
    const double numbers[] = {count, count * value, value, value, 1, count};
    if (member(frame, key) != NULL && member(frame, key)->child != NULL)
        replace(frame, key, REAL(cJSON_CreateDoubleArray)(numbers, 6));
}

static void make_steady(cJSON *reply)
{
    const double ns = steady_ns();
    const double count = counts[0] > counts[1] ? counts[0] : counts[1];
    if (member(reply, "cpu") == NULL)
        return;
    set_number(reply, "cpu", getpid());
    set_number(reply, "wall_ns", count * ns);
    set_number(reply, "spent_ns", count * ns);
    set_histogram(reply, "longest_ns", count, ns);
    if (member(reply, "start") == NULL)
        return;
    char end[32];
    snprintf(end, sizeof(end), "%" PRIx64,
             (uint64_t)strtoull(member(reply, "start")->valuestring, NULL, 16) +
                 (uint64_t)(count * ns));
    replace(reply, "end", REAL(cJSON_CreateString)(end));
    set_number(reply, "cpu_share", 1);
    set_number(reply, "ns_per_tick", 1);
    set_histogram(reply, "ticks", count, ns);
    /* Each mark is the operations done, and the time so far. */
    const double marks[] = {1, ns, count, count * ns};
    if (member(reply, "marks") != NULL)
        replace(reply, "marks", REAL(cJSON_CreateDoubleArray)(marks, 4));
}

cJSON *cJSON_ParseWithOpts(const char *value, const char **return_parse_end,
                           cJSON_bool require_null_terminated)
{
    cJSON *order = REAL(cJSON_ParseWithOpts)(value, return_parse_end, require_null_terminated);
    if (steady_ns() > 0 && member(order, "count") != NULL) {
        const cJSON *peer_count = member(order, "peer_count");
        counts[0] = member(order, "count")->valuedouble;
        counts[1] = peer_count == NULL ? 0 : peer_count->valuedouble;
    }
    return order;
}

char *cJSON_PrintUnformatted(const cJSON *item)
{
    if (steady_ns() == 0)
        return REAL(cJSON_PrintUnformatted)(item);
    cJSON *reply = REAL(cJSON_Duplicate)(item, true);
    make_steady(reply);
    char *text = REAL(cJSON_PrintUnformatted)(reply);
    REAL(cJSON_Delete)(reply);
    return text;
}
