/*
 * Encrypts (seals) or decrypts the chunks of one direction of one connection, in place, with
 * AES-128-OCB or AES-128-GCM. A chunk's number is its nonce, so a reordered or reflected chunk is
 * rejected. The client makes a secret for each connection, and passes it on over TLS or ssh. Each
 * direction derives its own keys from that with HMAC-SHA256, a new one for every 65,536 chunks.
 */
#ifndef LIB_P2P_CHUNK_CIPHER_H
#define LIB_P2P_CHUNK_CIPHER_H

#include "lib/error.h"

enum {
    CHUNK_SECRET_SIZE = 32,
    CHUNK_LABEL_SIZE = 32,
    CHUNK_TAG_SIZE = 16,
    CHUNK_CIPHER_COUNT = 2,
};

extern const char *const chunk_cipher_names[CHUNK_CIPHER_COUNT];

/* It is sent without conversion, because UCX already needs the same byte order at both ends. */
struct chunk_header {
    uint64_t number;
    uint64_t length;                 /* may be 0 */
    uint8_t label[CHUNK_LABEL_SIZE]; /* free for the caller to use */
    uint8_t tag[CHUNK_TAG_SIZE];     /* is sent only if the chunk is sealed */
};

/* The two ends of a connection share one, and no other connection has it. */
struct chunk_secret {
    const char *cipher; /* one of chunk_cipher_names */
    uint8_t bytes[CHUNK_SECRET_SIZE];
};

struct chunk_cipher {
    struct gcry_cipher_handle *ocb; /* it has one of these two */
    struct evp_cipher_ctx_st *gcm;
    uint8_t secret[CHUNK_SECRET_SIZE];
    bool is_open, is_from_leader, seals;
    uint64_t epoch; /* of the current key */
};

int chunk_cipher_open(struct chunk_cipher *cipher, const struct chunk_secret *secret,
                      bool is_from_leader, bool seals, struct error *err);
void chunk_cipher_close(struct chunk_cipher *cipher);

/* Encrypts or decrypts the label and the data. A wrong tag gives ERROR_INTEGRITY. */
int chunk_cipher_apply(struct chunk_cipher *cipher, struct chunk_header *header, uint8_t *data,
                       struct error *err);

/*
 * Times a cipher, in well under a millisecond, and returns bytes a second. Returns 0 if the
 * cipher cannot be had, as OCB cannot in FIPS mode.
 */
double chunk_cipher_speed(const char *name);

#endif
