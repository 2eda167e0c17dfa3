/* The debug logs of NCCL, as `coll --from` reads them. */
#include <unistd.h>

#include "src/measure/mix.h"
#include "tests/fuzz/fuzz.h"

static void check_row(const struct row *row, uint64_t ranks)
{
    REQUIRE(row->op < COLL_OPS && row->type < COLL_TYPES && row->reduce < COLL_REDUCES);
    REQUIRE(row->calls > 0 && row->size <= MAX_MESSAGE_SIZE);
    REQUIRE(row->split.stride > 0 && (uint64_t)row->split.size * row->split.stride <= ranks);
    REQUIRE(row->size == coll_fit_size(row->op, row->type, row->split.size, false, row->size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const int fd = fuzz_file(data, size);
    char *paths[] = {xasprintf("/proc/self/fd/%d", fd), NULL};
    struct report report = {0};
    struct rows rows = {0};
    struct error err = {0};
    const int result = mix_read(paths, NULL, &report, &rows, &err);
    REQUIRE(result == 0 ? rows.count + report.data.mix.unknown.count > 0 : err.kind == ERROR_USAGE);
    FOR_EACH (row, &rows)
        check_row(row, report.data.mix.ranks);
    free(rows.each);
    report_data_close(&report.data);
    free(paths[0]);
    close(fd);
    return 0;
}
