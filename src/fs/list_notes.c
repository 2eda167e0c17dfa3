#include "src/fs/list_notes.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "src/base/alloc.h"
#include "src/base/file.h"
#include "src/base/text.h"

struct noted_id {
    enum entry_kind kind; /* NOTE_USER or NOTE_GROUP */
    uint32_t id, local;
};

static int compare_ids(const void *left, const void *right)
{
    const struct noted_id *a = left;
    const struct noted_id *b = right;
    return a->kind != b->kind ? (int)a->kind - (int)b->kind : (a->id > b->id) - (a->id < b->id);
}

static const struct noted_id *find_id(const struct noted_ids *noted, enum entry_kind kind,
                                      uint32_t id)
{
    return noted->count == 0 || id == NO_ID
               ? NULL
               : bsearch(&(const struct noted_id){kind, id, 0}, noted->each, noted->count,
                         sizeof(*noted->each), compare_ids);
}

static void add_id(struct noted_ids *noted, struct noted_id id)
{
    noted->each = array_grow(noted->each, noted->count, sizeof(id));
    size_t at = noted->count++;
    for (; at > 0 && compare_ids(&noted->each[at - 1], &id) > 0; at--)
        noted->each[at] = noted->each[at - 1];
    noted->each[at] = id;
}

void list_notes_close(const struct noted_ids *noted)
{
    free(noted->each);
}

const char *list_notes_group_name(gid_t gid)
{
    const struct group *group = getgrgid(gid);
    return group == NULL ? "" : group->gr_name;
}

static const char *user_name(uid_t uid)
{
    const struct passwd *user = getpwuid(uid);
    return user == NULL ? "" : user->pw_name;
}

/*
 * As with rsync, a name comes before a number, and 0 stays 0. But a number that has another name
 * here belongs to other people.
 */
uint32_t list_notes_local_group(uint32_t gid, const char *name)
{
    if (gid == 0 || gid == NO_ID)
        return gid;
    const struct group *group = name[0] == '\0' ? NULL : getgrnam(name);
    return group != NULL ? group->gr_gid : getgrgid(gid) == NULL ? gid : NO_ID;
}

static uint32_t local_user(uint32_t uid, const char *name)
{
    if (uid == 0 || uid == NO_ID)
        return uid;
    const struct passwd *user = name[0] == '\0' ? NULL : getpwnam(name);
    return user != NULL ? user->pw_uid : getpwuid(uid) == NULL ? uid : NO_ID;
}

static size_t note_id(FILE *list, struct noted_ids *noted, enum entry_kind kind, uint32_t id)
{
    if (id == NO_ID || find_id(noted, kind, id) != NULL)
        return 0;
    struct entry note = {kind, .size = id};
    snprintf(note.name, sizeof(note.name), "%s",
             kind == NOTE_USER ? user_name(id) : list_notes_group_name(id));
    add_id(noted, (struct noted_id){kind, id, id});
    return file_list_add(list, &note, "");
}

size_t list_notes_name_owners(FILE *list, struct noted_ids *noted, const struct job *job,
                              const struct stat *status, struct entry *entry)
{
    entry->uid = job->policy.keeps_owner ? status->st_uid : NO_ID;
    entry->gid =
        job->policy.keeps_group || list_notes_group_matters(entry->mode) ? status->st_gid : NO_ID;
    const size_t size = note_id(list, noted, NOTE_USER, entry->uid);
    return size + note_id(list, noted, NOTE_GROUP, entry->gid);
}

size_t list_notes_add_source(FILE *list, const struct stat *status, const char *name)
{
    const struct file_identity identity = file_system_identify(status, name);
    const struct entry note = {NOTE_SOURCE, .inode = identity.on_machine,
                               .changed_ns = (int64_t)identity.on_server};
    return file_list_add(list, &note, "");
}

size_t list_notes_add_skipped(FILE *list, const char *path)
{
    const struct entry note = {NOTE_SKIPPED, .inode = checksum_of_name(path, 0)};
    return file_list_add(list, &note, "");
}

int list_notes_read_spared(const struct job *job, struct hash_set *sources,
                           struct hash_set *skipped, struct error *err)
{
    struct entry note;
    char link[PATH_MAX];
    FILE *file = file_list_open(job->fd[JOB_FULL_LIST], err);
    if (file == NULL)
        return -1;
    while (job->policy.deletes && file_list_read(file, &note, link, err) > 0) {
        if (note.kind == NOTE_SOURCE || note.kind == NOTE_SKIPPED)
            hash_set_add(note.kind == NOTE_SOURCE ? sources : skipped, note.inode);
        if (note.kind == NOTE_SOURCE)
            hash_set_add(sources, (uint64_t)note.changed_ns);
    }
    fclose(file);
    hash_set_sort(sources);
    hash_set_sort(skipped);
    return err->kind == ERROR_NONE ? 0 : -1;
}

size_t list_notes_add_origin(FILE *list, const char *path, const char *name)
{
    struct entry note = {.kind = NOTE_ORIGIN};
    char directory[PATH_MAX];
    snprintf(note.name, sizeof(note.name), "%s", or_empty(name));
    snprintf(directory, sizeof(directory), "%.*s%s",
             (int)(name == NULL ? strlen(path) : (size_t)(basename(path) - path)), path,
             name == NULL ? "" : ".");
    return file_list_add(list, &note, directory);
}

