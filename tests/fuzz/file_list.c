/* The list of files that a sender sends, from reading it to putting what it lists in place. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "src/cluster/runner.h"
#include "src/fs/commit.h"
#include "src/fs/file_list.h"
#include "src/fs/list_notes.h"
#include "src/fs/merge_plan.h"
#include "src/fs/partial_dir.h"
#include "src/fs/partial_tree.h"
#include "src/fs/selection.h"
#include "src/fs/walk.h"
#include "tests/fuzz/fuzz.h"

/* Each extent begins where the one before it ends. */
static void make_files(const struct job *job, struct error *err)
{
    for (size_t stripe = 0; stripe < job->stripes; stripe++) {
        struct partial_tree partial;
        partial_tree_open(&partial, job->fd[JOB_PARTIAL], job->fd[JOB_TARGET]);
        struct cursor *cursor = cursor_open(job, err);
        REQUIRE(cursor != NULL);
        for (uint64_t first; cursor_next_share(cursor, stripe, &first, err) > 0;) {
            const struct extent extent = cursor_extent(cursor, first);
            const struct extent last = cursor_extent(cursor, cursor_extent_count(cursor) - 1);
            REQUIRE(extent.begin <= extent.end && cursor_path(cursor)[0] != '/' &&
                    cursor_label(cursor)[0] != '\0');
            REQUIRE(extent.begin == (first == 0 ? 0 : cursor_extent(cursor, first - 1).end));
            REQUIRE(cursor->entry.kind == ENTRY_PIPE || last.end == cursor->entry.size);
            const int fd = parent_dirs_open(&partial.hidden, cursor, O_WRONLY | O_CREAT, 0600);
            if (fd >= 0)
                close(fd);
        }
        partial_tree_close(&partial);
        cursor_close(cursor);
    }
}

static int check_place(const struct visit *visit, void *context, struct error *err)
{
    (void)context, (void)err;
    REQUIRE(strcmp(visit->name, "target") == 0);
    return 1;
}

/* As a sync with --delete does. Returns whether there is a list to go on with. */
static bool select_files(struct selection *selection, struct job *job, uint64_t entries,
                         struct error *err)
{
    uint64_t bytes = 0;
    selection_close(selection);
    job->entries = entries;
    return survey_make(&selection->survey, job, entries, err) == 0 &&
           selection_make(selection, job, err) == 0 &&
           selection_write_list(job, selection->wanted, selection, err) == 0 &&
           file_list_count(job, &bytes, err) == 0;
}

/* The second time, it is merged into what the first has left. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct job job = job_new(&mode_tag, 1);
    struct error err = {0};
    if (size == 0)
        return 0;
    job.role = ROLE_UNPACK;
    job.policy.no_sync = true;
    job.entries = size;
    job.stripes = 1 + data[0] % 4U;
    job.policy.resumes = (data[0] & 4) != 0;
    job.policy.no_clobber = (data[0] & 8) != 0;
    snprintf(job.target_name, sizeof(job.target_name), "%s", (data[0] & 16) != 0 ? "one" : "");
    const int jail = fuzz_directory("jail");
    const bool syncs = (data[0] & 32) != 0;
    job.policy.skips_unchanged = job.policy.changes_kinds = job.policy.deletes = syncs;
    job.has_contents = syncs;
    job.fd[syncs ? JOB_FULL_LIST : JOB_FILE_LIST] = fuzz_file(data + 1, size - 1);
    if (syncs)
        job.fd[JOB_FILE_LIST] = fuzz_file(data, 0);
    job.fd[JOB_TARGET] = fuzz_directory("jail/target");
    struct partial_dir partial;
    struct selection selection = {0};
    REQUIRE(partial_dir_claim(&partial, &job, &(const struct partial_request){0}, &err) == 0);
    list_notes_take(&job, job.fd[syncs ? JOB_FULL_LIST : JOB_FILE_LIST], &err);

    for (int turn = 0;
         turn < 2 && err.kind == ERROR_NONE &&
         (!syncs || select_files(&selection, &job, size, &err)) && layout_prepare(&job, &err) == 0;
         turn++) {
        atomic_int state = COMMIT_NONE;
        make_files(&job, &err);
        commit_files(&job, &selection, &state, &err);
        REQUIRE(state != COMMIT_UNFINISHED);
    }
    REQUIRE(!partial_dir_close(&partial, &job, PARTIAL_REMOVE));
    REQUIRE(walk(jail, "jail", check_place, NULL, &(struct error){0}) == 0);
    selection_close(&selection);
    job_close(&job);
    return 0;
}
