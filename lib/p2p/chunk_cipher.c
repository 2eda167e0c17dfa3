#include "lib/p2p/chunk_cipher.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "lib/clock.h"

enum {
    /* GCM's margin of safety shrinks with the data under one key. This is 256 GiB at most. */
    CHUNKS_PER_KEY = 1 << 16,
    NONCE_SIZE = 12,
    TRIAL_SIZE = 32 << 10,
    TRIALS = 16,
};

const char *const chunk_cipher_names[CHUNK_CIPHER_COUNT] = {"aes-128-ocb", "aes-128-gcm"};

static const EVP_CIPHER *find_algorithm(const char *name)
{
    for (size_t i = 0; i < CHUNK_CIPHER_COUNT; i++)
        if (strcmp(name, chunk_cipher_names[i]) == 0)
            return EVP_get_cipherbyname(name);
    return NULL;
}

static bool set_key(struct chunk_cipher *cipher, uint64_t epoch)
{
    const uint64_t purpose[] = {cipher->is_from_leader, epoch};
    uint8_t key[EVP_MAX_MD_SIZE];
    const bool is_set =
        HMAC(EVP_sha256(), cipher->secret, sizeof(cipher->secret), (const uint8_t *)purpose,
             sizeof(purpose), key, NULL) != NULL &&
        EVP_CipherInit_ex(cipher->context, NULL, NULL, key, NULL, cipher->seals) == 1;
    explicit_bzero(key, sizeof(key));
    cipher->epoch = epoch;
    return is_set;
}

int chunk_cipher_open(struct chunk_cipher *cipher, const struct chunk_secret *secret,
                      bool is_from_leader, bool seals, struct error *err)
{
    const EVP_CIPHER *algorithm = find_algorithm(secret->cipher);
    *cipher = (struct chunk_cipher){
        .context = EVP_CIPHER_CTX_new(), .is_from_leader = is_from_leader, .seals = seals};
    memcpy(cipher->secret, secret->bytes, sizeof(cipher->secret));
    if (algorithm == NULL || cipher->context == NULL ||
        EVP_CipherInit_ex(cipher->context, algorithm, NULL, NULL, NULL, seals) != 1 ||
        !set_key(cipher, 0))
        return fail(err, ERROR_SYSTEM, "OpenSSL cannot start the cipher '%.40s'", secret->cipher);
    return 0;
}

void chunk_cipher_close(struct chunk_cipher *cipher)
{
    EVP_CIPHER_CTX_free(cipher->context);
    explicit_bzero(cipher, sizeof(*cipher));
}

/* OCB holds a last, partial block back until the end, so `*done` may be less than `length`. */
static bool transform(EVP_CIPHER_CTX *context, uint8_t *bytes, size_t length, int *done)
{
    *done = 0;
    return length == 0 || EVP_CipherUpdate(context, bytes, done, bytes, (int)length) == 1;
}

_Static_assert(CHUNK_LABEL_SIZE % 16 == 0, "the label must be whole blocks of AES");

/* The tag covers the length of the ciphertext, so the header's length needs no other check. */
int chunk_cipher_apply(struct chunk_cipher *cipher, struct chunk_header *header, uint8_t *data,
                       struct error *err)
{
    EVP_CIPHER_CTX *context = cipher->context;
    const uint64_t epoch = header->number / CHUNKS_PER_KEY;
    uint8_t nonce[NONCE_SIZE] = {0};
    int done = 0;
    memcpy(nonce, &header->number, sizeof(header->number));
    if ((epoch == cipher->epoch || set_key(cipher, epoch)) &&
        EVP_CipherInit_ex(context, NULL, NULL, NULL, nonce, cipher->seals) == 1 &&
        transform(context, header->label, sizeof(header->label), &done) &&
        transform(context, data, header->length, &done) &&
        (cipher->seals ||
         EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, CHUNK_TAG_SIZE, header->tag) == 1) &&
        EVP_CipherFinal_ex(context, data + done, &done) == 1 &&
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

/* Noise only adds time, so the fastest trial counts. */
double chunk_cipher_speed(const char *name)
{
    uint8_t data[TRIAL_SIZE] = {0};
    struct chunk_header header = {.length = sizeof(data)};
    struct chunk_cipher cipher;
    struct error absence = {0};
    double speed = 0;
    chunk_cipher_open(&cipher, &(const struct chunk_secret){.cipher = name}, true, true, &absence);
    for (; header.number < TRIALS && absence.kind == ERROR_NONE; header.number++) {
        const int64_t began = clock_ns();
        chunk_cipher_apply(&cipher, &header, data, &absence);
        speed = fmax(speed, (double)TRIAL_SIZE * NS_PER_S / (double)(clock_ns() - began + 1));
    }
    chunk_cipher_close(&cipher);
    return absence.kind == ERROR_NONE ? speed : 0;
}
