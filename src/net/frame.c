#include "src/net/frame.h"

#include <string.h>

#include "src/base/text.h"

cJSON *frame_new(const char *type)
{
    cJSON *frame = cJSON_CreateObject();
    json_set_text(frame, "type", type);
    return frame;
}

bool frame_is(const cJSON *frame, const char *type)
{
    return json_is(frame, "type", type);
}

cJSON *frame_of_error(const struct error *error)
{
    cJSON *frame = frame_new("error");
    json_set_text(frame, "kind", error_kind_name(error->kind));
    json_set_flag(frame, "yours", error->side == SIDE_PEER);
    json_set_text(frame, "message", error->message);
    json_set_flag(frame, "tells_state", error->tells_state);
    return frame;
}

void frame_name_sides(char *named, size_t size, const char *message,
                      const char *const names[static SIDE_COUNT])
{
    named[0] = '\0';
    for (size_t left = size; *message != '\0' && left > 0; left--) {
        const enum side side = text_starts(message, side_name(SIDE_LOCAL)) ? SIDE_LOCAL : SIDE_PEER;
        if (text_starts(message, side_name(side))) {
            text_append(named, size, "%s", names[side]);
            message += strlen(side_name(side));
        } else {
            text_append(named, size, "%c", *message++);
        }
    }
}

void frame_swap_sides(char *swapped, size_t size, const char *message)
{
    const char *const names[SIDE_COUNT] = {side_name(SIDE_PEER), side_name(SIDE_LOCAL)};
    frame_name_sides(swapped, size, message, names);
}

int frame_fail(const cJSON *frame, struct error *err)
{
    char message[sizeof(err->message)];
    enum error_kind kind = error_kind_named(json_text(frame, "kind"));
    if (kind == ERROR_INTERRUPTED)
        kind = ERROR_PEER;
    const bool ours = json_flag(frame, "yours") && kind != ERROR_PEER;
    frame_swap_sides(message, sizeof(message), json_text(frame, "message"));
    if (err->kind == ERROR_NONE)
        err->tells_state = json_flag(frame, "tells_state");
    return fail_on(err, ours ? SIDE_LOCAL : SIDE_PEER, kind, "the peer reports: %s", message);
}

int frame_unexpected(const cJSON *frame, struct error *err)
{
    if (frame_is(frame, "error"))
        return frame_fail(frame, err);
    return fail(err, ERROR_PEER, "the peer sent an unexpected '%.40s' frame",
                json_text(frame, "type"));
}
