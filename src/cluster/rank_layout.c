#include "src/cluster/rank_layout.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include <xxhash.h>

#include "src/cluster/hostlist.h"
#include "src/cluster/launcher.h"

/* Below Linux's ephemeral ports, and below torchrun's own port. */
enum {
    FIRST_JOB_PORT = 20000,
    JOB_PORTS = 9000,
    MOST_SLOTS = 1 << 17,
};

/* With fewer ranks than slots, each host gets one in turn. Ranks of one host stay together. */
static int deal_ranks(struct rank_layout *layout, const cJSON *slots, struct error *err)
{
    cJSON *counts = cJSON_CreateObject();
    const cJSON *host = NULL;
    cJSON_ArrayForEach (host, slots)
        json_set_count(counts, host->valuestring, json_count(counts, host->valuestring) + 1);
    const int host_count = cJSON_GetArraySize(counts);
    uint64_t rounds = 0; /* in which every host with a free slot gets a rank */
    uint32_t left = layout->ranks;
    for (uint32_t takers = 0;; rounds++, left -= takers) {
        takers = 0;
        cJSON_ArrayForEach (host, counts)
            takers += json_as_count(host) > rounds;
        if (takers > left)
            break;
    }
    cJSON_ArrayForEach (host, counts) {
        const bool gets_more = left > 0 && json_as_count(host) > rounds;
        left -= gets_more;
        for (uint64_t i = 0; i < MIN(json_as_count(host), rounds + gets_more); i++)
            json_push_format(layout->hosts, "%s", host->string);
    }
    cJSON_Delete(counts);
    if (rounds == 0)
        return fail(err, ERROR_USAGE, "%u ranks are too few for %d hosts; name fewer hosts",
                    layout->ranks, host_count);
    return 0;
}

/* If there are more ranks than slots, the ranks fill one slot after another. */
static int read_hosts(struct rank_layout *layout, const struct group_options *options,
                      uint32_t most, struct error *err)
{
    cJSON *slots = cJSON_CreateArray();
    const cJSON *host = NULL;
    int result =
        hostlist_parse(slots, options->hosts, options->ranks != 0 ? MOST_SLOTS : most, err);
    const uint32_t count = (uint32_t)cJSON_GetArraySize(slots);
    layout->ranks = options->ranks != 0 ? (uint32_t)options->ranks : count;
    if (result == 0 && count == 0)
        result = fail(err, ERROR_USAGE, "--hosts names no host");
    else if (result == 0 && layout->ranks < count)
        result = deal_ranks(layout, slots, err);
    else if (result == 0 && layout->ranks % count != 0)
        result = fail(err, ERROR_USAGE, "%u ranks cannot be spread evenly over %u hosts or slots",
                      layout->ranks, count);
    for (host = slots->child; host != NULL && result == 0; host = host->next)
        for (uint32_t i = 0; i < layout->ranks / count; i++)
            json_push_format(layout->hosts, "%s", host->valuestring);
    cJSON_Delete(slots);
    return result;
}

static void follow_launcher(struct rank_layout *layout, const struct launch *launch)
{
    layout->ranks = launch->ranks;
    layout->one_machine = launch->one_machine;
    layout->may_be_alone = launch->may_be_alone && launch->ranks > 1;
    layout->listens_everywhere = launch->listens_everywhere;
    layout->also_by_file = launch->has_node_names && !launch->one_machine;
    layout->rank_source = launch->first_host[0] != '\0' ? RANKS_AT_ADDRESS : RANKS_BY_FILE;
    snprintf(layout->job, sizeof(layout->job), "%s", launch->job);
    snprintf(layout->place.host, sizeof(layout->place.host), "%s",
             launch->one_machine ? "127.0.0.1" : launch->first_host);
    layout->place.port =
        (uint16_t)(FIRST_JOB_PORT + XXH3_64bits(launch->job, strlen(launch->job)) % JOB_PORTS);
    if (launch->hosts != NULL) {
        cJSON_Delete(layout->hosts);
        layout->hosts = cJSON_Duplicate(launch->hosts, true);
    }
}

static int choose(struct rank_layout *layout, const struct group_options *options,
                  const struct launch *launch, uint32_t most, struct error *err)
{
    const bool has_place = options->rendezvous.host[0] != '\0';
    /* One task, such as an interactive shell, may start ranks of its own. */
    const bool is_alone = launch->ranks == 1 || launch->may_be_alone;
    const bool launched =
        launch->ranks > 0 && (!is_alone || (options->ranks == 0 && options->hosts == NULL));
    if (launched && options->ranks != 0 && options->ranks != launch->ranks)
        return fail(err, ERROR_USAGE,
                    "%s has started %u ranks, but --ranks is %" PRIu64 "; leave --ranks out",
                    launch->launcher, launch->ranks, options->ranks);
    if (launched && options->hosts != NULL)
        return fail(
            err, ERROR_USAGE,
            "%s has started %u ranks, and each would start its own on --hosts; use one of the two",
            launch->launcher, launch->ranks);
    if (options->hosts != NULL) {
        layout->rank_source = RANKS_BY_SSH;
        return read_hosts(layout, options, most, err);
    }
    layout->ranks = (uint32_t)options->ranks;
    if (launched && !options->has_rank)
        follow_launcher(layout, launch);
    else if (options->ranks == 0 && !options->has_rank)
        return fail(err, ERROR_USAGE,
                    "there are no ranks: give --ranks N or --ssh --hosts LIST, or start this "
                    "with srun, mpirun or torchrun");
    else if (options->has_rank != has_place || options->ranks == 0)
        return fail(
            err, ERROR_USAGE,
            "--rank, --ranks and --rendezvous go together, unless a launcher tells the ranks");
    else if (options->rank >= options->ranks)
        return fail(err, ERROR_USAGE, "--rank must be below --ranks, as they count from 0");
    if (has_place) {
        layout->rank_source = RANKS_AT_ADDRESS;
        layout->place = options->rendezvous;
    }
    if (layout->ranks == 1)
        layout->rank_source = RANKS_HERE;
    return 0;
}

int rank_layout_open(struct rank_layout *layout, const struct group_options *options,
                     uint32_t most_ranks, struct error *err)
{
    struct launch launch;
    int result = launcher_read(&launch, err);
    *layout =
        (struct rank_layout){.rank = options->has_rank ? (uint32_t)options->rank : launch.rank,
                             .hosts = cJSON_CreateArray()};
    if (result == 0)
        result = choose(layout, options, &launch, most_ranks, err);
    if (result == 0 && layout->ranks > most_ranks)
        result = fail(err, ERROR_USAGE, "%u ranks are more than this command's limit of %u",
                      layout->ranks, most_ranks);
    cJSON_Delete(launch.hosts);
    return result;
}

void rank_layout_close(struct rank_layout *layout)
{
    cJSON_Delete(layout->hosts);
}
