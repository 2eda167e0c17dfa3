#include "src/cluster/profile.h"

#include <strings.h>

#include "lib/compiler.h"
#include "src/base/text.h"

/* These follow the sources of UCXX 0.52 and NIXL 1.4. */
static const struct profile {
    const char *name;
    bool handles_peer_errors;
    struct profile_setting {
        const char *name, *value;
        const char *transport; /* or NULL; UCX warns of settings for one that it does not open */
        unsigned from_ucx, before_ucx; /* the releases 1.x for which it is set; 0 is no limit */
    } settings[6];
} profiles[] = {
    {"ucxx",
     true,
     {{.name = "UCX_RNDV_THRESH", "8192"},
      {.name = "UCX_MAX_RNDV_RAILS", "1"},
      {.name = "UCX_MEMTYPE_CACHE", "n"},
      {.name = "UCX_RNDV_FRAG_MEM_TYPE", "cuda", "cuda_copy"},
      {.name = "UCX_PROTO_ENABLE", "n", .before_ucx = 18}}},
    {"nixl",
     true,
     {{.name = "UCX_RNDV_THRESH", "inf"},
      {.name = "UCX_MAX_RMA_RAILS", "2", .from_ucx = 14},
      {.name = "UCX_IB_PCI_RELAXED_ORDERING", "try", "rdma", .from_ucx = 15},
      {.name = "UCX_RC_FENCE", "none", "rc"},
      {.name = "UCX_RNDV_PIPELINE_ERROR_HANDLING", "y", .from_ucx = 22}}},
};

int profile_parse(const char *name, const struct profile **profile, struct error *err)
{
    for (*profile = profiles; *profile < profiles + COUNT_OF(profiles); (*profile)++)
        if (strcasecmp(name, (*profile)->name) == 0)
            return 0;
    *profile = NULL;
    return fail(err, ERROR_USAGE, "'%s' is neither ucxx nor nixl; for hip-ucxx, give ucxx", name);
}

void profile_finish(struct session_options *options)
{
    if (options->profile != NULL && !options->error_handling_given)
        options->params.handles_peer_errors = options->profile->handles_peer_errors;
}

static bool applies(const struct profile_setting *setting, const struct node *node)
{
    return node_setting(node, setting->name) == NULL &&
           host_has_ucx(node->host, setting->from_ucx) &&
           (setting->before_ucx == 0 || !host_has_ucx(node->host, setting->before_ucx)) &&
           (setting->transport == NULL || node_may_use(node, setting->transport));
}

void profile_apply(const struct node_set *set)
{
    const struct profile *profile = set->options->profile;
    if (profile == NULL)
        return;
    FOR_EACH_NODE (node, set)
        for (const struct profile_setting *each = profile->settings; each->name != NULL; each++)
            if (applies(each, node))
                node_set(node, each->name, each->value);
}

static const char *error_handling(const struct session_options *options)
{
    return options->params.handles_peer_errors ? "peer" : "none";
}

void profile_name_row(const struct session_options *options, char *id, size_t size)
{
    const struct profile *profile = options->profile;
    if (profile != NULL)
        text_append(id, size, "/like-%s", profile->name);
    if (options->params.handles_peer_errors != (profile != NULL && profile->handles_peer_errors))
        text_append(id, size, "/errors-%s", error_handling(options));
}

void profile_describe_result(const struct session_options *options, struct result *result)
{
    if (options->profile == NULL && !options->params.handles_peer_errors)
        return;
    RECORD_SET(result, like, options->profile == NULL ? NULL : options->profile->name);
    RECORD_SET(result, error_handling, error_handling(options));
}

void profile_describe_plan(const struct session_options *options, struct report_plan *plan)
{
    if (options->profile == NULL && !options->params.handles_peer_errors)
        return;
    RECORD_SET(plan, like, options->profile == NULL ? NULL : options->profile->name);
    RECORD_SET(plan, error_handling, error_handling(options));
}

const char *profile_find_cost(const struct node_set *set)
{
    bool is_kept = true;
    FOR_EACH_NODE (node, set) {
        const char *setting = node_setting(node, "UCX_MM_ERROR_HANDLING");
        is_kept &= setting != NULL && (setting[0] == 'y' || setting[0] == 'Y' || setting[0] == '1');
    }
    if (is_kept || !set->options->params.handles_peer_errors || !node_set_may_use(set, "shm"))
        return NULL;
    return "with peer error handling, UCX does not use shared memory for messages; "
           "UCX_MM_ERROR_HANDLING=y brings it back, here and in your own program";
}
