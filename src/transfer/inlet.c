#include "src/transfer/inlet.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "src/base/fd.h"

int inlet_open(struct inlet *inlet, int fd, const char *label, struct error *err)
{
    *inlet = (struct inlet){.fd = fd, .label = label};
    if (fd_finish_opening(fd, O_RDONLY) != 0 || fstat(fd, &inlet->opened) != 0)
        return fail(err, ERROR_SYSTEM, "cannot read %s: %m", label);
    inlet->is_file = fd_has_true_size(fd, &inlet->opened);
    if (S_ISFIFO(inlet->opened.st_mode))
        fd_widen_pipe(fd);
    return 0;
}

bool inlet_is_unchanged(int fd, uint64_t size, struct timespec modified)
{
    struct stat now;
    return fstat(fd, &now) == 0 && (uint64_t)now.st_size == size &&
           now.st_mtim.tv_sec == modified.tv_sec && now.st_mtim.tv_nsec == modified.tv_nsec;
}

int inlet_fail_changed(const char *label, struct error *err)
{
    return fail(err, ERROR_SYSTEM,
                "%s changed while it was being read; send it again once it is at rest", label);
}

/* The descriptor may be shared with other processes, so it cannot be made non-blocking. */
static bool has_news(const struct inlet *inlet)
{
    struct pollfd readable = {.fd = inlet->fd, .events = POLLIN};
    return inlet->is_file || poll(&readable, 1, 0) > 0;
}

ssize_t inlet_read(struct inlet *inlet, struct pump *pump, uint8_t *data, size_t room,
                   struct error *err)
{
    size_t length = 0;
    while (length < room && !inlet->ended && has_news(inlet)) {
        const ssize_t count = read(inlet->fd, data + length, room - length);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            break;
        if (count < 0)
            return fail(err, ERROR_SYSTEM, "cannot read %s: %m", inlet->label);
        length += (size_t)count;
        inlet->ended = count == 0;
    }
    if (inlet->ended && inlet->is_file &&
        !inlet_is_unchanged(inlet->fd, (uint64_t)inlet->opened.st_size, inlet->opened.st_mtim))
        return inlet_fail_changed(inlet->label, err);
    if (length < room && !inlet->ended)
        pump_wait_for(pump, inlet->fd, POLLIN);
    return (ssize_t)length;
}

static int fill(void *self, struct pump *pump, struct load *load, struct error *err)
{
    struct inlet *inlet = self;
    const ssize_t count = inlet_read(inlet, pump, load->data, load->room, err);
    if (count < 0)
        return -1;
    load->length = (size_t)count;
    load->boundary = inlet->ended ? BOUNDARY_END : BOUNDARY_NONE;
    return 0;
}

struct source inlet_source(struct inlet *inlet)
{
    return (struct source){fill, inlet};
}
