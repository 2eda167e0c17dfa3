#include "lib/p2p/chunk_cipher.h"

#include <inttypes.h>
#include <string.h>

#include <openssl/evp.h>
#include <openssl/hmac.h>

enum {
    /* GCM's margin of safety shrinks with the data under one key. This is 256 GiB at most. */
    CHUNKS_PER_KEY = 1 << 16,
    NONCE_SIZE = 12,
};

static bool set_key(struct chunk_cipher *cipher, uint64_t epoch)
{
    const uint64_t purpose[] = {cipher->is_from_leader, epoch};
    uint8_t key[EVP_MAX_MD_SIZE];
    const bool is_set =
        HMAC(EVP_sha256(), cipher->secret.bytes, sizeof(cipher->secret.bytes),
             (const uint8_t *)purpose, sizeof(purpose), key, NULL) != NULL &&
        EVP_CipherInit_ex(cipher->context, EVP_aes_128_gcm(), NULL, key, NULL, cipher->seals) == 1;
    explicit_bzero(key, sizeof(key));
    cipher->epoch = epoch;
    return is_set;
}

int chunk_cipher_open(struct chunk_cipher *cipher, const struct chunk_secret *secret,
                      bool is_from_leader, bool seals, struct error *err)
{
    *cipher = (struct chunk_cipher){EVP_CIPHER_CTX_new(), *secret, is_from_leader, seals, 0};
    if (cipher->context == NULL || !set_key(cipher, 0))
        return fail(err, ERROR_SYSTEM, "OpenSSL cannot start AES-128-GCM");
    return 0;
}

void chunk_cipher_close(struct chunk_cipher *cipher)
{
    EVP_CIPHER_CTX_free(cipher->context);
    explicit_bzero(cipher, sizeof(*cipher));
}

static bool transform(EVP_CIPHER_CTX *context, uint8_t *bytes, size_t length)
{
    int done = 0;
    return length == 0 || EVP_CipherUpdate(context, bytes, &done, bytes, (int)length) == 1;
}

/* GCM's tag covers the length of the ciphertext, so the header's length needs no other check. */
int chunk_cipher_apply(struct chunk_cipher *cipher, struct chunk_header *header, uint8_t *data,
                       struct error *err)
{
    EVP_CIPHER_CTX *context = cipher->context;
    const uint64_t epoch = header->number / CHUNKS_PER_KEY;
    uint8_t nonce[NONCE_SIZE] = {0};
    int rest = 0;
    memcpy(nonce, &header->number, sizeof(header->number));
    if ((epoch == cipher->epoch || set_key(cipher, epoch)) &&
        EVP_CipherInit_ex(context, NULL, NULL, NULL, nonce, cipher->seals) == 1 &&
        transform(context, header->label, sizeof(header->label)) &&
        transform(context, data, header->length) &&
        (cipher->seals ||
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, CHUNK_TAG_SIZE, header->tag) == 1) &&
        EVP_CipherFinal_ex(context, nonce, &rest) == 1 &&
        (!cipher->seals ||
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, CHUNK_TAG_SIZE, header->tag) == 1))
        return 0;
    if (cipher->seals)
        return fail(err, ERROR_SYSTEM, "OpenSSL cannot encrypt a chunk");
    return fail(err, ERROR_INTEGRITY,
                "the data that arrived differs from what was sent: encrypted chunk %" PRIu64
                " was altered, or is out of its place",
                header->number);
}
