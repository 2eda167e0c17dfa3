/* The steps of an end that receives a list of files. */
#include "src/base/signals.h"
#include "src/fs/commit.h"
#include "src/fs/layout.h"
#include "src/transfer/block_list.h"
#include "src/transfer/list_exchange.h"
#include "src/transfer/roles.h"
#include "src/transfer/unpacker.h"

static int prepare(struct stripe *stripe, struct error *err)
{
    const struct job *job = stripe->job;
    if (list_exchange_answer(stripe, err) != 0)
        return -1;
    return job->selecting.is_dry_run ? layout_check(job, err) : layout_prepare(job, err);
}

static int commit(struct stripe *stripe, struct error *err)
{
    /* A service manager or a scheduler signals every process. Only the parent may stop a commit. */
    signals_ignore();
    return commit_files(stripe->job, &stripe->selection, &stripe->loop.shm->commit, err);
}

const struct role_steps role_unpack = {.receives = true,
                                       .prepare = prepare,
                                       .compare = block_list_send,
                                       .move = unpacker_run,
                                       .commit = commit};
