package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// A small cluster's index is so small that Go's default would collect after every thousand queries
// or so, for a tenth of their cost. This spends at most 8 MiB on that, and nothing on a large heap.
const (
	wantedHeadroom = 12 << 20
	maxGCPercent   = 300
)

func init() {
	if os.Getenv("GOGC") == "" {
		paceGC(100)
	}
}

// paceGC sets GOGC by the size of the live heap, now and after each collection.
func paceGC(current int) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	percent := int(min(max(wantedHeadroom/max(live[0].Value.Uint64(), 1), 1)*100, maxGCPercent))
	if percent != current {
		debug.SetGCPercent(percent) // stops the world
	}
	runtime.AddCleanup(new(*byte), paceGC, percent)
}
