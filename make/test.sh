#!/usr/bin/env bash
# Runs one half of the tests, for `make test` and `make test-long`.
# Usage: RACE=[-race] PACKAGES=PATTERNS make/test.sh quick|long [flags of go test]
set -eo pipefail
half=$1
shift
flags=("$@")
read -ra patterns <<<"$PACKAGES"

# Every test of these packages is long. In any other, the long ones are named TestLong...
long_packages=" ./test/faults ./test/pods "

export CGO_ENABLED=0 LAB_INSTALL=false LAB_SKIP_LOG=$PWD/bin/.skipped LAB_BUILT=bin
if [ -n "$RACE" ]; then
	CGO_ENABLED=1 LAB_BUILT=bin/race
	# The race detector otherwise sleeps for a second when a program exits.
	export GORACE="atexit_sleep_ms=0 $GORACE"
fi

status=0
# -count=1, because Go's test cache does not see the programs that tests run. Few packages run at
# once, because many start a control plane; many tests do, because they mostly wait.
go_test() {
	(set -x && go test -trimpath -count=1 -vet=off $RACE -p 2 -parallel 8 -timeout 40m "$@") || status=$?
}

long=() others=() mixed=()
module=$(go list -m)
paths=$(go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' "${patterns[@]}")
for path in $paths; do
	package=.${path#"$module"}
	if [[ $long_packages == *" $package "* ]]; then
		long+=("$package")
	else
		others+=("$package")
		! grep -qs '^func TestLong' "$package"/*_test.go || mixed+=("$package")
	fi
done

nothing_to_run() {
	echo "PACKAGES=$PACKAGES has no $1." >&2
	exit 2
}

rm -f "$LAB_SKIP_LOG"
if [ -z "${long[*]}${others[*]}" ]; then
	nothing_to_run tests
elif [[ " ${flags[*]} " =~ \ --?run[=\ ] ]]; then
	# Tests that are asked for by name run, whichever half they are in.
	go_test "${flags[@]}" "${patterns[@]}"
elif [ "$half" = long ]; then
	[ -n "${long[*]}${mixed[*]}" ] || nothing_to_run 'long tests; `make test` runs them all'
	# These need the machine to themselves: they count every lost packet, or run a node.
	for package in "${long[@]}"; do
		go_test "${flags[@]}" "$package"
	done
	[ -z "${mixed[*]}" ] || go_test -run '^TestLong' "${flags[@]}" "${mixed[@]}"
else
	[ -z "${others[*]}" ] || go_test -skip '^TestLong' "${flags[@]}" "${others[@]}"
	for package in "${long[@]}"; do
		if [[ " $PACKAGES " == *"${package#.}"[/\ ]* ]]; then
			go_test "${flags[@]}" "$package" # it was named, and has no quick tests
		else
			mixed+=("$package")
		fi
	done
	[ -z "${mixed[*]}" ] || echo "\`make test-long\` runs the long tests of: ${mixed[*]}"
fi

[ -n "$RACE" ] || echo "The tests ran without the race detector, which needs a C compiler."
if [ -s "$LAB_SKIP_LOG" ]; then
	echo "These tests were skipped:"
	sort -u "$LAB_SKIP_LOG" | sed 's/^/  /'
fi
exit $status
