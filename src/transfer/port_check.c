#include "src/transfer/port_check.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/signals.h"
#include "src/base/text.h"
#include "src/cluster/tcp.h"

#define CONNECT_NS NS_PER_S
#define BANNER_NS (300 * NS_PER_MS)

/* A ucp_listener never sends first. */
static void read_banner(int fd, char *text, size_t size)
{
    struct pollfd readable = {fd, POLLIN, 0};
    const ssize_t count = signals_poll(&readable, 1, clock_ns() + BANNER_NS, &(struct error){0}) > 0
                              ? read(fd, text, size - 1)
                              : 0;
    text[count > 0 ? count : 0] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    text_clean(text);
}

void port_check_explain(const struct address *numeric, const char *ucx, struct error *err)
{
    const struct error first = *err;
    char place[ADDRESS_TEXT_SIZE];
    char banner[48] = "";
    int problem = 0;
    const int fd = tcp_connect_once(numeric, clock_ns() + CONNECT_NS, &problem);
    if (fd >= 0) {
        read_banner(fd, banner, sizeof(banner));
        close(fd);
    }
    *err = (struct error){0};
    error_set(err, ERROR_PEER, "cannot connect to %s: ", address_format(numeric, place));
    if (problem == ECONNREFUSED && first.cause == CAUSE_UCX)
        error_append(err, "%s, so nothing listens there now (%s)", strerror(problem),
                     first.message);
    else if (fd < 0)
        error_append(err, "%s; check the address, the route and any firewall (%s)",
                     strerror(problem), first.message);
    else if (text_starts(banner, "UCXT"))
        error_append(err,
                     "that is ucxtool's own listener, which is not a ucp_listener; try 'ucxtool "
                     "info %s', or start 'ucxtool cat --listen' there",
                     place);
    else if (banner[0] != '\0')
        error_append(err, "the program there is not a ucp_listener, and says '%s'", banner);
    else
        error_append(err,
                     "the port accepts TCP connections, but %s; the program there may be busy, may "
                     "not use UCX, or may have a release or transports that do not fit this UCX %s",
                     first.message, ucx);
}
