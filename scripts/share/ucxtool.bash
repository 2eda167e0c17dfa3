# Completion of ucxtool for bash.
# shellcheck shell=bash

# A line for each option: its name, its letter or --, the commands that take it, and its values or
# their kind. "stream-l" is stream with --listen. scripts/generate writes them.
_ucxtool_table() {
    cat <<'END'
# BEGIN GENERATED: options completion
--op -- coll all_reduce broadcast all_gather reduce_scatter all_to_all sendrecv all
--engine -- coll ucx ucc nccl
--dtype -- coll float32 float64 int32 int64 float16 bfloat16 int8
--reduce -- coll sum min max prod avg
--root -- coll @text
--split -- coll mod: div:
--from -- coll @text
--dry-run -- coll @flag
--trace -- coll @files
--pattern -- mesh pairs quick incast fanout bisection
--root -- mesh @text
--per-device -- mesh @flag
--together -- mesh @flag
--tolerance -- mesh @text
--mode -m bench,mesh,tune tag stream am put get atomic all
--test -t bench,mesh,tune lat bw bibw all
--sizes -s bench,coll,tune @text
--sizes -s mesh @text
--window -w bench,mesh,tune @text
--window -w coll @text
--pairs -P bench,mesh,tune @text
--threads -T bench,tune @text
--shared-worker -- bench,tune @flag
--batch -- bench,mesh,tune @text
--scatter -- bench,mesh,tune @flag
--pool -- bench,mesh,tune @text
--reverse -R bench,tune @flag
--rate -- bench @text
--load -- bench,tune @text
--time -- bench,coll,mesh,tune @text
--iters -n bench,coll,mesh,tune @text
--warmup -- bench,coll,mesh,tune @text
--repeats -r bench,coll,tune @text
--repeats -r mesh @text
--duration -- bench,mesh @text
--interval -- bench,mesh @text
--min-bandwidth -- bench,coll,mesh @text
--max-latency -- bench,coll,mesh @text
--max-p99 -- bench,coll,mesh @text
--max-stall -- bench,mesh @text
--like -- bench,tune ucxx nixl
--like -- mesh ucxx nixl
--error-handling -- bench,tune none peer
--try -- tune @text
--budget -- tune @text
--threshold -- tune @text
--write -- tune @files
--both-ends -- tune @flag
--threshold -- compare @text
--only -- compare @text
--ignore -- compare @text
--metric -- compare p50 mean p99
--better -- compare higher lower
--allow-inconclusive -- compare @flag
--strict -- compare @flag
--trend -- compare @flag
--since -- compare @text
--run -- compare @flag
--budget -- compare @text
--rounds -- compare @text
--timeout -- compare @text
--whole -- compare @flag
--history -- compare @files
--ranks -- coll,mesh @text
--hosts -- coll,mesh @files
--rank -- coll,mesh @text
--rendezvous -- coll,mesh @text
--listen -l stream,stream-l @flag
--delete -- sync @flag
--allow-empty-source -- sync @flag
--skip-changing -- sync @flag
--delete-before -- sync @flag
--archive -a sync @flag
--hard-links -H sync @flag
--owner -o sync @flag
--group -g sync @flag
--copy-links -L sync @flag
--copy-unsafe-links -- sync @flag
--update -u sync @flag
--files-from -- sync @files
--recursive -r sync @flag
--mkpath -- sync @flag
--hosts -- send @files
--as -- send @text
--no-clobber -- send @flag
--manifest -- send @files
--no-file-checksum -- send @flag
--output -o recv,get @files
--dir -- get @directories
--dir -- recv @directories
--offset -- get @text
--offset -- put @text
--length -- get @text
--resume -- send @flag
--resume -- get @flag
--pairs -- sync @text
--pairs -P send @text
--pairs -P get @text
--tag -- send @text
--tag -- recv @text
--data -- am @text
--header -- am @text
--lines -- am @flag
--bwlimit -- sync,send,stream,am,put,get @text
--no-encrypt -- sync,send,recv,stream,stream-l,am,put,get @flag
--encrypt -- sync,send,recv,stream,stream-l,am,put,get @flag
--no-sync -- sync,send,recv,stream,stream-l,am,put,get @flag
--skip-unchanged -- sync,send,get @flag
--checksum -c sync,send,get @flag
--exclude -- sync,send,get @text
--include -- sync,send,get @text
--exclude-from -- sync,send,get @files
--omit-dir-times -O sync,send,get @flag
--omit-dir-modes -- sync,send,get @flag
--exact-modes -- sync,send,get @flag
--dry-run -n sync,send,get @flag
--verbose -v sync,send,get @flag
--probe -- cat @flag
--mode -m cat stream tag am
--dialect -- cat raw ucxx
--replies -- cat @text
--lines -- cat @flag
--message-size -- cat @text
--tag -- cat @text
--am-id -- cat @text
--listen -l cat @flag
--port -p cat @text
--bind -- cat @text
--port -p listen,recv,stream-l @text
--bind -- listen,recv,stream-l @text
--port-file -- listen,recv,stream-l,cat @files
--once -- listen @flag
--max-clients -- listen @text
--dir -- listen @directories
--read-only -- listen @flag
--require-encryption -- listen @flag
--region -- listen @text
--handler -- listen @text
--handler-timeout -- listen @text
--ssh -- bench,info,send,put,get,tune @flag
--ssh -- sync,coll,mesh @flag
--ssh -- stream,am @flag
--rsh -e bench,info,sync,send,put,get,coll,mesh,tune @files
--peer-program -- bench,info,sync,send,stream,am,put,get,coll,mesh,tune @text
--peer-env -- bench,info,sync,send,stream,am,put,get,coll,mesh,tune @text
--peer-dir -- bench,info,send,stream,am,put,get,tune @directories
--port -p bench,info,send,stream,am,put,get,tune @text
--transports -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat tcp shm rc dc ud ib
--tls -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat tcp shm rc dc ud ib
--ucx -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat @text
--tuned -- bench,info,send,stream,am,put,get,coll,mesh,tune @flag
--device -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat @text
--peer-device -- bench,info,sync,send,stream,am,put,get,tune @text
--cpu -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat @text
--peer-cpu -- bench,info,send,stream,am,put,get,tune @text
--mem -- bench,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune host cuda cuda-managed rocm
--peer-mem -- bench,info,send,stream,am,put,get,tune host cuda cuda-managed rocm
--staged -- bench,info,send,stream,am,put,get,tune @flag
--wait -- bench,info,coll,mesh,tune spin sleep
--wait -- sync,send,recv,stream,stream-l,am,put,get spin sleep
--expect-transport -- bench,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune tcp shm rdma rc dc ud
--expect-rails -- bench @text
--expect-direct -- bench,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune @flag
--data-ports -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat @text
--timeout -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,coll,mesh,tune,cat @text
--key-file -- bench,listen,info,send,recv,stream,stream-l,am,put,get,coll,mesh,tune @files
--key-file -- key @files
--no-auth -- bench,listen,info,send,recv,stream,stream-l,am,put,get,coll,mesh,tune @flag
--key-file -- sync @files
--no-auth -- sync @flag
--format -- bench,info,sync,send,recv,stream,stream-l,am,put,get,compare,coll,mesh,tune,cat text json csv markdown html junit prometheus
--format -- report text json csv markdown html junit prometheus gha
--json -- bench,info,sync,send,recv,stream,stream-l,am,put,get,compare,report,coll,mesh,tune,cat @flag
--json -- listen @flag
--test -t report lat bw bibw
--report -- bench,info,sync,send,recv,stream,stream-l,am,put,get,compare,coll,mesh,tune,cat @files
--metrics -- bench,info,sync,send,recv,stream,stream-l,am,put,get,compare,coll,mesh,tune,cat @files
--label -- bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,compare,coll,mesh,tune,cat @text
--quiet -q bench,listen,info,sync,send,recv,stream,stream-l,am,put,get,compare,coll,mesh,tune,cat @flag
--help -? bench,listen,info,key,sync,send,recv,stream,stream-l,am,put,get,compare,report,coll,mesh,tune,cat @flag
--help-all -- bench,listen,info,key,sync,send,recv,stream,stream-l,am,put,get,compare,report,coll,mesh,tune,cat @flag
--usage -- bench,listen,info,key,sync,send,recv,stream,stream-l,am,put,get,compare,report,coll,mesh,tune,cat @flag
--version -V bench,listen,info,key,sync,send,recv,stream,stream-l,am,put,get,compare,report,coll,mesh,tune,cat @flag
# END GENERATED
END
}

