#include "src/transfer/scratch.h"

#include <sys/mman.h>
#include <unistd.h>

#include "src/base/fd.h"
#include "src/base/units.h"
#include "src/transfer/reader.h"
#include "src/transfer/writer.h"

FILE *scratch_open(struct error *err)
{
    FILE *file = fd_stream(memfd_create("ucxtool-scratch", MFD_CLOEXEC), "w+");
    if (file == NULL)
        error_set(err, ERROR_SYSTEM, "cannot open a scratch file: %m");
    return file;
}

int scratch_rewind(FILE *file, struct error *err)
{
    if (fflush(file) != 0 || ferror(file) || fseek(file, 0, SEEK_SET) != 0)
        return fail(err, ERROR_SYSTEM, "cannot write a scratch file: %m");
    return 0;
}

int scratch_send(struct copy_loop *loop, int fd, struct error *err)
{
    struct reader reader = {fd, "a scratch file", .is_file = true};
    const struct source source = reader_source(&reader);
    lseek(fd, 0, SEEK_SET);
    return copy_loop_run(loop, &source, NULL, err);
}

struct scratch {
    int fd;
    uint64_t size, limit;
    const char *label;
};

static ssize_t take_scratch(void *self, struct copy_loop *loop, const uint8_t *data, size_t length,
                            struct error *err)
{
    (void)loop;
    struct scratch *scratch = self;
    if (length > scratch->limit - scratch->size)
        return fail(err, ERROR_REFUSED, "%s is over the limit of %s", scratch->label,
                    units_size(scratch->limit).text);
    if (writer_write_at(scratch->fd, data, length, scratch->size, NULL) != 0)
        return fail(err, ERROR_SYSTEM, "cannot store %s: %m", scratch->label);
    scratch->size += length;
    return (ssize_t)length;
}

static int on_scratch_boundary(void *self, struct copy_loop *loop, enum boundary boundary,
                               struct error *err)
{
    (void)self, (void)loop, (void)boundary, (void)err;
    return 1;
}

int scratch_receive(struct copy_loop *loop, int fd, uint64_t limit, const char *label,
                    struct error *err)
{
    const uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
    struct scratch scratch = {fd, size, size + limit, label};
    const struct sink sink = {take_scratch, on_scratch_boundary, &scratch};
    const int result = copy_loop_run(loop, NULL, &sink, err);
    lseek(fd, 0, SEEK_SET);
    return result;
}

int scratch_send_array(struct copy_loop *loop, const void *array, size_t size, struct error *err)
{
    FILE *file = scratch_open(err);
    if (file == NULL)
        return -1;
    fwrite(array, 1, size, file);
    const int result = scratch_rewind(file, err) != 0 ? -1 : scratch_send(loop, fileno(file), err);
    fclose(file);
    return result;
}

int scratch_receive_array(struct copy_loop *loop, void *array, size_t size, const char *label,
                          struct error *err)
{
    FILE *file = scratch_open(err);
    if (file == NULL)
        return -1;
    if (scratch_receive(loop, fileno(file), size, label, err) == 0 &&
        fread(array, 1, size, file) != size)
        error_set(err, ERROR_REFUSED, "%s is too short", label);
    fclose(file);
    return err->kind == ERROR_NONE ? 0 : -1;
}
