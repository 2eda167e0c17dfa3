#include "src/cluster/ssh.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/log.h"
#include "src/base/process.h"
#include "src/base/text.h"
#include "src/cluster/channel.h"
#include "src/cluster/message.h"
#include "src/host/host.h"

static const char greeting[] = SSH_GREETING;

#define FIRST_RETRY_NS (200 * NS_PER_MS)

/* Many logins at once take this long on a busy machine, however short the timeout. */
#define LEAST_LOGIN_NS (5 * NS_PER_S)

#define RESTORE_TERMINAL_NS (2 * NS_PER_S)

enum {
    MOST_RETRIES = 5,
    MOST_SKIPPED = 1 << 20,
    COMMAND_SIZE = 5 * PATH_MAX,
    CANNOT_EXECUTE = 127,
};

/*
 * The values must be on no command line, so the shell reads them from its stdin, as one line ahead
 * of the first frame. That line has "${2%.}" in the place of a line break.
 */
#define READ_VARIABLES \
    "set -- \"$1\" \"$(echo; echo .)\"; read -r UCXTOOL_LINE && eval \"$UCXTOOL_LINE\" || exit; "

bool ssh_add_variable(struct ssh_options *options, const char *name, const char *value)
{
    char *line = options->environment;
    text_append(line, SSH_ENVIRONMENT_SIZE, "export %s='", name);
    for (; *value != '\0'; value++)
        if (*value == '\n')
            text_append(line, SSH_ENVIRONMENT_SIZE, "%s", "'\"${2%.}\"'");
        else
            text_append(line, SSH_ENVIRONMENT_SIZE, *value == '\'' ? "'\\%c'" : "%c", *value);
    text_append(line, SSH_ENVIRONMENT_SIZE, "';");
    return strlen(line) + 1 < SSH_ENVIRONMENT_SIZE;
}

static void append_quoted(char *command, const char *word)
{
    text_append(command, COMMAND_SIZE, " ");
    text_append_quoted(command, COMMAND_SIZE, word);
}

/* The login shell is unknown, so the command consists only of quoted words. */
static void make_command(char *command, const struct ssh_options *options)
{
    const char *program = options->program;
    char own[PATH_MAX];
    /* Its result may be /proc/self/exe, which at the other end would be the shell. */
    process_own_path(own);
    char script[512];
    snprintf(script, sizeof(script), "%s%s", options->environment[0] == '\0' ? "" : READ_VARIABLES,
             program != NULL
                 ? "case $0 in \"~/\"*) exec \"$HOME/${0#??}\" \"$1\";; esac; exec \"$0\" \"$1\""
                 : "[ -x \"$0\" ] && exec \"$0\" \"$1\"; exec ucxtool \"$1\"");
    snprintf(command, COMMAND_SIZE, "exec sh -c");
    append_quoted(command, script);
    append_quoted(command, program != NULL ? program : own);
    append_quoted(command, SSH_PEER_COMMAND);
}

/* Any other program, even a script of that name elsewhere, may not know ssh's options. */
static bool runs_ssh(const char *login)
{
    return strcspn(login, " \t") == strlen("ssh") && text_starts(login, "ssh");
}

static _Noreturn void become_ssh(const struct ssh *ssh, int fd)
{
    const struct ssh_options *options = ssh->options;
    const uint16_t port = ssh->address.port;
    const char *custom = getenv("UCXTOOL_SSH");
    const char *login = custom == NULL || custom[0] == '\0' ? "ssh -T" : custom;
    char script[COMMAND_SIZE] = "exec ";
    char command[COMMAND_SIZE];
    text_append(script, sizeof(script), "%s%s", login,
                ssh->unattended && runs_ssh(login) ? " -o BatchMode=yes" : "");
    if (port != 0)
        text_append(script, sizeof(script), " -p %u", port);
    text_append(script, sizeof(script), " \"$@\"");
    if (options->stays_here)
        snprintf(script, sizeof(script), "eval \"$2\"");
    make_command(command, options);

    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    poll(NULL, 0, (int)(MAX(0, ssh->started_at - clock_ns()) / NS_PER_MS));
    if (dup2(fd, STDIN_FILENO) >= 0 && dup2(fd, STDOUT_FILENO) >= 0 &&
        dup2(ssh->errors, STDERR_FILENO) >= 0)
        execl("/bin/sh", "sh", "-c", script, "sh", ssh->address.host, command, (char *)NULL);
    _exit(CANNOT_EXECUTE);
}

