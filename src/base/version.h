#ifndef SRC_BASE_VERSION_H
#define SRC_BASE_VERSION_H

#define UCXTOOL_VERSION "0.3.0"

/* Two processes talk only if theirs are equal. A release that changes any message raises it. */
enum {
    PROTOCOL_VERSION = 2
};

#endif
