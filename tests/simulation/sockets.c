/*
 * Stream sockets and pipes between tasks. Bytes that are sent during a cut arrive when it ends.
 * Their buffers have no limit, so a send never blocks or fails.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/signals.h"
#include "src/cluster/address.h"
#include "src/cluster/channel.h"
#include "tests/simulation/simulation.h"

/* With _FORTIFY_SOURCE, the program calls these where it knows the size of the buffer. */
ssize_t checked_read(int fd, void *into, size_t length, size_t size) __asm__("__wrap___read_chk");
ssize_t checked_recv(int fd, void *into, size_t length, size_t size,
                     int flags) __asm__("__wrap___recv_chk");

REPLACE(accept4);
REPLACE(close);
REPLACE(local_connect);
REPLACE(local_listen);
REPLACE(read);
REPLACE(recv);
REPLACE(send);
REPLACE(signals_poll);

/* Every wait takes this long, so that a loop which polls does not keep time from passing. */
#define POLL_NS NS_PER_US

enum {
    FIRST_FD = 1 << 24 /* above every real one */
};

/* One with no bytes is the end of the stream. */
struct packet {
    int64_t arrives_at;
    size_t length, taken;
    struct packet *next;
    char bytes[];
};

struct socket {
    int fd;
    struct task *owner;
    struct socket *peer; /* NULL once that end is closed */
    struct packet *first, *last;
    char *path; /* of a socket that listens; its packets are the descriptors to accept */
    struct socket *next_of_owner;
};

static struct socket **sockets;
static size_t socket_count;

static struct socket *find_socket(int fd)
{
    return fd >= FIRST_FD ? sockets[fd - FIRST_FD] : NULL;
}

static struct socket *open_socket(struct task *owner)
{
    struct socket *socket = xcalloc(1, sizeof(*socket));
    socket->fd = FIRST_FD + (int)socket_count;
    socket->owner = owner;
    socket->next_of_owner = owner->sockets;
    sockets = array_grow(sockets, socket_count, sizeof(struct socket *));
    return owner->sockets = sockets[socket_count++] = socket;
}

void socket_pair(struct task *const tasks[static 2], int fds[static 2])
{
    struct socket *first = open_socket(tasks[0]);
    first->peer = open_socket(tasks[1]);
    first->peer->peer = first;
    fds[0] = first->fd;
    fds[1] = first->peer->fd;
}

static int64_t arrival_time(const struct machine *from, const struct machine *to)
{
    const struct site way = {.from = from, .to = to};
    int64_t at = virtual_now;
    if (from == to)
        return at;
    for (const struct rule *cut = scenario_rules(EFFECT_CUT); cut != NULL && at != NEVER;) {
        const bool holds_up = rule_is_in_force(cut, at) && rule_covers(cut, &way);
        at = holds_up ? rule_next_change(cut, at) : at;
        cut = holds_up ? scenario_rules(EFFECT_CUT) : cut->next;
    }
    return at == NEVER ? NEVER : at + network_latency(&way);
}

static void deliver(const struct task *sender, struct socket *to, const void *bytes, size_t length)
{
    struct packet *packet = xmalloc(sizeof(*packet) + length);
    *packet = (struct packet){arrival_time(sender->machine, to->owner->machine), .length = length};
    memcpy(packet->bytes, bytes, length);
    if (to->first == NULL) {
        to->first = packet;
    } else {
        packet->arrives_at = MAX(packet->arrives_at, to->last->arrives_at);
        to->last->next = packet;
    }
    to->last = packet;
    if (to->owner->is_polling)
        task_wake(to->owner, packet->arrives_at);
}

static void drop_first(struct socket *socket)
{
    struct packet *packet = socket->first;
    socket->first = packet->next;
    free(packet);
}

static void close_socket(struct socket *socket)
{
    struct socket **link = &socket->owner->sockets;
    while (*link != socket)
        link = &(*link)->next_of_owner;
    *link = socket->next_of_owner;
    if (socket->peer != NULL) {
        deliver(socket->owner, socket->peer, "", 0);
        socket->peer->peer = NULL;
    }
    while (socket->first != NULL)
        drop_first(socket);
    sockets[socket->fd - FIRST_FD] = NULL;
    free(socket->path);
    free(socket);
}

void sockets_close_all(struct task *task)
{
    for (struct socket *socket = task->sockets, *next = NULL; socket != NULL; socket = next) {
        next = socket->next_of_owner;
        close_socket(socket);
    }
}

int simulated_close(int fd)
{
    if (fd < FIRST_FD)
        return real_close(fd);
    if (find_socket(fd) == NULL || find_socket(fd)->owner != current)
        simulation_fail("a descriptor that is not open was closed");
    close_socket(find_socket(fd));
    return 0;
}