static int start_try(struct ssh *ssh, struct channel *channel, int64_t delay, struct error *err)
{
    int fd = -1;
    ssh->started_at = clock_ns() + delay;
    const pid_t pid = process_fork(&fd, err);
    if (pid == 0)
        become_ssh(ssh, fd);
    ssh->pid = MAX(pid, 0);
    if (pid < 0) {
        close(ssh->errors);
        return -1;
    }
    channel_open(channel, fd, CHANNEL_LOGIN_LIMIT);
    /* A new socket has room for the line. If ssh has exited already, the next read finds that. */
    if (ssh->options->environment[0] != '\0')
        dprintf(fd, "%s\n", ssh->options->environment);
    return 0;
}

int ssh_start(struct ssh *ssh, struct channel *channel, const struct ssh_options *options,
              const struct address *address, bool unattended, struct error *err)
{
    *ssh = (struct ssh){.address = *address, .options = options, .unattended = unattended};
    if (address->host[0] == '-')
        return fail(err, ERROR_USAGE, "ssh would take the host '%s' for an option", address->host);
    ssh->errors = memfd_create("ucxtool-ssh", MFD_CLOEXEC);
    if (ssh->errors < 0)
        return fail(err, ERROR_SYSTEM, "cannot start ssh: %m");
    fcntl(ssh->errors, F_SETFL, O_APPEND);
    return start_try(ssh, channel, 0, err);
}

/* At a password prompt, ssh has turned the terminal's echo off. On SIGTERM it turns that on again.
 */
static void end_process(const struct ssh *ssh, int64_t deadline)
{
    if (ssh->matched < sizeof(greeting) - 1) {
        kill(ssh->pid, SIGTERM);
        deadline = clock_ns() + RESTORE_TERMINAL_NS;
    }
    process_reap(ssh->pid, deadline);
}

/* The other end waits only so long for its first frame. Once ready, it is silent until it ends. */
bool ssh_take_spare(struct spare_login *spare, struct ssh *ssh, struct channel *channel)
{
    struct pollfd ended = {spare->channel.fd, POLLIN, 0};
    if (spare->ssh.pid == 0 || clock_ns() - spare->ssh.started_at > SSH_FIRST_FRAME_NS / 2 ||
        (spare->ssh.is_ready && poll(&ended, 1, 0) > 0)) {
        ssh_drop_spare(spare);
        return false;
    }
    *ssh = spare->ssh;
    *channel = spare->channel;
    *spare = (struct spare_login){0};
    ssh->started_at = clock_ns();
    return true;
}

void ssh_keep_spare(struct spare_login *spare, struct ssh *ssh, struct channel *channel)
{
    *spare = (struct spare_login){*ssh, *channel};
    spare->ssh.started_at = clock_ns();
    spare->ssh.may_be_merging = false;
    ssh->pid = 0;
    *channel = (struct channel){0};
}

void ssh_drop_spare(struct spare_login *spare)
{
    if (spare->ssh.pid == 0)
        return;
    channel_close(&spare->channel);
    end_process(&spare->ssh, 0);
    close(spare->ssh.errors);
    *spare = (struct spare_login){0};
}

/* Beyond its MaxStartups, sshd closes a connection before it says anything. */
static bool was_dropped(const struct ssh *ssh)
{
    char text[1024] = "";
    return pread(ssh->errors, text, sizeof(text) - 1, 0) > 0 &&
           (strstr(text, "_exchange_identification: ") != NULL ||
            strstr(text, "MaxStartups") != NULL) &&
           strstr(text, "open failed") == NULL && strstr(text, "ssh: ") == NULL &&
           strstr(text, "Permission denied") == NULL;
}

/* The pauses differ, and grow, so that many logins do not come back together. */
static int retry(struct ssh *ssh, struct channel *channel, struct error *err)
{
    const int64_t span = FIRST_RETRY_NS << ssh->retries++;
    if (ftruncate(ssh->errors, 0) != 0)
        return fail(err, ERROR_SYSTEM, "cannot start ssh: %m");
    channel_close(channel);
    process_reap(ssh->pid, 0);
    return start_try(ssh, channel, span / 4 + clock_ns() % 1000 * span / 1000, err);
}

