#include "src/measure/disturbance.h"

#include <inttypes.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/host/quota.h"

/* A smaller share of a row's time is within the usual noise of its figures. */
#define LEAST_THROTTLED_SHARE 0.02

enum {
    MOST_WARNINGS = 4
};

static int64_t throttled_so_far(void)
{
    static struct texts groups;
    static bool has_looked;
    if (!has_looked)
        groups = quota_find_groups("/proc/self");
    has_looked = true;
    return quota_throttled_ns(&groups);
}

struct disturbance_watch disturbance_watch_start(void)
{
    const int64_t throttled_ns = throttled_so_far();
    return (struct disturbance_watch){clock_ns(), clock_read_ns(CLOCK_THREAD_CPUTIME_ID),
                                      throttled_ns};
}

/* A group's time counts all its processes, and this one lost no more than its time off the CPU. */
struct msg_disturbance disturbance_watch_end(const struct disturbance_watch *watch)
{
    const int64_t busy = clock_ns() - watch->began;
    const int64_t off_cpu = busy - (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - watch->cpu_ns);
    const int64_t throttled = throttled_so_far() - watch->throttled_ns;
    return (struct msg_disturbance){.busy_ns = (uint64_t)busy,
                                    .throttled_ns = (uint64_t)MAX(0, MIN(throttled, off_cpu))};
}

void disturbance_add(struct msg_disturbance *sum, const struct msg_disturbance *reply)
{
    sum->busy_ns += reply->busy_ns;
    sum->throttled_ns += MIN(reply->throttled_ns, reply->busy_ns);
    sum->beside_transfer |= reply->beside_transfer;
}

static void add_cause(struct result *row, const char *cause, const struct node *node, bool is_rank,
                      const char *what)
{
    const char *hostname = or_empty(node->host->hostname);
    const char *role = node->side == SIDE_LOCAL ? "client" : "server";
    const struct phrase message = is_rank ? phrase_of("%s %s", hostname, what)
                                          : phrase_of("the %s (%s) %s", role, hostname, what);
    struct result_disturbance *entry = RECORD_ADD(row, disturbed);
    RECORD_SET(entry, cause, cause);
    RECORD_SET(entry, rank, is_rank ? node->member : (uint32_t)node->side);
    RECORD_SET(entry, hostname, hostname);
    RECORD_SET(entry, message, message.text);
}

void disturbance_describe(const struct msg_disturbance *sum, const struct node *node, bool is_rank,
                          struct result *row)
{
    const double share = (double)sum->throttled_ns / (double)MAX(sum->busy_ns, 1);
    if (share >= LEAST_THROTTLED_SHARE)
        add_cause(
            row, "throttled", node, is_rank,
            phrase_of("was throttled by a CPU quota for %.0f%% of the time", 100 * share).text);
    if (sum->beside_transfer)
        add_cause(row, "transfer", node, is_rank, "served a transfer at the same time");
}

void disturbance_warn(struct report *report)
{
    const struct result_list *rows = &report->data.results;
    struct texts told = {0};
    FOR_EACH (row, rows) {
        FOR_EACH (entry, &row->disturbed) {
            const struct phrase key = phrase_of("%s %" PRIu64, entry->cause, entry->rank);
            if (told.count == MOST_WARNINGS || texts_have(&told, key.text))
                continue;
            texts_add(&told, key.text);
            report_warn(report, "%s, so the disturbed rows do not show the speed of the link; %s",
                        entry->message,
                        text_is(entry->cause, "throttled")
                            ? "raise the quota to a core for each process that measures"
                            : "measure again when the transfer is over");
        }
    }
    texts_close(&told);
}
