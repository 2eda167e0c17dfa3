/* Infers which ranks are behind the same bottleneck, from the links that were slow under load. */
#ifndef SRC_MESH_GROUPS_H
#define SRC_MESH_GROUPS_H

#include <stdint.h>

/* What a pair of ranks says about being in one group. */
enum vote {
    VOTE_NONE = 0,
    /* A link between two groups is fast too when it has the bottleneck to itself. */
    VOTE_FAST = 1,
    VOTE_SLOW = -4,
};

/*
 * `votes` has the pair's vote at one * count + other, and the same at other * count + one. It looks
 * for the groups within which the votes have the highest sum, and numbers them from 0 in the order
 * of their first members. Returns how many there are.
 */
uint32_t groups_infer(const int8_t *votes, uint32_t count, uint32_t *group_of);

#endif
