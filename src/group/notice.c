#include "src/group/notice.h"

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

/* Not under XDG_CACHE_HOME, which clusters often point at a node's own disk. */
static int find_path(struct notice *notice, const struct lineup *lineup, struct error *err)
{
    const char *home = getenv("HOME");
    if (home == NULL || home[0] == '\0')
        return fail(err, ERROR_USAGE,
                    "there is no $HOME for the ranks to meet in; give --rendezvous");
    snprintf(notice->path, sizeof(notice->path), "%s/.cache/ucxtool/" PREFIX "%016" PRIx64, home,
             (uint64_t)XXH3_64bits(lineup->job, strlen(lineup->job)));
    return 0;
}

static DIR *open_directory(const struct notice *notice)
{
    char path[PATH_MAX];
    snprintf(path, sizeof(path), "%s", notice->path);
    return opendir(dirname(path));
}

/* A rank 0 that was killed has left its own. */
static void remove_stale(const struct notice *notice)
{
    DIR *directory = open_directory(notice);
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

int notice_post(struct notice *notice, const struct lineup *lineup, uint16_t port,
                struct error *err)
{
    struct address *addresses = notice->addresses;
    char line[NOTICE_MAX_ADDRESSES * ADDRESS_TEXT_SIZE] = "";
    char text[ADDRESS_TEXT_SIZE];
    if (find_path(notice, lineup, err) != 0 || key_random_token(notice->token, err) != 0)
        return -1;
    notice->count = lineup->one_machine ? 0 : address_list_own(addresses, NOTICE_MAX_ADDRESSES);
    if (notice->count == 0)
        addresses[notice->count++] = (struct address){.host = "127.0.0.1"};
    text_append(line, sizeof(line), "%s", notice->token);
    for (size_t i = 0; i < notice->count; i++) {
        addresses[i].port = port;
        text_append(line, sizeof(line), ",%s", address_format(&addresses[i], text));
    }
    file_make_parents(notice->path);
    remove_stale(notice);
    if (file_replace(notice->path, line, err) == 0)
        return 0;
    error_append(err, "; give --rendezvous");
    return -1;
}

int notice_read(struct notice *notice, const struct lineup *lineup, struct error *err)
{
    char line[NOTICE_MAX_ADDRESSES * ADDRESS_TEXT_SIZE];
    struct error unreadable = {0};
    if (find_path(notice, lineup, err) != 0)
        return -1;
    /* Opening the directory makes NFS forget that the file was not there. */
    DIR *directory = open_directory(notice);
    if (directory != NULL)
        closedir(directory);
    const char *rest = file_peek(line, sizeof(line), "%s", notice->path);
    text_next_item(&rest, notice->token, sizeof(notice->token));
    notice->count = 0;
    for (char item[ADDRESS_TEXT_SIZE];
         notice->count < NOTICE_MAX_ADDRESSES && text_next_item(&rest, item, sizeof(item));)
        notice->count += address_parse(&notice->addresses[notice->count], item, &unreadable) == 0;
    if (notice->count == 0)
        return fail(err, ERROR_PEER,
                    "it has not written %.1000s; if the home is not shared, give --rendezvous",
                    notice->path);
    return 0;
}

void notice_remove(struct notice *notice)
{
    if (notice->path[0] != '\0')
        unlink(notice->path);
    notice->path[0] = '\0';
}
