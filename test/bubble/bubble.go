// Package bubble runs a test in testing/synctest, where time passes only when every goroutine waits.
package bubble

import (
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
)

var turn sync.Mutex

// Test is synctest.Test on one processor. Under the race detector, Go 1.26 gives a bubble's timers one
// context between them, and crashes if two threads fire timers that are already due at the same moment.
func Test(t *testing.T, test func(*testing.T)) {
	t.Helper()
	turn.Lock()
	defer turn.Unlock()
	before := runtime.GOMAXPROCS(1)
	defer runtime.GOMAXPROCS(before)
	synctest.Test(t, test) //nolint:forbidigo // This is the one caller.
}
