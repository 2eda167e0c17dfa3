/*
 * One end's part in a transfer. That end's own process opens all files, and passes the descriptors
 * to its runners with a copy of the job. No message from the peer can give the runners access to
 * anything else.
 */
#ifndef SRC_FS_JOB_H
#define SRC_FS_JOB_H

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#include "lib/mem/memory.h"
#include "lib/p2p/mode.h"
#include "src/fs/file_system.h"
#include "src/fs/policy.h"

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
    ROLE_PACK,        /* sends the files of a file list */
    ROLE_UNPACK,      /* receives those files */
    ROLE_REQUEST,     /* sends messages, and writes their replies */
    ROLE_HANDLE,      /* answers each message by running a command */
    ROLE_ECHO,        /* answers each message with a copy of it */
    ROLE_CAT,         /* joins both descriptors to another program's endpoint */
    ROLE_COUNT,
};

enum job_file {
    JOB_INPUT,
    JOB_OUTPUT,
    JOB_FILE_LIST, /* of what is to be done */
    JOB_FULL_LIST, /* of all the sources, if the receiver selects from them */
    JOB_EXCLUDES,  /* the rules that keep files from being deleted */
    JOB_CHANGES,   /* what the receivers do, if that is to be listed; see selection.h */
    JOB_SOURCE,    /* the directory that holds the sources, if their own paths are not to be used */
    JOB_TARGET,    /* the directory in which files are put in place */
    JOB_PARTIAL,   /* the partial directory, where they wait until then */
    JOB_HOME,      /* the parent of that: the target, unless the target is not writable */
    JOB_MANIFEST,
    JOB_SUMS,    /* shared by the stripes of a sender; see split_checksum.h */
    JOB_MISSES,  /* of the last round; see live.h */
    JOB_HANDLER, /* holds the command, then its environment, as C strings */
    JOB_FILES,
};

struct job {
    enum role role;
    struct policy policy;
    uint32_t mode_index; /* in `modes`, since a pointer would not survive the exec */
    int fd[JOB_FILES];   /* -1 when absent */
    uint32_t stripes;    /* pairs of runners */
    uint64_t tag, tag_mask;
    int64_t timeout, handler_timeout;
    struct memory_choice memory;
    bool fixes_memory; /* a server uses `memory`, whatever the client asks for */
    bool spins;
    bool must_encrypt;
    char input_label[JOB_LABEL_SIZE], output_label[JOB_LABEL_SIZE]; /* for messages */

    /* The payload, as the end that has it describes it. */
    uint64_t size;           /* or UNKNOWN_SIZE */
    uint64_t files, entries; /* `entries` also counts directories and symlinks */
    bool sends_file_list;    /* from the end that packs to the one that unpacks */
    bool is_one_file;
    bool has_holes;           /* the entries that are marked as sparse are sent so */
    bool has_contents;        /* the sources are a directory's contents, as for DIR/ */
    bool has_empty_source;    /* among such sources, one has no files */
    bool has_shallow_top;     /* not all of those contents are listed */
    bool holds_deletions;     /* what is left out may need anything that the list lacks */
    struct attributes top;    /* of the source that stands for its contents */
    int64_t clock_lead_ns;    /* by how much this end's clock is ahead of the sender's, at most */
    char directory[PATH_MAX]; /* where files go, under the target: "" or with a slash */

    /* A range of a file or a region. */
    uint64_t offset, limit; /* where it starts, and where it must end at the latest */
    bool in_region;
    uint64_t region_size;
    struct gpu_handle region; /* if that is in a GPU */

    /* The target, at an end that unpacks. */
    char target_name[NAME_MAX + 1]; /* if set, the single file is stored under this name */
    char new_name[NAME_MAX + 1];    /* the same for a single entry, which keeps its own mode */
    uint32_t new_file_mode;         /* under this end's umask */
    struct file_system target_system;
    struct lease_token token; /* of the partial directory */
    bool has_new_target, home_is_in_tree;
    bool is_short_of_room; /* for a new copy of every source */
    bool has_partial_data; /* an earlier attempt may have left files there */
    bool holds_sources;    /* some sources are in it themselves, and are left out */
    bool has_merged_part;  /* or have put some of them in place */
};

struct job job_new(const struct mode *mode, int64_t timeout);
void job_set_mode(struct job *job, const struct mode *mode);
const struct mode *job_mode(const struct job *job);

static inline bool job_has(const struct job *job, enum job_file file)
{
    return job->fd[file] >= 0;
}

static inline bool job_syncs(const struct job *job)
{
    return !job->policy.no_sync;
}

/* Whether the receiver selects what it needs. If not, all that is listed is sent. */
static inline bool job_selects(const struct job *job)
{
    return job->policy.skips_unchanged || job->policy.lists_changes;
}

/* Takes ownership of `fd`. If `fd` is negative, fails with errno and names `label` as the file. */
int job_hold(struct job *job, enum job_file file, int fd, const char *label, struct error *err);

/* Gives the job a new, empty file in memory. */
int job_hold_scratch(struct job *job, enum job_file file, struct error *err);

/* Gives a job new scratch files for its runners. At the sender, call it after the scan. */
int job_hold_lists(struct job *job, struct error *err);

/* Opens the directory `path` as the target, and uses that path in messages. */
int job_hold_target(struct job *job, const char *path, struct error *err);

/* `path` is a file, a device, a FIFO, or "-" for stdin. Sets the size if it is known. */
int job_read_from(struct job *job, const char *path, struct error *err);

/* Returns the widest mode for a copy of JOB_INPUT. Only a regular file sets a limit. */
mode_t job_input_mode(const struct job *job);

/*
 * Sets the role for a single payload. For "-" (stdout), a device or a FIFO, it is ROLE_WRITE.
 * Otherwise it is ROLE_UNPACK, with a target and a target name. If the job takes stdout, nothing
 * else may write there.
 */
int job_write_to(struct job *job, const char *path, struct error *err);

/* Takes stdin and stdout, for ROLE_STREAM. */
int job_stream(struct job *job, struct error *err);

/* Whether job_write_to() would take stdout. */
bool job_names_stdout(const char *path);

/* Whether `path` is "-" or a name like /dev/fd/63, which means nothing in another process. */
bool job_names_descriptor(const char *path);

/* Whether the payload uses the terminal, where a progress line would disturb it. */
bool job_uses_terminal(const struct job *job);

/* After a failure with `cause` as errno, adds to the error how to make room, if that would help. */
void job_advise_on_room(const struct job *job, int cause, struct error *err);

/* Fails with an error that says that no file can be created in the target. errno is the cause. */
int job_fail_to_write(const struct job *job, struct error *err);

/* After a failed write in place, adds to the error, once, that the range may be partly written. */
void job_note_partly_written(struct error *err);

void job_drop(struct job *job, enum job_file file);
void job_close(struct job *job);

/* Whether the row of a transfer of files has the checksum of its one file. */
static inline bool job_reports_file_checksum(const struct job *job)
{
    return job->is_one_file && !job_selects(job) && !job->policy.no_file_checksum;
}

#endif
