#pragma once
#include "src/report/result.h"

/* Until hosts are typed. */
static inline const cJSON *figure_longest(const cJSON *stalls)
{
    const cJSON *longest = NULL;
    const cJSON *stall = NULL;
    cJSON_ArrayForEach (stall, stalls)
        if (longest == NULL || json_number(stall, "seconds") > json_number(longest, "seconds"))
            longest = stall;
    return longest;
}
