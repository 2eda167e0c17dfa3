/*
 * usage: delay-link MILLISECONDS DEVICE DEVICE
 *
 * Makes two tun devices, and passes each one's packets to the other after that time. It stands in
 * for netem, which not every kernel has. With a large MTU it carries a gigabyte a second.
 */
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

enum {
    PACKET_SIZE = 64 << 10,
    QUEUE_LENGTH = 4096,
};

static struct queue {
    size_t first, end;
    struct packet {
        int64_t due_ns;
        size_t length;
        uint8_t bytes[PACKET_SIZE];
    } packets[QUEUE_LENGTH];
} queues[2];

static int64_t now_ns(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

static int open_device(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI};
    const int fd = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
    if (fd < 0 || ioctl(fd, TUNSETIFF, &request) != 0) {
        perror(name);
        exit(EXIT_FAILURE);
    }
    return fd;
}

static void pass_on(struct queue *queue, int from, int to, int64_t delay_ns)
{
    while (queue->end - queue->first < QUEUE_LENGTH) {
        struct packet *packet = &queue->packets[queue->end % QUEUE_LENGTH];
        const ssize_t length = read(from, packet->bytes, sizeof(packet->bytes));
        if (length <= 0)
            break;
        packet->length = (size_t)length;
        packet->due_ns = now_ns() + delay_ns;
        queue->end++;
    }
    for (; queue->first < queue->end; queue->first++) {
        const struct packet *packet = &queue->packets[queue->first % QUEUE_LENGTH];
        if (packet->due_ns > now_ns())
            break;
        if (write(to, packet->bytes, packet->length) < 0)
            perror("a packet was lost");
    }
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return EXIT_FAILURE;
    const int64_t delay_ns = strtol(argv[1], NULL, 10) * 1000000;
    struct pollfd ends[] = {{open_device(argv[2]), POLLIN, 0}, {open_device(argv[3]), POLLIN, 0}};
    while (poll(ends, 2, 1) >= 0 && ((ends[0].revents | ends[1].revents) & POLLERR) == 0)
        for (size_t way = 0; way < 2; way++)
            pass_on(&queues[way], ends[way].fd, ends[1 - way].fd, delay_ns);
    return EXIT_SUCCESS;
}
