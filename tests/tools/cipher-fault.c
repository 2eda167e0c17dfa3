/*
 * Preloaded. OpenSSL lacks the mode of AES-128 that $CIPHER_LACKS names, "ocb" or "gcm", and is
 * slow in the one that $CIPHER_SLOWS names. TLS needs GCM, so only a login can lack that.
 */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <openssl/evp.h>

static bool is_named_in(const char *variable, const EVP_CIPHER *cipher)
{
    const char *mode = getenv(variable);
    return mode != NULL && cipher != NULL &&
           EVP_CIPHER_nid(cipher) == (strcmp(mode, "ocb") == 0 ? NID_aes_128_ocb : NID_aes_128_gcm);
}

int EVP_CipherInit_ex(EVP_CIPHER_CTX *context, const EVP_CIPHER *cipher, ENGINE *engine,
                      const unsigned char *key, const unsigned char *nonce, int encrypts)
{
    static const EVP_CIPHER *last;
    __typeof__(EVP_CipherInit_ex) *real = dlsym(RTLD_NEXT, "EVP_CipherInit_ex");
    last = cipher != NULL ? cipher : last;
    if (is_named_in("CIPHER_SLOWS", last))
        usleep(2000);
    return is_named_in("CIPHER_LACKS", cipher)
               ? 0
               : real(context, cipher, engine, key, nonce, encrypts);
}
