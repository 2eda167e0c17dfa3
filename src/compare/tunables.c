#include "src/compare/tunables.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

#include "lib/compiler.h"
#include "src/base/text.h"
#include "src/cluster/node.h"
#include "src/host/settings.h"
#include "src/host/transport.h"

#define THRESHOLD "UCX_RNDV_THRESH"
#define TWO_SIDED "tag,am,stream"
#define RENDEZVOUS "tag,am"

/* They are tried in this order, which has the largest gains first. */
static const struct usual_tunable {
    const char *transports, *modes; /* it matters if a row has one of each; NULL is any mode */
    const char *names, *values;
    unsigned from_ucx;
    bool is_segment;
} usual_tunables[] = {
    {"tcp", NULL, "UCX_TCP_TX_SEG_SIZE,UCX_TCP_RX_SEG_SIZE", "128K,512K,2M", 0, true},
    /* A message of 16 or 32 KiB fits in such a segment, together with its headers. */
    {"shm", TWO_SIDED, "UCX_MM_SEG_SIZE", "17K,33K", 0, true},
    {"cma", NULL, "UCX_CMA_SEG_SIZE", "4M", 0, false},
    {"rdma", TWO_SIDED, "UCX_IB_SEG_SIZE", "17K,33K", 0, true},
    {"tcp,rdma,shm", RENDEZVOUS, "UCX_RNDV_SCHEME", "put_zcopy,get_zcopy", 0, false},
    {"tcp,rdma,shm", RENDEZVOUS, THRESHOLD, "8K,33K,128K,512K,inf", 0, false},
    {"tcp,rdma,shm", NULL, "UCX_ZCOPY_THRESH", "4K,inf", 0, false},
    {"shm", TWO_SIDED, "UCX_MM_FIFO_SIZE", "256", 0, false},
    {"cma", "get", "UCX_PROTOS", "^get/zcopy", 22, false},
    {"rdma", RENDEZVOUS, "UCX_MAX_RNDV_RAILS", "1,4", 0, false},
    {"rdma", TWO_SIDED, "UCX_MAX_EAGER_RAILS", "2", 0, false},
    {"rdma", "put,get", "UCX_MAX_RMA_RAILS", "2,4", 16, false},
};

/* Returns the count of tunables if none has that name. */
static size_t index_of(const struct tunables *tunables, const char *name)
{
    size_t index = 0;
    while (index < tunables->count && !json_has_text(tunables->each[index].names, name))
        index++;
    return index;
}

