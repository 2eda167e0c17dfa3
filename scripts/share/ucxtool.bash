# Completion of ucxtool for bash. Commands and options come from its --help, so they are never stale.
# shellcheck shell=bash

_ucxtool_values() { # OPTION COMMAND
    case $1 in
    -m | --mode)
        echo tag stream am
        [[ $2 == cat ]] || echo put get atomic all
        ;;
    --like) echo ucxx nixl ;;
    --error-handling) echo none peer ;;
    --dialect) echo raw ucxx ;;
    -t | --test) echo lat bw bibw all ;;
    --mem | --peer-mem) echo host cuda cuda-managed rocm ;;
    --wait) echo spin sleep ;;
    --tls) echo tcp shm rc dc ud ib ;;
    --expect-transport) echo tcp shm rdma rc dc ud ;;
    --op) echo all_reduce broadcast all_gather reduce_scatter all_to_all all ;;
    --pattern) echo pairs quick incast bisection ;;
    --engine) echo ucx ucc nccl ;;
    --dtype) echo float32 float64 int32 int64 float16 bfloat16 ;;
    --reduce) echo sum min max prod ;;
    --format)
        echo text json csv markdown html junit prometheus
        [[ $2 != report ]] || echo gha
        ;;
    --device)
        local path
        for path in /sys/class/{infiniband,net}/*/; do
            [[ ! -d $path ]] || basename "$path"
        done
        ;;
    esac
}

# With no suggestion, bash offers file names.
_ucxtool() {
    local program=${1/#\~\//$HOME/} word=$2 option=$3 command=${COMP_WORDS[1]} choices done_part='' form=()
    # Bash splits --mode=tag into three words.
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $word != = ]] || word=''
    if ((COMP_CWORD == 1)) || [[ $command == help ]]; then
        choices="$("$program" --help 2>/dev/null | awk '/^  [a-z]+  / { print $1 }') --help --version"
    elif [[ $word == -* ]]; then
        [[ $command != stream || ! " ${COMP_WORDS[*]} " =~ \ (-l|--listen)\  ]] || form=(--listen)
        choices=$("$program" "$command" "${form[@]}" --help 2>/dev/null | sed -nE 's/^  (-., |    )(--[a-z-]+).*/\2/p')
    else
        choices=$(_ucxtool_values "$option" "$command")
        [[ $word != *,* ]] || done_part=${word%,*},
    fi
    case $option in
    --dir) compopt +o default -o dirnames 2>/dev/null ;;
    -s | --sizes | --time | --duration | --interval | --timeout | --budget | --label | --peer-* | --cpu | --ucx | --try) compopt +o default 2>/dev/null ;;
    esac
    mapfile -t COMPREPLY < <(compgen -P "$done_part" -W "$choices" -- "${word##*,}")
}

complete -o default -F _ucxtool ucxtool
