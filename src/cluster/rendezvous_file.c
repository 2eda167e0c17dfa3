#include "src/cluster/rendezvous_file.h"

#include <dirent.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include <xxhash.h>

#include "src/base/file.h"
#include "src/base/text.h"

#define PREFIX "job-"

enum {
    STALE_SECONDS = 24 * 3600
};

/* XDG_CACHE_HOME is not used, because clusters often point it at a node's local disk. */
static int find_path(struct rendezvous_file *file, const struct rank_layout *layout,
                     struct error *err)
{
    const char *home = getenv("HOME");
    if (home == NULL || home[0] == '\0')
        return fail(
            err, ERROR_USAGE,
            "$HOME is not set, so the ranks cannot share a rendezvous file; give --rendezvous");
    snprintf(file->path, sizeof(file->path), "%s/.cache/ucxtool/" PREFIX "%016" PRIx64, home,
             (uint64_t)XXH3_64bits(layout->job, strlen(layout->job)));
    return 0;
}

static DIR *open_directory(const struct rendezvous_file *file)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", file->path);
    return opendir(dirname(path));
}

/* Removes old files, which a rank 0 leaves behind when it is killed. */
static void remove_stale(const struct rendezvous_file *file)
{
    DIR *directory = open_directory(file);
    struct stat status;
    if (directory == NULL)
        return;
    for (const struct dirent *entry; (entry = readdir(directory)) != NULL;)
        if (text_starts(entry->d_name, PREFIX) &&
            fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 &&
            status.st_mtime < time(NULL) - STALE_SECONDS)
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
}

int rendezvous_file_write(struct rendezvous_file *file, const struct rank_layout *layout,
                          uint16_t port, struct error *err)
{
    struct address *addresses = file->addresses;
    char line[RENDEZVOUS_FILE_MAX_ADDRESSES * ADDRESS_TEXT_SIZE] = "";
    char text[ADDRESS_TEXT_SIZE];
    if (find_path(file, layout, err) != 0 || key_random_token(file->token, err) != 0)
        return -1;
    file->count =
        layout->one_machine ? 0 : address_list_own(addresses, RENDEZVOUS_FILE_MAX_ADDRESSES);
    if (file->count == 0)
        addresses[file->count++] = (struct address){.host = "127.0.0.1"};
    text_append(line, sizeof(line), "%s", file->token);
    for (size_t i = 0; i < file->count; i++) {
        addresses[i].port = port;
        text_append(line, sizeof(line), ",%s", address_format(&addresses[i], text));
    }
    file_make_parents(file->path);
    remove_stale(file);
    if (file_replace(file->path, line, err) == 0)
        return 0;
    error_append(err, "; give --rendezvous");
    return -1;
}

int rendezvous_file_read(struct rendezvous_file *file, const struct rank_layout *layout,
                         struct error *err)
{
    char line[RENDEZVOUS_FILE_MAX_ADDRESSES * ADDRESS_TEXT_SIZE];
    struct error unreadable = {0};
    if (find_path(file, layout, err) != 0)
        return -1;
    /* Opening the directory clears the NFS client's cached "no such file" result. */
    DIR *directory = open_directory(file);
    if (directory != NULL)
        closedir(directory);
    const char *rest = file_read_start(line, sizeof(line), "%s", file->path);
    text_next_item(&rest, file->token, sizeof(file->token));
    file->count = 0;
    for (char item[ADDRESS_TEXT_SIZE];
         file->count < RENDEZVOUS_FILE_MAX_ADDRESSES && text_next_item(&rest, item, sizeof(item));)
        file->count += address_parse(&file->addresses[file->count], item, &unreadable) == 0;
    if (file->count == 0)
        return fail(err, ERROR_PEER,
                    "it has not written %.1000s; if it is running and the home directory is not "
                    "shared, give --rendezvous",
                    file->path);
    return 0;
}

void rendezvous_file_remove(struct rendezvous_file *file)
{
    if (file->path[0] != '\0')
        unlink(file->path);
    file->path[0] = '\0';
}
