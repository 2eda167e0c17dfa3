/* A report of `cat`. */
#include <inttypes.h>

#include "lib/clock.h"
#include "src/report/document.h"
#include "src/report/figure.h"

static const char *describe_dialect(const cJSON *connection)
{
    if (json_is(connection, "hello", "short"))
        return "ucxx (UCXX 0.46 or later)";
    return json_is(connection, "hello", "long") ? "ucxx (ucx-py, or UCXX before 0.46)" : "raw";
}

void document_connection(struct document *document, const cJSON *report)
{
    const cJSON *connection = json_get(report, "connection");
    cJSON *lines = document_add(document, BLOCK_LINES);
    if (json_is(connection, "peer", ""))
        return;
    json_push_format(lines, "connected to %s in %s", json_text(connection, "peer"),
                     units_duration(NS_PER_S * json_number(connection, "connect_seconds")).text);
    json_push_format(lines, "dialect: %s", describe_dialect(connection));
    json_push_format(lines, "transports: %s", figure_route(connection).text);
    if (!json_is(connection, "mode", ""))
        json_push_format(lines, "by %s: %" PRIu64 " bytes sent, %" PRIu64 " received",
                         json_text(connection, "mode"), json_count(connection, "sent_bytes"),
                         json_count(connection, "received_bytes"));
}
