/* Unix stream sockets that have a path. These return a descriptor, or -1 with errno. */
#ifndef SRC_CLUSTER_LOCAL_H
#define SRC_CLUSTER_LOCAL_H

/* accept(2) on it never blocks. */
int local_listen(const char *path);
int local_connect(const char *path);

#endif
