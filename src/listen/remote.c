#include "src/listen/remote.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/cluster/node.h"
#include "src/cluster/parts.h"
#include "src/cluster/supervisor.h"
#include "src/listen/admit.h"

/*
 * A relative path starts in the home directory. So does a path with a "~" that the client's shell
 * did not expand.
 */
static int open_directory(struct service *service, char path[static PATH_MAX], const char *given,
                          struct error *err)
{
    const char *home = getenv("HOME");
    if (strlen(given) >= PATH_MAX)
        return fail(err, ERROR_USAGE, "--peer-dir is too long");
    const bool has_tilde = strcmp(given, "~") == 0 || text_starts(given, "~/");
    path[0] = '\0';
    if (given[0] != '/' && home != NULL)
        text_append(path, PATH_MAX, "%s/", home);
    text_append(path, PATH_MAX, "%s%s", has_tilde ? "." : "", given + has_tilde);
    service->directory = path;
    return service_open(service, err);
}

void remote_serve(struct channel *channel, const struct msg_serve *serve, struct error *outcome)
{
    static struct service service;
    const struct interface interface = path_interface(&serve->path);
    const struct supervisor_options options = {.timeout = parts_timeout(&serve->path),
                                               .trusts = true,
                                               .interface = &interface,
                                               .admit = admit_to_service,
                                               .context = &service};
    char path[PATH_MAX];
    service.is_login = true;
    if (serve->directory != NULL &&
        open_directory(&service, path, serve->directory, outcome) != 0) {
        channel_send(channel, parts_error_frame(outcome), clock_ns() + options.timeout,
                     &(struct error){0});
    } else {
        struct report unseen;
        report_open_served(&unseen, "");
        supervisor_serve_client(channel, &options, &unseen, outcome);
        report_close(&unseen);
    }
    service_close(&service);
    service.directory = NULL;
}
