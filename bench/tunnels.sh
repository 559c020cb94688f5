#!/usr/bin/env bash
# Compares nkx with spiped and stunnel (TLS 1.3, pre-shared key):
#
#   load -> client end -> server end -> backend
#
# Memory is how much each end's resident set grows for each connection that
# has carried a byte each way, in new processes. First reply is the time from
# connecting to the echo of a byte, with a 40 ms round trip between the two ends;
# connections follow each other with no pause. The rest is on loopback.
# Throughput is one download. New connections come from eight clients at once;
# each sends a byte, reads it back and waits for the close. The tools take turns,
# and the table has the medians.
#
# Every tool keeps its default cryptography and resumption, and nkx its log line
# for each connection. The others get settings that only help them: TCP_NODELAY
# and no such line for stunnel. Caps on connections are raised.
#
# It all runs in a network namespace of its own. It needs Linux, Go, access to
# /dev/net/tun, 11,000 descriptors and `apt-get install iproute2 spiped stunnel4`,
# and takes about 70 seconds. REPEATS (5) and DURATION (1s, of one run) change that.
set -euo pipefail
export LC_ALL=C PATH=$PATH:/usr/sbin

repeats=${REPEATS:-5}
duration=${DURATION:-1s}
tools=(nkx spiped stunnel)
declare -A idle_connections=([nkx]=5000 [spiped]=1000 [stunnel]=1000) # with 5,000 for all three, a run takes five minutes
readonly round_trip=40ms here=192.0.2.1 mirror=192.0.2.2 backend=7000

if [[ ${1:-} != --inside ]]; then
	for program in go ip unshare spiped stunnel4; do
		if ! command -v "$program" >/dev/null; then
			echo "$program is missing; this needs Go and the packages iproute2, spiped and stunnel4" >&2
			exit 1
		fi
	done
	umask 077
	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	CGO_ENABLED=0 go build -C "$(dirname "$0")/.." -o "$work/" ./cmd/nkx ./bench/tunnelload
	namespaces=(--net)
	if ((EUID)); then namespaces+=(--map-root-user); fi
	unshare "${namespaces[@]}" bash "$0" --inside "$work"
	exit
fi

cd "$2"
ulimit -n "$(ulimit -Hn)"
declare -A pid
cleanup() {
	local status=$?
	if ((${#pid[@]})); then
		kill "${pid[@]}" 2>/dev/null || true
		wait
	fi
	if ((status)); then tail -n 5 ./*.log >&2 2>/dev/null || true; fi
}
trap cleanup EXIT
trap 'exit 1' INT TERM

# start NAME COMMAND... runs a server until the script ends.
start() {
	"${@:2}" >"$1.log" 2>&1 &
	pid[$1]=$!
}

ip link set lo up
ip tuntap add dev far mode tun
ip address add "$here" peer "$mirror" dev far
ip link set far up
start link ./tunnelload reflect far "$round_trip"
start backend ./tunnelload serve "0.0.0.0:$backend"

./nkx keygen >nkx.key
head -c 32 /dev/urandom >spiped.key
echo "bench:$(head -c 32 /dev/urandom | od -An -vtx1 | tr -d ' \n')" >stunnel.psk

# Each of these takes NAME client|server FROM_HOST FROM_PORT TO_HOST TO_PORT.
start_nkx() {
	start "$1" ./nkx tunnel "$2" --key nkx.key --listen "$3:$4" --to "$5:$6" --max-connections 8192 --drain-timeout 0
}
start_spiped() {
	start "$1" spiped -F "-$([[ $2 == client ]] && echo e || echo d)" -n 8192 -k spiped.key -s "[$3]:$4" -t "[$5]:$6"
}
start_stunnel() {
	cat >"$1.conf" <<-CONF
		foreground = yes
		syslog = no
		debug = warning
		pid =
		socket = l:TCP_NODELAY=1
		socket = r:TCP_NODELAY=1
		[bench]
		client = $([[ $2 == client ]] && echo yes || echo no)
		accept = $3:$4
		connect = $5:$6
		sslVersionMin = TLSv1.3
		PSKsecrets = $PWD/stunnel.psk
	CONF
	start "$1" stunnel4 "$PWD/$1.conf"
}

# start_pair TOOL USE SERVER_HOST starts both ends, and notes where the load goes.
declare -A entry
port=$backend
start_pair() {
	port=$((port + 2))
	"start_$1" "$1-$2-server" server 0.0.0.0 "$port" 127.0.0.1 "$backend"
	"start_$1" "$1-$2-client" client 127.0.0.1 "$((port + 1))" "$3" "$port"
	entry[$1-$2]=127.0.0.1:$((port + 1))
	./tunnelload ready "${entry[$1-$2]}"
}

# stop_pair TOOL USE
stop_pair() {
	for end in client server; do
		kill -KILL "${pid[$1-$2-$end]}"
		wait "${pid[$1-$2-$end]}" 2>/dev/null || true
		unset "pid[$1-$2-$end]"
	done
}

echo "first reply" >&2
./tunnelload ready "$mirror:$backend"
direct=$(./tunnelload reply "$mirror:$backend" "$duration")
for tool in "${tools[@]}"; do
	start_pair "$tool" far "$mirror"
	./tunnelload reply "${entry[$tool-far]}" 2s >"$tool.reply"
	stop_pair "$tool" far
	start_pair "$tool" near 127.0.0.1
done

for ((round = 0; round < repeats; round++)); do
	echo "round $((round + 1)) of $repeats" >&2
	for load in stream connect; do
		for i in "${!tools[@]}"; do
			tool=${tools[(i + round) % ${#tools[@]}]} # each goes first in turn
			./tunnelload "$load" "${entry[$tool-near]}" "$duration" >>"$tool.$load"
			sleep 0.2 # for its connections to close
		done
	done
done

echo "memory" >&2
for tool in "${tools[@]}"; do
	stop_pair "$tool" near
	start_pair "$tool" idle 127.0.0.1
	./tunnelload idle "${entry[$tool-idle]}" "${idle_connections[$tool]}" "${pid[$tool-idle-client]}" "${pid[$tool-idle-server]}" >"$tool.idle"
	stop_pair "$tool" idle
done

# summary FILE prints the median, the least and the most.
summary() {
	sort -n "$1" | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, v[1], v[NR] }'
}

echo "$(awk -F': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) cores; median (range) of $repeats runs of $duration"
echo "$(./nkx --version); $(spiped -v 2>&1); $(stunnel4 -version 2>&1 | grep -Eo -m 2 '^stunnel [0-9.]+|OpenSSL [0-9.]+' | paste -sd ' ')"
echo "first reply with no tunnel, which takes two round trips: $direct ms"
echo
echo '| Tunnel | First reply, ms | ÷ nkx | New connections/s | nkx ÷ this | Throughput, MB/s | nkx ÷ this | Idle kB, client and server |'
echo '|---|--:|--:|--:|--:|--:|--:|--:|'
for tool in "${tools[@]}"; do
	echo "$tool $(<"$tool.reply") $(summary "$tool.connect") $(summary "$tool.stream") $(<"$tool.idle")"
done | awk '
	NR == 1 { reply = $2; connect = $3; stream = $6 }
	{
		printf "| %s | %.1f | %.2f | %.0f (%d-%d) | %.2f | %.0f (%d-%d) | %.2f | %.1f, %.1f |\n",
			$1, $2, $2 / reply, $3, $4, $5, connect / $3, $6, $7, $8, stream / $6, $9, $10
	}'
