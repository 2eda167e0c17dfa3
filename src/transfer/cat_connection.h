/* A runner's connection to another program, through a ucp_listener at either end. */
#ifndef SRC_TRANSFER_CAT_CONNECTION_H
#define SRC_TRANSFER_CAT_CONNECTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/ucx/mailbox.h"
#include "src/cluster/address.h"
#include "src/cluster/message.h"
#include "src/cluster/runner_set.h"

/* The wire format of UCXX, hip-ucxx and ucx-py. Its integers are in the machine's byte order. */

enum {
    UCXX_HELLO_WORDS = 3,
    UCXX_AM_HEADER_SIZE = 14, /* all zeros: host memory, no callback, and no header of the user's */
};

/* UCXX 0.46 and later send the short hello. Older UCXX and ucx-py add a control tag to it. */
enum ucxx_hello {
    UCXX_INCOMPLETE,
    UCXX_INVALID,
    UCXX_SHORT,
    UCXX_LONG,
};

static inline bool ucxx_is_hello(enum ucxx_hello hello)
{
    return hello == UCXX_SHORT || hello == UCXX_LONG;
}

/* Reads the start of the peer's stream, and gives the tag on which the peer receives. */
enum ucxx_hello ucxx_read_hello(const uint8_t *bytes, size_t length, uint64_t *tag);

/* The state of a multi-buffer message: headers, and then one tagged message for each buffer. */
struct ucxx_frames {
    uint64_t left;
    bool expects_header;
};

/* Takes the next tagged message, and returns whether it is such a header. */
bool ucxx_is_header(struct ucxx_frames *frames, const uint8_t *data, size_t length);

static inline bool ucxx_is_within_message(const struct ucxx_frames *frames)
{
    return frames->left > 0 || frames->expects_header;
}

struct cat_connection {
    struct runner_shm *shm;
    struct msg_cat_open options; /* its strings are not kept */
    enum route_operation operation;
    struct address address; /* the server's; a listener replaces it with its client's */
    struct worker worker;
    struct acceptor acceptor;
    struct endpoint endpoint;
    struct inbox inbox;
    struct outbox outbox;
    struct outbox notes;
    struct note last_note; /* as it was sent */
    int64_t connect_ns;
    enum ucxx_hello hello; /* of the peer */
    uint64_t control_tag;  /* ucx-py announces its close with this tag */
    struct route route;
};

/* Starts UCX, and the listener if `options` asks for one. */
int cat_connection_open(struct cat_connection *connection, struct runner_shm *shm,
                        const struct msg_cat_open *options, struct error *err);

/* Connects, or waits for a client. Then it exchanges the dialect's hello. */
int cat_connection_establish(struct cat_connection *connection, struct error *err);

/* Whether the peer is a cat too, as far as is known yet. */
bool cat_connection_has_notes(const struct cat_connection *connection);

/* Sets the counts of what was not of the expected kind, tag or id. Returns whether any is set. */
bool cat_connection_count_dropped(const struct cat_connection *connection,
                                  struct msg_cat_moved *totals);

/* The endpoint must be closed already. */
void cat_connection_close(struct cat_connection *connection);

#endif
