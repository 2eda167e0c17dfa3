/*
 * Preloaded into ucxtool, it brings about the faults that $FAULT lists, with commas. All else is
 * real. Two more variables each name a file:
 *
 *   EVENTS       gets a line with an event and the id of its process, for a test to wait for. The
 *                events are the first frame of each type, "dial" for each attempt to connect,
 *                "locked" for a lock that another holds, "retry" for a pause between two tries,
 *                "hang", "stage" for a thread of a pipeline, and "idle" for a wait with no
 * deadline. TEST_CLOCK   each byte in it puts the monotonic clock forward by a tenth of a second
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <limits.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <sys/xattr.h>
#include <time.h>
#include <ucp/api/ucp.h>

#include "lib/clock.h"
#include "lib/p2p/chunk_ring.h"

#define REAL(function) (__extension__(__typeof__(&(function))) dlsym(RTLD_NEXT, #function))

enum {
    CHOSEN_RENAME = 5,
    CLOCK_POLL_NS = 10000000,
    FRAME_HEADER = 8,
    HOUR_S = 3600,
    LUSTRE_MAGIC = 0x0bd00bd0,
    PAYLOAD = 1000, /* no message of ucxtool's own is this long */
    PAUSE_POLL_US = 10000,
    PAUSE_POLLS = 30000,
    TICKS_PER_S = 10,
    WINDOW = 32,
};

static time_t refused_locks;
static unsigned renames;

static bool fault_is(const char *name)
{
    const size_t length = strlen(name);
    /* `tune` can give this setting to one candidate alone. Without a GPU, UCX has no use for it. */
    const char *of_candidate = getenv("UCX_SELECT_DISTANCE_MD");
    for (const char *at = of_candidate != NULL ? of_candidate : getenv("FAULT"); at != NULL;
         at = strchr(at, ',')) {
        at += *at == ',';
        if (strncmp(at, name, length) == 0 && (at[length] == ',' || at[length] == '\0'))
            return true;
    }
    return false;
}

static uint8_t *writable(const void *buffer)
{
    uint8_t *bytes = NULL;
    memcpy(&bytes, &buffer, sizeof(bytes));
    return bytes;
}

static void flip_middle(const void *buffer, size_t count)
{
    writable(buffer)[count / 2] &= 0xfe;
}

/* True of no timed message, since those share one place, and of none in the first window. */
static bool is_late_in_window(const void *buffer)
{
    static const void *first;
    static unsigned others;
    first = first == NULL ? buffer : first;
    return buffer != first && ++others > WINDOW;
}

/* In random data the middle bit may be clear already. A buffer that is sent again stays damaged. */
static void flip_payload(const void *buffer, size_t count)
{
    uint8_t *bytes = writable(buffer);
    size_t at = count / 2;
    if (!fault_is("flip-payload") || count < PAYLOAD)
        return;
    while (at < count - 1 && (bytes[at] & 1) == 0)
        at++;
    bytes[at] &= 0xfe;
}

/* "swap-blocks": the sixth and seventh of every eight blocks take each other's source. */
static intptr_t swap_shift(size_t count)
{
    static unsigned blocks;
    if (!fault_is("swap-blocks") || count != PAYLOAD)
        return 0;
    const unsigned place = blocks++ % 8;
    return place == 5 ? PAYLOAD : place == 6 ? -PAYLOAD : 0;
}

