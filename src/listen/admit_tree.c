#include "src/listen/admit_tree.h"

#include <fcntl.h>
#include <glob.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/text.h"
#include "src/cluster/parts.h"
#include "src/fs/file_list.h"
#include "src/fs/safe_path.h"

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
    struct stat status;
    if (fstatat(admission->job.fd[JOB_SOURCE], name, &status, AT_SYMLINK_NOFOLLOW) != 0)
        return fail(err, ERROR_REFUSED, "cannot open '%.600s': %m", path);
    if (strcmp(path, request->sources) != 0 && !S_ISDIR(status.st_mode))
        return fail(err, ERROR_REFUSED, "'%.600s' is %s", path,
                    S_ISLNK(status.st_mode) ? "a symlink, and symlinks are not followed"
                                            : "not a directory");
    const struct sources sources = {(const char *const[]){name}, 1, .excludes = request->excludes,
                                    .follows_rsync = true};
    return offer_sources(admission, &sources, request, false, err);
}

/* Returns the directory that a path starts in, or "" for the root, and the rest of it. */
static const char *find_start(const struct service *service, const char **given, struct error *err)
{
    char user[LOGIN_NAME_MAX];
    if ((*given)[0] != '~')
        return (*given)[0] == '/' ? "" : service->directory;
    const size_t length = strcspn(*given + 1, "/");
    snprintf(user, sizeof(user), "%.*s", (int)length, *given + 1);
    *given += 1 + length;
    const struct passwd *entry = length == 0 ? NULL : getpwnam(user);
    if (length > 0 && entry == NULL)
        error_set(err, ERROR_USAGE,
                  "there is no user '%s'; write ./~ for a name that begins with ~", user);
    return entry != NULL ? entry->pw_dir : service->directory;
}

/* It keeps a last slash, or the lack of one, as it was given. */
static const char *resolve(char path[static PATH_MAX], const struct service *service,
                           const char *given, struct error *err)
{
    const char *start = find_start(service, &given, err);
    const size_t length = strlen(start);
    /* The directory of a login ends in "/.". */
    const bool has_dot = length > 2 && strcmp(start + length - 2, "/.") == 0;
    if (snprintf(path, PATH_MAX, "%.*s%s%s", (int)(has_dot ? length - 2 : length), start,
                 given[0] == '/' || given[0] == '\0' ? "" : "/", given) >= PATH_MAX)
        error_set(err, ERROR_USAGE, "the path '%.100s...' is too long", given);
    return path;
}

/*
 * As in a shell, a wildcard does not match "." or "..". glob(3) drops the last slash of what is not
 * a directory, and so would turn a missing directory into a symlink or a file.
 */
static bool is_true_match(const char *match, const char *path, bool is_literal)
{
    const char *name = strrchr(match, '/');
    if (path[strlen(path) - 1] == '/')
        return match[strlen(match) - 1] == '/';
    return is_literal || strpbrk(basename(path), "*?[") == NULL || name == NULL ||
           (strcmp(name, "/.") != 0 && strcmp(name, "/..") != 0);
}

static void expand(glob_t *found, const char *path, struct error *err)
{
    const bool is_literal = faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    const size_t first = found->gl_pathc;
    size_t kept = first;
    char pattern[2 * PATH_MAX] = "";
    for (const char *at = path; *at != '\0'; at++)
        text_append(pattern, sizeof(pattern), "%s%c",
                    is_literal && strchr("*?[\\", *at) != NULL ? "\\" : "", *at);
    if (glob(pattern, GLOB_NOCHECK | (first > 0 ? GLOB_APPEND : 0), NULL, found) != 0) {
        error_set(err, ERROR_SYSTEM, "cannot expand %s", path);
        return;
    }
    for (size_t i = first; i < found->gl_pathc; i++)
        if (is_true_match(found->gl_pathv[i], path, is_literal))
            found->gl_pathv[kept++] = found->gl_pathv[i];
        else
            free(found->gl_pathv[i]);
    found->gl_pathv[found->gl_pathc = kept] = NULL;
    if (kept == first)
        error_set(err, ERROR_SYSTEM, "%s matches %s",
                  path[strlen(path) - 1] == '/' ? "no directory" : "nothing", path);
}

/* No shell sees the sources, so their wildcards are expanded here, unless a file has that name. */
static int offer_own_paths(struct admission *admission, const struct service *service,
                           const struct msg_transfer *request, struct error *err)
{
    char *lines = xstrdup(request->sources);
    char *rest = lines;
    glob_t found = {0};
    for (const char *line = NULL;
         err->kind == ERROR_NONE && (line = strsep(&rest, "\n")) != NULL;) {
        char path[PATH_MAX];
        expand(&found, resolve(path, service, line, err), err);
    }
    const struct sources sources = {(const char *const *)(const void *)found.gl_pathv,
                                    found.gl_pathc, .excludes = request->excludes,
                                    .follows_rsync = true,
                                    .keeps_hard_links = request->keeps_links};
    if (err->kind == ERROR_NONE)
        offer_sources(admission, &sources, request, true, err);
    globfree(&found);
    free(lines);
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
