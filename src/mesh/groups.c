#include "src/mesh/groups.h"

#include <string.h>

#include "src/base/json.h"

enum {
    STARTS = 16,
    MOST_PASSES = 20,
};

struct grouping {
    const int8_t *votes;
    uint32_t count;
    uint32_t *group_of;
    int64_t *sums; /* by group, for one member */
};

/* Moves a member to the group that suits it best. Returns by how much that raises the total. */
static int64_t move_member(const struct grouping *grouping, uint32_t member)
{
    uint32_t best = grouping->group_of[member];
    memset(grouping->sums, 0, grouping->count * sizeof(*grouping->sums));
    for (uint32_t other = 0; other < grouping->count; other++)
        if (other != member)
            grouping->sums[grouping->group_of[other]] +=
                grouping->votes[(size_t)member * grouping->count + other];
    const int64_t before = grouping->sums[best];
    for (uint32_t group = 0; group < grouping->count; group++)
        if (grouping->sums[group] > grouping->sums[best])
            best = group;
    grouping->group_of[member] = best;
    return grouping->sums[best] - before;
}

/* From groups of one, it moves members until none gains. The result depends on who moves first. */
static int64_t improve(const struct grouping *grouping, uint32_t first)
{
    int64_t total = 0;
    int64_t gain = 1;
    for (uint32_t member = 0; member < grouping->count; member++)
        grouping->group_of[member] = member;
    for (int pass = 0; pass < MOST_PASSES && gain > 0; pass++) {
        gain = 0;
        for (uint32_t i = 0; i < grouping->count; i++)
            gain += move_member(grouping, (first + i) % grouping->count);
        total += gain;
    }
    return total;
}

static uint32_t renumber(const struct grouping *grouping, uint32_t *group_of)
{
    uint32_t groups = 0;
    for (uint32_t member = 0; member < grouping->count; member++) {
        uint32_t first = 0;
        while (grouping->group_of[first] != grouping->group_of[member])
            first++;
        group_of[member] = first == member ? groups++ : group_of[first];
    }
    return groups;
}

uint32_t groups_infer(const int8_t *votes, uint32_t count, uint32_t *group_of)
{
    const struct grouping grouping = {votes, count, xmalloc(count * sizeof(uint32_t)),
                                      xmalloc(count * sizeof(int64_t))};
    int64_t best = -1;
    uint32_t groups = 0;
    for (uint32_t start = 0; start < STARTS; start++) {
        const int64_t total = improve(&grouping, start * count / STARTS);
        if (total <= best)
            continue;
        best = total;
        groups = renumber(&grouping, group_of);
    }
    free(grouping.group_of);
    free(grouping.sums);
    return groups;
}
