/* The roles that need nothing but descriptors. */
#include <sys/socket.h>
#include <unistd.h>

#include "src/transfer/reader.h"
#include "src/transfer/roles.h"
#include "src/transfer/writer.h"

static int move_read(struct stripe *stripe, struct error *err)
{
    struct reader reader;
    const struct source source = reader_source(&reader);
    if (reader_open(&reader, stripe->job->fd[JOB_INPUT], stripe->job->input_label, err) != 0)
        return -1;
    return copy_loop_run(&stripe->loop, &source, NULL, err);
}

static int move_write(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct writer writer;
    const struct sink sink = writer_sink(&writer);
    if (writer_open(&writer, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) != 0)
        return -1;
    return copy_loop_run(&stripe->loop, NULL, &sink, err);
}

struct duplex {
    struct reader reader;
    struct writer writer;
    bool from_terminal, to_terminal;
};

/*
 * A user at a terminal who only receives should not have to type Ctrl-D. Input stays open if the
 * user has typed something, or may still type to a peer that only listens.
 */
static bool is_only_receiving(const struct duplex *duplex, const struct copy_loop *loop)
{
    return duplex->from_terminal && loop->received.ended && loop->sent.bytes == 0 &&
           (loop->received.bytes > 0 || !duplex->to_terminal);
}

static int fill(void *self, struct copy_loop *loop, struct fill_buffer *buffer, struct error *err)
{
    struct duplex *duplex = self;
    const struct source source = reader_source(&duplex->reader);
    if (source.fill(source.self, loop, buffer, err) != 0)
        return -1;
    if (buffer->length == 0 && is_only_receiving(duplex, loop))
        buffer->boundary = BOUNDARY_END;
    return 0;
}

/* Half-closes the stream: the reader sees end of file now, and the other direction continues. */
static int close_at_end(void *self, struct copy_loop *loop, enum boundary boundary,
                        struct error *err)
{
    struct writer *writer = self;
    struct stat input;
    struct stat output;
    const int result = writer_sink(writer).on_boundary(writer, loop, boundary, err);
    if (result <= 0 || boundary != BOUNDARY_END)
        return result;
    if (writer->kind == WRITER_SOCKET && fstat(STDIN_FILENO, &input) == 0 &&
        fstat(writer->fd, &output) == 0 && input.st_ino == output.st_ino)
        shutdown(writer->fd, SHUT_WR);
    return close(writer->fd) == 0 ? 1 : fail(err, ERROR_SYSTEM, "cannot write stdout: %m");
}

static int move_stream(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    struct duplex duplex = {.from_terminal = isatty(job->fd[JOB_INPUT]),
                            .to_terminal = isatty(job->fd[JOB_OUTPUT])};
    const struct source source = {fill, &duplex};
    struct sink sink = writer_sink(&duplex.writer);
    sink.on_boundary = close_at_end;
    if (reader_open(&duplex.reader, job->fd[JOB_INPUT], job->input_label, err) != 0 ||
        writer_open(&duplex.writer, job->fd[JOB_OUTPUT], job->output_label, job->syncs, err) != 0)
        return -1;
    /* A background job that read its terminal would be stopped. */
    const pid_t foreground = tcgetpgrp(job->fd[JOB_INPUT]);
    duplex.reader.ended = foreground > 0 && foreground != getpgrp();
    return copy_loop_run(&stripe->loop, &source, &sink, err);
}

const struct role_steps role_read = {.sends = true, .move = move_read};
const struct role_steps role_write = {.receives = true, .move = move_write};
const struct role_steps role_stream = {.sends = true, .receives = true, .move = move_stream};
