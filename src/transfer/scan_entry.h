/* For scan.c, which chooses what to send: describes one file that it has found, and lists it. */
#ifndef SRC_TRANSFER_SCAN_ENTRY_H
#define SRC_TRANSFER_SCAN_ENTRY_H

#include "src/base/name_index.h"
#include "src/fs/excludes.h"
#include "src/fs/list_notes.h"
#include "src/fs/path_list.h"
#include "src/transfer/scan.h"

struct scanner {
    const struct sources *sources;
    struct job *job;
    struct scan_result *scanned;
    struct report *report;
    const struct scan_heartbeat *heartbeat;
    uid_t user;
    FILE *file_list;
    uint64_t bytes, file_list_bytes, skipped, unreadable;
    struct stat manifest; /* zeroed unless it is a file that is already there */
    struct excludes excludes;
    struct noted_ids noted_ids;
    struct entry top_note; /* its size is the least number of files in a source of contents */
    uint64_t non_directories, open_directories;
    dev_t last_device; /* of a large file, and whether that is local */
    bool is_local;
    struct name_index top_names, inodes;
    const char **top_sources; /* by the number of the name */
    struct path_list listed;  /* empty without --files-from */
    struct scanned_directory {
        dev_t device;
        ino_t inode;
        bool is_whole;                /* all its entries are wanted; if not, it is zeroed */
    } level[FILE_LIST_MAX_DEPTH + 2]; /* by the depth of its entries */
    /* A local destination, or else the directory that is to get the name `missing` for it. */
    struct stat destination;
    char missing[NAME_MAX + 1];
    uint64_t leaving_links;
    char leaving_link[256]; /* the first */
    size_t directories_length;
    const struct source_path *source;
    const char *top; /* the name of the current source that patterns see, or NULL for contents */
    char own_path[PATH_MAX];
    char path[PATH_MAX + FILE_LIST_PATH_SIZE]; /* from the top of the transfer */
};

/* A file of the sources. */
struct found {
    int parent;
    const char *name;        /* in `parent` */
    const char *stored_name; /* that it is sent under */
    const char *label;
    size_t depth;
    struct stat *status;
    uint32_t flags;
};

int scan_add(struct scanner *scanner, enum entry_kind kind, const struct found *found,
             struct error *err);

struct entry scan_describe(struct scanner *scanner, enum entry_kind kind,
                           const struct found *found);

/* Cuts the mode down to what a copy without the ACL may have. `parent` may be AT_FDCWD. */
mode_t scan_flat_mode(int parent, const char *name, mode_t mode);

bool scan_read_link(const struct found *found, char target[static PATH_MAX]);

/*
 * Whether a symlink that is `depth` directories deep may lead out of them. As for rsync, a ".."
 * after another name may, since that name can be a symlink too.
 */
bool link_may_lead_out(const char *target, ptrdiff_t depth);

#endif
