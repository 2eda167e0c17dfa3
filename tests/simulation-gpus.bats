# The verdicts of mesh on nodes like that of doubles/node.txt.
# bats file_tags=not:new-ucx
load simulation

# on_gpus STATUS SCENARIO HOSTS [OPTION...]
on_gpus() {
    ln -sf "$BATS_TEST_DIRNAME/doubles/node.txt" .
    simulate "$1" "node=node.txt; $2" mesh --mem cuda --hosts "$3" "${@:4}"
}

# suspects_are TEXT: such as 'n1 cuda:3, link cuda:0 cuda:5'.
suspects_are() {
    holds '[.suspects[] | [.hostname // "link", "cuda:\(.gpus[].index)"] | join(" ")] | sort | join(", ") == $expected' \
        --arg expected "$1"
}

@test "each rail uses a GPU of its own switch, and a slow GPU is named" {
    on_gpus 0 'with=far slower=4' 'n[0-2]' --per-device --pattern quick
    holds '[.results[] | "\(.device) \(.gpu) \(.peer_gpu)" | gsub("mlx5_|:1 |cuda:| "; "")] | unique
        == ["022", "133", "200", "311", "466", "577", "644", "755"]'
    on_gpus 1 'with=far slower=4; host=n1 with=gpu5 slower=3' 'n[0-3]' --per-device -t bw
    suspects_are 'n1 cuda:5'
    fails_with check 'n1 on mlx5_7:1 with GPU cuda:5 at 0000:1f:00.0 .slow.'
    on_gpus 0 '' 'n[0-1]' --device mlx5_4:1 -t bw
    holds 'all(.results[]; .gpu == "cuda:6")'
}

@test "a GPU that the user has chosen does not make the far rails slow, and a missing GPU does" {
    on_gpus 0 'with=far slower=4' 'n[0-2]' --per-device --pattern quick --mem cuda:0
    holds 'all(.results[]; .gpu == "cuda:0")'
    on_gpus 1 'with=far slower=4; host=n2 gpus=0,1,2,3,4,5' 'n[0-3]' --per-device -t bw
    holds '[.suspects[] | [.hostname, .device]] == [["n2", "mlx5_4:1"], ["n2", "mlx5_5:1"]]'
}

@test "with a rank on each GPU, links that cross rails have references of their own" {
    local crossing='with=crossing slower=3'
    on_gpus 0 "$crossing" 'n[0-1]-[0-7]' --time 1ms
    holds '[.hosts[].gpu.index] == [range(16) % 8]'
    on_gpus 0 "$crossing" 'n[0-3]-[0-7]' --pattern quick
    on_gpus 1 "$crossing; from=n1 device=mlx5_0:1 slower=9" 'n[0-2]-[0-3]' -t bw --time 1ms
    suspects_are 'n1-2 cuda:2, n1-3 cuda:3'
}

@test "the matrix of one node names the GPU whose links are slow, with or without NVLink" {
    local bus
    for bus in '' 'with=far slower=2'; do
        on_gpus 0 "noise=2%; $bus" 'n-[0-7]'
        on_gpus 1 "noise=2%; $bus; with=gpu5 slower=5" 'n-[0-7]' -t bw
        suspects_are 'n-5 cuda:5'
    done
    run -0 "$UCXTOOL" report "$REPORT" --format text
    [[ $output == *'n rank 5  FAIL '*' cuda:5 '*'GPU cuda:5 at 0000:1f:00.0, GPU-n-5'* ]]
}

@test "a GPU is not excused for being the only one of its socket" {
    on_gpus 1 'gpus=0,1,2,4; with=gpu4 slower=3' 'n-[0-3]' -t bw
    suspects_are 'n-3 cuda:3'
}
