/* The roles that need nothing but descriptors. */
#include <sys/socket.h>
#include <unistd.h>

#include "src/base/units.h"
#include "src/transfer/inlet.h"
#include "src/transfer/outlet.h"
#include "src/transfer/roles.h"

static int send_all(struct lane *lane, int fd, const char *label, struct error *err)
{
    struct inlet inlet;
    const struct source source = inlet_source(&inlet);
    return inlet_open(&inlet, fd, label, err) != 0 ? -1 : pump_run(&lane->pump, &source, NULL, err);
}

int role_send_scratch(struct lane *lane, int fd, struct error *err)
{
    lseek(fd, 0, SEEK_SET);
    return send_all(lane, fd, "a scratch file", err);
}

struct scratch {
    int fd;
    uint64_t size, limit;
    const char *label;
};

static ssize_t take_scratch(void *self, struct pump *pump, const uint8_t *data, size_t length,
                            struct error *err)
{
    (void)pump;
    struct scratch *scratch = self;
    if (length > scratch->limit - scratch->size)
        return fail(err, ERROR_REFUSED, "%s is over the limit of %s", scratch->label,
                    units_size(scratch->limit).text);
    if (outlet_write_at(scratch->fd, data, length, scratch->size, NULL) != 0)
        return fail(err, ERROR_SYSTEM, "cannot keep %s: %m", scratch->label);
    scratch->size += length;
    return (ssize_t)length;
}

static int reach_scratch(void *self, struct pump *pump, enum boundary boundary, struct error *err)
{
    (void)self, (void)pump, (void)boundary, (void)err;
    return 1;
}

int role_receive_scratch(struct lane *lane, int fd, uint64_t limit, const char *label,
                         struct error *err)
{
    struct scratch scratch = {.fd = fd, .limit = limit, .label = label};
    const struct sink sink = {take_scratch, reach_scratch, &scratch};
    return pump_run(&lane->pump, NULL, &sink, err);
}

static int move_read(struct lane *lane, struct error *err)
{
    return send_all(lane, lane->job->fd[JOB_INPUT], lane->job->input_label, err);
}

static int move_write(struct lane *lane, struct error *err)
{
    const struct job *job = lane->job;
    struct outlet outlet;
    const struct sink sink = outlet_sink(&outlet);
    if (outlet_open(&outlet, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) != 0)
        return -1;
    return pump_run(&lane->pump, NULL, &sink, err);
}

struct duplex {
    struct inlet inlet;
    struct outlet outlet;
    bool from_terminal, to_terminal;
};

/*
 * Someone who only receives, at a terminal, should not have to type Ctrl-D. Someone who has typed,
 * or may yet to a peer that only listens, is left to finish.
 */
static bool is_only_receiving(const struct duplex *duplex, const struct pump *pump)
{
    return duplex->from_terminal && pump->received.ended && pump->sent.bytes == 0 &&
           (pump->received.bytes > 0 || !duplex->to_terminal);
}

static int fill(void *self, struct pump *pump, struct load *load, struct error *err)
{
    struct duplex *duplex = self;
    const struct source source = inlet_source(&duplex->inlet);
    if (source.fill(source.self, pump, load, err) != 0)
        return -1;
    if (load->length == 0 && is_only_receiving(duplex, pump))
        load->boundary = BOUNDARY_END;
    return 0;
}

/* The half-close: the reader sees the end now, while the other way may go on. */
static int reach_and_close(void *self, struct pump *pump, enum boundary boundary, struct error *err)
{
    struct outlet *outlet = self;
    struct stat input;
    struct stat output;
    const int result = outlet_sink(outlet).reach(outlet, pump, boundary, err);
    if (result <= 0 || boundary != BOUNDARY_END)
        return result;
    if (outlet->kind == OUTLET_SOCKET && fstat(STDIN_FILENO, &input) == 0 &&
        fstat(outlet->fd, &output) == 0 && input.st_ino == output.st_ino)
        shutdown(outlet->fd, SHUT_WR);
    return close(outlet->fd) == 0 ? 1 : fail(err, ERROR_SYSTEM, "cannot write stdout: %m");
}

static int move_stream(struct lane *lane, struct error *err)
{
    const struct job *job = lane->job;
    struct duplex duplex = {.from_terminal = isatty(job->fd[JOB_INPUT]),
                            .to_terminal = isatty(job->fd[JOB_OUTPUT])};
    const struct source source = {fill, &duplex};
    struct sink sink = outlet_sink(&duplex.outlet);
    sink.reach = reach_and_close;
    if (inlet_open(&duplex.inlet, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        outlet_open(&duplex.outlet, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) != 0)
        return -1;
    /* A background job that read its terminal would be stopped. */
    const pid_t foreground = tcgetpgrp(job->fd[JOB_INPUT]);
    duplex.inlet.ended = foreground > 0 && foreground != getpgrp();
    return pump_run(&lane->pump, &source, &sink, err);
}

const struct role_steps role_read = {.sends = true, .move = move_read};
const struct role_steps role_write = {.receives = true, .move = move_write};
const struct role_steps role_stream = {.sends = true, .receives = true, .move = move_stream};
