/* Two clocks: nanoseconds for deadlines and spans, and a cheaper counter for single operations. */
#ifndef LIB_CLOCK_H
#define LIB_CLOCK_H

#include <stdint.h>
#include <time.h>

#define NS_PER_US INT64_C(1000)
#define NS_PER_MS INT64_C(1000000)
#define NS_PER_S INT64_C(1000000000)
#define NEVER INT64_MAX

int64_t clock_read_ns(clockid_t clock);

/* Monotonic, and the same for every process of a machine. */
int64_t clock_ns(void);

static inline uint64_t clock_ticks(void)
{
#if defined(__x86_64__)
    return __builtin_ia32_rdtsc();
#elif defined(__aarch64__)
    uint64_t ticks;
    __asm__ volatile("isb\n\tmrs %0, cntvct_el0" : "=r"(ticks) : : "memory");
    return ticks;
#else
    return (uint64_t)clock_ns();
#endif
}

/* One moment on both clocks. */
struct clock_mark {
    int64_t ns;
    uint64_t ticks;
};

struct clock_mark clock_mark(void);

/* Returns the length of a tick, measured since `mark`. It is within 0.01% after a millisecond. */
double clock_ns_per_tick(struct clock_mark mark);

#endif