static void note(const char *file, const char *line)
{
    const int fd = open(file, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    dprintf(fd, "%s\n", line);
    close(fd);
}

/* The test's other programs keep the real time, and announce nothing. */
static bool is_ucxtool(void)
{
    return strcmp(program_invocation_short_name, "ucxtool") == 0;
}

static void announce_part(const char *event, size_t length)
{
    char line[64];
    const int saved_errno = errno;
    snprintf(line, sizeof(line), "%.*s %d", (int)length, event, getpid());
    const char *events = getenv("EVENTS");
    if (events != NULL && is_ucxtool())
        note(events, line);
    errno = saved_errno;
}

static void announce(const char *event)
{
    announce_part(event, strlen(event));
}

/* "pause" does so at $PAUSE_AT: a count of the calls that carry payload, or the type of a frame. */
static const char *pause_point(void)
{
    const char *point = getenv("PAUSE_AT");
    if (!fault_is("pause"))
        return "";
    return point == NULL ? "12" : point;
}

/* Makes the file "paused", and awaits "go". */
static void hold(const char *where)
{
    note("paused", where);
    for (int i = 0; i < PAUSE_POLLS && access("go", F_OK) != 0; i++)
        usleep(PAUSE_POLL_US);
}

/* "trace" lists the calls that carry payload. */
static void on_payload(const char *call, size_t count)
{
    static unsigned long chunks;
    if (count < PAYLOAD)
        return;
    if (fault_is("trace"))
        note("calls", call);
    if (++chunks == strtoul(pause_point(), NULL, 10))
        hold(call);
}

/* "on-frame" runs the command $ON_FRAME before each frame is sent, with its type as $1. */
static void run_for_frame(const char *type, size_t length)
{
    char command[PATH_MAX];
    const char *given = getenv("ON_FRAME");
    if (!fault_is("on-frame") || given == NULL)
        return;
    snprintf(command, sizeof(command), "unset FAULT; set -- %.*s; %s", (int)length, type, given);
    /* NOLINTNEXTLINE(cert-env33-c): the test gives a shell command. */
    if (system(command) == -1)
        abort();
}

static void on_frame(const void *bytes, size_t count)
{
    static const char opening[] = "{\"type\":";
    static char seen[1024];
    const size_t skipped = FRAME_HEADER + strlen(opening);
    if (count <= skipped + 1 ||
        memcmp((const char *)bytes + FRAME_HEADER, opening, strlen(opening)) != 0)
        return;
    const char *quoted = (const char *)bytes + skipped;
    const size_t length = strcspn(quoted + 1, "\"");
    if (memmem(seen, strlen(seen), quoted, length + 2) == NULL) {
        strncat(seen, quoted, MIN(length + 2, sizeof(seen) - 1 - strlen(seen)));
        announce_part(quoted + 1, length);
    }
    run_for_frame(quoted + 1, length);
    if (length > 0 && strlen(pause_point()) == length &&
        memcmp(quoted + 1, pause_point(), length) == 0)
        hold(pause_point());
}

/* "many-cores": the machine seems to have eight cores for this process, all idle, and no quota. */
int sched_getaffinity(pid_t pid, size_t cpusetsize, cpu_set_t *cpuset)
{
    const int result = REAL(sched_getaffinity)(pid, cpusetsize, cpuset);
    for (size_t cpu = 0; fault_is("many-cores") && result == 0 && cpu < 8; cpu++)
        CPU_SET_S(cpu, cpusetsize, cpuset);
    return result;
}

long sysconf(int name)
{
    return name == _SC_NPROCESSORS_ONLN && fault_is("many-cores") ? CPU_SETSIZE : __sysconf(name);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): `modes` is a table of ours
FILE *fopen(const char *filename, const char *mode)
{
    const bool is_hidden = fault_is("many-cores") && strcmp(filename, "/proc/self/cgroup") == 0;
    return REAL(fopen)(is_hidden ? "/dev/null" : filename, mode);
}

int pthread_setname_np(pthread_t thread, const char *name)
{
    if (strcmp(name, "stage") == 0)
        announce(name);
    return REAL(pthread_setname_np)(thread, name);
}

int connect(int fd, __CONST_SOCKADDR_ARG addr, socklen_t len)
{
    announce("dial");
    return REAL(connect)(fd, addr, len);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    on_frame(buf, n);
    return REAL(send)(fd, buf, n, flags);
}

int SSL_write_ex(SSL *ssl, const void *buf, size_t num, size_t *written)
{
    on_frame(buf, num);
    return REAL(SSL_write_ex)(ssl, buf, num, written);
}

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h ep, const void *buffer, size_t count,
                                     const ucp_request_param_t *param)
{
    on_payload("stream", count);
    flip_payload(buffer, count);
    return REAL(ucp_stream_send_nbx)(ep, buffer, count, param);
}

