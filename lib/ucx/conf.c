#include "lib/ucx/conf.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <ucp/api/ucp.h>
#include <ucs/config/ini.h>
#include <ucs/config/parser.h>

#include "lib/ucx/library.h"

enum {
    INSTALLED_PATHS = 2, /* UCX first tries those that belong to its installation */
    MAX_PATHS = 8,
};

static struct {
    size_t count;
    char paths[MAX_PATHS][PATH_MAX];
    struct error refusal;
} loading;

/* Whoever can change UCX's library may also write its installed files. Others give all zeros. */
static struct stat find_installer(size_t index)
{
    struct stat library;
    return conf_is_installed(index) && stat(library_path(), &library) == 0 ? library
                                                                           : (struct stat){0};
}

/* Many systems give each user a group of the same name, and let it write new files. */
static bool is_private_group(const struct stat *file)
{
    const struct passwd *owner = getpwuid(file->st_uid);
    const struct group *group = getgrgid(file->st_gid);
    if (owner == NULL || group == NULL || strcmp(group->gr_name, owner->pw_name) != 0)
        return false;
    for (char *const *member = group->gr_mem; *member != NULL; member++)
        if (strcmp(*member, owner->pw_name) != 0)
            return false;
    return true;
}

static bool can_others_write(const char *path, const struct stat *file,
                             const struct stat *installer)
{
    if (S_ISLNK(file->st_mode) || S_ISCHR(file->st_mode))
        return false;
    if ((file->st_mode & S_IWOTH) != 0)
        return true;
    if ((file->st_mode & S_IWGRP) == 0 ||
        ((installer->st_mode & S_IWGRP) != 0 && installer->st_gid == file->st_gid))
        return false;
    /* With an ACL, the group's bit stands for every user and group that the ACL names. */
    return !is_private_group(file) || getxattr(path, "system.posix_acl_access", NULL, 0) > 0;
}

static int check_writers(size_t index, const char *path, const struct stat *file, struct error *err)
{
    const struct stat installer = find_installer(index);
    if (file->st_uid != geteuid() && file->st_uid != 0 && file->st_uid != installer.st_uid)
        return fail(err, ERROR_USAGE,
                    "UCX on " THIS_END " would take its settings from %s, which belongs to another "
                    "user (uid %u); remove it, or work in another directory",
                    path, file->st_uid);
    if (can_others_write(path, file, &installer))
        return fail(err, ERROR_USAGE,
                    "UCX on " THIS_END " would take its settings from %s, which other users can "
                    "change; check it, and run 'chmod go-w' on it",
                    path);
    return 0;
}

/* Replaces `path` by the target of the symlink `fd`, which has that name. */
static bool follow_link(int fd, char path[static PATH_MAX])
{
    char target[PATH_MAX] = "";
    if (readlinkat(fd, "", target, sizeof(target) - 1) < 0)
        return false;
    const char *slash = target[0] == '/' ? NULL : strrchr(path, '/');
    const size_t kept = slash == NULL ? 0 : (size_t)(slash + 1 - path);
    return (size_t)snprintf(path + kept, PATH_MAX - kept, "%s", target) < PATH_MAX - kept;
}

/*
 * Checks descriptors and not names, so that nobody can swap a file after its check. Each symlink on
 * the way is checked too. Returns NULL and no error if there is nothing to read.
 */
static FILE *open_checked(size_t index, struct error *err)
{
    char path[PATH_MAX];
    memcpy(path, loading.paths[index], sizeof(path));
    for (int hops = 0; hops <= MAXSYMLINKS; hops++) {
        struct stat status;
        int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
        if (fd < 0 && errno == ELOOP)
            fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
        if (fd < 0)
            return NULL;
        const bool is_trusted =
            fstat(fd, &status) == 0 && check_writers(index, path, &status, err) == 0;
        FILE *file = is_trusted && !S_ISLNK(status.st_mode) ? fdopen(fd, "r") : NULL;
        if (file != NULL)
            return file;
        const bool has_followed = is_trusted && follow_link(fd, path);
        close(fd);
        if (!has_followed)
            break;
    }
    return NULL;
}

FILE *conf_open(const char *path)
{
    const size_t index = MIN(loading.count, MAX_PATHS - 1);
    loading.count = index + 1;
    snprintf(loading.paths[index], PATH_MAX, "%s", path);
    return open_checked(index, &loading.refusal);
}

int conf_check(struct error *err)
{
    /* UCX 1.13 obeys this variable, but warns that it is unused unless its parser has read it. */
    free(conf_value("UCX_CONFIG_DIR", "", false));
    return loading.refusal.kind == ERROR_NONE ? 0 : error_copy(err, &loading.refusal);
}

const char *conf_path(size_t index)
{
    return index < loading.count ? loading.paths[index] : NULL;
}

