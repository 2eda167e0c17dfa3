/* Validates a saved report before other code relies on it. */
#ifndef SRC_REPORT_VALIDATE_H
#define SRC_REPORT_VALIDATE_H

#include "lib/error.h"
#include "src/base/json.h"

/* Whether `object` does not look like a report at all. */
bool validate_is_foreign(const cJSON *object);

/* Also cleans the report's text. The caller adds the subject to an error such as "has no id". */
int validate_report(cJSON *report, struct error *err);

#endif