ucs_status_ptr_t ucp_get_nbx(ucp_ep_h ep, void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    on_payload("get", count);
    remote_addr += (uint64_t)swap_shift(count);
    return REAL(ucp_get_nbx)(ep, buffer, count - (fault_is("flip-payload") && count >= PAYLOAD),
                             remote_addr, rkey, param);
}

/* These three change the second and third chunk of a payload, as someone on the path could. */
static size_t tamper_with_data(const void *buffer, size_t count)
{
    static uint8_t second[CHUNK_RING_MAX_CHUNK];
    static unsigned chunks;
    chunks += count >= PAYLOAD;
    if (fault_is("replay-chunk") && count >= PAYLOAD && (chunks == 2 || chunks == 3))
        memcpy(chunks == 2 ? second : writable(buffer), chunks == 2 ? buffer : second, count);
    return count - (fault_is("cut-chunk") && count >= PAYLOAD && chunks == 2);
}

static void tamper_with_header(const void *bytes, size_t length)
{
    static struct chunk_header second;
    static unsigned chunks;
    struct chunk_header header = {0};
    if (length == sizeof(header))
        memcpy(&header, bytes, length);
    if (header.length < PAYLOAD || ++chunks < 2 || chunks > 3)
        return;
    second = chunks == 2 ? header : second;
    if (fault_is("replay-chunk") && chunks == 3) {
        header = second;
        header.number++;
    }
    if (fault_is("swap-chunks"))
        header.number = chunks == 2 ? header.number + 1 : header.number - 1;
    header.length -= fault_is("cut-chunk") && chunks == 2;
    memcpy(writable(bytes), &header, length);
}

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h ep, const void *buffer, size_t count, ucp_tag_t tag,
                                  const ucp_request_param_t *param)
{
    on_payload("tag", count);
    count = tamper_with_data(buffer, count);
    if (fault_is("abort"))
        abort();
    if (fault_is("hang")) {
        announce("hang");
        pause();
    }
    if (fault_is("slow"))
        usleep(2000);
    if (fault_is("flip") || (fault_is("flip-in-thread") && gettid() != getpid()) ||
        (fault_is("flip-late") && is_late_in_window(buffer)))
        flip_middle(buffer, count);
    flip_payload(buffer, count);
    /* The last byte of a float has its sign and size, so no sum rounds the change away. */
    if (fault_is("flip-high") && count >= PAYLOAD)
        writable(buffer)[count - 1] = 0x7e;
    return REAL(ucp_tag_send_nbx)(ep, writable(buffer) + swap_shift(count), count, tag, param);
}

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void *header, size_t header_length,
                                 const void *buffer, size_t count, const ucp_request_param_t *param)
{
    on_payload("am", count);
    tamper_with_header(header, header_length);
    flip_payload(buffer, count);
    return REAL(ucp_am_send_nbx)(ep, id, header, header_length,
                                 writable(buffer) + swap_shift(count), count, param);
}

/* "misplace" spoils nothing that is timed, since a timed window shares one place. */
ucs_status_ptr_t ucp_put_nbx(ucp_ep_h ep, const void *buffer, size_t count, uint64_t remote_addr,
                             ucp_rkey_h rkey, const ucp_request_param_t *param)
{
    static uint64_t first_address;
    if (first_address == 0)
        first_address = remote_addr;
    on_payload("put", count);
    if (fault_is("trace-puts") && count == PAYLOAD) {
        char line[96];
        snprintf(line, sizeof(line), "[%lu, %lu, %d]", (unsigned long)buffer,
                 (unsigned long)remote_addr,
                 (param->op_attr_mask & UCP_OP_ATTR_FIELD_CALLBACK) != 0);
        note("puts", line);
    }
    if (fault_is("flip"))
        flip_middle(buffer, count);
    flip_payload(buffer, count);
    return REAL(ucp_put_nbx)(ep, writable(buffer) + swap_shift(count), count,
                             fault_is("misplace") ? first_address : remote_addr, rkey, param);
}

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h ep, ucp_atomic_op_t opcode, const void *buffer,
                                   size_t count, uint64_t remote_addr, ucp_rkey_h rkey,
                                   const ucp_request_param_t *param)
{
    static unsigned calls;
    if (fault_is("drop") && ++calls == 50)
        return NULL;
    return REAL(ucp_atomic_op_nbx)(ep, opcode, buffer, count, remote_addr, rkey, param);
}

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params,
                         ucp_mem_h *memh_p)
{
    return fault_is("register") ? UCS_ERR_IO_ERROR : REAL(ucp_mem_map)(context, params, memh_p);
}

