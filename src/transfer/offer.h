/* What the end that has the files tells the other, whether it is the client or the server. */
#ifndef SRC_TRANSFER_OFFER_H
#define SRC_TRANSFER_OFFER_H

#include "src/cluster/message.h"
#include "src/fs/destination.h"
#include "src/fs/partial_dir.h"
#include "src/transfer/scan.h"

/* Gives the job the options that the client has asked for. Only a `sync` deletes. */
void offer_take_options(struct job *job, const struct msg_transfer *asked, bool is_sync);

/* Adds what a scan has found. The offer then points into both arguments. */
void offer_describe(struct msg_transfer *offer, const struct job *job,
                    const struct scan_result *scanned);

/* Says who may read the job's input, for a put or a get. The next call overwrites the result. */
struct msg_input offer_describe_input(const struct job *job);

/* Gives the receiver of such an input its file list. */
int offer_list_input(struct job *job, const struct msg_input *input, struct error *err);

/* Gives a job the scratch files that selecting needs. At the sender, call it after the scan. */
int offer_hold_lists(struct job *job, struct error *err);

/* The directories that a receiver holds while a transfer runs. It starts zeroed. */
struct receiver {
    struct partial_dir partial;
    struct destination destination;
    bool is_resumable; /* the sender could read its sources again */
    bool keeps_always; /* partial files are kept after any failure */
};

/*
 * Gets a job ready to receive. It must have its options. It must also have its target, unless
 * `destination` is given, which is then that of `sync`.
 */
int offer_accept(struct receiver *receiver, struct job *job, const struct msg_transfer *offer,
                 const struct msg_transfer *asked, const char *destination, struct error *err);

/* Returns whether what has arrived is kept. */
bool receiver_close(struct receiver *receiver, const struct job *job, enum partial_fate fate,
                    bool has_succeeded);

#endif
