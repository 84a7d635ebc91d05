//go:build linux

package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// cores gives the server under test a core, and dnsperf another. The control plane and this
// program take the rest, or share dnsperf's if there are only two.
type cores struct {
	count              int
	server, load, rest unix.CPUSet
}

// divideCores moves this process, and so whatever it starts, off the server's core.
func divideCores() (*cores, error) {
	c := &cores{}
	if err := unix.SchedGetaffinity(0, &c.rest); err != nil {
		return nil, err
	}
	if c.count = c.rest.Count(); c.count < 2 {
		return nil, errors.New("the server and the load need a core each, and there is only one")
	}
	for _, own := range []*unix.CPUSet{&c.server, &c.load} {
		core := 0
		for !c.rest.IsSet(core) {
			core++
		}
		own.Set(core)
		if c.rest.Count() > 1 {
			c.rest.Clear(core)
		}
	}
	threads, err := procfs.AllThreads(os.Getpid())
	for _, thread := range threads {
		err = errors.Join(err, unix.SchedSetaffinity(thread.PID, &c.rest))
	}
	return c, err
}

// on runs start on these cores. A process that it starts inherits them.
func (c *cores) on(set unix.CPUSet, start func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.SchedSetaffinity(0, &set); err != nil {
		return err
	}
	return errors.Join(start(), unix.SchedSetaffinity(0, &c.rest))
}

// cpuTime is the user and system time of all of a process's threads. /proc has it only to 10 ms.
func cpuTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // this makes the clock that clock_getcpuclockid(3) returns
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now) //nolint:gosec // a process id has 22 bits
	return time.Duration(now.Nano()), err
}

// memory is in MiB.
type memory struct{ resident, anonymous, peak float64 }

func readMemory(pid int) (memory, error) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return memory{}, err
	}
	status, err := process.NewStatus()
	const mib = 1 << 20
	return memory{float64(status.VmRSS) / mib, float64(status.RssAnon) / mib, float64(status.VmHWM) / mib}, err
}

// resetPeak has the kernel forget a process's peak of resident memory.
func resetPeak(pid int) error {
	return os.WriteFile("/proc/"+strconv.Itoa(pid)+"/clear_refs", []byte("5"), 0o600)
}

func (c *cores) describe() string {
	model := runtime.GOARCH
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			model = cpus[0].ModelName
		}
	}
	return fmt.Sprintf("%d cores of %s", c.count, model)
}
