#include "src/listen/admit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/fd.h"
#include "src/base/text.h"
#include "src/cluster/parts.h"
#include "src/fs/checksum.h"
#include "src/fs/file_list.h"
#include "src/fs/safe_path.h"
#include "src/listen/admit_tree.h"

static int copy_name(const char *noun, const char *given, char *name, size_t size,
                     struct error *err)
{
    if (given == NULL || strlen(given) >= size)
        return fail(err, ERROR_REFUSED, "the %s is not valid, or has more than %zu bytes", noun,
                    size - 1);
    memcpy(name, given, strlen(given) + 1);
    return 0;
}

static void take_common(struct admission *admission, const struct msg_transfer *request,
                        enum encryption encryption)
{
    struct job *job = &admission->job;
    admission->encryption = encryption;
    job->size = request->size;
    job->syncs = job->syncs && request->syncs;
    job->encrypts = encryption == ENCRYPTION_REQUIRED;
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
    const bool one_place = job->role == ROLE_WRITE || job->target_name[0] != '\0';
    char directory[PATH_MAX];
    char unused[NAME_MAX + 1];
    if (one_place && !request->is_one_file)
        return fail(err, ERROR_REFUSED,
                    "this recv writes a single file; a directory or several sources need "
                    "'recv --dir DIR'");
    if (job->role == ROLE_WRITE && (request->in_chain || request->skips_unchanged ||
                                    request->is_dry_run || request->lists_changes))
        return fail(err, ERROR_REFUSED,
                    "this recv writes to a stream, so it has no files to compare or to relay; give "
                    "it -o FILE or --dir DIR");
    if (job->role == ROLE_WRITE)
        return 0;
    if (!one_place && request->is_unnamed)
        return fail(err, ERROR_USAGE,
                    "stdin has no name to be stored under; give it one with --as");
    if (!one_place &&
        (copy_name("directory", request->directory, directory, sizeof(directory), err) != 0 ||
         hold_target(job, job->fd[JOB_TARGET], directory, unused, err) != 0))
        return -1;
    job->stripes = (uint32_t)MAX(1, MIN(request->stripes, JOB_MAX_STRIPES));
    offer_take_options(job, request, false);
    return offer_accept(&admission->receiver, job, request, request, NULL, err);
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

static int no_such_name(const struct service *service, const char *path, struct error *err)
{
    error_set(err, ERROR_REFUSED, "there is no region '%.300s', and the listener has no --dir",
              path);
    for (size_t i = 0; i < service->region_count; i++)
        error_append(err, "%s%s", i == 0 ? "; its regions: " : ", ", service->regions[i].name);
    return -1;
}

/* Gives the job the region or file that is read or written in place, and gives its size. */
static int hold_in_place(struct job *job, const struct service *service, const char *path,
                         int flags, uint64_t *size, struct error *err)
{
    const bool reads = flags == O_RDONLY;
    const enum job_file file = reads ? JOB_INPUT : JOB_OUTPUT;
    const struct region *region = service_region(service, path);
    char *name = job->target_name;
    struct stat status = {0};
    int fd = -1;
    job->role = reads ? ROLE_READ_RANGE : ROLE_WRITE_RANGE;
    job->in_region = job->fixes_memory = region != NULL;
    if (region != NULL) {
        job->memory = region->memory;
        job->region = region->handle;
        job->region_size = region->size;
    }
    if (region != NULL)
        fd = fd_reopen(region->fd, O_RDWR);
    else if (service->directory == NULL)
        return no_such_name(service, path, err);
    else if ((!reads && check_writable(service, err) != 0) ||
             hold_target(job, service->directory_fd, path, name, err) != 0 ||
             (fd = safe_path_open_file(job->fd[JOB_TARGET], name, flags, path, err)) < 0)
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
        return admit_get_tree(admission, service, request, err);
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
    admission->may_be_typo =
        service->region_count > 0 && strpbrk(path, "./") == NULL && is_absent(service, path);
    if (check_writable(service, err) != 0 ||
        hold_target(job, service->directory_fd, path, job->target_name, err) != 0 ||
        safe_path_check_file(job->fd[JOB_TARGET], job->target_name, path, err) < 0 ||
        offer_list_input(job, input, err) != 0)
        return -1;
    const struct partial_request partial = {.names_hash = checksum_of_name(job->target_name, 0)};
    return partial_dir_open(&admission->receiver.partial, job, &partial, err);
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
    if (offer_list_input(job, &request->input, err) != 0)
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

int admit_to_service(void *service, struct admission *admission, const struct msg_request *request,
                     struct error *err)
{
    static const struct {
        const char *command;
        const struct mode *mode;
        int (*serve)(struct admission *admission, const struct service *service,
                     const struct msg_transfer *request, struct error *err);
    } offers[] = {
        {"send", &mode_tag, serve_send}, {"am", &mode_am, serve_am},
        {"put", &mode_put, serve_put},   {"get", &mode_get, serve_get},
        {"sync", &mode_tag, admit_sync},
    };
    const char *command = request->command;
    const enum encryption encryption = ((const struct service *)service)->encryption;
    if (!request->has_transfer)
        return 0;
    if (check_encryption(encryption, &request->transfer, err) != 0)
        return -1;
    for (size_t i = 0; i < COUNT_OF(offers); i++) {
        if (strcmp(command, offers[i].command) != 0)
            continue;
        admission->job = job_new(offers[i].mode, admission->job.timeout);
        take_common(admission, &request->transfer, encryption);
        return offers[i].serve(admission, service, &request->transfer, err);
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
    take_common(admission, request, encryption);
    return admission->job.role == ROLE_STREAM ? 0 : admit_send(admission, request, err);
}
