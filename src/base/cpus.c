#include "src/base/cpus.h"

#include <string.h>

#include "src/base/text.h"
#include "src/base/units.h"

int cpus_parse(const char *text, cpu_set_t *cpus, struct error *err)
{
    CPU_ZERO(cpus);
    const char *rest = text;
    for (char item[32]; text_next_item(&rest, item, sizeof(item));) {
        char *dash = strchr(item, '-');
        if (dash != NULL)
            *dash = '\0';
        uint64_t first = 0;
        uint64_t last = 0;
        struct error ignored = {0};
        if (units_parse_count(item, 0, CPU_SETSIZE - 1, &first, &ignored) != 0 ||
            units_parse_count(dash == NULL ? item : dash + 1, first, CPU_SETSIZE - 1, &last,
                              &ignored) != 0)
            return fail(err, ERROR_USAGE,
                        "'%s' is not a list of CPUs from 0 to %d; write one like 2 or 0-3,8", text,
                        CPU_SETSIZE - 1);
        for (uint64_t cpu = first; cpu <= last; cpu++)
            CPU_SET(cpu, cpus);
    }
    return 0;
}

const char *cpus_format(const cpu_set_t *cpus, char text[static CPUS_TEXT_SIZE])
{
    text[0] = '\0';
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, cpus))
            continue;
        const size_t first = cpu;
        while (cpu + 1 < CPU_SETSIZE && CPU_ISSET(cpu + 1, cpus))
            cpu++;
        text_append(text, CPUS_TEXT_SIZE, "%s%zu", text[0] == '\0' ? "" : ",", first);
        if (cpu > first)
            text_append(text, CPUS_TEXT_SIZE, "-%zu", cpu);
    }
    return text;
}

static cpu_set_t current(void)
{
    cpu_set_t cpus;
    CPU_ZERO(&cpus);
    sched_getaffinity(0, sizeof(cpus), &cpus);
    return cpus;
}

const char *cpus_current(char text[static CPUS_TEXT_SIZE])
{
    const cpu_set_t cpus = current();
    return cpus_format(&cpus, text);
}

/* The kernel silently drops unavailable CPUs, and fails only when none is left. */
static int pin_exactly(const cpu_set_t *wanted, struct error *err)
{
    if (sched_setaffinity(0, sizeof(*wanted), wanted) == 0) {
        const cpu_set_t granted = current();
        if (CPU_EQUAL(&granted, wanted))
            return 0;
    }
    cpu_set_t every;
    memset(&every, 0xff, sizeof(every));
    sched_setaffinity(0, sizeof(every), &every);
    char wanted_text[CPUS_TEXT_SIZE];
    char usable_text[CPUS_TEXT_SIZE];
    return fail(err, ERROR_USAGE, "cannot pin " THIS_END " to CPU %s; the usable CPUs are %s",
                cpus_format(wanted, wanted_text), cpus_current(usable_text));
}

static void keep_share(cpu_set_t *cpus, size_t index, size_t count)
{
    if (count == 1 || (size_t)CPU_COUNT(cpus) < count)
        return;
    for (size_t cpu = 0, seen = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus) && seen++ != index)
            CPU_CLR(cpu, cpus);
}

const char *cpus_share(const char *list, size_t index, size_t count,
                       char text[static CPUS_TEXT_SIZE])
{
    struct error invalid = {0};
    cpu_set_t cpus;
    if (cpus_parse(list, &cpus, &invalid) != 0)
        return list;
    keep_share(&cpus, index, count);
    return cpus_format(&cpus, text);
}

bool cpus_pick(const char *list, size_t from, size_t skipped, size_t count, size_t needed,
               char text[static CPUS_TEXT_SIZE])
{
    cpu_set_t cpus;
    if (cpus_parse(list, &cpus, &(struct error){0}) != 0 || (size_t)CPU_COUNT(&cpus) < needed)
        return false;
    for (size_t step = 0, seen = 0; step < CPU_SETSIZE; step++) {
        const size_t cpu = (from + step) % CPU_SETSIZE;
        if (CPU_ISSET(cpu, &cpus) && (seen++ < skipped || seen > skipped + count))
            CPU_CLR(cpu, &cpus);
    }
    cpus_format(&cpus, text);
    return true;
}

int cpus_pin(const char *list, size_t index, size_t count, struct error *err)
{
    cpu_set_t cpus;
    if (cpus_parse(list, &cpus, err) != 0 || pin_exactly(&cpus, err) != 0)
        return -1;
    keep_share(&cpus, index, count);
    return pin_exactly(&cpus, err);
}

void cpus_leave(size_t cpu)
{
    const cpu_set_t allowed = current();
    cpu_set_t others = allowed;
    CPU_CLR(cpu, &others);
    if (sched_setaffinity(0, sizeof(others), &others) == 0)
        sched_setaffinity(0, sizeof(allowed), &allowed);
}
