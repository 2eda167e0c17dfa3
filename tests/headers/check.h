/* Compiled with -DREAL_HEADER, after a vendor's header, these hold our declarations to it. */
#ifndef TESTS_HEADERS_CHECK_H
#define TESTS_HEADERS_CHECK_H

#include "lib/mem/runtime.h"

#define SAME_CALL(result, name, parameters) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(name), result parameters), #name);

#define SAME_VALUE(ours, theirs) _Static_assert((long)(ours) == (long)(theirs), #theirs)

#endif
