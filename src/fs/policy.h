/*
 * What the user has asked of a transfer. The options, the request and the jobs of both ends all
 * have it from the lists below. The list that a field is in says who may ask for it.
 */
#ifndef SRC_FS_POLICY_H
#define SRC_FS_POLICY_H

#include <stdbool.h>

#define POLICY_OF_ANY(F)                                          \
    F(FLAG, no_sync) /* succeed before the data is on the disk */ \
    F(FLAG, by_line) /* each line is a message */

/* For a transfer with a list of files. */
#define POLICY_OF_FILES(F)                                                                 \
    F(FLAG, resumes)                                                                       \
    F(FLAG, keeps_partial) /* files, after any failure */                                  \
    F(FLAG, no_clobber)                                                                    \
    F(FLAG, no_file_checksum)                                                              \
    F(FLAG, in_chain) /* the payload passes from one receiver to the next */               \
    F(FLAG, skips_unchanged)                                                               \
    F(FLAG, compares_contents) /* and not times */                                         \
    F(FLAG, is_dry_run)                                                                    \
    F(FLAG, lists_changes)                                                                 \
    F(FLAG, exact_modes) /* even where that opens a copy to more people than its source */ \
    F(FLAG, omits_directory_times)                                                         \
    F(FLAG, omits_directory_modes) /* and owners, of directories that the target has already */

/* Only for `sync`, whose client has logged in through ssh. */
#define POLICY_OF_SYNC(F)                                                                  \
    F(FLAG, changes_kinds) /* a file may take the place of a directory, and the reverse */ \
    F(FLAG, deletes)       /* what the sources lack */                                     \
    F(FLAG, deletes_first) /* before any data moves */                                     \
    F(FLAG, keeps_newer)   /* files of the target */                                       \
    F(FLAG, makes_parents) /* of the destination */                                        \
    F(FLAG, follows_links)                                                                 \
    F(FLAG, follows_unsafe_links) /* which may lead out of the transfer */                 \
    F(FLAG, recurses)             /* into the directories that --files-from names */       \
    F(FLAG, is_live)              /* the sources may change meanwhile; see live.h */       \
    F(FLAG, skips_changing)                                                                \
    F(FLAG, allows_empty_source)                                                           \
    F(FLAG, keeps_owner)                                                                   \
    F(FLAG, keeps_group)                                                                   \
    F(FLAG, keeps_hard_links)

#define POLICY_FIELDS(F) POLICY_OF_ANY(F) POLICY_OF_FILES(F) POLICY_OF_SYNC(F)

/* The kinds are those of messages.h. */
#define POLICY_TYPE_FLAG bool
#define POLICY_MEMBER(kind, member) POLICY_TYPE_##kind member;

/* With `to` and `from` in scope, a list of these copies between a policy and its message. */
#define POLICY_COPY(kind, member) to->member = from->member;

struct policy {
    POLICY_FIELDS(POLICY_MEMBER)
};

/* Applies what a dry run implies. Both ends do, so the runners can rely on it. */
static inline void policy_complete(struct policy *policy)
{
    policy->lists_changes |= policy->is_dry_run;
    policy->resumes &= !policy->is_dry_run;
    policy->keeps_partial &= policy->resumes;
}

#endif
