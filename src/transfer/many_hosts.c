#include "src/transfer/many_hosts.h"

#include <string.h>

#include "src/base/text.h"
#include "src/cluster/hostlist.h"
#include "src/measure/checks.h"
#include "src/transfer/gather.h"

enum {
    FAILURES_IN_MESSAGE = 3,
    /* If UCX fails to reach this many hosts directly, and none is done, the sender is at fault. */
    MOST_UNREACHED = 3,
};

/* Hosts with the same group number are tried together, the lowest number first. */
struct target {
    struct chain_host host;
    size_t group;
    bool was_deferred, has_tried;
    size_t failures_when_deferred; /* counted over all hosts */
};

struct targets {
    struct texts names;
    struct target *each;
    size_t count, groups;
    size_t unreached; /* over UCX, with no host between */
};

/* The first host's USER@ also applies to each later host that has none. */
static void add_name(struct texts *names, const char *name, const char *first)
{
    const char *at = strchr(name, '@') == NULL ? strchr(first, '@') : NULL;
    char whole[2 * ADDRESS_TEXT_SIZE] = "";
    text_append(whole, sizeof(whole), "%.*s%s", at == NULL ? 0 : (int)(at + 1 - first), first,
                name);
    texts_add_unique(names, whole);
}

static int read_targets(struct targets *targets, const char *list,
                        const struct session_options *options, struct error *err)
{
    struct texts given;
    hostlist_read(&given, list, CHAIN_MAX_HOSTS, err);
    FOR_EACH (name, &given)
        add_name(&targets->names, *name, list[0] == '@' ? "" : given.each[0]);
    texts_close(&given);
    targets->each = xmalloc((targets->names.count + 1) * sizeof(struct target));
    FOR_EACH (name, &targets->names) {
        struct chain_host *host = &targets->each[targets->count].host;
        targets->each[targets->count++] = (struct target){.host.name = *name};
        if (address_parse(&host->address, host->name, err) == 0 && host->address.port == 0)
            host->address.port = options->address.port;
    }
    if (targets->count == 0)
        error_set(err, ERROR_USAGE, "the list of hosts names no host");
    return err->kind == ERROR_NONE ? 0 : -1;
}

static bool is_pending(const struct target *target)
{
    return target->host.row == NULL && target->host.failure.kind == ERROR_NONE;
}

static size_t count_failed(const struct targets *targets)
{
    size_t count = 0;
    for (size_t i = 0; i < targets->count; i++)
        count += targets->each[i].host.failure.kind != ERROR_NONE;
    return count;
}

static bool is_any_done(const struct targets *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        if (targets->each[i].host.row != NULL)
            return true;
    return false;
}

/* The attempt's report has the sender's entry, and then one for each host of the chain. */
static void keep_results(struct report *report, const struct report *attempt,
                         const struct chain *chain)
{
    const struct report_host_list *hosts = &attempt->data.hosts;
    for (size_t i = 0; i < hosts->count && i <= chain->count; i++)
        if (i == 0 ? report->data.hosts.count == 0 : chain->hosts[i - 1]->row != NULL)
            report_host_copy(RECORD_ADD(&report->data, hosts), &hosts->each[i]);
    /* These are about the named devices. An attempt that broke off has not judged them. */
    FOR_EACH (check, &attempt->data.checks)
        if (!text_is(check->verdict, "unmeasured"))
            report_check_copy(RECORD_ADD(&report->data, checks), check);
    FOR_EACH (warning, &attempt->data.warnings)
        report_warn(report, "%s", *warning);
    report->warnings_shown = report->data.warnings.count;
}

static bool has_failed_host(const struct chain *chain)
{
    for (size_t i = 0; i < chain->count; i++)
        if (chain->hosts[i]->failure.kind != ERROR_NONE)
            return true;
    return false;
}

/* Each failure removes a host or halves the chain, unless the sender itself has failed. */
static void take_failure(struct targets *targets, const struct chain *chain,
                         const struct error *failure, struct error *err)
{
    if (failure->node == 0 && !chain_may_be_echo(failure)) {
        error_copy(err, failure);
    } else if (chain->count == 1) {
        error_copy(&chain->hosts[0]->failure, failure);
        targets->unreached += chain_may_be_echo(failure);
        if (targets->unreached == MOST_UNREACHED && count_failed(targets) < targets->count &&
            !is_any_done(targets))
            error_set(err, failure->kind,
                      "no data has reached any of the first hosts, so the others were not tried; "
                      "%.60s: %.1000s",
                      chain->hosts[0]->name, failure->message);
    } else if (!has_failed_host(chain)) {
        for (size_t i = chain->count / 2; i < chain->count; i++)
            ((struct target *)chain->hosts[i])->group = targets->groups;
        targets->groups++;
    }
}

/* Deferred hosts are tried last. On a shared file system, they then find nothing to do. */
static void regroup_deferred(struct targets *targets, size_t failures)
{
    bool has_any = false;
    FOR_EACH_MUTABLE (target, targets) {
        if (!target->host.is_deferred)
            continue;
        *target = (struct target){target->host, targets->groups, .was_deferred = true,
                                  .failures_when_deferred = failures};
        target->host.is_deferred = false;
        has_any = true;
    }
    targets->groups += has_any;
}

