package main

import (
	"os"
	"runtime"
	"runtime/metrics"
	"testing"
	"time"
)

func TestOnlyASmallHeapIsCollectedLessOften(t *testing.T) {
	if os.Getenv("GOGC") != "" {
		paceGC(0)
	}
	waitFor := func(want uint64) {
		t.Helper()
		percent := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		for deadline := time.Now().Add(time.Minute); ; runtime.GC() {
			if metrics.Read(percent); percent[0].Value.Uint64() == want {
				return
			}
			if time.Now().After(deadline) {
				t.Fatalf("GOGC is %d, want %d", percent[0].Value.Uint64(), want)
			}
		}
	}
	waitFor(300)
	index := make([]byte, 12<<20)
	waitFor(100)
	runtime.KeepAlive(index)
	waitFor(300)
}
