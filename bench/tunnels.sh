#!/usr/bin/env bash
# Compares nkx with spiped and stunnel (TLS 1.3, pre-shared key) on 127.0.0.1:
#
#   load -> client end -> server end -> backend
#
# Throughput is one download. Connections come from eight clients at once; each
# sends a byte, reads it back and waits for the close. The tools take turns, and
# the table has the medians. Every tool keeps its default cryptography and
# resumption. The others get settings that only help them: no cap of 100
# connections for spiped; TCP_NODELAY and no log line per connection for stunnel.
#
# Needs Go and `apt-get install spiped stunnel4`. Takes about 80 seconds.
# REPEATS (5) and DURATION (2s, of one run) change that.
set -euo pipefail
export LC_ALL=C

repeats=${REPEATS:-5}
duration=${DURATION:-2s}
tools=(nkx spiped stunnel)

for program in go spiped stunnel4; do
	if ! command -v "$program" >/dev/null; then
		echo "$program is missing; this needs Go and the packages spiped and stunnel4" >&2
		exit 1
	fi
done

umask 077
work=$(mktemp -d)
pids=()
cleanup() {
	local status=$?
	if ((${#pids[@]})); then
		kill "${pids[@]}" 2>/dev/null || true
		wait
	fi
	if ((status)); then tail -n 5 "$work"/*.log >&2 2>/dev/null || true; fi
	rm -rf "$work"
}
trap cleanup EXIT
trap 'exit 1' INT TERM

# start NAME COMMAND... runs a server until the script ends.
start() {
	"${@:2}" >>"$work/$1.log" 2>&1 &
	pids+=($!)
}

cd "$(dirname "$0")/.."
CGO_ENABLED=0 go build -o "$work/" ./cmd/nkx ./bench/tunnelload
cd "$work"

mapfile -t ports < <(./tunnelload ports 7)
backend=${ports[0]}
declare -A plain=([nkx]=${ports[1]} [spiped]=${ports[2]} [stunnel]=${ports[3]})
declare -A secure=([nkx]=${ports[4]} [spiped]=${ports[5]} [stunnel]=${ports[6]})
start backend ./tunnelload serve "$backend"

./nkx keygen >nkx.key
start nkx ./nkx tunnel server --key nkx.key --listen "127.0.0.1:${secure[nkx]}" --to "$backend" --drain-timeout 0
start nkx ./nkx tunnel client --key nkx.key --listen "${plain[nkx]}" --to "${secure[nkx]}" --drain-timeout 0

head -c 32 /dev/urandom >spiped.key
start spiped spiped -F -d -n 4096 -k spiped.key -s "[127.0.0.1]:${secure[spiped]}" -t "[127.0.0.1]:$backend"
start spiped spiped -F -e -n 4096 -k spiped.key -s "[127.0.0.1]:${plain[spiped]}" -t "[127.0.0.1]:${secure[spiped]}"

echo "bench:$(head -c 32 /dev/urandom | od -An -vtx1 | tr -d ' \n')" >stunnel.psk
# start_stunnel IS_CLIENT FROM TO
start_stunnel() {
	cat >"stunnel-$1.conf" <<-CONF
		foreground = yes
		syslog = no
		debug = warning
		pid =
		socket = l:TCP_NODELAY=1
		socket = r:TCP_NODELAY=1
		[bench]
		client = $1
		accept = 127.0.0.1:$2
		connect = 127.0.0.1:$3
		sslVersionMin = TLSv1.3
		PSKsecrets = $work/stunnel.psk
	CONF
	start stunnel stunnel4 "$work/stunnel-$1.conf"
}
start_stunnel no "${secure[stunnel]}" "$backend"
start_stunnel yes "${plain[stunnel]}" "${secure[stunnel]}"

for tool in "${tools[@]}"; do ./tunnelload ready "${plain[$tool]}"; done

for ((round = 0; round < repeats; round++)); do
	echo "round $((round + 1)) of $repeats" >&2
	for load in stream connect; do
		for i in "${!tools[@]}"; do
			tool=${tools[(i + round) % ${#tools[@]}]} # each goes first in turn
			./tunnelload "$load" "${plain[$tool]}" "$duration" >>"$tool.$load"
			sleep 0.3 # for its connections to close
		done
	done
done

# summary FILE prints the median, the least and the most.
summary() {
	sort -n "$1" | awk '{ v[NR] = $1 } END { print (v[int((NR + 1) / 2)] + v[int(NR / 2) + 1]) / 2, v[1], v[NR] }'
}

echo "$(awk -F': ' '/^model name/ { print $2; exit }' /proc/cpuinfo), $(nproc) cores; median (range) of $repeats runs of $duration"
echo "$(./nkx --version); $(spiped -v 2>&1); $(stunnel4 -version 2>&1 | grep -Eo -m 2 '^stunnel [0-9.]+|OpenSSL [0-9.]+' | paste -sd ' ')"
echo
echo '| Tunnel | Throughput, MB/s | nkx ÷ this | New connections/s | nkx ÷ this |'
echo '|---|--:|--:|--:|--:|'
for tool in "${tools[@]}"; do
	echo "$tool $(summary "$tool.stream") $(summary "$tool.connect")"
done | awk '
	NR == 1 { stream = $2; connect = $5 }
	{ printf "| %s | %.0f (%d-%d) | %.2f | %.0f (%d-%d) | %.2f |\n", $1, $2, $3, $4, stream / $2, $5, $6, $7, connect / $5 }'
