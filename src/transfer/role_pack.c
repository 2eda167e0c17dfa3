/* The steps of an end that sends a list of files. */
#include <pthread.h>

#include "src/transfer/block_list.h"
#include "src/transfer/list_exchange.h"
#include "src/transfer/packer.h"
#include "src/transfer/roles.h"
#include "src/transfer/source_file.h"

static void *digest_split_files(void *context)
{
    struct digester *digester = context;
    digester->count = source_file_digest_split(digester->job, &digester->last, &digester->err);
    return NULL;
}

static int move(struct stripe *stripe, struct error *err)
{
    pthread_t thread;
    if (stripe->index > 0 || stripe->job->stripes == 1 || !packer_wants_file_digests(stripe->job))
        return packer_run(stripe, err);
    /* The digester must outlive this call, because a failing runner does not join the thread. */
    struct digester *digester = &stripe->digester;
    digester->job = stripe->job;
    if (pthread_create(&thread, NULL, digest_split_files, digester) != 0)
        return fail(err, ERROR_SYSTEM, "cannot start a thread");
    if (packer_run(stripe, err) != 0)
        return -1;
    pthread_join(thread, NULL);
    if (digester->count < 0)
        return error_copy(err, &digester->err);
    if (digester->count > 0) {
        stripe->file_digest = digester->last;
        stripe->has_file_digest = true;
    }
    return 0;
}

const struct role_steps role_pack = {
    .sends = true, .prepare = list_exchange_offer, .compare = block_list_receive, .move = move};