/* As a container's seccomp filter does. */
ssize_t process_vm_writev(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
                          const struct iovec *rvec, unsigned long riovcnt, unsigned long flags)
{
    if (!fault_is("cma"))
        return REAL(process_vm_writev)(pid, lvec, liovcnt, rvec, riovcnt, flags);
    errno = EPERM;
    return -1;
}

/*
 * These two are SIGKILL while UCX makes a shared-memory segment. It fills a POSIX one with zeros.
 */
ssize_t write(int fd, const void *buf, size_t n)
{
    struct statfs system;
    if (fault_is("die-in-posix") && n >= PAYLOAD && fstatfs(fd, &system) == 0 &&
        system.f_type == TMPFS_MAGIC)
        raise(SIGKILL);
    return REAL(write)(fd, buf, n);
}

int shmget(key_t key, size_t size, int shmflg)
{
    const int id = REAL(shmget)(key, size, shmflg);
    if (fault_is("die-in-sysv") && id >= 0 && size > (size_t)getpagesize())
        raise(SIGKILL);
    if (fault_is("stop-in-sysv") && id >= 0 && size > (size_t)getpagesize())
        raise(SIGSTOP);
    return id;
}

/* Reports and port files, which no runner writes, are left alone. */
static bool is_runner(void)
{
    return strcmp(program_invocation_name, "ucxtool") == 0;
}

static int sync_with(int (*real)(int), int fd)
{
    if (fault_is("pause-sync") && is_runner())
        hold("sync");
    if (!is_runner() || !(fault_is("bad-disk") || (fault_is("bad-disk-later") && renames > 0)))
        return real(fd);
    errno = EIO;
    return -1;
}

/* "hung-disk" is a mount that no longer answers a runner. */
static void use_disk(size_t count)
{
    if (count < PAYLOAD || !is_runner() || !fault_is("hung-disk"))
        return;
    announce("hang");
    pause();
}

ssize_t pread(int fd, void *buf, size_t nbytes, off_t offset)
{
    use_disk(nbytes);
    return REAL(pread)(fd, buf, nbytes, offset);
}

ssize_t pwrite(int fd, const void *buf, size_t n, off_t offset)
{
    use_disk(n);
    return REAL(pwrite)(fd, buf, n, offset);
}

/* "trace-fsync" lists the files that are synced one by one. */
int fsync(int fd)
{
    char link[32];
    char path[PATH_MAX] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    if (fault_is("trace-fsync") && readlink(link, path, sizeof(path) - 1) > 0)
        note("fsyncs", path);
    return sync_with(REAL(fsync), fd);
}

int syncfs(int fd)
{
    return sync_with(REAL(syncfs), fd);
}

/*
 * A runner's renames and links are the steps of a merge. The step $FAULT_STEP fails, or with
 * "kill-step" kills the runner. It makes the file "struck".
 */
static bool fails_step(void)
{
    static unsigned long steps;
    const char *chosen = getenv("FAULT_STEP");
    if (chosen == NULL || !is_runner() || ++steps != strtoul(chosen, NULL, 10))
        return false;
    note("struck", "");
    if (fault_is("kill-step"))
        raise(SIGKILL);
    return true;
}