/* Even a plain send must not write again what another host has put in a shared directory. */
static void send_only_changes(struct job *job)
{
    if (!job_selects(job)) {
        job->fd[JOB_FULL_LIST] = job->fd[JOB_FILE_LIST];
        job->fd[JOB_FILE_LIST] = -1;
    }
    if (job->policy.skips_unchanged)
        return;
    job->policy.skips_unchanged = job->policy.compares_contents = true;
    /* The manifest is complete, and would now get only some of the files. */
    job_drop(job, JOB_MANIFEST);
}

/* Returns whether the group had any host left to try. */
static bool attempt_group(struct transfer *transfer, struct targets *targets, size_t group,
                          struct report *report, struct error *err)
{
    struct chain chain = {xmalloc(targets->count * sizeof(struct chain_host *)), .may_defer = true};
    const size_t failures = count_failed(targets);
    struct report attempt;
    struct error failure = {0};
    FOR_EACH_MUTABLE (target, targets) {
        if (target->group != group || !is_pending(target))
            continue;
        chain.hosts[chain.count++] = &target->host;
        /* Defer a host again only after a new failure, which may be that of its other writer. */
        chain.may_defer &= !target->was_deferred || failures > target->failures_when_deferred;
        if (target->was_deferred && is_any_done(targets))
            send_only_changes(&transfer->job);
        transfer->job.policy.resumes |= target->has_tried;
        target->has_tried = true;
    }
    if (chain.count == 0) {
        free(chain.hosts);
        return false;
    }
    policy_complete(&transfer->job.policy);
    report_flush_warnings(report);
    report_open(&attempt, report->data.command);
    if (client_run_chain(transfer, &chain, &attempt, &failure) != 0)
        take_failure(targets, &chain, &failure, err);
    report_flush_warnings(&attempt);
    keep_results(report, &attempt, &chain);
    regroup_deferred(targets, failures);
    report_close(&attempt);
    free(chain.hosts);
    return true;
}

/* Moves the rows into the report. */
static void conclude(const struct targets *targets, const struct transfer *transfer,
                     struct error *err)
{
    struct report *report = transfer->report;
    const bool pulls = transfer->request.sources != NULL;
    const char *others =
        pulls ? ", and the others are complete" : ", and the others have everything";
    struct report_failed_host_list *failed = RECORD_PUT(&report->data, failed_hosts);
    FOR_EACH (target, targets) {
        const struct chain_host *host = &target->host;
        if (host->row != NULL) {
            *RECORD_ADD(&report->data, results) = *host->row;
            free(host->row);
        }
        if (host->failure.kind != ERROR_NONE && (pulls || err->kind != ERROR_INTERRUPTED)) {
            struct report_failed_host *entry = LIST_ADD(failed);
            RECORD_SET(entry, host, host->name);
            RECORD_SET(entry, kind, error_kind_name(host->failure.kind));
            RECORD_SET(entry, message, host->failure.message);
        }
    }
    if (failed->count == 0 || err->kind != ERROR_NONE)
        return;
    error_set_on(err, SIDE_PEER, error_kind_named(failed->each->kind), "%zu of %zu hosts failed%s",
                 failed->count, targets->count, failed->count < targets->count ? others : "");
    FOR_EACH (entry, failed)
        if (entry < failed->each + FAILURES_IN_MESSAGE)
            error_append(err, "; %.60s: %.420s", entry->host, entry->message);
        else
            report_warn(report, "%s failed too: %s", entry->host, entry->message);
}

static void send_to_all(struct transfer *transfer, struct targets *targets, struct error *err)
{
    const struct session_options *options = transfer->session;
    transfer->job.policy.in_chain = true;
    if (transfer->request.inventory.has_pipe)
        error_set(err, ERROR_USAGE,
                  "a pipe cannot go to several hosts, since it could not be sent again if one "
                  "failed; save it to a file first");
    if (memory_is_gpu(options->memory[SIDE_LOCAL]) || memory_is_gpu(options->memory[SIDE_PEER]))
        error_set(err, ERROR_USAGE,
                  "data for several hosts is relayed through host memory; leave out --mem");
    for (size_t group = 0; group < targets->groups && err->kind == ERROR_NONE;)
        group += !attempt_group(transfer, targets, group, transfer->report, err);
    FOR_EACH_MUTABLE (target, targets)
        ssh_drop_spare(&target->host.login);
}

static void gather_from_all(struct transfer *transfer, struct targets *targets, struct error *err)
{
    struct chain_host **hosts = xmalloc(targets->count * sizeof(struct chain_host *));
    for (size_t i = 0; i < targets->count; i++)
        hosts[i] = &targets->each[i].host;
    gather_run(transfer, hosts, targets->count, err);
    free(hosts);
}

int many_hosts_run(struct transfer *transfer, struct error *err)
{
    struct session_options *options = transfer->session;
    struct report *report = transfer->report;
    struct targets targets = {.groups = 1};
    struct checks checks;
    checks_open(&checks, report, &options->expected);
    options->has_many_hosts = true;
    if (read_targets(&targets, transfer->options->hosts, options, err) == 0) {
        FOR_EACH (target, &targets)
            checks_add_transfer(&checks, target->host.name);
        (transfer->request.sources != NULL ? gather_from_all : send_to_all)(transfer, &targets,
                                                                            err);
        conclude(&targets, transfer, err);
    }
    checks_close(&checks, &report->data.results, err);
    texts_close(&targets.names);
    free(targets.each);
    return err->kind == ERROR_NONE ? 0 : -1;
}
