/* Looks at the sources that a user has named, and finds the name that each is stored under. */
#ifndef SRC_TRANSFER_SOURCE_LIST_H
#define SRC_TRANSFER_SOURCE_LIST_H

#include "src/fs/job.h"

struct sources {
    const char *const *paths; /* "-" is stdin */
    size_t count;
    const char *as;          /* the name for the one source, or for the one pipe; or NULL */
    const char *manifest;    /* or NULL */
    const char *excludes;    /* see excludes.h */
    const char *listed;      /* the paths to take from the one source, or NULL; see path_list.h */
    const char *destination; /* if that is on this host too, or NULL */
    /*
     * A final slash means a directory's contents. Only the policy has symlinks followed, and no
     * pipe is read.
     */
    bool follows_rsync;
    bool is_implicit;             /* the user has named none, so the one source is stdin */
    bool was_listed;              /* earlier in this run, so what is missing has vanished */
    const struct live_tree *live; /* NULL unless the sources may change meanwhile */
};

struct source_path {
    const char *path;
    char *name; /* NULL if it stands for its contents */
    struct stat status;
    bool is_pipe; /* or anything else that must be read to learn its size */
};

struct source_list {
    struct source_path *each; /* any pipe is the last */
    size_t count;
    bool has_pipe, is_unnamed;
    uint64_t names_hash;
};

/* Paths are relative to JOB_SOURCE, if the job has one. Close the list even if this fails. */
int source_list_open(struct source_list *list, const struct sources *sources, struct job *job,
                     struct error *err);
void source_list_close(const struct source_list *list);

/* Returns its name without --as, which points into `path`. For "." and "..", it is the real one. */
const char *source_own_name(const struct source_path *source, char path[static PATH_MAX]);

#endif
