//go:build linux

// Command bench measures vclusterdns beside stock CoreDNS and a plugin that does nothing, against a
// real API server. docs/reference/performance.md gives the method. It fails on a wrong answer, not on a
// missed target.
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
	profiles  string
	doc       string
}

func (o *options) wants(part string) bool { return slices.Contains(o.parts, part) }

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
		fmt.Println(r.markdown("")) // after a failure too: the smaller sizes are whole
	}
	if err != nil || o.doc == "" {
		return err
	}
	return r.publish(o.doc)
}

func parseFlags() (*options, error) {
	o := &options{
		sizes:     []int{smallSize, targetSize, largeSize},
		workloads: []string{hits, chains, misses, headless, mix},
		parts:     []string{partStartup, partQuiet, partChurn, partFreshness, partRelist},
	}
	flag.Func("sizes", "numbers of Services, each a multiple of 1000 (default 1000,10000,100000)", func(list string) (err error) {
		o.sizes, err = parseSizes(list)
		return err
	})
	chooseFlag("workloads", "what dnsperf asks", &o.workloads)
	chooseFlag("parts", "what is measured", &o.parts)
	flag.IntVar(&o.rounds, "rounds", 5, "runs of each server on each workload")
	flag.DurationVar(&o.duration, "duration", 1200*time.Millisecond, "length of one run")
	flag.StringVar(&o.profiles, "profiles", "", "save CPU and heap profiles of vclusterdns in this `directory`, from runs of their own")
	flag.StringVar(&o.doc, "doc", "", "write the tables between the markers of this `page`, and the chart beside it")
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

// chooseFlag defines a flag that narrows a list.
func chooseFlag(name, usage string, list *[]string) {
	all := *list
	flag.Func(name, usage+" (default "+strings.Join(all, ",")+")", func(value string) error {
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
