#include "src/measure/round.h"

#include "lib/clock.h"
#include "src/config/placement.h"

struct opening {
    const struct mode *mode;
    uint64_t largest;
};

static cJSON *make_open(const struct session *session, enum side side, size_t pair,
                        const void *context)
{
    (void)pair;
    const struct opening *opening = context;
    cJSON *order = frame_new("open");
    json_set_text(order, "mode", opening->mode->name);
    placement_order(order, session, side, opening->mode);
    json_set_count(order, "largest", opening->largest);
    json_set_count(order, "rigs_on_machine", session->pairs * (session->same_machine ? 2 : 1));
    json_set_flag(order, "leads", side == SIDE_LOCAL);
    json_set_flag(order, "sleeps", session->options->sleeps);
    json_set_flag(order, "huge_pages", session->options->tuned);
    return order;
}

int round_open(struct session *session, const struct mode *mode, uint64_t largest, size_t pairs,
               struct error *err)
{
    const struct opening opening = {mode, largest};
    if (session_start_runners(session, pairs, NULL, err) == 0 &&
        pairs_open(session, mode, make_open, &opening, err) == 0)
        return 0;
    error_append(err, " (in setting up %s)", mode->name);
    return -1;
}

int round_begin_row(struct session *session, enum test test, uint64_t size, uint64_t window,
                    struct error *err)
{
    cJSON *order = frame_new("row");
    json_set_count(order, "size", size);
    json_set_count(order, "window", test == TEST_LAT ? 1 : window);
    json_set_flag(order, "latency", test == TEST_LAT);
    json_set_flag(order, "both_ways", test == TEST_BIBW);
    json_set_count(order, "seed", (uint64_t)(clock_ns() / NS_PER_US) % (UINT64_C(1) << 48));
    return session_order_all(session, order, err);
}

int round_end_row(struct session *session, cJSON *transports, struct error *err)
{
    if (session_order_all(session, frame_new("verify"), err) != 0)
        return -1;
    for (size_t pair = 0; pair < session->pairs; pair++) {
        for (enum side side = SIDE_LOCAL; side < SIDE_COUNT; side++) {
            const cJSON *name = NULL;
            cJSON_ArrayForEach (name, json_get(session->replies[side][pair], "transports"))
                json_push_unique(transports, json_as_text(name));
        }
    }
    return 0;
}
