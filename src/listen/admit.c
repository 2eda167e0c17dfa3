#include "src/listen/admit.h"

#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "src/base/text.h"
#include "src/fs/file_list.h"
#include "src/fs/walk.h"

static int copy_name(const char *noun, const char *given, char *name, size_t size,
                     struct error *err)
{
    if (given == NULL || strlen(given) >= size)
        return fail(err, ERROR_REFUSED, "the %s is not valid, or has more than %zu bytes", noun,
                    size - 1);
    memcpy(name, given, strlen(given) + 1);
    return 0;
}

/* What a client may ask for. Each scope includes those before it. */
enum scope {
    SCOPE_ANY,
    SCOPE_FILES,
    SCOPE_SYNC,
};

/* This is the only way from a client's request into a job's policy. */
static void take_policy(struct policy *to, const struct msg_policy *from, enum scope scope)
{
    const bool never_syncs = to->no_sync; /* by the wish of this end's own user */
    POLICY_OF_ANY(POLICY_COPY)
    if (scope >= SCOPE_FILES) {
        POLICY_OF_FILES(POLICY_COPY)
    }
    if (scope >= SCOPE_SYNC) {
        POLICY_OF_SYNC(POLICY_COPY)
    }
    to->no_sync |= never_syncs;
    policy_complete(to);
}

static int receive_files(struct admission *admission, const struct msg_transfer *request,
                         enum scope scope, const char *destination, struct error *err)
{
    struct job *job = &admission->job;
    job->stripes = (uint32_t)MAX(1, MIN(request->stripes, JOB_MAX_STRIPES));
    take_policy(&job->policy, &request->policy, scope);
    return receiver_open(&admission->receiver, job, &request->inventory, request->excludes,
                         destination, err);
}

static int hold_target(struct job *job, int root, const char *path, char name[static NAME_MAX + 1],
                       struct error *err)
{
    const int parent = safe_path_open_parent(root, path, name, err);
    const char *slash = strrchr(path, '/');
    if (parent < 0)
        return -1;
    if (slash != NULL)
        text_append(job->output_label, sizeof(job->output_label), "%s%.*s",
                    job->output_label[0] == '\0' ? "" : "/", (int)(slash - path), path);
    return job_hold(job, JOB_TARGET, parent, path, err);
}

/* The job's role is already set. For files, its target is set too. */
static int admit_send(struct admission *admission, const struct msg_transfer *request,
                      struct error *err)
{
    struct job *job = &admission->job;
    const struct msg_policy *asked = &request->policy;
    const bool one_place = job->role == ROLE_WRITE || job->target_name[0] != '\0';
    char directory[PATH_MAX];
    char unused[NAME_MAX + 1];
    if (one_place && !request->inventory.is_one_file)
        return fail(err, ERROR_REFUSED,
                    "this recv writes a single file; a directory or several sources need "
                    "'recv --dir DIR'");
    if (job->role == ROLE_WRITE &&
        (asked->in_chain || asked->skips_unchanged || asked->is_dry_run || asked->lists_changes))
        return fail(err, ERROR_REFUSED,
                    "this recv writes to a stream, so it has no files to compare or to relay; give "
                    "it -o FILE or --dir DIR");
    if (job->role == ROLE_WRITE)
        return 0;
    if (!one_place && request->inventory.is_unnamed)
        return fail(err, ERROR_USAGE,
                    "stdin has no name to be stored under; give it one with --as");
    if (!one_place && (copy_name("directory", request->inventory.directory, directory,
                                 sizeof(directory), err) != 0 ||
                       hold_target(job, job->fd[JOB_TARGET], directory, unused, err) != 0))
        return -1;
    return receive_files(admission, request, SCOPE_FILES, NULL, err);
}

static int check_writable(const struct service *service, struct error *err)
{
    return service->read_only ? fail(err, ERROR_REFUSED, "the listener's directory is --read-only")
                              : 0;
}

static int serve_send(struct admission *admission, const struct service *service,
                      const struct msg_transfer *request, struct error *err)
{
    struct job *job = &admission->job;
    if (service->directory == NULL)
        return fail(err, ERROR_REFUSED,
                    "the listener takes no files; start it with --dir DIR, or run 'ucxtool recv'");
    job->role = ROLE_UNPACK;
    if (check_writable(service, err) != 0 ||
        job_hold(job, JOB_TARGET, dup(service->directory_fd), service->directory, err) != 0)
        return -1;
    return admit_send(admission, request, err);
}

static void send_heartbeat(void *loop)
{
    event_loop_beat_if_due(loop);
}

