#include "src/cluster/key.h"

#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <openssl/rand.h>

#include "src/base/file.h"
#include "src/base/text.h"

enum {
    TOKEN_BYTES = 32
};

int key_random_token(char token[static KEY_TOKEN_SIZE], struct error *err)
{
    uint8_t bytes[TOKEN_BYTES];
    if (RAND_bytes(bytes, sizeof(bytes)) != 1)
        return fail(err, ERROR_SYSTEM, "cannot get random bytes");
    text_to_hex(token, bytes, sizeof(bytes));
    return 0;
}

/* White space and a byte-order mark, which editors and shells add, are not part of a key. */
static int take(struct key *key, const char *bytes, size_t length, const char *source,
                struct error *err)
{
    if (length > KEY_LIMIT)
        return fail(err, ERROR_USAGE, "the key in %s is longer than %d bytes", source, KEY_LIMIT);
    char copy[KEY_LIMIT + 1] = "";
    memcpy(copy, bytes, length);
    const bool binary = strlen(copy) != length;
    const char *text = text_trim(copy + text_bom_length(copy, length));
    if (binary || text[0] == '\0' || strchr(text, '\n') != NULL)
        return fail(err, ERROR_USAGE,
                    "%s holds no key; a key is one line of text, as 'ucxtool key' prints it",
                    source);
    snprintf(key->text, sizeof(key->text), "%s", text);
    return 0;
}

static int read_file(struct key *key, const char *path, struct error *err)
{
    char bytes[KEY_LIMIT + 1];
    struct stat status;
    FILE *file = fopen(path, "re");
    const size_t length = file == NULL ? 0 : fread(bytes, 1, sizeof(bytes), file);
    int result = 0;
    if (file == NULL || ferror(file) || fstat(fileno(file), &status) != 0)
        result = fail(err, ERROR_SYSTEM, "cannot read the key file %s: %m", path);
    else if (S_ISREG(status.st_mode) && (status.st_mode & 066) != 0)
        result = fail(err, ERROR_USAGE, "other users can %s the key file; run: chmod 600 %s",
                      (status.st_mode & 044) != 0 ? "read" : "change", path);
    else
        result = take(key, bytes, length, path, err);
    if (file != NULL)
        fclose(file);
    return result;
}

static int default_path(char path[static PATH_MAX], struct error *err)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    if (config != NULL && config[0] != '\0') {
        snprintf(path, PATH_MAX, "%s/ucxtool/key", config);
        return 0;
    }
    if (home == NULL || home[0] == '\0') {
        const struct passwd *user = getpwuid(geteuid());
        if (user == NULL)
            return fail(err, ERROR_SYSTEM, "this user has no home to keep a key in");
        home = user->pw_dir;
    }
    snprintf(path, PATH_MAX, "%s/.config/ucxtool/key", home);
    return 0;
}

static int create_file(char *path, struct error *err)
{
    file_make_parents(path);
    char token[KEY_TOKEN_SIZE];
    return key_random_token(token, err) != 0 ? -1 : file_create_private(path, token, err);
}

int key_load(struct key *key, const struct key_options *options, struct error *err)
{
    *key = (struct key){0};
    if (options->no_auth)
        return 0;
    if (options->file != NULL)
        return read_file(key, options->file, err);
    const char *given = getenv("UCXTOOL_KEY");
    if (given != NULL && given[0] != '\0')
        return take(key, given, strlen(given), "$UCXTOOL_KEY", err);

    char path[PATH_MAX];
    if (default_path(path, err) != 0 || (access(path, F_OK) != 0 && create_file(path, err) != 0)) {
        error_append(err, "; give a key with --key-file or $UCXTOOL_KEY");
        return -1;
    }
    return read_file(key, path, err);
}
