package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	// DefaultMemoryLimit is the resident memory, in bytes, at which a process is killed.
	DefaultMemoryLimit = 4 << 30

	stopGrace  = 30 * time.Second
	maxLogSize = 64 << 20
)

var crashReport = regexp.MustCompile(`(?m)^WARNING: DATA RACE|^panic: |^fatal error: |Recovered from panic|Observed a panic`)

// Command says what [StartProcess] runs.
type Command struct {
	Path        string
	Args        []string
	Env         []string  // KEY=VALUE, added to this process's environment
	Dir         string    // working directory
	Output      io.Writer // gets a copy of the log
	MemoryLimit int64     // resident bytes at which it is killed; default DefaultMemoryLimit
}

// Process is a running program, with its standard output and error captured as one log.
type Process struct {
	name       string
	cmd        *exec.Cmd
	log        logBuffer
	done       chan struct{}
	exit       error // set before done is closed
	overMemory atomic.Int64
}

// StartProcess starts a program. It and its children die when this process does.
func StartProcess(c Command) (*Process, error) {
	guard, err := startGuard("kill -s KILL 0")
	if err != nil {
		return nil, err
	}
	p := &Process{name: filepath.Base(c.Path), done: make(chan struct{})}
	p.cmd = exec.CommandContext(context.Background(), c.Path, c.Args...)
	p.cmd.Dir = c.Dir
	// The race detector otherwise sleeps for a second when a program exits.
	p.cmd.Env = slices.Concat(p.cmd.Environ(), []string{"GORACE=atexit_sleep_ms=0 " + os.Getenv("GORACE")}, c.Env)
	p.cmd.Stdout = &p.log
	if c.Output != nil {
		p.cmd.Stdout = io.MultiWriter(&p.log, c.Output)
	}
	p.cmd.Stderr = p.cmd.Stdout
	p.cmd.WaitDelay = 5 * time.Second // an orphaned child may hold the log open
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pgid: guard.cmd.Process.Pid}
	if err := p.cmd.Start(); err != nil {
		guard.trigger()
		return nil, fmt.Errorf("start %s: %w", c.Path, err)
	}
	go func() {
		p.exit = p.cmd.Wait()
		guard.trigger()
		close(p.done)
	}()
	go p.capMemory(cmp.Or(c.MemoryLimit, DefaultMemoryLimit))
	return p, nil
}

// RunCommand runs a program to its end and returns its log. If it exits with a status other than
// zero, the error wraps an *exec.ExitError.
func RunCommand(ctx context.Context, c Command) (string, error) {
	p, err := StartProcess(c)
	if err != nil {
		return "", err
	}
	defer p.Kill()
	err = p.outcome(ctx)
	return p.Log(), err
}

// outcome is [Process.Wait], with the command and the end of the log in its error.
func (p *Process) outcome(ctx context.Context) error {
	if err := p.Wait(ctx); err != nil {
		return errors.Join(fmt.Errorf("%s %s: %w\n%s", p.name, strings.Join(p.cmd.Args[1:], " "), err, p.tail()), p.Fault())
	}
	return p.Fault()
}

// PID returns the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Log returns what the process has printed so far.
func (p *Process) Log() string { return p.log.String() }

// Signal sends a signal to the process.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end, and returns an *exec.ExitError unless its status was zero.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.done:
		return p.exit
	case <-ctx.Done():
		return ctx.Err()
	}
}

// WaitFor is [Wait], but gives up at once if the process ends. Its error holds the end of the log.
func (p *Process) WaitFor(ctx context.Context, check func() error) error {
	err := Wait(ctx, func() error {
		exited := p.Exited()
		err := check()
		if err != nil && exited {
			return hopeless{fmt.Errorf("ended with %s: %w", p.cmd.ProcessState, err)}
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w\n%s", p.name, err, p.tail())
	}
	return nil
}

// WaitLog waits until the log holds text.
func (p *Process) WaitLog(ctx context.Context, text string) error {
	return p.WaitFor(ctx, func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("its log has no %q", text)
		}
		return nil
	})
}

// Kill ends the process with SIGKILL and waits until it is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // fails only if it has ended
	<-p.done
}

// Stop ends the process with SIGTERM, or SIGKILL if it lingers, and returns its [Process.Fault].
func (p *Process) Stop() error {
	_ = p.Signal(syscall.SIGTERM) // fails only if it has ended
	_ = p.Signal(syscall.SIGCONT)
	select {
	case <-p.done:
		return p.Fault()
	case <-time.After(stopGrace):
		p.Kill()
		return errors.Join(fmt.Errorf("%s still ran %s after SIGTERM", p.name, stopGrace), p.Fault())
	}
}

// Fault returns an error if the process has logged a data race or a panic, or broke its memory limit.
func (p *Process) Fault() error {
	if resident := p.overMemory.Load(); resident != 0 {
		return fmt.Errorf("%s was killed at %d MiB, over its memory limit", p.name, resident>>20)
	}
	log := p.Log()
	if at := crashReport.FindStringIndex(log); at != nil {
		return fmt.Errorf("%s crashed or raced:\n%s", p.name, log[at[0]:min(len(log), at[0]+8192)])
	}
	return nil
}

// Resident returns the process's resident memory in bytes.
func (p *Process) Resident() (int64, error) {
	pid := strconv.Itoa(p.PID())
	var total, resident int64
	if runtime.GOOS == "linux" {
		statm, err := os.ReadFile("/proc/" + pid + "/statm")
		if err != nil {
			return 0, err
		}
		_, err = fmt.Sscan(string(statm), &total, &resident)
		return resident * int64(os.Getpagesize()), err
	}
	out, err := exec.CommandContext(context.Background(), "ps", "-o", "rss=", "-p", pid).Output()
	if err != nil {
		return 0, err
	}
	_, err = fmt.Sscan(string(out), &resident)
	return resident << 10, err
}

// capMemory polls because a limit on address space would stop the race detector from starting.
func (p *Process) capMemory(limit int64) {
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-p.done:
			return
		case <-tick.C:
			if resident, err := p.Resident(); err == nil && resident > limit {
				p.overMemory.Store(resident)
				p.Kill()
			}
		}
	}
}

func (p *Process) tail() string { return lastLines(p.Log()) }

func lastLines(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	return strings.Join(lines[max(0, len(lines)-40):], "\n")
}

// logBuffer drops its older half when it is full.
type logBuffer struct {
	mu   sync.Mutex
	text []byte
}

func (b *logBuffer) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.text) > maxLogSize {
		b.text = append(b.text[:0], b.text[len(b.text)/2:]...)
	}
	b.text = append(b.text, text...)
	return len(text), nil
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return string(b.text)
}
