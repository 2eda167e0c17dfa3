#include "lib/p2p/chunk_cipher.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include <gcrypt.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include "lib/clock.h"

enum {
    /* GCM's margin of safety shrinks with the data under one key. This is 256 GiB at most. */
    CHUNKS_PER_KEY = 1 << 16,
    KEY_SIZE = 16,
    NONCE_SIZE = 12,
    TRIAL_SIZE = 32 << 10,
    TRIALS = 16,
};

const char *const chunk_cipher_names[CHUNK_CIPHER_COUNT] = {"aes-128-ocb", "aes-128-gcm"};

/*
 * libgcrypt's OCB uses the CPU's vector instructions for AES, and so is nearly twice as fast as
 * OpenSSL's. FIPS does not approve OCB, but libgcrypt leaves it to its caller to refuse it.
 */
static bool open_ocb(struct chunk_cipher *cipher)
{
    return gcry_check_version(NULL) != NULL && !gcry_fips_mode_active() &&
           gcry_cipher_open(&cipher->ocb, GCRY_CIPHER_AES128, GCRY_CIPHER_MODE_OCB, 0) == 0;
}

static bool open_gcm(struct chunk_cipher *cipher)
{
    cipher->gcm = EVP_CIPHER_CTX_new();
    return cipher->gcm != NULL &&
           EVP_CipherInit_ex(cipher->gcm, EVP_aes_128_gcm(), NULL, NULL, NULL, cipher->seals) == 1;
}

static bool set_key(struct chunk_cipher *cipher, uint64_t epoch)
{
    const uint64_t purpose[] = {cipher->is_from_leader, epoch};
    uint8_t key[EVP_MAX_MD_SIZE];
    const bool is_set = HMAC(EVP_sha256(), cipher->secret, sizeof(cipher->secret),
                             (const uint8_t *)purpose, sizeof(purpose), key, NULL) != NULL &&
                        (cipher->ocb != NULL ? gcry_cipher_setkey(cipher->ocb, key, KEY_SIZE) == 0
                                             : EVP_CipherInit_ex(cipher->gcm, NULL, NULL, key, NULL,
                                                                 cipher->seals) == 1);
    explicit_bzero(key, sizeof(key));
    cipher->epoch = epoch;
    return is_set;
}

int chunk_cipher_open(struct chunk_cipher *cipher, const struct chunk_secret *secret,
                      bool is_from_leader, bool seals, struct error *err)
{
    *cipher = (struct chunk_cipher){.is_from_leader = is_from_leader, .seals = seals};
    memcpy(cipher->secret, secret->bytes, sizeof(cipher->secret));
    cipher->is_open = strcmp(secret->cipher, chunk_cipher_names[0]) == 0
                          ? open_ocb(cipher)
                          : strcmp(secret->cipher, chunk_cipher_names[1]) == 0 && open_gcm(cipher);
    if (!cipher->is_open || !set_key(cipher, 0))
        return fail(err, ERROR_SYSTEM, "cannot start the cipher '%.40s'", secret->cipher);
    return 0;
}

void chunk_cipher_close(struct chunk_cipher *cipher)
{
    gcry_cipher_close(cipher->ocb);
    EVP_CIPHER_CTX_free(cipher->gcm);
    explicit_bzero(cipher, sizeof(*cipher));
}

_Static_assert(CHUNK_LABEL_SIZE % 16 == 0, "the label must be whole blocks of AES");

static bool apply_ocb(const struct chunk_cipher *cipher, const uint8_t *nonce,
                      struct chunk_header *header, uint8_t *data)
{
    gcry_cipher_hd_t ocb = cipher->ocb;
    __typeof__(gcry_cipher_encrypt) *transform =
        cipher->seals ? gcry_cipher_encrypt : gcry_cipher_decrypt;
    return gcry_cipher_setiv(ocb, nonce, NONCE_SIZE) == 0 &&
           transform(ocb, header->label, sizeof(header->label), NULL, 0) == 0 &&
           gcry_cipher_final(ocb) == 0 && transform(ocb, data, header->length, NULL, 0) == 0 &&
           (cipher->seals ? gcry_cipher_gettag(ocb, header->tag, CHUNK_TAG_SIZE)
                          : gcry_cipher_checktag(ocb, header->tag, CHUNK_TAG_SIZE)) == 0;
}

static bool apply_gcm(const struct chunk_cipher *cipher, const uint8_t *nonce,
                      struct chunk_header *header, uint8_t *data)
{
    EVP_CIPHER_CTX *gcm = cipher->gcm;
    int done = 0;
    return EVP_CipherInit_ex(gcm, NULL, NULL, NULL, nonce, cipher->seals) == 1 &&
           EVP_CipherUpdate(gcm, header->label, &done, header->label, CHUNK_LABEL_SIZE) == 1 &&
           (header->length == 0 ||
            EVP_CipherUpdate(gcm, data, &done, data, (int)header->length) == 1) &&
           (cipher->seals ||
            EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_SET_TAG, CHUNK_TAG_SIZE, header->tag) == 1) &&
           EVP_CipherFinal_ex(gcm, data, &done) == 1 &&
           (!cipher->seals ||
            EVP_CIPHER_CTX_ctrl(gcm, EVP_CTRL_AEAD_GET_TAG, CHUNK_TAG_SIZE, header->tag) == 1);
}

/* The tag covers the length of the ciphertext, so the header's length needs no other check. */
int chunk_cipher_apply(struct chunk_cipher *cipher, struct chunk_header *header, uint8_t *data,
                       struct error *err)
{
    const uint64_t epoch = header->number / CHUNKS_PER_KEY;
    uint8_t nonce[NONCE_SIZE] = {0};
    memcpy(nonce, &header->number, sizeof(header->number));
    if ((epoch == cipher->epoch || set_key(cipher, epoch)) &&
        (cipher->ocb != NULL ? apply_ocb : apply_gcm)(cipher, nonce, header, data))
        return 0;
    if (cipher->seals)
        return fail(err, ERROR_SYSTEM, "cannot encrypt a chunk");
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
