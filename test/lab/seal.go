package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"testing"
)

const (
	// NodeAddr is the machine's address in a [Sealed] process. Its port 53 is an [UpstreamServer].
	NodeAddr = "172.31.0.1"

	sealedVariable = "LAB_SEALED"
)

var errCannotSeal = errors.New("a real node needs root on Linux, for namespaces of its own")

// sealScript is process 1 of the new namespaces, and reaps the orphans there. What a kubelet and
// containerd would change on the machine becomes private or read-only.
const sealScript = `
mount --make-rshared /
for dir in /run /var/log /var/lib; do mount -t tmpfs lab $dir; done
for mount in $(findmnt -nlo TARGET -R /sys/fs/cgroup); do mount -o remount,bind,ro "$mount"; done
for dir in /proc/sys/kernel /proc/sys/vm /proc/sys/fs; do mount --bind $dir $dir; mount -o remount,bind,ro $dir; done
show() { file=$(mktemp -p /run); echo "$2" >"$file"; chmod 644 "$file"; mount --bind "$file" "$1"; }

# The kubelet writes these unless it reads them.
show /proc/sys/vm/overcommit_memory 1
show /proc/sys/kernel/panic_on_oops 1
show /proc/sys/kernel/panic 10

resolv=$(readlink -m /etc/resolv.conf)
case $resolv in /run/*) mkdir -p "${resolv%/*}"; touch "$resolv" ;; esac
show "$resolv" "nameserver ` + NodeAddr + `"

# The default route leads to a bridge with no ports.
ip link set lo up
ip link add node0 type bridge
ip address add ` + NodeAddr + `/24 dev node0
ip link set node0 up
ip route add default dev node0
echo 1 >/proc/sys/net/ipv4/ip_forward

unset http_proxy https_proxy all_proxy HTTP_PROXY HTTPS_PROXY ALL_PROXY
"$@"
exit
`

// Sealed reports whether [Seal] started this process, so that no packet can leave.
func Sealed() bool {
	if os.Getenv(sealedVariable) == "" {
		return false
	}
	_, err := net.InterfaceByName("node0")
	return err == nil
}

// Seal starts a TestMain again in network, mount and PID namespaces of its own, and returns only
// there. The first process calls fetch, since nothing can be downloaded later, and exits as the
// second does. When either dies, the kernel ends every process, mount and interface inside.
//
// On a machine that cannot do this, every test is skipped, as [Need] skips one.
func Seal(m *testing.M, fetch func(context.Context) error) {
	exitIfNoneSelected(m)
	if !Sealed() {
		status, err := runSealed(context.Background(), fetch)
		exit(status, err)
	}
	if _, err := startUpstream(net.JoinHostPort(NodeAddr, "53")); err != nil {
		exit(1, err)
	}
}

func runSealed(ctx context.Context, fetch func(context.Context) error) (status int, err error) {
	namespaces := []string{"--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"}
	if _, err := RunCommand(ctx, Command{Path: "unshare", Args: append(namespaces, "true")}); err != nil {
		return 1, errors.Join(errCannotSeal, err)
	}
	if _, err := Program(ctx, "ip"); err != nil {
		return 1, err
	}
	if err := fetch(ctx); err != nil {
		return 1, err
	}
	dir, remove, err := tempDir()
	if err != nil {
		return 1, err
	}
	defer remove()
	tests, err := StartProcess(Command{
		Path: "unshare", Args: slices.Concat(namespaces, []string{"/bin/sh", "-ec", sealScript, "lab-seal"}, os.Args),
		Env:    []string{sealedVariable + "=true", "TMPDIR=" + dir, "PATH=" + os.Getenv("PATH") + ":/usr/sbin:/sbin", "LAB_INSTALL=false"},
		Output: os.Stdout,
	})
	if err != nil {
		return 1, err
	}
	err = tests.Wait(ctx)
	if failed, ok := errors.AsType[*exec.ExitError](err); ok && failed.Exited() {
		return failed.ExitCode(), nil
	} else if err != nil {
		return 1, fmt.Errorf("the sealed tests: %w", err)
	}
	return 0, nil
}
