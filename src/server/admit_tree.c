#include "src/server/admit_tree.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/fs/file_list.h"
#include "src/fs/safe_path.h"
#include "src/proto/parts.h"

static int offer_sources(struct admission *admission, const struct sources *sources,
                         const struct msg_transfer *request, bool is_sync, struct error *err)
{
    struct job *job = &admission->job;
    job_set_mode(job, &mode_tag);
    offer_take_options(job, request, is_sync);
    job->in_chain = false;
    job->sends_file_list = true;
    if (scan_sources(sources, job, &admission->scanned, admission->report, &admission->heartbeat,
                     err) != 0)
        return -1;
    job->stripes = file_list_choose_stripes(job, (uint32_t)MIN(request->stripes, JOB_MAX_STRIPES));
    return offer_hold_lists(job, err);
}

int admit_get_tree(struct admission *admission, const struct service *service,
                   const struct msg_transfer *request, struct error *err)
{
    char path[PATH_MAX];
    char name[NAME_MAX + 1];
    if (service->directory == NULL)
        return fail(err, ERROR_REFUSED, "the listener has no files; start it with --dir DIR");
    if (strlen(request->sources) >= sizeof(path))
        return fail(err, ERROR_REFUSED, "the name has more than %zu bytes", sizeof(path) - 1);
    snprintf(path, sizeof(path), "%s", request->sources);
    for (size_t end = strlen(path); end > 1 && path[end - 1] == '/'; end--)
        path[end - 1] = '\0';
    const int parent = safe_path_open_parent(service->directory_fd, path, name, err);
    if (parent < 0 || job_hold(&admission->job, JOB_SOURCE, parent, path, err) != 0)
        return -1;
    if (faccessat(admission->job.fd[JOB_SOURCE], name, F_OK, AT_SYMLINK_NOFOLLOW) != 0)
        return fail(err, ERROR_REFUSED, "cannot open '%.600s': %m", path);
    const struct sources sources = {(const char *const[]){name}, 1, .excludes = request->excludes,
                                    .follows_rsync = true};
    return offer_sources(admission, &sources, request, false, err);
}

static const char *resolve(char path[static PATH_MAX], const struct service *service,
                           const char *given, struct error *err)
{
    const bool has_tilde = strcmp(given, "~") == 0 || text_starts(given, "~/");
    path[0] = '\0';
    if (given[0] != '/')
        text_append(path, PATH_MAX, "%s/", service->directory);
    /* The directory of a login ends in "/.", which would only clutter messages. */
    if (given[0] != '/' && strlen(path) > 3 && strcmp(path + strlen(path) - 3, "/./") == 0)
        path[strlen(path) - 2] = '\0';
    if (strlen(path) + strlen(given) >= PATH_MAX)
        error_set(err, ERROR_USAGE, "the path '%.100s...' is too long", given);
    text_append(path, PATH_MAX, "%s", has_tilde ? given + 1 + (given[1] == '/') : given);
    return path;
}

/* No shell sees the sources, so their wildcards are expanded here, unless a file has that name. */
static int offer_own_paths(struct admission *admission, const struct service *service,
                           const struct msg_transfer *request, struct error *err)
{
    char *lines = json_copy_text(request->sources);
    char *rest = lines;
    glob_t found = {0};
    for (const char *line = NULL;
         err->kind == ERROR_NONE && (line = strsep(&rest, "\n")) != NULL;) {
        char path[PATH_MAX];
        char pattern[2 * PATH_MAX] = "";
        const bool is_literal =
            faccessat(AT_FDCWD, resolve(path, service, line, err), F_OK, AT_SYMLINK_NOFOLLOW) == 0;
        for (const char *at = path; *at != '\0'; at++)
            text_append(pattern, sizeof(pattern), "%s%c",
                        is_literal && strchr("*?[\\", *at) != NULL ? "\\" : "", *at);
        if (glob(pattern, GLOB_NOCHECK | (found.gl_pathc > 0 ? GLOB_APPEND : 0), NULL, &found) != 0)
            error_set(err, ERROR_SYSTEM, "cannot expand %s", path);
    }
    const struct sources sources = {(const char *const *)(const void *)found.gl_pathv,
                                    found.gl_pathc, .excludes = request->excludes,
                                    .follows_rsync = true,
                                    .keeps_hard_links = request->keeps_links};
    if (err->kind == ERROR_NONE)
        offer_sources(admission, &sources, request, true, err);
    globfree(&found);
    cJSON_free(lines);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int admit_sync(struct admission *admission, const struct service *service,
               const struct msg_transfer *request, struct error *err)
{
    struct job *job = &admission->job;
    char path[PATH_MAX];
    if (!service->is_login || service->directory == NULL)
        return fail(err, ERROR_REFUSED, "'ucxtool listen' does not serve 'sync', which uses ssh");
    if (request->sources != NULL)
        return offer_own_paths(admission, service, request, err);
    resolve(path, service, or_empty(request->destination), err);
    job->stripes = (uint32_t)MAX(1, MIN(request->stripes, JOB_MAX_STRIPES));
    offer_take_options(job, request, true);
    return err->kind != ERROR_NONE
               ? -1
               : offer_accept(&admission->receiver, job, request, request, path, err);
}
