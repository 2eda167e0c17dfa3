#include "src/server/remote.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/clock.h"
#include "src/base/text.h"
#include "src/control/hello.h"

/* A relative one starts in the home, as does one with a "~" that the client's shell left alone. */
static int open_directory(struct service *service, char path[static PATH_MAX], const cJSON *request,
                          struct error *err)
{
    char given[PATH_MAX];
    const char *home = getenv("HOME");
    if (!json_name(request, "directory", given, sizeof(given)))
        return fail(err, ERROR_USAGE, "--peer-dir is too long");
    const bool has_tilde = strcmp(given, "~") == 0 || text_starts(given, "~/");
    path[0] = '\0';
    if (given[0] != '/' && home != NULL)
        text_append(path, PATH_MAX, "%s/", home);
    text_append(path, PATH_MAX, "%s%s", has_tilde ? "." : "", given + has_tilde);
    service->directory = path;
    return service_open(service, err);
}

void remote_serve(struct channel *channel, const cJSON *request, const struct interface *interface,
                  struct error *outcome)
{
    static struct service service;
    const struct attend_options options = {.timeout = hello_timeout(request),
                                           .trusts = true,
                                           .interface = interface,
                                           .service = &service};
    char path[PATH_MAX];
    if (json_get(request, "directory") != NULL &&
        open_directory(&service, path, request, outcome) != 0) {
        struct error unsent = {0};
        channel_send(channel, frame_of_error(outcome), clock_ns() + options.timeout, &unsent);
    } else {
        struct report unseen;
        report_open_served(&unseen, "");
        attend(channel, &options, &unseen, outcome);
        report_close(&unseen);
    }
    service_close(&service);
    service.directory = NULL;
}