/* Only the renames that put files in place use this call. Most faults strike at the fifth. */
int renameat2(int from_directory, const char *from, int to_directory, const char *to,
              unsigned flags)
{
    if (fault_is("nfs") && flags != 0) {
        errno = EINVAL;
        return -1;
    }
    if (fault_is("trace-renames"))
        note("renames", to);
    const bool is_chosen = ++renames == CHOSEN_RENAME;
    if (fault_is("pause-rename") && is_chosen)
        hold("rename");
    /* The runner dies with its parent. */
    if (fault_is("kill-peer-in-rename") && is_chosen && kill(getppid(), SIGKILL) == 0)
        pause();
    if (fault_is("die-in-rename") && is_chosen)
        raise(SIGKILL);
    errno = (fault_is("bad-rename") && is_chosen) || fails_step() ? EIO : 0;
    return errno != 0 ? -1 : REAL(renameat2)(from_directory, from, to_directory, to, flags);
}

/* "kill-at-rmdir" kills the process just before it removes a partial directory. */
int unlinkat(int fd, const char *name, int flag)
{
    const bool is_cleanup_process = getsid(0) == getpid();
    if (fault_is("kill-at-rmdir") && !is_cleanup_process &&
        fnmatch(".ucxtool-partial-*-0", name, 0) == 0)
        raise(SIGKILL);
    errno = fault_is("bad-unlink") && strcmp(name, "stuck") == 0 ? EIO : 0;
    return errno != 0 ? -1 : REAL(unlinkat)(fd, name, flag);
}

/* "pause-delete" holds a merge just before it moves the directory "gone" aside. */
int renameat(int oldfd, const char *old, int newfd, const char *new)
{
    if (fault_is("trace-renames") && is_runner())
        note("renames", old);
    if (fault_is("pause-delete") && strcmp(old, "gone") == 0)
        hold("delete");
    errno = fails_step() ? EIO : 0;
    return errno != 0 ? -1 : REAL(renameat)(oldfd, old, newfd, new);
}

/* "full-at-lock" is a disk that has become full by the time of the merge lock. */
int mkdirat(int fd, const char *path, mode_t mode)
{
    const bool is_lock = is_runner() && fnmatch(".ucxtool-partial-own-*", path, FNM_PATHNAME) == 0;
    errno = fault_is("full-at-lock") && is_lock ? ENOSPC : 0;
    return errno != 0 ? -1 : REAL(mkdirat)(fd, path, mode);
}

int pipe2(int pipedes[2], int flags)
{
    errno = fault_is("no-pipes") ? EMFILE : 0;
    return errno != 0 ? -1 : REAL(pipe2)(pipedes, flags);
}

/* "ignored-chmod" is a file system that reports success for the mode 0640, and does nothing. */
int fchmod(int fd, mode_t mode)
{
    return fault_is("ignored-chmod") && mode == 0640 ? 0 : REAL(fchmod)(fd, mode);
}

static const char *test_clock(void)
{
    return is_ucxtool() ? getenv("TEST_CLOCK") : NULL;
}

/*
 * "slow-clock" is a host whose clock, and so each new ctime, is an hour behind. With "impatient",
 * an hour passes for a runner each time that it finds a merge lock held.
 */
int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
    static __typeof__(&clock_gettime) real;
    real = real == NULL ? REAL(clock_gettime) : real;
    const int result = real(clock_id, tp);
    tp->tv_sec -= clock_id == CLOCK_REALTIME && fault_is("slow-clock") ? HOUR_S : 0;
    if (clock_id != CLOCK_MONOTONIC)
        return result;
    const int saved_errno = errno;
    struct stat ticks = {0};
    const char *path = test_clock();
    if (path != NULL)
        stat(path, &ticks);
    const int64_t ns = tp->tv_nsec + ticks.st_size * (NS_PER_S / TICKS_PER_S);
    *tp = (struct timespec){tp->tv_sec + refused_locks * HOUR_S + ns / NS_PER_S, ns % NS_PER_S};
    errno = saved_errno;
    return result;
}

