/*
 * Preloaded. The host lacks the mode of AES-128 that $CIPHER_LACKS names, "ocb" or "gcm", and is
 * slow in the one that $CIPHER_SLOWS names. TLS needs GCM, so only a login can lack that.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <gcrypt.h>
#include <openssl/evp.h>

static bool is_named_in(const char *variable, const char *mode)
{
    const char *named = getenv(variable);
    return named != NULL && strcmp(named, mode) == 0;
}

/* Returns whether the mode can be had. */
static bool start_message(const char *mode)
{
    if (is_named_in("CIPHER_SLOWS", mode))
        usleep(2000);
    return !is_named_in("CIPHER_LACKS", mode);
}

gcry_error_t gcry_cipher_setiv(gcry_cipher_hd_t hd, const void *iv, size_t ivlen)
{
    __typeof__(gcry_cipher_setiv) *real = dlsym(RTLD_NEXT, "gcry_cipher_setiv");
    return start_message("ocb") ? real(hd, iv, ivlen) : GPG_ERR_CIPHER_ALGO;
}

int EVP_CipherInit_ex(EVP_CIPHER_CTX *context, const EVP_CIPHER *cipher, ENGINE *engine,
                      const unsigned char *key, const unsigned char *nonce, int encrypts)
{
    static const EVP_CIPHER *last;
    __typeof__(EVP_CipherInit_ex) *real = dlsym(RTLD_NEXT, "EVP_CipherInit_ex");
    last = cipher != NULL ? cipher : last;
    if (last != NULL && EVP_CIPHER_nid(last) == NID_aes_128_gcm && !start_message("gcm"))
        return 0;
    return real(context, cipher, engine, key, nonce, encrypts);
}
