#include "src/transfer/unfinished_puts.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/fs/checksum.h"

#define ATTRIBUTE "user.ucxtool.unfinished"

enum {
    MAX_RANGES = XATTR_SIZE_MAX / sizeof(struct extent) - 1
};

/* They do not touch each other. In a region or a hidden file, an empty range ends the list. */
struct ranges {
    struct extent each[MAX_RANGES + 2];
    size_t count;
    char file_name[NAME_MAX + 1]; /* of the hidden file, if the record is in one */
};

/* A later file may get the same inode number, but not the same time of birth. */
static int name_hidden_file(const struct put_record *record, struct ranges *ranges)
{
    struct statx status = {0};
    if (statx(record->fd, "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0)
        return -1;
    const uint64_t facts[] = {status.stx_ino, (uint64_t)status.stx_btime.tv_sec,
                              status.stx_btime.tv_nsec};
    snprintf(ranges->file_name, sizeof(ranges->file_name), PARTIAL_PREFIX "put-%016" PRIx64,
             checksum_of_bytes(facts, sizeof(facts), 0));
    return 0;
}

/* This and the next return the size of the record, or -1 with errno. */
static ssize_t read_hidden_file(const struct put_record *record, struct ranges *ranges, size_t room)
{
    if (name_hidden_file(record, ranges) != 0)
        return -1;
    const int fd = openat(record->directory, ranges->file_name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -1;
    const ssize_t size = read(fd, ranges->each, room);
    close(fd);
    return size;
}

static ssize_t read_record(const struct put_record *record, struct ranges *ranges)
{
    const size_t room = MAX_RANGES * sizeof(struct extent);
    if (record->job->in_region)
        return pread(record->fd, ranges->each, room, (off_t)record->job->region_size);
    const ssize_t size = fgetxattr(record->fd, ATTRIBUTE, NULL, 0);
    if (size >= 0)
        return fgetxattr(record->fd, ATTRIBUTE, ranges->each, room);
    if (errno == ENODATA)
        return 0;
    return errno == EOPNOTSUPP ? read_hidden_file(record, ranges, room) : -1;
}

static int load(const struct put_record *record, struct ranges *ranges, struct error *err)
{
    ranges->file_name[0] = '\0';
    ranges->count = 0;
    const ssize_t size = read_record(record, ranges);
    if (size < 0)
        return fail(err, ERROR_SYSTEM, "cannot tell whether %s has an unfinished put: %m",
                    record->label);
    while (ranges->count < (size_t)size / sizeof(struct extent) &&
           ranges->each[ranges->count].begin < ranges->each[ranges->count].end)
        ranges->count++;
    return 0;
}

static int write_list(int fd, struct ranges *ranges, uint64_t offset)
{
    const size_t size = (ranges->count + 1) * sizeof(struct extent);
    ranges->each[ranges->count] = (struct extent){0};
    errno = ENOSPC;
    return pwrite(fd, ranges->each, size, (off_t)offset) == (ssize_t)size ? 0 : -1;
}

static int write_hidden_file(const struct put_record *record, struct ranges *ranges)
{
    if (ranges->count == 0)
        return unlinkat(record->directory, ranges->file_name, 0) == 0 || errno == ENOENT ? 0 : -1;
    const int fd = openat(record->directory, ranges->file_name,
                          O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return -1;
    const int result = write_list(fd, ranges, 0);
    return close(fd) == 0 ? result : -1;
}

static int write_record(const struct put_record *record, struct ranges *ranges)
{
    errno = E2BIG;
    if (ranges->count > MAX_RANGES)
        return -1;
    if (record->job->in_region)
        return write_list(record->fd, ranges, record->job->region_size);
    if (ranges->file_name[0] != '\0')
        return write_hidden_file(record, ranges);
    if (ranges->count > 0)
        return fsetxattr(record->fd, ATTRIBUTE, ranges->each, ranges->count * sizeof(struct extent),
                         0);
    return fremovexattr(record->fd, ATTRIBUTE) == 0 || errno == ENODATA ? 0 : -1;
}

/* What touches the range is taken out, and comes back as one with it, or as what sticks out. */
static int update(const struct put_record *record, struct extent range, bool adds,
                  struct error *err)
{
    struct ranges ranges;
    struct extent whole = range;
    size_t kept = 0;
    if (load(record, &ranges, err) != 0)
        return -1;
    for (const struct extent *each = ranges.each; each < ranges.each + ranges.count; each++)
        if (each->end < range.begin || each->begin > range.end)
            ranges.each[kept++] = *each;
        else
            whole = (struct extent){MIN(whole.begin, each->begin), MAX(whole.end, each->end)};
    ranges.count = kept;
    if (adds)
        ranges.each[ranges.count++] = whole;
    if (!adds && whole.begin < range.begin)
        ranges.each[ranges.count++] = (struct extent){whole.begin, range.begin};
    if (!adds && range.end < whole.end)
        ranges.each[ranges.count++] = (struct extent){range.end, whole.end};
    if (write_record(record, &ranges) != 0)
        return fail(err, ERROR_SYSTEM, "cannot record which range of %s is being written: %m",
                    record->label);
    return 0;
}

int unfinished_puts_add(const struct put_record *record, struct extent range, struct error *err)
{
    return update(record, range, true, err);
}

int unfinished_puts_remove(const struct put_record *record, struct extent range, struct error *err)
{
    return update(record, range, false, err);
}

bool unfinished_puts_are_noted_on(int fd)
{
    return fgetxattr(fd, ATTRIBUTE, NULL, 0) >= 0;
}

int unfinished_puts_check(const struct put_record *record, struct extent range, struct error *err)
{
    struct ranges ranges;
    if (load(record, &ranges, err) != 0)
        return -1;
    for (const struct extent *each = ranges.each; each < ranges.each + ranges.count; each++)
        if (MAX(each->begin, range.begin) < MIN(each->end, range.end))
            return fail(err, ERROR_REFUSED,
                        "a put into %s did not finish, so its %" PRIu64
                        " bytes from the offset %" PRIu64 " may be part old and part new; put them "
                        "again, or replace all of it",
                        record->label, each->end - each->begin, each->begin);
    return 0;
}