static int offer_sources(struct admission *admission, const struct sources *sources,
                         const struct msg_transfer *request, enum scope scope, struct error *err)
{
    const struct scan_heartbeat heartbeat = {send_heartbeat, admission->loop};
    struct job *job = &admission->job;
    job_set_mode(job, &mode_tag);
    take_policy(&job->policy, &request->policy, scope);
    job->policy.in_chain = false;
    job->sends_file_list = true;
    if (scan_sources(sources, job, &admission->scanned, admission->report, &heartbeat, err) != 0)
        return -1;
    job->stripes = file_list_choose_stripes(job, (uint32_t)MIN(request->stripes, JOB_MAX_STRIPES));
    return job_hold_lists(job, err);
}

/* The one source must be under the service's directory. */
static int serve_get_tree(struct admission *admission, const struct service *service,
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
    return offer_sources(admission, &sources, request, SCOPE_FILES, err);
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
                                    .follows_rsync = true};
    if (err->kind == ERROR_NONE)
        offer_sources(admission, &sources, request, SCOPE_SYNC, err);
    globfree(&found);
    free(lines);
    return err->kind == ERROR_NONE ? 0 : -1;
}

/* Only through ssh. Paths are this user's own, and a relative one starts in the directory. */
static int serve_sync(struct admission *admission, const struct service *service,
                      const struct msg_transfer *request, struct error *err)
{
    char path[PATH_MAX];
    if (!service->is_login || service->directory == NULL)
        return fail(err, ERROR_REFUSED, "'ucxtool listen' does not serve 'sync', which uses ssh");
    if (request->sources != NULL)
        return offer_own_paths(admission, service, request, err);
    resolve(path, service, or_empty(request->destination), err);
    return err->kind != ERROR_NONE ? -1 : receive_files(admission, request, SCOPE_SYNC, path, err);
}

static int no_such_name(const struct service *service, const char *path, struct error *err)
{
    error_set(err, ERROR_REFUSED, "there is no region '%.300s', and the listener has no --dir",
              path);
    for (size_t i = 0; i < service->region_count; i++)
        error_append(err, "%s%s", i == 0 ? "; its regions: " : ", ", service->regions[i].name);
    return -1;
}

/* Returns the descriptor, or -1. */
static int open_served_file(struct job *job, const struct service *service, const char *path,
                            int flags, struct error *err)
{
    if (service->directory == NULL)
        return no_such_name(service, path, err);
    if (flags != O_RDONLY && check_writable(service, err) != 0)
        return -1;
    if (hold_target(job, service->directory_fd, path, job->target_name, err) != 0)
        return -1;
    return safe_path_open_file(job->fd[JOB_TARGET], job->target_name, flags, path, err);
}

/* Gives the job the region or file that is read or written in place, and gives its size. */
static int hold_in_place(struct job *job, const struct service *service, const char *path,
                         int flags, uint64_t *size, struct error *err)
{
    const bool reads = flags == O_RDONLY;
    const enum job_file file = reads ? JOB_INPUT : JOB_OUTPUT;
    const struct region *region = service_region(service, path);
    struct stat status = {0};
    job->role = reads ? ROLE_READ_RANGE : ROLE_WRITE_RANGE;
    job->in_region = job->fixes_memory = region != NULL;
    if (region != NULL) {
        job->memory = region->memory;
        job->region = region->handle;
        job->region_size = region->size;
    }
    const int fd = region != NULL ? fd_reopen(region->fd, O_RDWR)
                                  : open_served_file(job, service, path, flags, err);
    if (err->kind != ERROR_NONE)
        return -1;
    snprintf(reads ? job->input_label : job->output_label, JOB_LABEL_SIZE, "the %s '%.400s'",
             region != NULL ? "region" : "file", path);
    if (job_hold(job, file, fd, path, err) != 0)
        return -1;
    fstat(job->fd[file], &status);
    if (!fd_has_true_size(job->fd[file], &status))
        return fail(err, ERROR_REFUSED, "'%.600s' is made up as it is read, so it has no ranges",
                    path);
    *size = region != NULL ? region->size : (uint64_t)status.st_size;
    return 0;
}

/* If `length` is UNKNOWN_SIZE, only the offset is checked against the size. */
static int check_range(const char *label, uint64_t offset, uint64_t length, uint64_t size,
                       struct error *err)
{
    if (offset > size)
        return fail(err, ERROR_REFUSED,
                    "out of range: the offset is %" PRIu64 ", and %s has %" PRIu64 " bytes", offset,
                    label, size);
    if (length != UNKNOWN_SIZE && length > size - offset)
        return fail(err, ERROR_REFUSED,
                    "out of range: %" PRIu64 " bytes from the offset %" PRIu64
                    " go past the end of %s, which has %" PRIu64 " bytes",
                    length, offset, label, size);
    return 0;
}