int64_t ssh_deadline(const struct ssh *ssh, int64_t timeout)
{
    return ssh->started_at + MAX(timeout, ssh->unattended ? LEAST_LOGIN_NS : 0);
}

/*
 * Through a tunnel, ssh's address may be loopback, which is useless for UCX. A replacement for ssh
 * may report no address at all.
 */
static void choose_interfaces(struct ssh *ssh, const struct msg_ready *ready)
{
    struct identity theirs;
    identity_from_json(&theirs, ready->identity);
    const bool same_network = identity_shares_network(identity_own(), &theirs);
    identity_close(&theirs);
    struct interface *peer = &ssh->peer_interface;
    snprintf(peer->name, sizeof(peer->name), "%s", ready->interface);
    peer->ipv6 = ready->ipv6;
    if (strcmp(peer->name, "lo") == 0 || peer->name[0] == '\0') {
        ssh->own_interface = *peer =
            same_network ? interface_between("", "") : (struct interface){0};
        return;
    }
    snprintf(peer->own, sizeof(peer->own), "%s", ready->address);
    snprintf(peer->peer, sizeof(peer->peer), "%s", ready->peer_address);
    ssh->own_interface = interface_toward(peer->own);
}

/* What the login is called in a message. */
static const char *name_of(const struct ssh *ssh)
{
    return ssh->options->stays_here ? "the shell" : "ssh";
}

/* `status` is -1 if there is none. */
static int fail_for_exit(const struct ssh *ssh, int status, struct error *err)
{
    const struct ssh_options *options = ssh->options;
    if (options->stays_here)
        error_set(err, ERROR_PEER, "cannot start a second ucxtool on this host");
    else
        error_set(err, ERROR_PEER, "cannot start ucxtool on %s through ssh", ssh->address.host);
    if (status >= 0)
        error_append(err, ", which exited with status %d", status);
    if (status == SSH_STATUS_HAS_TERMINAL)
        error_hint(err, "the login gave it a terminal, which alters what passes through; add -T to "
                        "the command of -e, and leave out -t");
    else if (options->stays_here && options->program != NULL)
        error_hint(err, "check --peer-program, or leave it out");
    else if (status == CANNOT_EXECUTE && !options->stays_here)
        error_append(err,
                     "; a program was not found: ssh here, or ucxtool there (see --peer-program)");
    return -1;
}

