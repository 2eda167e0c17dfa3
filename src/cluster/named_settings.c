#include "src/cluster/named_settings.h"

#include <string.h>

#include "src/base/text.h"
#include "src/cluster/devices.h"
#include "src/cluster/negotiate.h"
#include "src/host/settings.h"
#include "src/report/checklist.h"

static bool is_measurement(const struct node_set *set)
{
    return set->count > 1 && !set->options->moves_chunks;
}

/* An environment often has settings for other releases, or for transports that a host lacks. */
static int check_ignored(const struct node_set *set, const struct node *node, struct texts *told,
                         struct error *err)
{
    FOR_EACH (ignored, &node->capabilities.ignored_settings) {
        const char *name = or_empty(ignored->name);
        const bool is_option = json_get(set->options->settings, name) != NULL;
        if (is_option || (ignored->is_mistake && is_measurement(set))) {
            node_begin_error(set, node, ERROR_USAGE, err);
            error_append(err, " cannot use a setting: %s", ignored->problem);
            if (is_option)
                error_hint(err, "'ucx_info -f' lists the settings and their values");
            return -1;
        }
        if (!ignored->is_minor && !texts_have(told, ignored->problem))
            report_warn(set->report, "on %s, %s", node->name, ignored->problem);
        texts_add_unique(told, ignored->problem);
        cJSON_DeleteItemFromObjectCaseSensitive(node->host->ucx_config, name);
    }
    return 0;
}

static bool has_transport(const struct node *node, const char *name)
{
    FOR_EACH (transport, &node->capabilities.transports)
        if (text_is(transport->name, name))
            return true;
    return false;
}

/* UCX only warns of an item that it does not know, so "^smm" would rule out nothing. */
static int check_transports(const struct node_set *set, const struct node *node, struct error *err)
{
    const char *rest = json_text(set->options->settings, "UCX_TLS");
    struct texts names = {0};
    char text[256];
    rest += rest[0] == '^';
    for (char item[64]; err->kind == ERROR_NONE && text_next_item(&rest, item, sizeof(item));) {
        /* UCX also takes "\NAME" for a name that is no alias, and "NAME:aux". */
        const char *name = item + (item[0] == '\\');
        item[strcspn(item, ":")] = '\0';
        if (name[0] == '\0' || transport_is_known(name) || has_transport(node, name))
            continue;
        FOR_EACH (transport, &node->capabilities.transports)
            texts_add_unique(&names, transport->name);
        node_begin_error(set, node, ERROR_USAGE, err);
        error_append(err, " has no transport '%s'; its transports are: %s", name,
                     texts_join(&names, ", ", text, sizeof(text)));
    }
    texts_close(&names);
    return err->kind == ERROR_NONE ? 0 : -1;
}

static int confirm_settings(const struct node_set *set, struct error *err)
{
    struct texts told = {0};
    const cJSON *setting = NULL;
    bool is_surveyed = false;
    FOR_EACH_NODE (node, set) {
        is_surveyed |= node->is_surveyed;
        if (node->is_surveyed && err->kind == ERROR_NONE &&
            check_ignored(set, node, &told, err) == 0)
            check_transports(set, node, err);
    }
    texts_close(&told);
    if (err->kind != ERROR_NONE)
        return -1;
    if (is_measurement(set) && is_surveyed)
        cJSON_ArrayForEach (setting, set->options->settings)
            checklist_pass(set->report, checklist_add(set->report, "setting", setting->string));
    return 0;
}

int named_settings_rule_out_shortcuts(struct node *node, struct error *err)
{
    const char *gpu = node->memory.type == MEMORY_ROCM ? "rocm_ipc" : "cuda_ipc";
    if ((node_may_use(node, "shm") && !negotiate_rule_out(node, "sm")) ||
        (memory_is_gpu(node->memory) && node_may_use(node, gpu) && !negotiate_rule_out(node, gpu)))
        return fail(err, ERROR_USAGE,
                    "a network device is named, but the transports '%s' use none; allow "
                    "tcp or rdma",
                    node_setting(node, "UCX_TLS"));
    return 0;
}

/* Nodes that have the same list share an item. */
static size_t item_for_devices(struct report *report, const char *list)
{
    FOR_EACH (check, &report->data.checks)
        if (text_is(check->kind, "device") && text_is(check->name, list))
            return (size_t)(check - report->data.checks.each);
    return checklist_add(report, "device", list);
}

/* A site's list in the environment is no request to use a network where none is needed. */
static int list_devices(const struct node_set *set, struct error *err)
{
    const bool is_one_machine = node_set_machines(set) == 1;
    const bool needs_network =
        !node_set_shares_network(set) && !(is_one_machine && node_set_may_use(set, "shm"));
    bool has_option = false;
    FOR_EACH_NODE (node, set) {
        if (!node->is_surveyed || devices_requested(node) == NULL)
            continue;
        has_option |= devices_are_option(node);
        node->has_device_item = needs_network || devices_are_option(node);
        if (node->has_device_item)
            node->device_item = item_for_devices(set->report, devices_requested(node));
    }
    FOR_EACH_NODE (node, set)
        if (has_option && is_one_machine && named_settings_rule_out_shortcuts(node, err) != 0)
            return -1;
    return 0;
}

int named_settings_confirm(const struct node_set *set, struct error *err)
{
    if (confirm_settings(set, err) != 0)
        return -1;
    return set->count > 1 ? list_devices(set, err) : 0;
}