static int serve_get(struct admission *admission, const struct service *service,
                     const struct msg_transfer *request, struct error *err)
{
    struct job *job = &admission->job;
    char path[PATH_MAX];
    uint64_t size = 0;
    if (request->sources != NULL)
        return serve_get_tree(admission, service, request, err);
    job->offset = request->offset;
    if (copy_name("name", request->name, path, sizeof(path), err) != 0 ||
        hold_in_place(job, service, path, O_RDONLY, &size, err) != 0 ||
        check_range(job->input_label, job->offset, job->size, size, err) != 0)
        return -1;
    const bool to_end = job->size == UNKNOWN_SIZE;
    if (to_end)
        job->size = size - job->offset;
    job->limit = to_end && !job->in_region ? UNKNOWN_SIZE : job->offset + job->size;
    return 0;
}

static bool is_absent(const struct service *service, const char *path)
{
    struct error ignored = {0};
    char name[NAME_MAX + 1];
    const int parent = safe_path_open_parent(service->directory_fd, path, name, &ignored);
    if (parent < 0)
        return false;
    const int found = safe_path_check_file(parent, name, path, &ignored);
    close(parent);
    return found == 0;
}

static int replace_file(struct admission *admission, const struct service *service,
                        const char *path, const struct msg_input *input, struct error *err)
{
    struct job *job = &admission->job;
    job->role = ROLE_UNPACK;
    admission->terms.no_such_region =
        service->region_count > 0 && strpbrk(path, "./") == NULL && is_absent(service, path);
    if (check_writable(service, err) != 0 ||
        hold_target(job, service->directory_fd, path, job->target_name, err) != 0 ||
        safe_path_check_file(job->fd[JOB_TARGET], job->target_name, path, err) < 0)
        return -1;
    return receiver_open_file(&admission->receiver, job, input, err);
}

static int serve_put(struct admission *admission, const struct service *service,
                     const struct msg_transfer *request, struct error *err)
{
    struct job *job = &admission->job;
    char path[PATH_MAX];
    uint64_t size = 0;
    job->offset = request->offset;
    if (copy_name("name", request->name, path, sizeof(path), err) != 0)
        return -1;
    if (service_region(service, path) == NULL && service->directory != NULL &&
        (!request->has_offset || (job->offset == 0 && is_absent(service, path))))
        return replace_file(admission, service, path, &request->input, err);
    if (hold_in_place(job, service, path, O_WRONLY, &size, err) != 0)
        return -1;
    if (receiver_list_input(job, &request->input, err) != 0)
        return -1;
    /* A file may grow, but a write must not leave a hole. */
    job->limit = job->in_region ? size : INT64_MAX;
    return check_range(job->output_label, job->offset, job->in_region ? job->size : UNKNOWN_SIZE,
                       size, err);
}

/* The command gets the listener's environment, not a runner's, which a client can influence. */
static int write_handler(struct job *job, const char *command, const char *header,
                         struct error *err)
{
    if (job_hold_scratch(job, JOB_HANDLER, err) != 0)
        return -1;
    FILE *file = fd_reopen_stream(job->fd[JOB_HANDLER], "w");
    if (file != NULL) {
        fprintf(file, "%s%cUCXTOOL_HEADER=%s%c", command, '\0', header, '\0');
        for (char *const *variable = environ; *variable != NULL; variable++)
            if (!text_starts(*variable, "UCXTOOL_HEADER=") &&
                !text_starts(*variable, "UCXTOOL_KEY="))
                fprintf(file, "%s%c", *variable, '\0');
    }
    return file == NULL || fclose(file) != 0
               ? fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m")
               : 0;
}

static int serve_am(struct admission *admission, const struct service *service,
                    const struct msg_transfer *request, struct error *err)
{
    struct job *job = &admission->job;
    char header[HEADER_LIMIT + 1];
    if (copy_name("name", request->name, job->input_label, sizeof(job->input_label), err) != 0 ||
        copy_name("header", request->header, header, sizeof(header), err) != 0)
        return -1;
    const struct handler_command *handler = service_handler(service, job->input_label);
    job->role = handler == NULL ? ROLE_ECHO : ROLE_HANDLE;
    job->handler_timeout = service->handler_timeout;
    if (handler != NULL)
        return write_handler(job, handler->command, header, err);
    if (strcmp(job->input_label, "echo") == 0)
        return 0;
    error_set(err, ERROR_REFUSED, "there is no handler '%s'; the listener has: echo",
              job->input_label);
    for (size_t i = 0; i < service->handler_count; i++)
        error_append(err, ", %s", service->handlers[i].name);
    return -1;
}

