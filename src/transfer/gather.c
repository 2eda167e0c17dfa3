#include "src/transfer/gather.h"

#include <signal.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "src/base/process.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/fs/file_list.h"
#include "src/transfer/io.h"
#include "src/transfer/receiver.h"

enum {
    PULLS_AT_ONCE = 16, /* like the logins of a chain, since all may pass one jump host */
    /* From this many hosts on, their number keeps the link busy, so each gets one connection. */
    MANY_PULLS = 8,
};

/* The child that pulls from one host. */
struct pull {
    struct chain_host *host; /* NULL if this place is free */
    pid_t pid;
    FILE *report; /* a scratch file, since a list of changes may not fit in a frame */
};

struct gathering {
    struct transfer *transfer;
    struct pull pulls[PULLS_AT_ONCE];
    struct pollfd ends[PULLS_AT_ONCE]; /* each becomes readable when its child has ended */
    size_t at_once, started, ended;
};

/* The host's name, without its user and its port. */
static const char *directory_of(const struct chain_host *host)
{
    const char *at = strrchr(host->address.host, '@');
    return at == NULL ? host->address.host : at + 1;
}

/* Names of hosts ignore case, and so do some file systems. */
static int check_names(const char *destination, struct chain_host *const *hosts, size_t count,
                       struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        const char *name = directory_of(hosts[i]);
        if (!file_list_allows_name(name) || name[0] == '.' || name[0] == '-' ||
            strchr(name, '?') != NULL)
            return fail(err, ERROR_USAGE, "the host '%s' cannot give its name to a directory",
                        hosts[i]->name);
        if (strlen(destination) + strlen(name) + sizeof("//") > PATH_MAX)
            return fail(err, ERROR_USAGE, "the destination is too long");
        for (size_t other = 0; other < i; other++)
            if (strcasecmp(name, directory_of(hosts[other])) == 0)
                return fail(err, ERROR_USAGE,
                            "'%s' and '%s' would share the directory '%s'; pull from them one at a "
                            "time, or give them different names in ssh's configuration",
                            hosts[other]->name, hosts[i]->name, name);
    }
    return 0;
}

/* A dry run has not made a missing destination, which then stands for the new directory in it. */
static char *destination_of(const struct transfer *transfer, const struct chain_host *host)
{
    const char *parent = transfer->options->destination;
    const char *slash = parent[strlen(parent) - 1] == '/' ? "" : "/";
    if (transfer->job.policy.is_dry_run && access(parent, F_OK) != 0)
        return xasprintf("%s%s", parent, slash);
    return xasprintf("%s%s%s/", parent, slash, directory_of(host));
}