/*
 * NOTE_OWN_SOURCES has the name of a NOTE_ORIGIN, and the hash of a receiver's token as its inode.
 * It covers the entries after the serial in its `size`, up to that in its `changed_ns`.
 *
 * Opening the directory makes the client of a file server look at it afresh.
 */
static void note_leases_in(const char *directory, struct entry note, int list, char *const *leases,
                           size_t count, struct error *err)
{
    const int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    for (size_t i = 0; i < count && fd >= 0; i++) {
        note.inode = checksum_of_name(basename(leases[i]), 0);
        if (faccessat(fd, leases[i], F_OK, AT_EACCESS) == 0)
            file_list_append(list, &note, err);
    }
    fd_close(fd);
}

/* Consecutive named sources in one directory share a note. */
int list_notes_add_own_sources(int fd, char *const *leases, size_t count, struct error *err)
{
    struct entry entry;
    struct entry note = {.kind = NOTE_OWN_SOURCES};
    char link[PATH_MAX];
    char directory[PATH_MAX] = "";
    FILE *file = file_list_open(fd, err);
    if (file == NULL)
        return -1;
    while (file_list_read(file, &entry, link, err) > 0) {
        note.changed_ns += entry.kind < NOTE_USER;
        if (entry.kind != NOTE_ORIGIN || (entry.name[0] != '\0' && strcmp(link, directory) == 0))
            continue;
        note_leases_in(directory, note, fd, leases, count, err);
        note.size = (uint64_t)note.changed_ns;
        memcpy(note.name, entry.name, strlen(entry.name) + 1);
        memcpy(directory, link, strlen(link) + 1);
    }
    fclose(file);
    note_leases_in(directory, note, fd, leases, count, err);
    return err->kind == ERROR_NONE ? 0 : -1;
}

int list_notes_add_clock(int fd, struct error *err)
{
    const struct entry note = {NOTE_CLOCK, .changed_ns = clock_read_ns(CLOCK_REALTIME)};
    return file_list_append(fd, &note, err);
}

static uint32_t local_id(const struct noted_ids *noted, enum entry_kind kind, uint32_t id)
{
    const struct noted_id *found = find_id(noted, kind, id);
    return found == NULL ? NO_ID : found->local;
}

/* Gives the entry this host's ids, and writes them over those of its record, which is at `at`. */
static int take_ids(int fd, off_t at, const struct noted_ids *noted, struct entry *entry,
                    struct error *err)
{
    const uint32_t ids[] = {local_id(noted, NOTE_USER, entry->uid),
                            local_id(noted, NOTE_GROUP, entry->gid)};
    if (ids[0] == entry->uid && ids[1] == entry->gid)
        return 0;
    entry->uid = ids[0];
    entry->gid = ids[1];
    return file_list_rewrite_ids(fd, at, entry, err);
}

/* A single entry that gets another name is no copy onto itself. */
static int take_own_sources(struct job *job, const struct entry *note, uint64_t entries,
                            struct error *err)
{
    if (!job->policy.is_live || note->inode != checksum_of_name(job->token.name, 0) ||
        (job->new_name[0] != '\0' && strcmp(job->new_name, note->name) != 0))
        return 0;
    bool *is_left_out = xcalloc(entries + 1, sizeof(bool));
    for (uint64_t serial = note->size + 1; serial <= MIN(entries, (uint64_t)note->changed_ns);
         serial++)
        is_left_out[serial] = true;
    job->holds_sources = true;
    job->holds_deletions |= note->name[0] == '\0';
    const int result = file_list_leave_out(job, is_left_out, entries, err);
    free(is_left_out);
    return result;
}

int list_notes_take(struct job *job, int fd, struct error *err)
{
    const int64_t arrived_ns = clock_read_ns(CLOCK_REALTIME);
    struct noted_ids noted = {0};
    struct entry entry;
    char link[PATH_MAX];
    FILE *file = file_list_open(fd, err);
    if (file == NULL)
        return -1;
    ssize_t size = 0;
    uint64_t entries = 0;
    for (off_t at = 0; (size = file_list_read(file, &entry, link, err)) > 0; at += size) {
        const uint32_t id = (uint32_t)entry.size;
        entries += entry.kind < NOTE_USER;
        if (entry.kind == NOTE_USER)
            add_id(&noted, (struct noted_id){NOTE_USER, id, local_user(id, entry.name)});
        else if (entry.kind == NOTE_GROUP)
            add_id(&noted,
                   (struct noted_id){NOTE_GROUP, id, list_notes_local_group(id, entry.name)});
        else if (entry.kind == NOTE_CLOCK)
            job->clock_lead_ns = (int64_t)((uint64_t)arrived_ns - (uint64_t)entry.changed_ns);
        else if ((entry.kind == NOTE_OWN_SOURCES ? take_own_sources(job, &entry, entries, err)
                                                 : take_ids(fd, at, &noted, &entry, err)) != 0)
            break;
        job->holds_deletions |= entry.kind == ENTRY_SYMLINK && (entry.flags & ENTRY_LEFT_OUT) != 0;
        if (entry.kind == NOTE_TOP) {
            job->top = (struct attributes){entry.mode, entry.uid, entry.gid, entry.modified};
            job->has_empty_source = entry.size == 0;
            job->has_shallow_top = (entry.flags & ENTRY_SHALLOW) != 0;
        }
    }
    fclose(file);
    list_notes_close(&noted);
    return size == 0 ? 0 : -1;
}