int conf_read(size_t index, conf_visitor *visit, void *context, struct error *err)
{
    struct error refusal = {0};
    FILE *file = open_checked(index, &refusal);
    if (file == NULL)
        return refusal.kind == ERROR_NONE ? 0 : error_copy(err, &refusal);
    ini_parse_file(file, visit, context);
    fclose(file);
    return 0;
}

bool conf_is_installed(size_t index)
{
    return index < INSTALLED_PATHS;
}

struct line_reader {
    FILE *file;
    conf_line_visitor *visit;
    void *context;
    char *buffer;
    size_t size;
    struct conf_line line;
    bool is_visited;
};

/* The parser asks for the next line without a call if it has found no assignment in the last. */
static char *read_line(char *text, int size, void *stream)
{
    struct line_reader *reader = stream;
    if (!reader->is_visited)
        reader->visit(reader->context, &reader->line);
    const ssize_t length = getline(&reader->buffer, &reader->size, reader->file);
    reader->is_visited = length < 0;
    if (length < 0)
        return NULL;
    reader->line = (struct conf_line){reader->line.number + 1, reader->buffer, (size_t)length,
                                      .is_cut = strcspn(reader->buffer, "\r\n") >= (size_t)size};
    snprintf(text, (size_t)size, "%s", reader->buffer);
    return text;
}

static int visit_assignment(void *stream, const char *section, const char *name, const char *value)
{
    struct line_reader *reader = stream;
    reader->line.section = section;
    reader->line.name = name;
    reader->line.value = value;
    reader->visit(reader->context, &reader->line);
    reader->is_visited = true;
    return 1;
}

void conf_read_lines(size_t index, conf_line_visitor *visit, void *context)
{
    struct error refusal = {0}; /* conf_check() reports it */
    struct line_reader reader = {open_checked(index, &refusal), visit, context, .is_visited = true};
    if (reader.file == NULL)
        return;
    ini_parse_stream(read_line, &reader, visit_assignment, &reader);
    free(reader.buffer);
    fclose(reader.file);
}

void conf_parse(const char *text, conf_visitor *visit, void *context)
{
    ini_parse_string(text, visit, context);
}

/* UCX has already given its warnings about these files, and would now print them on stdout. */
void conf_reload(void)
{
    loading.count = 0;
    log_set_silent(true);
    ucs_config_parse_config_files();
    log_set_silent(false);
}

static bool is_release_of_header(void)
{
    unsigned major = 0;
    unsigned minor = 0;
    unsigned patch = 0;
    ucp_get_version(&major, &minor, &patch);
    return UCP_VERSION(major, minor) == UCP_API_VERSION;
}

/* Whether UCP lists that value among its own settings. It writes "yes" and "no" as one letter. */
static bool is_listed_by_ucp(const char *name, const char *value)
{
    const bool is_word = strcasecmp(value, "yes") == 0 || strcasecmp(value, "no") == 0;
    char line[LINE_MAX];
    char listing[32 << 10] = "\n";
    ucp_config_t *config = NULL;
    FILE *stream = fmemopen(listing, sizeof(listing) - 1, "a");
    if (stream == NULL)
        return false;
    log_set_silent(true);
    if (ucp_config_read(NULL, NULL, &config) == UCS_OK) {
        ucp_config_print(config, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
        ucp_config_release(config);
    }
    log_set_silent(false);
    fclose(stream);
    snprintf(line, sizeof(line), is_word ? "\n%s=%.1s\n" : "\n%s=%s\n", name, value);
    return strcasestr(listing, line) != NULL;
}

char *conf_value(const char *name, const char *written, bool is_conditional)
{
    /* The parser's types change between releases, so another release gets only public calls. */
    if (!is_release_of_header())
        return !is_conditional || is_listed_by_ucp(name, written) ? strdup(written) : NULL;

    static const char unset[] = "\n"; /* no line of a file can give this value */
    ucs_config_field_t table[] = {
        {name + strlen(UCS_DEFAULT_ENV_PREFIX), unset, "", 0, UCS_CONFIG_TYPE_STRING}, {0}};
    char *value = NULL;
#if UCP_API_VERSION >= UCP_VERSION(1, 15)
    ucs_config_global_list_entry_t entry = {.table = table};
    const ucs_status_t status =
        ucs_config_parser_fill_opts(&value, &entry, UCS_DEFAULT_ENV_PREFIX, 0);
#else
    const ucs_status_t status =
        ucs_config_parser_fill_opts(&value, table, UCS_DEFAULT_ENV_PREFIX, NULL, 0);
#endif
    if (status != UCS_OK)
        return NULL;
    char *copy = strcmp(value, unset) == 0 ? NULL : strdup(value);
    ucs_config_parser_release_opts(&value, table);
    return copy;
}