static int check_encryption(enum encryption own, const struct msg_transfer *request,
                            struct error *err)
{
    if (own != ENCRYPTION_REQUIRED || request->encrypts)
        return 0;
    return fail(err, ERROR_REFUSED,
                "this port takes only encrypted transfers; leave out --no-encrypt and "
                "--expect-direct");
}

/* The part of the terms that follows from the job. */
static void state_terms(struct admission *admission)
{
    const struct job *job = &admission->job;
    struct msg_terms *terms = &admission->terms;
    admission->memory = memory_format(job->memory);
    terms->memory = job->fixes_memory ? admission->memory.text : NULL;
    terms->stripes = job->stripes;
    terms->size = job->size;
    terms->wants_file_list = job->sends_file_list;
    terms->is_in_place = job->role == ROLE_WRITE_RANGE;
    terms->has_other_writer = admission->receiver.partial.has_other_writer;
    terms->unfinished_merge = partial_dir_is_merging(job);
    terms->has_inventory = job->role == ROLE_PACK;
    terms->has_input = job->role == ROLE_READ_RANGE;
    if (terms->has_input)
        terms->input = scan_input(job);
    if (terms->has_inventory) {
        terms->inventory = admission->scanned.inventory;
        terms->warnings = admission->warnings = texts_to_json(&admission->report->data.warnings);
        terms->unreadable = admission->unreadable =
            texts_to_json(&admission->report->data.unreadable);
    }
}

static void begin(struct admission *admission, const struct msg_transfer *request,
                  enum encryption encryption)
{
    struct job *job = &admission->job;
    job->timeout = admission->loop->silence_limit;
    job->size = request->size;
    job->must_encrypt = encryption == ENCRYPTION_REQUIRED;
    take_policy(&job->policy, &request->policy, SCOPE_ANY);
    admission->terms.encryption = encryption;
}

int admit_to_service(struct admission *admission, const struct service *service,
                     const struct msg_request *request, struct error *err)
{
    static const struct {
        const char *name;
        const struct mode *mode;
        int (*serve)(struct admission *admission, const struct service *service,
                     const struct msg_transfer *request, struct error *err);
    } commands[] = {
        {"send", &mode_tag, serve_send}, {"am", &mode_am, serve_am},
        {"put", &mode_put, serve_put},   {"get", &mode_get, serve_get},
        {"sync", &mode_tag, serve_sync},
    };
    const char *command = request->command;
    if (!request->has_transfer)
        return 0;
    if (check_encryption(service->encryption, &request->transfer, err) != 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(command, commands[i].name) != 0)
            continue;
        job_set_mode(&admission->job, commands[i].mode);
        begin(admission, &request->transfer, service->encryption);
        if (commands[i].serve(admission, service, &request->transfer, err) != 0)
            return -1;
        state_terms(admission);
        return 0;
    }
    return fail(err, ERROR_REFUSED, "'ucxtool listen' does not serve '%.40s'%s", command,
                strcmp(command, "stream") == 0 ? "; run 'ucxtool stream --listen' there" : "");
}

int admit_check_awaited(const struct job *job, enum encryption encryption,
                        const struct msg_request *request, struct error *err)
{
    const char *command = request->command;
    const bool streams = job->role == ROLE_STREAM;
    const uint64_t tag = request->transfer.tag;
    if (!request->has_transfer || strcmp(command, streams ? "stream" : "send") != 0)
        return fail(err, ERROR_REFUSED, "'ucxtool %s' has this port, and does not serve '%.40s'",
                    streams ? "stream --listen" : "recv", command);
    if (check_encryption(encryption, &request->transfer, err) != 0)
        return -1;
    if (((tag ^ job->tag) & job->tag_mask) != 0)
        return fail(err, ERROR_REFUSED,
                    "the tag 0x%" PRIx64 " does not match the receiver's 0x%" PRIx64 "/0x%" PRIx64,
                    tag, job->tag, job->tag_mask);
    return 0;
}

int admit_awaited(struct admission *admission, enum encryption encryption,
                  const struct msg_transfer *request, struct error *err)
{
    begin(admission, request, encryption);
    if (admission->job.role != ROLE_STREAM && admit_send(admission, request, err) != 0)
        return -1;
    state_terms(admission);
    return 0;
}
