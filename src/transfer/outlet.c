#include "src/transfer/outlet.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/base/fd.h"

#define WRITE_BEHIND (UINT64_C(16) << 20)

int outlet_open(struct outlet *outlet, int fd, const char *label, bool syncs, struct error *err)
{
    struct stat status;
    *outlet = (struct outlet){.fd = fd, .label = label, .syncs = syncs};
    if (fd_finish_opening(fd, O_WRONLY) != 0 || fstat(fd, &status) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m", label);
    if (S_ISSOCK(status.st_mode))
        outlet->kind = OUTLET_SOCKET;
    if (!S_ISFIFO(status.st_mode))
        return 0;
    fd_widen_pipe(fd);
    const int own = fd_reopen(fd, O_WRONLY | O_NONBLOCK);
    outlet->kind = own >= 0 && dup2(own, fd) >= 0 ? OUTLET_PIPE : OUTLET_SHARED_PIPE;
    if (own >= 0)
        close(own);
    return 0;
}

static void write_behind(int fd, size_t length, uint64_t *unsynced)
{
    if (unsynced == NULL || (*unsynced += length) < WRITE_BEHIND)
        return;
    *unsynced = 0;
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
}

int outlet_write_at(int fd, const uint8_t *data, size_t length, uint64_t offset, uint64_t *unsynced)
{
    for (size_t done = 0; done < length;) {
        const ssize_t count = pwrite(fd, data + done, length - done, (off_t)(offset + done));
        if (count == 0)
            errno = ENOSPC;
        if (count <= 0 && errno != EINTR)
            return -1;
        done += (size_t)MAX(count, 0);
    }
    write_behind(fd, length, unsynced);
    return 0;
}

int outlet_sync(int fd)
{
    return fsync(fd) == 0 || errno == EINVAL ? 0 : -1;
}

static ssize_t write_some(const struct outlet *outlet, const uint8_t *data, size_t length)
{
    struct pollfd writable = {.fd = outlet->fd, .events = POLLOUT};
    if (outlet->kind == OUTLET_SOCKET)
        return send(outlet->fd, data, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (outlet->kind != OUTLET_SHARED_PIPE)
        return write(outlet->fd, data, length);
    /* A pipe that is writable has room for this much. */
    if (poll(&writable, 1, 0) > 0)
        return write(outlet->fd, data, MIN(length, PIPE_BUF));
    errno = EAGAIN;
    return -1;
}

static ssize_t take(void *self, struct pump *pump, const uint8_t *data, size_t length,
                    struct error *err)
{
    struct outlet *outlet = self;
    const ssize_t count = write_some(outlet, data, length);
    if (count == 0)
        errno = ENOSPC;
    if (count <= 0 && errno != EAGAIN && errno != EINTR)
        return fail(err, ERROR_SYSTEM, "cannot write %s: %m%s", outlet->label,
                    errno == EPIPE ? " (its reader has closed it)" : "");
    if (count <= 0) {
        pump_wait_for(pump, outlet->fd, POLLOUT);
        return 0;
    }
    if (outlet->kind == OUTLET_FILE && outlet->syncs)
        write_behind(outlet->fd, (size_t)count, &outlet->unsynced);
    return count;
}

static int reach(void *self, struct pump *pump, enum boundary boundary, struct error *err)
{
    (void)pump;
    const struct outlet *outlet = self;
    if (boundary == BOUNDARY_END && outlet->syncs && outlet_sync(outlet->fd) != 0)
        return fail(err, ERROR_SYSTEM, "cannot sync %s: %m", outlet->label);
    return 1;
}

struct sink outlet_sink(struct outlet *outlet)
{
    return (struct sink){take, reach, outlet};
}
