# Verdicts on fabrics that are hard to build here. The ranks are simulated; see tools/simulated-node.c.
# bats file_tags=timed,not:new-ucx,not:sanitized
load helpers

SOAK=(--interval 20ms)

# mesh_with STATUS BAD_HOSTS BAD_HOW HOSTS [OPTION...]
mesh_with() {
    UCXTOOL_SSH=$BUILD/tests/simulated-node BAD_HOSTS=,$2, BAD_HOW=$3 BEGAN_AT=${EPOCHREALTIME/,/.} \
        ucxtool "$1" mesh --ssh --hosts "${@:4}"
}

hosts_named_are() {
    holds "[.suspects[] | select(.kind == \"host\") | \"\(.hostname) \(.cause)\"] | sort == $1"
}

@test "quick names two bad hosts of a small job, and no sound one" {
    mesh_with 1 b,e slow a,b,c,d,e --pattern quick
    hosts_named_are '["b slow", "e slow"]'
    mesh_with 1 b,d slow a,b,c,d --pattern quick
    hosts_named_are '["b slow", "d slow"]'
    mesh_with 1 b,d fail a,b,c,d --pattern quick
    hosts_named_are '["b dead", "d dead"]'
    mesh_with 1 b fail a-0,a-1,b-0,b-1 --pattern quick
    hosts_named_are '[]'
}

@test "with several ranks on each host, the one that failed for a while is named" {
    BAD_FROM=1 BAD_UNTIL=2 mesh_with 1 d fail a-0,a-1,b-0,b-1,c-0,c-1,d-0,d-1 --duration 4s "${SOAK[@]}"
    hosts_named_are '["d-0 unsteady", "d-1 unsteady"]'
}

@test "a failure of the whole fabric fails the run, and names no host" {
    BAD_FROM=1 BAD_UNTIL=2 mesh_with 1 a,b,c,d,e,f,g,h fail a,b,c,d,e,f,g,h --duration 4s "${SOAK[@]}"
    hosts_named_are '[]'
}

@test "a soak finds a slump at its start, and one between its only two hosts" {
    BAD_UNTIL=4 mesh_with 1 c slow a,b,c,d --duration 6s "${SOAK[@]}"
    hosts_named_are '["c unsteady"]'
    BAD_FROM=1 BAD_UNTIL=2.5 mesh_with 1 a slow a,b --duration 3.5s "${SOAK[@]}"
    holds '[.suspects[] | .kind, .cause] == ["link", "unsteady"]'
}

@test "a soak that is stopped still names a host that has died" {
    CLIENT_IN=(timeout --preserve-status 3)
    BAD_FROM=1 mesh_with 143 c fail a,b,c,d,e,f --duration 1h "${SOAK[@]}"
    hosts_named_are '["c dead"]'
    holds '.suspects[0].first_bad_s | 0.5 < . and . < 2'
}

@test "physical errors make a suspect, and drops do not" {
    BAD_COUNTER=rx_crc_errors mesh_with 1 b none a,b,c --pattern quick
    hosts_named_are '["b errors"]'
    BAD_COUNTER=rx_dropped mesh_with 0 b none a,b,c --pattern quick
    holds '.hosts[1].counters == [{device: "eth0", counter: "rx_dropped", increase: 20}]'
}