_ucxtool_devices() {
    local path
    for path in /sys/class/{infiniband,net}/*/; do
        [[ ! -d $path ]] || basename "$path"
    done
}

# With no suggestion, bash offers file names.
_ucxtool() {
    local program=${1/#\~\//$HOME/} word=$2 option=$3 command=${COMP_WORDS[1],,} choices='' done_part=''
    local name letter takers values names='' kind=@flag
    # Bash splits --mode=tag into three words.
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=''
    [[ $command != stream || ! " ${COMP_WORDS[*]} " =~ \ (-l|--listen)\  ]] || command='stream-l'
    while read -r name letter takers values; do
        [[ $name == --* && ,$takers, == *",$command,"* ]] || continue
        names+=" $name"
        [[ $option == -- || ($option != "$name" && $option != "$letter") ]] || kind=$values
    done < <(_ucxtool_table | LC_ALL=C sort)
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        choices="$("$program" --help 2>/dev/null | awk '/^  [a-z]+  / { print $1 }') --help --version"
    elif [[ $word == -* ]]; then
        choices=$names
    elif [[ $option == --device ]]; then
        choices=$(_ucxtool_devices)
    elif [[ $kind == @text || ($kind == @directories && $option == --peer-*) ]]; then
        compopt +o default 2>/dev/null
    elif [[ $kind == @directories ]]; then
        compopt +o default -o dirnames 2>/dev/null
    elif [[ $kind != @* ]]; then
        choices=$kind
    fi
    [[ $word != *,* ]] || done_part=${word%,*},
    mapfile -t COMPREPLY < <(compgen -P "$done_part" -W "$choices" -- "${word##*,}")
}

complete -o default -F _ucxtool ucxtool
