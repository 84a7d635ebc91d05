package lab

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var testFunction = regexp.MustCompile(`(?m)^func ((?:Test|Fuzz|Example|Benchmark)\w*)\(`)

// exitIfNoneSelected spares a run that has no test to run the start of a control plane.
func exitIfNoneSelected(m *testing.M) {
	flag.Parse()
	tests, err := selectedTests()
	if testFlag("list") != "" || (err == nil && len(tests) == 0) {
		os.Exit(m.Run())
	}
}

// selectedTests returns the tests and benchmarks that the flags may select. It reads the package's
// source, because a testing.M does not tell its tests.
func selectedTests() ([]string, error) {
	files, _ := filepath.Glob("*_test.go") // only a bad pattern is an error
	if len(files) == 0 {
		return nil, errors.New("the working directory has no tests")
	}
	var names []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		for _, match := range testFunction.FindAllSubmatch(source, -1) {
			if name := string(match[1]); name != "TestMain" && mayBeSelected(name) {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// mayBeSelected says yes to a pattern that it cannot judge, such as one that names subtests.
func mayBeSelected(name string) bool {
	if skip := testFlag("skip"); skip != "" && !strings.Contains(skip, "/") {
		if skipped, _ := regexp.MatchString(skip, name); skipped {
			return false
		}
	}
	pattern := testFlag("run")
	if strings.HasPrefix(name, "Benchmark") {
		pattern = testFlag("bench")
		if pattern == "" {
			return false
		}
	}
	matched, err := regexp.MatchString(pattern, name)
	return matched || err != nil || strings.Contains(pattern, "/") || testFlag("fuzz") != ""
}

func testFlag(name string) string { return flag.Lookup("test." + name).Value.String() }