/* ssh has closed its output before the greeting. Tries again, or fails with its exit status. */
static int handle_early_exit(struct ssh *ssh, struct channel *channel, struct error *err)
{
    siginfo_t info = {0};
    for (int tries = 0; tries < 1000 && info.si_pid == 0; tries++)
        if (waitid(P_PID, (id_t)ssh->pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 ||
            info.si_pid == 0)
            usleep(1000);
    if (ssh->skipped == 0 && ssh->retries < MOST_RETRIES && was_dropped(ssh))
        return retry(ssh, channel, err);
    return fail_for_exit(ssh, info.si_code == CLD_EXITED ? info.si_status : -1, err);
}

static int await_greeting(struct ssh *ssh, struct channel *channel, struct error *err)
{
    while (ssh->matched < sizeof(greeting) - 1) {
        char byte = 0;
        const ssize_t count = recv(channel->fd, &byte, 1, MSG_DONTWAIT);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return 0;
        if (count <= 0)
            return handle_early_exit(ssh, channel, err);
        if (++ssh->skipped > MOST_SKIPPED)
            return fail(err, ERROR_PEER, "what %s started on %s prints much, and is not ucxtool",
                        name_of(ssh), ssh->address.host);
        ssh->matched = byte == greeting[ssh->matched] ? ssh->matched + 1 : byte == greeting[0];
    }
    return 1;
}

int ssh_read_ready(struct ssh *ssh, struct channel *channel, int64_t timeout, struct error *err)
{
    cJSON *ready = NULL;
    if (ssh->is_ready)
        return 1;
    int result = await_greeting(ssh, channel, err);
    if (result > 0)
        result = channel_read(channel, &ready, err);
    if (result == 0 && clock_ns() >= ssh_deadline(ssh, timeout))
        result = fail_because(err, ERROR_PEER, CAUSE_TIMED_OUT,
                              "timed out: %s did not start ucxtool on %s", name_of(ssh),
                              ssh->address.host);
    if (result < 0 && ssh->unattended && ssh->address.port != 0 &&
        ssh->address.port < IPPORT_RESERVED && ssh->skipped == 0)
        error_append(err,
                     "; ':%u' was taken for ssh's port, so for a count of ranks write 'slots=%u'",
                     ssh->address.port, ssh->address.port);
    struct message message;
    if (result > 0 && handshake_decode(&message, MSG_READY, ready, err) != 0)
        result = -1;
    if (result > 0)
        choose_interfaces(ssh, &message.ready);
    ssh->is_ready = result > 0;
    cJSON_Delete(ready);
    return result;
}

/*
 * SIGTERM ends ssh, and lets a ucxtool that was started without ssh finish its merge. The user of a
 * copy on this host expects it to be settled when the command ends, so an interrupt waits for it.
 */
static void let_merge_finish(const struct ssh *ssh, int64_t deadline, const struct error *outcome)
{
    if (process_await(ssh->pid, deadline, NULL))
        return;
    kill(ssh->pid, SIGTERM);
    kill(ssh->pid, SIGCONT);
    if (!ssh->options->stays_here || outcome->kind != ERROR_INTERRUPTED)
        return;
    say("the files are being put in place; waiting until all of them are");
    /* A second signal ends this process, and still not the merge. */
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    process_await(ssh->pid, NEVER, NULL);
}

void ssh_close(struct ssh *ssh, int64_t deadline, struct error *outcome)
{
    char text[600];
    if (ssh->pid == 0)
        return;
    if (ssh->may_be_merging)
        let_merge_finish(ssh, deadline, outcome);
    else
        end_process(ssh, deadline);
    const off_t length = lseek(ssh->errors, 0, SEEK_END);
    const bool explains = outcome->kind == ERROR_PEER;
    ssize_t count = 0;
    for (off_t at = explains ? MAX(0, length - (off_t)sizeof(text) + 1) : 0;
         at < length && (count = pread(ssh->errors, text, sizeof(text) - 1, at)) > 0; at += count) {
        text[count] = '\0';
        for (char *byte = text; explains && (byte = strpbrk(byte, "\r\n")) != NULL;)
            *byte = ' ';
        const bool is_named = ssh->options->stays_here || text_starts(text, "ssh: ");
        if (explains)
            error_append(outcome, is_named ? " (%s)" : " (ssh: %s)", text_trim(text));
        else
            fputs(text, stderr);
    }
    close(ssh->errors);
    ssh->pid = 0;
}

cJSON *ssh_answer(struct channel *channel, struct error *err)
{
    const char *connection = getenv("SSH_CONNECTION");
    char own[NUMERIC_ADDRESS_SIZE] = "";
    char client[NUMERIC_ADDRESS_SIZE] = "";
    if (connection == NULL || sscanf(connection, "%63s %*s %63s", client, own) != 2)
        own[0] = '\0';
    fputs(greeting, stdout);
    fflush(stdout);
    if (channel_open_stdio(channel, err) != 0)
        return NULL;
    const struct interface interface = interface_between(own, client);
    cJSON *identity = identity_to_json(identity_own());
    cJSON *frame = MSG_ENCODE(MSG_READY, .ready = {handshake_own_version(), identity, own,
                                                   interface.name, interface.ipv6, client});
    cJSON_Delete(identity);
    const int64_t deadline = clock_ns() + SSH_FIRST_FRAME_NS;
    if (channel_send(channel, frame, deadline, err) != 0 ||
        channel_await(channel, deadline, &frame, err) <= 0) {
        error_set(err, ERROR_PEER, "timed out: " THE_PEER " said nothing");
        return NULL;
    }
    return frame;
}

/* What comes before the next "serve" was meant for the session that has failed. */
cJSON *ssh_answer_again(struct channel *channel, struct error *err)
{
    const int64_t deadline = clock_ns() + SSH_FIRST_FRAME_NS;
    cJSON *frame = NULL;
    if (channel_send(channel, MSG_ENCODE(MSG_READY_AGAIN), deadline, err) != 0)
        return NULL;
    while (clock_ns() < deadline && channel_await(channel, deadline, &frame, err) > 0) {
        if (msg_is(frame, MSG_SERVE))
            return frame;
        cJSON_Delete(frame);
    }
    return NULL;
}