/* Runs in the child. The parent prints the warnings, and judges the rows. */
static _Noreturn void pull_and_report(const struct gathering *gathering, const struct pull *pull)
{
    struct transfer *transfer = gathering->transfer;
    struct transfer_options options = *transfer->options;
    struct report report;
    struct error outcome = {0};
    /* SIGKILL at the parent's death would cut a merge short. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    report_open(&report, transfer->report->data.command);
    report.warnings_shown = SIZE_MAX;
    options.destination = destination_of(transfer, pull->host);
    options.most_bytes_per_s /= (double)gathering->at_once;
    transfer->options = &options;
    transfer->report = &report;
    transfer->shows_progress = false;
    transfer->session->address = pull->host->address;
    transfer->session->expected = (struct expectations){0};
    client_run(transfer, &outcome);
    report_conclude(&report, &outcome);
    fputs(cJSON_PrintUnformatted(report.root), pull->report);
    _exit(fflush(pull->report) == 0 ? EXIT_SUCCESS : EXIT_FAILURE);
}

static void start_pull(struct gathering *gathering, size_t place, struct chain_host *host)
{
    struct pull pull = {host, .report = scratch_open(&host->failure)};
    gathering->started++;
    pull.pid = pull.report == NULL ? -1 : process_fork(&gathering->ends[place].fd, &host->failure);
    if (pull.pid == 0)
        pull_and_report(gathering, &pull);
    if (pull.pid > 0) {
        gathering->pulls[place] = pull;
        return;
    }
    gathering->ended++;
    if (pull.report != NULL)
        fclose(pull.report);
}

/* Returns NULL if the child has left no whole report. */
static cJSON *read_report(FILE *file)
{
    char *text = NULL;
    size_t size = 0;
    rewind(file);
    cJSON *json = getdelim(&text, &size, '\0', file) > 0 ? cJSON_Parse(text) : NULL;
    free(text);
    return json;
}

static void add_named(struct texts *to, const struct chain_host *host, const char *text)
{
    char *named = xasprintf("%s: %s", host->name, text);
    texts_add(to, named);
    free(named);
}

/* The child's report has this host's entry, and then its peer's. */
static void take_report(struct report *report, struct chain_host *host,
                        const struct report_data *own)
{
    for (size_t i = 0; i < own->hosts.count; i++)
        if (i == 0 ? report->data.hosts.count == 0 : own->results.count > 0)
            report_host_copy(RECORD_ADD(&report->data, hosts), &own->hosts.each[i]);
    /* The parent has its own item for the row. The others are about the named devices. */
    FOR_EACH (check, &own->checks)
        if (!text_is(check->kind, "row") && !text_is(check->verdict, "unmeasured"))
            report_check_copy(RECORD_ADD(&report->data, checks), check);
    FOR_EACH (warning, &own->warnings)
        report_warn(report, "%s: %s", host->name, *warning);
    FOR_EACH (source, &own->unreadable)
        add_named(RECORD_PUT(&report->data, unreadable), host, *source);
    FOR_EACH (path, &own->vanished)
        add_named(RECORD_PUT(&report->data, vanished), host, *path);
    FOR_EACH (path, &own->changing)
        add_named(RECORD_PUT(&report->data, changing), host, *path);
    if (own->results.count > 0) {
        char *id = xasprintf("%s/%s", own->results.each->id, host->name);
        host->row = xmalloc(sizeof(*host->row));
        result_copy(host->row, own->results.each);
        RECORD_SET(host->row, id, id);
        RECORD_SET(host->row, host, host->name);
        free(id);
    }
    /* A signal for one child alone is a failure of that host, and no interruption of the run. */
    enum error_kind kind = own->ok ? ERROR_NONE : error_kind_named(own->error.kind);
    if (kind == ERROR_INTERRUPTED && signals_check(&(struct error){0}) == 0)
        kind = ERROR_SYSTEM;
    if (kind != ERROR_NONE)
        error_set(&host->failure, kind, "%s", own->error.message);
}

static void end_pull(struct gathering *gathering, size_t place)
{
    struct pull *pull = &gathering->pulls[place];
    char how[96];
    struct report_data own = {0};
    const int wait_status = process_reap(pull->pid, NEVER);
    cJSON *json = read_report(pull->report);
    if (json != NULL && report_data_from_json(&own, json) == NULL)
        take_report(gathering->transfer->report, pull->host, &own);
    else
        error_set(&pull->host->failure, ERROR_SYSTEM,
                  "the process that pulled from it %s; to finish, run it again",
                  process_describe_end(wait_status, how, sizeof(how)));
    report_data_close(&own);
    cJSON_Delete(json);
    fclose(pull->report);
    close(gathering->ends[place].fd);
    gathering->ends[place].fd = -1;
    gathering->ended++;
    *pull = (struct pull){0};
}

static void show_progress(const struct progress *progress, size_t ended, size_t count)
{
    char text[64];
    snprintf(text, sizeof(text), "%zu of %zu hosts", ended, count);
    progress_show(progress, (double)ended / (double)count, text);
}

static void pull_all(struct gathering *gathering, struct chain_host *const *hosts, size_t count,
                     struct error *err)
{
    const struct progress progress = progress_start(gathering->transfer->shows_progress);
    while (signals_check(err) == 0 && gathering->ended < count) {
        for (size_t i = 0; i < PULLS_AT_ONCE; i++)
            while (gathering->pulls[i].host == NULL && gathering->started < count)
                start_pull(gathering, i, hosts[gathering->started]);
        show_progress(&progress, gathering->ended, count);
        if (gathering->ended == count ||
            signals_poll(gathering->ends, PULLS_AT_ONCE, NEVER, err) < 0)
            break;
        for (size_t i = 0; i < PULLS_AT_ONCE; i++)
            if (gathering->ends[i].revents != 0)
                end_pull(gathering, i);
        report_flush_warnings(gathering->transfer->report);
    }
    progress_clear(&progress);
}

/* A child that is putting its files in place finishes that first. */
static void stop_pulls(struct gathering *gathering)
{
    for (size_t i = 0; i < PULLS_AT_ONCE; i++) {
        if (gathering->pulls[i].host == NULL)
            continue;
        kill(gathering->pulls[i].pid, SIGTERM);
        kill(gathering->pulls[i].pid, SIGCONT);
    }
    for (size_t i = 0; i < PULLS_AT_ONCE; i++)
        if (gathering->pulls[i].host != NULL)
            end_pull(gathering, i);
}

int gather_run(struct transfer *transfer, struct chain_host *const *hosts, size_t count,
               struct error *err)
{
    const char *destination = transfer->options->destination;
    struct gathering gathering = {transfer, .at_once = MIN(count, PULLS_AT_ONCE)};
    struct destination parent = {0};
    if (transfer->request.chooses_stripes && count >= MANY_PULLS) {
        transfer->request.chooses_stripes = false;
        transfer->request.stripes = 1;
    }
    for (size_t i = 0; i < PULLS_AT_ONCE; i++)
        gathering.ends[i] = (struct pollfd){-1, POLLIN, 0};
    if (check_names(destination, hosts, count, err) == 0 &&
        receiver_open_parent(&parent, &transfer->job, destination, err) == 0)
        pull_all(&gathering, hosts, count, err);
    stop_pulls(&gathering);
    if (err->kind == ERROR_INTERRUPTED)
        error_append(err, "; each host's directory got all of its changes or none; to fetch only "
                          "the rest, run it again");
    receiver_close_parent(&parent);
    return err->kind == ERROR_NONE ? 0 : -1;
}