static int add_value(struct tunables *tunables, const char *assignment, struct error *err)
{
    cJSON *setting = cJSON_CreateObject();
    if (settings_add(setting, assignment, err) != 0)
        goto out;
    const char *name = setting->child->string;
    const size_t index = index_of(tunables, name);
    if (json_as_text(setting->child)[0] == '\0') {
        error_set(err, ERROR_USAGE, "a value of %s is empty", name);
        goto out;
    }
    if (index == MAX_TUNABLES ||
        cJSON_GetArraySize(tunables->each[index].values) == MAX_TUNABLE_VALUES) {
        error_set(err, ERROR_USAGE, "the most is %d settings, with %d values each", MAX_TUNABLES,
                  MAX_TUNABLE_VALUES);
        goto out;
    }
    if (index == tunables->count)
        tunables->each[tunables->count++] =
            (struct tunable){cJSON_CreateStringArray(&name, 1), .values = cJSON_CreateArray()};
    json_push_unique(tunables->each[index].values, json_as_text(setting->child));
out:
    cJSON_Delete(setting);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int tunables_add(struct tunables *tunables, const char *text, struct error *err)
{
    const char *at = strchr(text, '=');
    if (at == NULL)
        return fail(err, ERROR_USAGE, "'%s' is not NAME=VALUE,VALUE...", text);
    const size_t name_length = (size_t)(at - text) + 1;
    char *assignment = xstrdup(text);
    while (*at != '\0' && err->kind == ERROR_NONE) {
        char *end = assignment + name_length;
        for (at += 1 + strspn(at + 1, " "); *at != '\0' && *at != ','; at++) {
            at += at[0] == '\\' && at[1] == ',';
            *end++ = *at;
        }
        *end = '\0';
        add_value(tunables, text_trim(assignment), err);
    }
    free(assignment);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool matters(const struct usual_tunable *usual, const cJSON *rows)
{
    const cJSON *row = NULL;
    const cJSON *transport = NULL;
    cJSON_ArrayForEach (row, rows)
        cJSON_ArrayForEach (transport, json_get(row, "transports"))
            if (text_list_matches(usual->transports, json_as_text(transport), transport_matches) &&
                (usual->modes == NULL || text_list_has(usual->modes, json_text(row, "mode"))))
                return true;
    return false;
}

static bool is_known(const struct usual_tunable *usual, const cJSON *hosts)
{
    cJSON *host = NULL;
    cJSON_ArrayForEach (host, hosts)
        if (!node_has_ucx(&(const struct node){.host = host}, usual->from_ucx))
            return false;
    return true;
}

static bool is_free(const struct usual_tunable *usual, const cJSON *given, struct report *report)
{
    const char *rest = usual->names;
    for (char name[64]; text_next_item(&rest, name, sizeof(name));) {
        if (json_get(given, name) == NULL && getenv(name) == NULL)
            continue;
        report_warn(report, "%s keeps the value that you gave it; to try others, use --try", name);
        return false;
    }
    return true;
}

static cJSON *split(const char *list)
{
    cJSON *items = cJSON_CreateArray();
    for (char item[64]; text_next_item(&list, item, sizeof(item));)
        json_push_unique(items, item);
    return items;
}

void tunables_choose(struct tunables *tunables, const cJSON *bench_report, const cJSON *given,
                     struct report *report)
{
    const cJSON *hosts = json_get(bench_report, "hosts");
    for (const struct usual_tunable *usual = usual_tunables;
         usual < usual_tunables + COUNT_OF(usual_tunables); usual++) {
        if (!matters(usual, json_get(bench_report, "results")) || !is_known(usual, hosts) ||
            !is_free(usual, given, report))
            continue;
        struct tunable *tunable = &tunables->each[tunables->count++];
        *tunable = (struct tunable){split(usual->names), split(usual->values), usual->is_segment};
        /* A profile or a ucx.conf may have replaced a default that was better. */
        if (text_list_has(THRESHOLD ",UCX_RNDV_SCHEME,UCX_ZCOPY_THRESH", usual->names) &&
            json_get(json_get(hosts->child, "ucx_config"), usual->names) != NULL)
            json_push_unique(tunable->values, "auto");
    }
}

cJSON *tunables_list_changes(const struct tunables *tunables, size_t index)
{
    const struct tunable *tunable = &tunables->each[index];
    const bool moves_threshold =
        tunable->is_segment && index_of(tunables, THRESHOLD) < tunables->count;
    const cJSON *value = NULL;
    const cJSON *name = NULL;
    cJSON *changes = cJSON_CreateArray();
    cJSON_ArrayForEach (value, tunable->values) {
        cJSON *change = json_push_object(changes);
        cJSON_ArrayForEach (name, tunable->names)
            json_set_copy(change, json_as_text(name), value);
        if (!moves_threshold)
            continue;
        cJSON *both = json_push_object(changes);
        json_merge(both, change);
        json_set_copy(both, THRESHOLD, value);
    }
    return changes;
}

static bool matches_pattern(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, 0) == 0;
}

/* The segments of cma and knem only cut up one end's own copies. */
bool tunables_must_agree(const char *name)
{
    return !text_list_matches("UCX_CMA_SEG_SIZE,UCX_KNEM_SEG_SIZE,UCX_SCOPY_SEG_SIZE", name,
                              matches_pattern) &&
           text_list_matches(
               "*_SEG_SIZE,*_FIFO_SIZE,*_FIFO_ELEM_SIZE,*_UNIFIED_MODE,*_PROTO_ENABLE,"
               "*_ADDRESS_VERSION,*_SA_DATA_VERSION,*_AF_PRIO,*_ERROR_HANDLING,"
               "*_TM_ENABLE,*_PATH_MTU,*_PKEY,*_GID_INDEX,*_ADDR_TYPE",
               name, matches_pattern);
}

void tunables_close(struct tunables *tunables)
{
    for (size_t i = 0; i < tunables->count; i++) {
        cJSON_Delete(tunables->each[i].names);
        cJSON_Delete(tunables->each[i].values);
    }
    tunables->count = 0;
}
