#include "src/fs/list_notes.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>

#include "src/base/fd.h"
#include "src/base/json.h"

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
    entry->uid = job->keeping.owner ? status->st_uid : NO_ID;
    entry->gid =
        job->keeping.group || list_notes_group_matters(entry->mode) ? status->st_gid : NO_ID;
    const size_t size = note_id(list, noted, NOTE_USER, entry->uid);
    return size + note_id(list, noted, NOTE_GROUP, entry->gid);
}

int list_notes_add_clock(int fd, struct error *err)
{
    const struct entry note = {NOTE_CLOCK, .changed_ns = clock_read_ns(CLOCK_REALTIME)};
    FILE *list = fd_stream(fd_reopen(fd, O_WRONLY | O_APPEND), "a");
    if (list != NULL)
        file_list_add(list, &note, "");
    if (list == NULL || fclose(list) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write the list of files: %m");
    return 0;
}

struct reading {
    struct job *job;
    struct noted_ids noted;
    int64_t arrived_ns;
};

static uint32_t local_id(const struct reading *reading, enum entry_kind kind, uint32_t id)
{
    const struct noted_id *found = find_id(&reading->noted, kind, id);
    return found == NULL ? NO_ID : found->local;
}

static void take_entry(struct entry *entry, void *context)
{
    struct reading *reading = context;
    struct job *job = reading->job;
    const uint32_t id = (uint32_t)entry->size;
    if (entry->kind == NOTE_USER) {
        add_id(&reading->noted, (struct noted_id){NOTE_USER, id, local_user(id, entry->name)});
    } else if (entry->kind == NOTE_GROUP) {
        add_id(&reading->noted,
               (struct noted_id){NOTE_GROUP, id, list_notes_local_group(id, entry->name)});
    } else if (entry->kind == NOTE_CLOCK) {
        job->clock_lead_ns = (int64_t)((uint64_t)reading->arrived_ns - (uint64_t)entry->changed_ns);
    } else {
        entry->uid = local_id(reading, NOTE_USER, entry->uid);
        entry->gid = local_id(reading, NOTE_GROUP, entry->gid);
    }
    if (entry->kind == NOTE_TOP) {
        job->top = (struct attributes){entry->mode, entry->uid, entry->gid, entry->modified};
        job->has_empty_source = entry->size == 0;
    }
}

int list_notes_take(struct job *job, int fd, struct error *err)
{
    struct reading reading = {job, .arrived_ns = clock_read_ns(CLOCK_REALTIME)};
    const int result = file_list_edit(fd, take_entry, &reading, err);
    list_notes_close(&reading.noted);
    return result;
}
