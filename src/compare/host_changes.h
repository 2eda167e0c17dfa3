/* Finds the hosts whose links changed together, in a history of mesh reports. */
#ifndef SRC_COMPARE_HOST_CHANGES_H
#define SRC_COMPARE_HOST_CHANGES_H

#include "src/report/report.h"

enum {
    LINK_ENDS = 2
};

/* It is zeroed for a row that is no link. */
struct link_place {
    const char *group; /* the same for the links that differ only in their ends */
    const char *hosts[LINK_ENDS], *devices[LINK_ENDS]; /* the sender's come first */
};

enum link_course {
    COURSE_SLOWER,
    COURSE_MISSING,
    COURSE_FASTER,
    COURSE_STEADY,
    COURSE_UNKNOWN,
};

struct judged_link {
    struct link_place ends;
    enum link_course course;
};

/* `links` has an item for each of the report's rows. Sets "host_changes", and rows' explanations.
 */
void host_changes_find(struct report *report, const struct judged_link *links);

#endif
