# A node on each host of the bridge, and a client on the bridge itself.
ip link set lo up
ip address add 10.9.0.100/24 dev hub

$R init rpstar-cluster --protocol "$PROTOCOL" --nodes 3 --bucket-capacity 4 --host 10.9.0.1
sed -i -e 's/1:7401/2:7400/; s/1:7402/3:7400/' -e '1a multicast = "239.9.0.1:7399"' rpstar-cluster/cluster.toml
for host in 1 2 3; do
    ip netns exec "host$host" "$R" node $((host - 1)) > "out$host" &
    until grep -qs "is up" "out$host"; do sleep 0.05; done
done

keys="a b c d e f g h i j"
for key in $keys; do $R put "$key" "$key" --timeout 30s; done
for key in $keys; do test "$($R get "$key")" = "$key"; done
test "$($R scan | wc -l)" = 10
test "$($R status | grep -c bucket)" = 3

# The last host got its requests through the group.
ip netns exec host3 awk '/^IpExt: [0-9]/ { exit !($4 >= 10) }' /proc/net/netstat
