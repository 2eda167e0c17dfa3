# bats file_tags=not:new-ucx
load helpers

@test "unit: histogram" {
    "$BUILD/tests/unit/histogram"
}

@test "unit: sizes, durations and rates" {
    "$BUILD/tests/unit/units"
}

@test "unit: statistics" {
    "$BUILD/tests/unit/statistics"
}

@test "unit: control frames" {
    "$BUILD/tests/unit/framing"
}

@test "unit: host arguments" {
    "$BUILD/tests/unit/address"
}

@test "unit: routes and transport families" {
    "$BUILD/tests/unit/route"
}

@test "unit: the checksum of a split file is XXH128, in whatever order its extents are read" {
    "$BUILD/tests/unit/split_checksum"
}

@test "unit: how many connections a transfer gets, and on which rails" {
    "$BUILD/tests/unit/stripe_plan"
}

@test "unit: lists of files, valid and invalid" {
    "$BUILD/tests/unit/file_list"
}

# bats test_tags=not:sanitized
@test "unit: verdicts, and how often simulated comparisons fail" {
    "$BUILD/tests/unit/verdict"
}

@test "unit: change points, and how often simulated histories come out right" {
    "$BUILD/tests/unit/change_points"
}

@test "unit: the settings for many adapters, and for gdr_copy" {
    "$BUILD/tests/unit/adapters"
}

@test "unit: lists of hosts" {
    "$BUILD/tests/unit/hostlist"
}

@test "unit: suspects of a mesh, slow links" {
    "$BUILD/tests/unit/suspects_links"
}

@test "unit: suspects of a mesh, slow hosts" {
    "$BUILD/tests/unit/suspects_hosts"
}

@test "unit: suspects of a mesh, failures and lost ranks" {
    "$BUILD/tests/unit/suspects_failures"
}

@test "unit: suspects of a mesh, measuring again alone" {
    "$BUILD/tests/unit/suspects_retests"
}

@test "unit: suspects of a mesh, noise" {
    "$BUILD/tests/unit/suspects_noise"
}

@test "unit: messages and errors" {
    "$BUILD/tests/unit/messages"
}

@test "unit: the status follows from the checklist" {
    "$BUILD/tests/unit/checklist"
}

@test "unit: the names of rows, changes and lists of hosts" {
    "$BUILD/tests/unit/words"
}
