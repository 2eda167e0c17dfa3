/* What a saved report must be like, before anything relies on it. */
#ifndef SRC_REPORT_VALIDATE_H
#define SRC_REPORT_VALIDATE_H

#include "lib/error.h"
#include "src/base/json.h"

/* Whether it does not even resemble a report. */
bool validate_is_foreign(const cJSON *object);

/* Also cleans its text. A message has no subject: "has no rows". */
int validate_report(cJSON *report, struct error *err);

#endif
