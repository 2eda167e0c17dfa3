/* The search of `tune`, which measures in slices. It only proposes settings. */
#ifndef SRC_COMPARE_SEARCH_H
#define SRC_COMPARE_SEARCH_H

#include "src/compare/trial.h"

/* Adds the settings that it reaches to the tuner's steps. */
int search_run(struct tuner *tuner, struct error *err);

#endif
