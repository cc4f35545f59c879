# Bash completion for rankflow. It takes commands, flags and choices from the program's own --help.
# shellcheck shell=bash

# _rankflow_offer PROGRAM WORD...: prints what could be the last word, or nothing for a file.
_rankflow_offer() {
    local program=$1 command=$2 current=${!#} previous=${*:$#-1:1} value
    if (($# == 2)); then
        "$program" --help | sed -nE 's/^  ([a-z]+) .*/\1/p'
        printf '%s\n' --help --version
    elif [[ " ${*:2:$#-2} " == *" -- "* ]]; then
        return # the rest is mpirun's
    elif [[ $current == -* ]]; then
        "$program" "$command" --help | sed -nE 's/^  (--[^ ]+).*/\1/p'
        echo --help
    elif [[ $previous == --* ]]; then
        value=$("$program" "$command" --help | awk -v flag="$previous" '$1 == flag { print $2 }')
        # In N|colocated, only the word in lower case is typed as it stands.
        [[ $value != *\|* ]] || grep -v '^[A-Z]' <<<"${value//|/$'\n'}"
    elif [[ $command == bench && $# == 3 ]]; then
        printf '%s\n' p2p pushpull replay
    fi
}

_rankflow() {
    local words=("${COMP_WORDS[@]:1:COMP_CWORD}") offers
    # Bash splits --mode=sync into three words.
    if [[ ${words[-1]} == = ]]; then
        words[-1]=
    elif ((COMP_CWORD > 2)) && [[ ${words[-2]} == = ]]; then
        unset 'words[-2]'
    fi
    offers=$(_rankflow_offer "${COMP_WORDS[0]/#\~\//$HOME/}" "${words[@]}" 2>/dev/null)
    mapfile -t COMPREPLY < <(compgen -W "$offers" -- "${words[-1]}")
}

complete -o default -F _rankflow rankflow
