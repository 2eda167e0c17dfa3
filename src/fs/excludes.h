/* Rules that exclude files, with the patterns of rsync(1). The first rule that matches decides. */
#ifndef SRC_FS_EXCLUDES_H
#define SRC_FS_EXCLUDES_H

#include "lib/error.h"

/*
 * Rules are kept and sent as one text, which is NULL if there are none. Each line has a '+' or a
 * '-', and then a pattern. These add to it, and the caller frees it. As for rsync, a pattern may
 * begin with "+ " or "- ", and "!" drops the rules so far.
 */
int excludes_add(char **rules, const char *pattern, bool includes, struct error *err);
int excludes_add_file(char **rules, const char *path, struct error *err);

struct excludes {
    char *text;
    struct exclude_rule *each;
    size_t count;
};

struct excludes excludes_open(const char *rules);
void excludes_close(const struct excludes *excludes);

/* `path` is relative to the top of the transfer, with no slash at either end. */
bool excludes_match(const struct excludes *excludes, const char *path, bool is_directory);

#endif
