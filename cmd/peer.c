#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/status.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/cluster/join.h"
#include "src/cluster/node.h"
#include "src/cluster/parts.h"
#include "src/listen/remote.h"

/* This command prints no error. It sends the error to the other end, which prints it. */
int cmd_peer(void)
{
    struct channel channel = {0};
    struct error err = {0};
    if (isatty(STDIN_FILENO)) {
        say("%s is for ucxtool's own use, through ssh without a terminal", SSH_PEER_COMMAND);
        return STATUS_USAGE;
    }
    signals_catch();
    /* A client on this host has asked for SIGKILL at its death, which would cut a merge short. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    cJSON *first = ssh_answer(&channel, &err);
    struct message message;
    if (msg_is(first, MSG_SERVE) && msg_decode(&message, MSG_SERVE, first, &err) == 0) {
        remote_serve(&channel, &message.serve, &err);
    } else if (msg_decode(&message, MSG_ENLIST, first, &err) == 0) {
        const struct interface interface = path_interface(&message.enlist.path);
        join_starter(&channel, &interface, parts_timeout(&message.enlist.path), &err);
    }
    cJSON_Delete(first);
    channel_close(&channel);
    return err.kind == ERROR_NONE ? STATUS_OK : STATUS_PEER;
}
