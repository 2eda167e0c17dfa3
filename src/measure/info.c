#include "src/measure/info.h"

#include "lib/compiler.h"
#include "src/config/diagnose.h"
#include "src/config/placement.h"
#include "src/measure/checks.h"
#include "src/measure/round.h"

static void describe_host(const struct node *node)
{
    static const char *const shown[] = {"transports", "devices", "memory_types", "gpus",
                                        "memlock_bytes"};
    if (node->capabilities == NULL)
        return;
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        json_set_copy(node->host, shown[i], json_get(node->capabilities, shown[i]));
    json_set(node->host, "findings", diagnose(node->capabilities));
}

/* UCX tells a path only for a message that takes it, so a small and a large one are sent. */
static int trace_mode(struct session *session, const struct mode *mode, cJSON *paths,
                      struct error *err)
{
    const uint64_t sizes[] = {8, UINT64_C(1) << 20};
    const size_t count = mode->only_size != 0 ? 1 : COUNT_OF(sizes);
    if (round_open(session, mode, sizes[count - 1], 1, err) != 0)
        return -1;
    for (size_t i = 0; i < count; i++) {
        cJSON *path = cJSON_CreateObject();
        json_set_text(path, "mode", mode->name);
        json_set_count(path, "size_bytes", sizes[i]);
        if (round_begin_row(session, TEST_BW, sizes[i], 1, err) != 0 ||
            round_end_row(session, json_set(path, "transports", cJSON_CreateArray()), err) != 0) {
            cJSON_Delete(path);
            return -1;
        }
        json_set_text(path, "mem", memory_type_name(session->memory[SIDE_LOCAL].type));
        json_set_text(path, "peer_mem", memory_type_name(session->memory[SIDE_PEER].type));
        placement_describe(path, session, mode, placement_bounce(session, mode));
        cJSON_AddItemToArray(paths, path);
    }
    return pairs_close(session, err);
}

static int trace_paths(struct session *session, struct error *err)
{
    cJSON *paths = json_set(session->report->root, "paths", cJSON_CreateArray());
    for (size_t i = 0; i < MODE_COUNT; i++)
        if ((modes[i]->carrier != NULL || !placement_has_gpu(session)) &&
            trace_mode(session, modes[i], paths, err) != 0)
            return -1;
    checks_path(session, paths);
    checks_expected(paths, &session->options->expected, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int info_run(const struct session_options *options, struct report *report, struct error *err)
{
    struct session session;
    const int opened = session_open(&session, options, report, false, err);
    for (size_t side = 0; side < SIDE_COUNT; side++)
        describe_host(&session.node[side]);
    if (opened == 0 && options->peer != PEER_NONE)
        trace_paths(&session, err);
    session_close(&session, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}
