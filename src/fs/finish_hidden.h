/* Gives the entries their hard links, owners, modes and times before any of them is renamed. */
#ifndef SRC_FS_FINISH_HIDDEN_H
#define SRC_FS_FINISH_HIDDEN_H

#include "src/fs/merge_plan.h"

/* A step of the plan. Its context is an int that starts as 0. */
merge_step finish_hidden;

#endif
