/* The settings for a node with many RDMA adapters, against the limits of UCX 1.19 and later. */
#include <stdlib.h>

#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/cluster/placement.h"
#include "tests/unit/check.h"

#define EFA "srd,ud_verbs"
#define MLX5 "dc_mlx5,rc_verbs,rc_mlx5,ud_verbs,ud_mlx5"

static const struct {
    const char *subject, *ucx, *transports;
    size_t adapters;
    const char *setting, *value;
    const char *limit; /* "" if it is not set */
    bool warns;
} cases[] = {
    {"few", "1.22.0", MLX5, 16, "UCX_TLS", "all", "", false},
    {"one more", "1.22.0", MLX5, 17, "UCX_TLS", "all", "17", false},
    {"AWS p5", "1.19.0", EFA, 32, "UCX_TLS", "all", "32", false},
    {"a release without the limit", "1.18.1", EFA, 32, "UCX_TLS", "all", "", false},
    {"the user's limit", "1.22.0", EFA, 32, "UCX_MAX_COMPONENT_MDS", "8", "8", false},
    {"one is chosen", "1.22.0", EFA, 32, "UCX_NET_DEVICES", "nic31:1", "", false},
    {"no RDMA", "1.22.0", EFA, 32, "UCX_TLS", "tcp", "", false},
    {"over 128 resources", "1.22.0", MLX5, 32, "UCX_TLS", "all", "23", true},
    {"fewer transports", "1.22.0", MLX5, 32, "UCX_TLS", "dc", "32", false},
    {"over 64 domains", "1.22.0", "srd", 70, "UCX_TLS", "all", "48", true},
};

static void add_transport(struct node *node, const char *name, const char *device, const char *type)
{
    struct report_transport *transport = RECORD_ADD(&node->capabilities, transports);
    RECORD_SET(transport, name, name);
    RECORD_SET(transport, device, device);
    RECORD_SET(transport, type, type);
}

static struct node make_node(const char *ucx, const char *setting, const char *value)
{
    struct node node = {.host = xcalloc(1, sizeof(*node.host)), .settings = cJSON_CreateObject()};
    RECORD_SET(node.host, ucx, ucx);
    node.host->ucx_config = cJSON_CreateObject();
    node_set(&node, setting, value);
    return node;
}

static void check_copies(const char *tls, bool has_gdr_copy, const char *expected)
{
    struct node node = make_node("1.22.0", "UCX_TLS", tls);
    texts_add(&node.capabilities.memory_types, "cuda");
    add_transport(&node, "cuda_copy", "cuda", "accelerator");
    if (has_gdr_copy)
        add_transport(&node, "gdr_copy", "cuda", "accelerator");
    placement_allow_copies(&node, MEMORY_CUDA);
    CHECK_OF(expected, text_is(node_setting(&node, "UCX_TLS"), expected));
    node_close(&node);
}

int main(void)
{
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        struct node node = make_node(cases[i].ucx, cases[i].setting, cases[i].value);
        struct report report = {0};
        for (size_t adapter = 0; adapter < cases[i].adapters; adapter++) {
            const char *rest = cases[i].transports;
            char device[32] = "";
            text_append(device, sizeof(device), "nic%zu:1", adapter);
            for (char name[32]; text_next_item(&rest, name, sizeof(name));)
                add_transport(&node, name, device, "network");
        }
        devices_open_all_adapters(&(struct node_set){&node, 1, .report = &report});
        CHECK_OF(cases[i].subject,
                 text_is(or_empty(node_setting(&node, "UCX_MAX_COMPONENT_MDS")), cases[i].limit));
        CHECK_OF(cases[i].subject, report.data.warnings.count == cases[i].warns);
        texts_close(&report.data.warnings);
        node_close(&node);
    }
    check_copies("rc", true, "rc,cuda_copy,gdr_copy");
    check_copies("rc", false, "rc,cuda_copy");
    check_copies("rc,cuda_copy", true, "rc,cuda_copy");
    return EXIT_SUCCESS;
}
