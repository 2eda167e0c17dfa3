/* The client's run of a transfer whose job is ready. */
#ifndef SRC_TRANSFER_DRIVE_H
#define SRC_TRANSFER_DRIVE_H

#include "src/peer/session.h"

struct drive {
    struct job job;
    cJSON *request; /* for the listener; see ucxtool-protocol(7) */
    bool empties_manifest, resumable, shows_progress;
};

/* Adds the row to the report. It closes the job and deletes the request, even if `err` is set. */
int drive_run(struct drive *drive, const struct session_options *options, struct report *report,
              struct error *err);

#endif
