/*
 * Preloaded into both ends of a bench, it makes the tag latency at the size $SLOW_ROW longer by the
 * fraction $SLOW_BY, however fast the machine is at the moment. Other rows pay only for a branch.
 */
#include <dlfcn.h>
#include <stdlib.h>
#include <time.h>

#include <ucp/api/ucp.h>

/* A longer gap between two sends is a pause, and no round trip. */
#define LONGEST_ROUND_TRIP_NS 1e6

static __typeof__(&ucp_tag_send_nbx) real_send;
static size_t slow_size;
static double share; /* of the time since its last send, for which each end waits */

__attribute__((constructor)) static void read_settings(void)
{
    const char *by = getenv("SLOW_BY");
    const char *row = getenv("SLOW_ROW");
    const double slow_by = by == NULL ? 0 : strtod(by, NULL);
    real_send = __extension__(__typeof__(real_send)) dlsym(RTLD_NEXT, "ucp_tag_send_nbx");
    slow_size = row == NULL ? 0 : strtoul(row, NULL, 10);
    share = slow_by / (2 + slow_by);
}

static double now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return 1e9 * (double)now.tv_sec + (double)now.tv_nsec;
}

static void delay(void)
{
    static double sent_at;
    const double called_at = now_ns();
    const double gap = called_at - sent_at;
    for (sent_at = called_at; gap < LONGEST_ROUND_TRIP_NS && sent_at < called_at + share * gap;)
        sent_at = now_ns();
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    if (count == slow_size && (param->op_attr_mask & UCP_OP_ATTR_FLAG_MULTI_SEND) == 0)
        delay();
    return real_send(ep, buffer, count, tag, param);
}
