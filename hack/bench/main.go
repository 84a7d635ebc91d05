//go:build linux

// Command bench measures vclusterdns beside stock CoreDNS, against a real API server.
// docs/reference/performance.md gives the method. A wrong answer fails the run.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The parts of a run.
const (
	partQuiet     = "quiet"
	partPaced     = "paced"
	partChurn     = "churn"
	partStartup   = "startup"
	partFreshness = "freshness"
	partRelist    = "relist"
)

type options struct {
	sizes     []int
	workloads []string
	parts     []string
	rounds    int
	duration  time.Duration
	baseline  string
	profiles  string
	doc       string
	paged     bool
}

// wants keeps a run short: a part that answers one question runs only at the size that asks it.
func (o *options) wants(part string, size int) bool {
	smallest, largest, middle := o.sizes[0], o.sizes[len(o.sizes)-1], o.sizes[len(o.sizes)/2]
	only := map[string]int{partPaced: smallest, partChurn: largest, partFreshness: middle, partRelist: middle}[part]
	return slices.Contains(o.parts, part) && (only == 0 || only == size)
}

// contenders are the servers that the tables set side by side.
func (o *options) contenders() []contender {
	if o.baseline != "" {
		return []contender{ours, stock, baseline}
	}
	return []contender{ours, stock}
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseFlags()
	if err == nil {
		err = measureAndReport(context.Background(), o)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func measureAndReport(ctx context.Context, o *options) error {
	r, err := run(ctx, o)
	if r != nil && len(r.sizes) > 0 {
		fmt.Println(r.markdown()) // after a failure too: the smaller sizes are whole
	}
	return err
}

func parseFlags() (*options, error) {
	o := &options{
		sizes: []int{smallSize, targetSize, largeSize},
		parts: []string{partStartup, partQuiet, partPaced, partChurn, partFreshness, partRelist},
	}
	for _, w := range workloads {
		o.workloads = append(o.workloads, w.name)
	}
	flag.Func("sizes", "numbers of Services, each a multiple of 1000 (default 1000,10000,100000)", func(list string) (err error) {
		o.sizes, err = parseSizes(list)
		return err
	})
	chooseFlag("workloads", "what dnsperf asks", &o.workloads)
	chooseFlag("parts", "what is measured", &o.parts)
	flag.IntVar(&o.rounds, "rounds", 8, "runs of each server on each workload")
	flag.DurationVar(&o.duration, "duration", 400*time.Millisecond, "length of one run")
	flag.StringVar(&o.baseline, "baseline", "", "the absolute `path` of another build of our CoreDNS, to measure beside this one")
	flag.StringVar(&o.profiles, "profiles", "", "save our CPU and heap profiles in this `directory`, from runs of their own")
	flag.StringVar(&o.doc, "doc", "", "write the main tables between the markers of this `page`")
	flag.BoolVar(&o.paged, "paged", false, "use an etcd so old that the API server cannot stream a list")
	flag.Parse()
	switch {
	case flag.NArg() > 0:
		return nil, fmt.Errorf("wants only flags, got %q", flag.Arg(0))
	case o.rounds < 1 || o.duration <= 0:
		return nil, errors.New("-rounds and -duration must be above zero")
	case o.doc != "":
		_, _, err := readPage(o.doc) // fail now, not after the run
		return o, err
	}
	return o, nil
}

// chooseFlag defines a flag that chooses from a list.
func chooseFlag(name, usage string, list *[]string) {
	all := *list
	usage += ": some of " + strings.Join(all, ",") + " (default all)"
	flag.Func(name, usage, func(value string) error {
		chosen := strings.Split(value, ",")
		for _, word := range chosen {
			if !slices.Contains(all, word) {
				return fmt.Errorf("wants some of %s, got %q", strings.Join(all, ","), word)
			}
		}
		*list = slices.DeleteFunc(slices.Clone(all), func(word string) bool { return !slices.Contains(chosen, word) })
		return nil
	})
}

func parseSizes(list string) ([]int, error) {
	sizes := map[int]bool{}
	for word := range strings.SplitSeq(list, ",") {
		size, err := strconv.Atoi(word)
		if err != nil || size < smallSize || size > maxSize || size%smallSize != 0 {
			return nil, fmt.Errorf("wants multiples of %d up to %d, got %q", smallSize, maxSize, word)
		}
		sizes[size] = true
	}
	return slices.Sorted(maps.Keys(sizes)), nil
}
