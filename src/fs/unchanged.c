#include "src/fs/unchanged.h"

#include <pthread.h>
#include <sched.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "src/fs/parent_dirs.h"

enum {
    MAX_THREADS = 16,
    BATCH_ENTRIES = 1024, /* one thread takes this many consecutive entries */
};

struct share {
    const struct job *job;
    uint8_t *marks;
    uint8_t mark;
    uint64_t index, count;
    pthread_t thread;
};

bool unchanged_has_time(const struct stat *status, struct timespec wanted)
{
    for (long unit = 1; unit <= NS_PER_S && status->st_mtim.tv_sec == wanted.tv_sec; unit *= 10)
        if (status->st_mtim.tv_nsec == wanted.tv_nsec / unit * unit)
            return true;
    return false;
}

static bool is_unchanged(int parent, const struct entry *entry)
{
    struct stat status;
    return fstatat(parent, entry->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && (uint64_t)status.st_size == entry->size &&
           (status.st_mode & 0777) == entry->mode && unchanged_has_time(&status, entry->modified);
}

static void *mark_share(void *context)
{
    const struct share *share = context;
    struct error ignored = {0};
    struct parent_dirs target = {.root = share->job->fd[JOB_TARGET]};
    struct cursor *cursor = cursor_open_full(share->job, &ignored);
    uint64_t missing = 0; /* the serial of a directory that the target lacks */
    while (cursor != NULL && cursor_next(cursor, &ignored) > 0 &&
           cursor->serial <= share->job->entries) {
        const struct entry *entry = &cursor->entry;
        const uint64_t holder =
            entry->depth == 0 ? UINT64_MAX : cursor->level[entry->depth - 1].serial;
        if (entry->kind != ENTRY_FILE || (entry->flags & ENTRY_LINKED) != 0 || holder == missing ||
            cursor->serial / BATCH_ENTRIES % share->count != share->index)
            continue;
        const int parent = parent_dirs_parent(&target, cursor);
        if (parent < 0)
            missing = holder;
        else if (is_unchanged(parent, entry))
            share->marks[cursor->serial] = share->mark;
    }
    parent_dirs_close(&target);
    cursor_close(cursor);
    return NULL;
}

void unchanged_mark(const struct job *job, uint8_t *marks, uint8_t mark)
{
    struct share shares[MAX_THREADS];
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0)
        return;
    const uint64_t count =
        MIN((uint64_t)MIN(CPU_COUNT(&cpus), MAX_THREADS), job->entries / BATCH_ENTRIES);
    uint64_t started = 0;
    for (; count > 1 && started < count; started++) {
        shares[started] = (struct share){job, marks, mark, started, .count = count};
        if (pthread_create(&shares[started].thread, NULL, mark_share, &shares[started]) != 0)
            break;
    }
    while (started > 0)
        pthread_join(shares[--started].thread, NULL);
}
