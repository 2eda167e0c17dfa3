#include "src/fs/file_list.h"

#include <string.h>
#include <unistd.h>

#include "lib/compiler.h"
#include "src/base/file.h"
#include "tests/unit/check.h"

static struct job job_of(const struct entry *entries, size_t count)
{
    struct job job = job_new(&mode_tag, 1);
    struct error err = {0};
    CHECK(job_hold_scratch(&job, JOB_FILE_LIST, &err) == 0);
    FILE *file_list = fd_reopen_stream(job.fd[JOB_FILE_LIST], "w");
    for (size_t i = 0; i < count; i++)
        file_list_add(file_list, &entries[i], "link");
    CHECK(fclose(file_list) == 0);
    return job;
}

/* Checks the paths that a cursor visits. "<" marks leaving and "!" a refusal. Closes the job. */
static void check_reads_as(struct job job, const char *expected)
{
    struct error err = {0};
    char seen[256] = "";
    struct cursor *cursor = cursor_open(&job, &err);
    while (cursor != NULL && cursor_next(cursor, &err) > 0)
        snprintf(seen + strlen(seen), sizeof(seen) - strlen(seen), "%s%s ",
                 cursor->leaving ? "<" : "", cursor_path(cursor));
    snprintf(seen + strlen(seen), 2, "%s", err.kind == ERROR_REFUSED ? "!" : "");
    CHECK_OF(seen, strcmp(seen, expected) == 0);
    cursor_close(cursor);
    job_close(&job);
}

static void check_order(void)
{
    static const struct entry tree[] = {
        {.kind = ENTRY_DIRECTORY, .name = "a"},
        {.kind = ENTRY_DIRECTORY, .depth = 1, .name = "b"},
        {.kind = ENTRY_FILE, .depth = 2, .name = "c"},
        {.kind = ENTRY_DIRECTORY, .name = "d"},
    };
    check_reads_as(job_of(tree, COUNT_OF(tree)), "a a/b a/b/c <a/b <a d <d ");

    struct job cut = job_of(tree, 1);
    CHECK(ftruncate(cut.fd[JOB_FILE_LIST], lseek(cut.fd[JOB_FILE_LIST], -1, SEEK_END)) == 0);
    check_reads_as(cut, "!");

    struct job renamed = job_of(tree, 1);
    snprintf(renamed.target_name, sizeof(renamed.target_name), "out");
    check_reads_as(renamed, "!");
}

static void check_refusals(void)
{
    static const struct entry pairs[][2] = {
        {{.kind = ENTRY_DIRECTORY, .name = "a"}, {.depth = 1, .name = ".."}},
        {{.kind = ENTRY_DIRECTORY, .name = "a"}, {.depth = 1, .name = "../../x"}},
        {{.kind = ENTRY_DIRECTORY, .name = "a"}, {.name = "/etc"}},
        {{.kind = ENTRY_DIRECTORY, .name = "a"}, {.name = "."}},
        {{.kind = ENTRY_DIRECTORY, .name = "a"}, {.name = ""}},
        {{.kind = ENTRY_DIRECTORY, .name = "a"}, {.depth = 2, .name = "too deep"}},
        {{.kind = ENTRY_SYMLINK, .name = "a"}, {.depth = 1, .name = "through the link"}},
        {{.kind = ENTRY_PIPE, .name = "a"}, {.name = "after the pipe"}},
        {{.name = "a"}, {.kind = ENTRY_PIPE + 1, .name = "unknown kind"}},
        {{.name = "a"}, {.size = UINT64_MAX, .name = "endless"}},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        check_reads_as(job_of(pairs[i], 2), "!");
}

/* The extents follow each other. Of a huge file, only those at both ends are looked at. */
static void check_extents(const struct cursor *cursor)
{
    const uint64_t count = cursor_extent_count(cursor);
    CHECK(cursor_extent(cursor, count - 1).end == cursor->entry.size);
    for (uint64_t number = 0; number < count; number++) {
        if (number == 1000 && count > 2000)
            number = count - 1000;
        const struct extent extent = cursor_extent(cursor, number);
        const uint64_t blocks = (extent.end - extent.begin) / FILE_LIST_BLOCK;
        CHECK(extent.begin == (number == 0 ? 0 : cursor_extent(cursor, number - 1).end));
        CHECK(extent.begin % FILE_LIST_BLOCK == 0);
        CHECK(count == 1 || (blocks > 0 && blocks <= EXTENT_BLOCKS));
    }
}

/* Every byte belongs to exactly one stripe. */
static void check_shares(uint32_t stripes, uint64_t size)
{
    const struct entry file = {.kind = ENTRY_FILE, .size = size, .name = "f"};
    struct job job = job_of(&file, 1);
    size_t shares = 0;
    job.stripes = stripes;
    for (size_t stripe = 0; stripe < stripes; stripe++) {
        struct error err = {0};
        uint64_t first = 0;
        struct cursor *cursor = cursor_open(&job, &err);
        if (cursor != NULL && cursor_next_share(cursor, stripe, &first, &err) > 0) {
            CHECK(first == shares);
            check_extents(cursor);
            shares++;
        }
        cursor_close(cursor);
    }
    CHECK(shares == (file_list_most_stripes(&(const struct job){.size = size, .is_one_file = true},
                                            stripes) == stripes
                         ? stripes
                         : 1));
    job_close(&job);
}

int main(void)
{
    static const uint64_t sizes[] = {0,
                                     1,
                                     6 * FILE_LIST_BLOCK - 1,
                                     6 * FILE_LIST_BLOCK,
                                     7 * FILE_LIST_BLOCK + 1,
                                     1025 * FILE_LIST_BLOCK - 1,
                                     INT64_MAX};
    check_order();
    check_refusals();
    for (uint32_t stripes = 1; stripes <= JOB_MAX_STRIPES; stripes++)
        for (size_t i = 0; i < COUNT_OF(sizes); i++)
            check_shares(stripes, sizes[i]);
    return EXIT_SUCCESS;
}
