/*
 * One end's part in a transfer. That end's own process opens everything, and lends the descriptors
 * to its runners with a copy of this. Nothing that the peer says can add to what they may touch.
 */
#ifndef SRC_FS_JOB_H
#define SRC_FS_JOB_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "lib/mem/memory.h"
#include "lib/p2p/mode.h"
#include "src/fs/lease.h"

#define UNKNOWN_SIZE UINT64_MAX

enum {
    JOB_MAX_STRIPES = 64,
    JOB_LABEL_SIZE = 512,
    JOB_FIRST_FD = 5, /* a runner gets the lower ones from its parent */
};

enum role {
    ROLE_NONE,
    ROLE_READ,        /* from a descriptor, to its end */
    ROLE_WRITE,       /* to a descriptor */
    ROLE_STREAM,      /* both at once */
    ROLE_READ_RANGE,  /* of a region or a file */
    ROLE_WRITE_RANGE, /* the same */
    ROLE_PACK,        /* sends what a file list lists */
    ROLE_UNPACK,      /* receives it */
    ROLE_REQUEST,     /* sends messages, and writes their replies */
    ROLE_HANDLE,      /* answers each with a command */
    ROLE_ECHO,        /* answers each with itself */
    ROLE_COUNT,
};

enum job_file {
    JOB_INPUT,
    JOB_OUTPUT,
    JOB_FILE_LIST,
    JOB_TARGET,  /* the directory in which files land */
    JOB_PARTIAL, /* the one in which they wait until then */
    JOB_HOME,    /* the one that holds that: the target, unless it cannot be written to */
    JOB_MANIFEST,
    JOB_HANDLER, /* holds the command, then its environment, as C strings */
    JOB_FILES,
};

struct job {
    enum role role;
    uint32_t mode_index;     /* in `modes`, since a pointer would not survive the exec */
    int fd[JOB_FILES];       /* 0 when absent */
    uint32_t stripes;        /* pairs of runners */
    uint64_t size;           /* of the payload, or UNKNOWN_SIZE */
    uint64_t files, entries; /* the second with directories and symlinks */
    uint64_t offset, limit;  /* where a range starts, and where it must end at the latest */
    uint64_t tag, tag_mask;
    int64_t timeout, handler_timeout;
    uint32_t new_file_mode; /* under this end's umask */
    bool fixes_memory;      /* of a server: it is `memory`, whatever the client would like */
    struct memory_choice memory;
    struct gpu_handle region; /* if that is in a GPU */
    bool sends_file_list;     /* from the end that packs to the one that unpacks */
    struct lease_token token; /* of the partial directory */
    bool home_is_in_tree;
    bool is_one_file, resumes, no_clobber, syncs, by_line, in_region, spins;
    char input_label[JOB_LABEL_SIZE], output_label[JOB_LABEL_SIZE]; /* for messages */
    char
        directory[PATH_MAX]; /* under the target, where a sender's files land: "" or with a slash */
    char target_name[NAME_MAX + 1]; /* if set, the one file lands under this name */
};

struct job job_new(const struct mode *mode, int64_t timeout);
const struct mode *job_mode(const struct job *job);

/* Takes `fd` over. A negative one fails with errno as the cause, and `label` as the file. */
int job_hold(struct job *job, enum job_file file, int fd, const char *label, struct error *err);

/* Holds a new, empty file in memory. */
int job_hold_scratch(struct job *job, enum job_file file, struct error *err);

/* `path` is a file, a device, a FIFO, or "-" for stdin. Sets the size if it is known. */
int job_read_from(struct job *job, const char *path, struct error *err);

/*
 * Sets the role for a single payload: ROLE_WRITE for "-" (stdout), a device or a FIFO, and else
 * ROLE_UNPACK with a target and a landing name. Stdout is then the job's alone.
 */
int job_write_to(struct job *job, const char *path, struct error *err);

/* Takes stdin and stdout, for ROLE_STREAM. */
int job_stream(struct job *job, struct error *err);

/* Whether job_write_to() would take stdout. */
bool job_names_stdout(const char *path);

/* Whether `path` is "-" or a name like /dev/fd/63, which means nothing in another process. */
bool job_names_descriptor(const char *path);

/* Whether the payload is typed or shown, where a progress line would be in the way. */
bool job_uses_terminal(const struct job *job);

/* Fails because nothing can be made in the target, with errno as the cause. */
int job_fail_to_write(const struct job *job, struct error *err);

/* Adds to the failure of a write in place that the range may be partly written, once. */
void job_note_partly_written(struct error *err);

/* Around a change of hidden names in the home, these keep its time if it is part of the tree. */
struct stat job_enter_home(const struct job *job);
void job_leave_home(const struct job *job, const struct stat *before);

void job_drop(struct job *job, enum job_file file);
void job_close(struct job *job);

#endif