static int64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * NS_PER_S + now.tv_nsec;
}

/* A wait goes by the test's clock too. */
int ppoll(struct pollfd *fds, nfds_t nfds, const struct timespec *timeout, const sigset_t *ss)
{
    if (timeout == NULL)
        announce("idle");
    else if (nfds == 0)
        announce("retry");
    if (timeout == NULL || test_clock() == NULL)
        return REAL(ppoll)(fds, nfds, timeout, ss);
    const int64_t end = now_ns() + timeout->tv_sec * NS_PER_S + timeout->tv_nsec;
    for (;;) {
        const int64_t left = end - now_ns();
        const struct timespec part = {.tv_nsec = MAX(0, MIN(left, CLOCK_POLL_NS))};
        const int ready = REAL(ppoll)(fds, nfds, &part, ss);
        if (ready != 0 || left <= CLOCK_POLL_NS)
            return ready;
    }
}

/* With "slow-disk", each look at a file whose name begins with "slow" takes a tick of the clock. */
static void look_slowly(const char *name)
{
    if (!fault_is("slow-disk") || fnmatch("slow*", name, 0) != 0 || test_clock() == NULL)
        return;
    note(test_clock(), "");
    usleep(PAUSE_POLL_US);
}

int fstatat(int fd, const char *file, struct stat *buf, int flag)
{
    look_slowly(file);
    const int result = REAL(fstatat)(fd, file, buf, flag);
    if (result == 0 && fault_is("slow-clock"))
        buf->st_ctime -= HOUR_S;
    return result;
}

int fstat(int fd, struct stat *buf)
{
    return fstatat(fd, "", buf, AT_EMPTY_PATH);
}

/* "old-kernel" is Linux 4.18. */
int uname(struct utsname *name)
{
    const int result = REAL(uname)(name);
    if (fault_is("old-kernel"))
        snprintf(name->release, sizeof(name->release), "4.18.0");
    return result;
}

int statx(int dirfd, const char *path, int flags, unsigned mask, struct statx *buf)
{
    look_slowly(path);
    const int result = REAL(statx)(dirfd, path, flags, mask, buf);
    if (fault_is("old-kernel")) {
        buf->stx_attributes &= ~(__u64)STATX_ATTR_MOUNT_ROOT;
        buf->stx_attributes_mask &= ~(__u64)STATX_ATTR_MOUNT_ROOT;
    }
    return result;
}

ssize_t fgetxattr(int fd, const char *name, void *value, size_t size)
{
    errno = fault_is("nfs") ? EOPNOTSUPP : 0;
    return errno != 0 ? -1 : REAL(fgetxattr)(fd, name, value, size);
}

int linkat(int fromfd, const char *from, int tofd, const char *to, int flags)
{
    errno = fault_is("no-links") ? EPERM : fails_step() ? EIO : 0;
    return errno != 0 ? -1 : REAL(linkat)(fromfd, from, tofd, to, flags);
}

/* "nfs" is a node of a shared file system, whose locks the other nodes do not see. */
int flock(int fd, int operation)
{
    if (fault_is("pause-lock"))
        hold("flock");
    const int result = fault_is("nfs") ? 0 : REAL(flock)(fd, operation);
    refused_locks += result != 0 && is_runner() && fault_is("impatient");
    return result;
}

int fcntl(int fd, int cmd, ...)
{
    va_list args;
    va_start(args, cmd);
    void *argument = va_arg(args, void *);
    va_end(args);
    const int result = fault_is("nfs") && cmd == F_OFD_SETLK ? 0 : REAL(fcntl)(fd, cmd, argument);
    if (cmd == F_OFD_SETLK && result != 0)
        announce("locked");
    return result;
}

int fstatfs(int fildes, struct statfs *buf)
{
    const int result = REAL(fstatfs)(fildes, buf);
    if (result == 0 && fault_is("nfs"))
        buf->f_type = NFS_SUPER_MAGIC;
    if (result == 0 && fault_is("lustre"))
        buf->f_type = LUSTRE_MAGIC;
    return result;
}
