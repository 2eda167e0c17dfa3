#include <unistd.h>

#include "cmd/commands.h"
#include "cmd/status.h"
#include "src/base/log.h"
#include "src/base/signals.h"
#include "src/control/agent.h"
#include "src/control/hello.h"
#include "src/launch/ssh.h"
#include "src/server/remote.h"

/* The other end hears of a failure, and tells it. */
int cmd_peer(void)
{
    struct channel channel = {0};
    struct error err = {0};
    if (isatty(STDIN_FILENO)) {
        say("%s is for ucxtool's own use, through ssh without a terminal", SSH_PEER_COMMAND);
        return STATUS_USAGE;
    }
    signals_catch();
    cJSON *first = ssh_answer(&channel, &err);
    const struct interface interface = hello_interface(first);
    if (frame_is(first, "serve"))
        remote_serve(&channel, first, &interface, &err);
    else if (frame_is(first, "enlist"))
        agent_enlist(&channel, &interface, hello_timeout(first), &err);
    cJSON_Delete(first);
    channel_close(&channel);
    return first != NULL && err.kind == ERROR_NONE ? STATUS_OK : STATUS_PEER;
}
