# Each host of the bridge checks with the arguments given.
start() {
    pids=""
    (umask 077; printf '%064d\n' 7 > search.key)
    for host in 3 1 2; do
        ip netns exec "host$host" "$R" "$@" --key-file search.key --hosts 10.9.0.1:7500,10.9.0.2:7500,10.9.0.3:7500 --process $((host - 1)) > "out$host" &
        pids="$pids $!"
    done
}
