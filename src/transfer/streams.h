/* The roles whose payload is a stream of bytes or of messages, and has no list of files. */
#ifndef SRC_TRANSFER_STREAMS_H
#define SRC_TRANSFER_STREAMS_H

#include "src/transfer/stripe.h"

/* From the job's input, to its output, and both at once. */
int streams_read(struct stripe *stripe, struct error *err);
int streams_write(struct stripe *stripe, struct error *err);
int streams_duplex(struct stripe *stripe, struct error *err);

/* The client of a handler: it sends its input as one message, or as one for each line. */
int streams_request(struct stripe *stripe, struct error *err);

/* The built-in handler. */
int streams_echo(struct stripe *stripe, struct error *err);

/*
 * Answers each message by running the owner's command, one message at a time. The payload and the
 * reply are streamed, so they may have any size. The command sees the end of its stdin only after
 * the payload has been verified. On any failure, the command is killed before that.
 */
int streams_handle(struct stripe *stripe, struct error *err);

#endif
