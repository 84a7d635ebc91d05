package node_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

const childVariable = "SEAL_TEST_CHILD"

// As a child, this program seals itself, leaves a daemon behind, and says where it is.
func TestMain(m *testing.M) {
	if os.Getenv(childVariable) == "" {
		os.Exit(m.Run())
	}
	lab.Seal(m, func(context.Context) error { return nil })
	namespace, linkErr := os.Readlink("/proc/self/ns/pid")
	machine, interfacesErr := net.Interfaces()
	if err := errors.Join(linkErr, interfacesErr, exec.Command("setsid", "-f", "sleep", "600").Run()); err != nil {
		panic(err)
	}
	var interfaces []string
	for _, i := range machine {
		if i.Flags&net.FlagUp != 0 {
			interfaces = append(interfaces, i.Name)
		}
	}
	fmt.Println(namespace, strings.Join(interfaces, ","), os.TempDir(), "sealed")
	time.Sleep(lab.Patience)
}

func child(t *testing.T, env ...string) lab.Command {
	t.Helper()
	self, err := os.Executable()
	lab.Check(t, err)
	return lab.Command{Path: self, Env: append(env, childVariable+"=true")}
}

func TestNothingOutlivesAKilledTest(t *testing.T) {
	tests := lab.Run(t, child(t, "CI=true"))
	if err := tests.WaitLog(t.Context(), " sealed\n"); err != nil {
		lab.CannotRun(t, strings.SplitN(tests.Log(), "\n", 2)[0])
	}
	var namespace, interfaces, dir string
	_, err := fmt.Sscan(tests.Log(), &namespace, &interfaces, &dir)
	lab.Check(t, err)
	if interfaces != "lo,node0" {
		t.Errorf("the interfaces are %s", interfaces)
	}
	inside := func() (count int) {
		links, err := filepath.Glob("/proc/[0-9]*/ns/pid")
		lab.Check(t, err)
		for _, link := range links {
			// A process that has ended, but is not yet reaped, has no program.
			_, err := os.Readlink(filepath.Join(link, "../../exe"))
			if target, _ := os.Readlink(link); target == namespace && err == nil {
				count++
			}
		}
		return count
	}
	if count := inside(); count < 3 {
		t.Fatalf("found %d processes, want the shell, the tests and the daemon", count)
	}

	tests.Kill()
	lab.Eventually(t, func() error {
		if _, err := os.Stat(dir); err == nil || inside() > 0 {
			return fmt.Errorf("%s or %d processes are left", dir, inside())
		}
		return nil
	})
}

func TestWithoutNamespacesTestsAreNamedOrFailInCI(t *testing.T) {
	const reason = "a real node needs root on Linux"
	noUnshare, skipLog := "PATH="+t.TempDir(), filepath.Join(t.TempDir(), "skipped")
	if out, err := lab.RunCommand(t.Context(), child(t, noUnshare, "CI=true")); err == nil || !strings.Contains(out, reason) {
		t.Errorf("in CI: got %v and %q, want a failure that says why", err, out)
	}
	_, err := lab.RunCommand(t.Context(), child(t, noUnshare, "CI=", "LAB_SKIP_LOG="+skipLog))
	lab.Check(t, err)
	skipped, err := os.ReadFile(skipLog)
	lab.Check(t, err)
	if want := "test/lab/node TestNothingOutlivesAKilledTest: " + reason; !strings.Contains(string(skipped), want) {
		t.Errorf("got %q, want %q", skipped, want)
	}
}
