#ifndef SRC_BASE_VERSION_H
#define SRC_BASE_VERSION_H

#define UCXTOOL_VERSION "0.2.0"

#endif
