# Three hosts on a bridge, all inside the namespace that runs this.
mount -t tmpfs none /run
ip link add hub type bridge mcast_snooping 0
ip link set hub up

for host in 1 2 3; do
    ip netns add "host$host"
    ip link add "port$host" type veth peer name wire netns "host$host"
    ip link set "port$host" master hub up
    ip -n "host$host" address add "10.9.0.$host/24" dev wire
    ip -n "host$host" link set wire up
done
