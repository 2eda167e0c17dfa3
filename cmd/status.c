#include "cmd/status.h"

#include <stdio.h>

#include "src/base/log.h"
#include "src/base/signals.h"

int status_of(const struct error *outcome)
{
    static const enum status statuses[] = {
        [ERROR_NONE] = STATUS_OK,
        [ERROR_CHECK] = STATUS_CHECK,
        [ERROR_USAGE] = STATUS_USAGE,
        [ERROR_PEER] = STATUS_PEER,
        [ERROR_REFUSED] = STATUS_REFUSED,
        [ERROR_INTEGRITY] = STATUS_INTEGRITY,
        [ERROR_SYSTEM] = STATUS_SYSTEM,
        [ERROR_UNSETTLED] = STATUS_UNSETTLED,
        [ERROR_INTERRUPTED] = STATUS_SYSTEM,
    };
    if (outcome->kind != ERROR_NONE) {
        say("%s", outcome->message);
        log_finish();
        signals_reraise();
    }
    return (int)statuses[outcome->kind];
}

int status_flush_stdout(struct error *err)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        return fail(err, ERROR_SYSTEM, "cannot write to stdout: %m");
    return 0;
}