ssize_t simulated_send(int fd, const void *bytes, size_t length, int flags)
{
    (void)flags;
    const struct socket *socket = find_socket(fd);
    if (length > CHANNEL_HEADER_SIZE &&
        scenario_see_frame((const char *)bytes + CHANNEL_HEADER_SIZE, length - CHANNEL_HEADER_SIZE))
        network_reconsider();
    if (socket->peer != NULL && length > 0)
        deliver(current, socket->peer, bytes, length);
    return (ssize_t)length;
}

ssize_t simulated_read(int fd, void *into, size_t length)
{
    struct socket *socket = find_socket(fd);
    if (socket == NULL)
        return real_read(fd, into, length);
    struct packet *packet = socket->first;
    if (packet == NULL || packet->arrives_at > virtual_now) {
        errno = EAGAIN;
        return -1;
    }
    const size_t count = MIN(length, packet->length - packet->taken);
    memcpy(into, packet->bytes + packet->taken, count);
    packet->taken += count;
    if (count > 0 && packet->taken == packet->length)
        drop_first(socket);
    return (ssize_t)count;
}

ssize_t simulated_recv(int fd, void *into, size_t length, int flags)
{
    return fd < FIRST_FD ? real_recv(fd, into, length, flags) : simulated_read(fd, into, length);
}

ssize_t checked_read(int fd, void *into, size_t length, size_t size)
{
    return simulated_read(fd, into, MIN(length, size));
}

ssize_t checked_recv(int fd, void *into, size_t length, size_t size, int flags)
{
    return simulated_recv(fd, into, MIN(length, size), flags);
}

static ssize_t write_stream(void *socket, const char *bytes, size_t length)
{
    return simulated_send(((const struct socket *)socket)->fd, bytes, length, 0);
}

FILE *socket_stream(int fd)
{
    FILE *stream =
        fopencookie(find_socket(fd), "w", (cookie_io_functions_t){.write = write_stream});
    setbuf(stream, NULL);
    return stream;
}

int simulated_local_listen(const char *path)
{
    struct socket *socket = open_socket(current);
    socket->path = xstrdup(path);
    return socket->fd;
}

/* Only the first task listens. */
int simulated_local_connect(const char *path)
{
    struct task *first = task_with_pid(FIRST_PID);
    for (struct socket *socket = first->sockets; socket != NULL; socket = socket->next_of_owner) {
        int fds[2];
        if (socket->path == NULL || strcmp(socket->path, path) != 0)
            continue;
        socket_pair((struct task *[]){current, first}, fds);
        deliver(current, socket, &fds[1], sizeof(fds[1]));
        return fds[0];
    }
    return -1;
}

int simulated_accept4(int fd, __SOCKADDR_ARG address, socklen_t *restrict length, int flags)
{
    (void)address, (void)length, (void)flags;
    int accepted = -1;
    return simulated_read(fd, &accepted, sizeof(accepted)) > 0 ? accepted : -1;
}

/* Returns how many are ready, and lowers `*next` to the next arrival at one that is not. */
static int scan(struct pollfd *fds, size_t count, int64_t *next)
{
    int ready = 0;
    for (struct pollfd *each = fds; each < fds + count; each++) {
        const struct socket *socket = find_socket(each->fd);
        const struct packet *packet = socket == NULL ? NULL : socket->first;
        if (socket == NULL && each->fd >= 0)
            simulation_fail("a real descriptor cannot be waited for");
        each->revents = 0;
        if (packet != NULL && packet->arrives_at <= virtual_now)
            each->revents = packet->length == 0 ? POLLHUP : POLLIN;
        else if (packet != NULL)
            *next = MIN(*next, packet->arrives_at);
        ready += each->revents != 0;
    }
    return ready;
}

int simulated_signals_poll(struct pollfd *fds, size_t count, int64_t deadline, struct error *err)
{
    const int64_t slack =
        (int64_t)scenario_value(EFFECT_SLACK, &(struct site){.from = current->machine}, 1);
    const int64_t due = deadline - current->machine->clock_offset;
    const int64_t end = deadline == NEVER   ? NEVER
                        : due > virtual_now ? roundup(due, slack)
                                            : virtual_now + POLL_NS;
    for (;;) {
        int64_t next = end;
        const int ready = scan(fds, count, &next);
        if (signals_check(err) != 0)
            return -1;
        if (ready > 0 || virtual_now >= end)
            return ready;
        current->is_polling = true;
        task_wait(next);
        current->is_polling = false;
    }
}
