/* A unit test is a program that stops at its first failed check. */
#ifndef TESTS_UNIT_CHECK_H
#define TESTS_UNIT_CHECK_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition) check((condition), __FILE__, __LINE__, #condition, "")

/* For a check in a loop: `subject` says which case failed. */
#define CHECK_OF(subject, condition) check((condition), __FILE__, __LINE__, #condition, (subject))

static inline void check(bool holds, const char *file, int line, const char *text,
                         const char *subject)
{
    if (holds)
        return;
    fprintf(stderr, "%s:%d: failed: %s %s\n", file, line, text, subject);
    exit(EXIT_FAILURE);
}

#endif
