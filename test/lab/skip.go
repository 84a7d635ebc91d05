package lab

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// excuse returns what the machine lacks, if err is a reason to skip a test. In CI there is no such reason.
func excuse(err error) (advice string, ok bool) {
	if errors.Is(err, errCannotSeal) {
		return errCannotSeal.Error(), !inCI()
	}
	missing, ok := errors.AsType[missingProgram](err)
	return "install " + missing.advice, ok && !inCI()
}

func inCI() bool { return os.Getenv("CI") == "true" }

// noteSkipped adds tests of the running package to the file LAB_SKIP_LOG, which `make test` prints.
func noteSkipped(reason string, tests ...string) error {
	log := os.Getenv("LAB_SKIP_LOG")
	if log == "" {
		return nil
	}
	root, rootErr := Root()
	dir, dirErr := os.Getwd()
	if err := errors.Join(rootErr, dirErr); err != nil {
		return err
	}
	pkg := strings.TrimPrefix(dir, root+string(filepath.Separator))
	var lines strings.Builder
	for _, test := range tests {
		fmt.Fprintf(&lines, "%s %s: %s\n", pkg, test, reason)
	}
	file, err := os.OpenFile(log, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(lines.String())
	return errors.Join(err, file.Close())
}

// skipAll names every test of the package as skipped.
func skipAll(m *testing.M, advice string) error {
	tests, err := listTests(m)
	if err != nil {
		return fmt.Errorf("list the skipped tests: %w", err)
	}
	for _, test := range tests {
		fmt.Printf("--- SKIP: %s (0.00s)\n", test)
	}
	return noteSkipped(advice, tests...)
}

// listTests reads back what -test.list prints, since a testing.M does not tell its tests.
func listTests(m *testing.M) ([]string, error) {
	if err := flag.Set("test.list", "^(Test|Fuzz|Example)"); err != nil {
		return nil, err
	}
	list, err := os.CreateTemp("", "vclusterdns-tests-")
	if err != nil {
		return nil, err
	}
	defer os.Remove(list.Name())
	defer list.Close()
	stdout := os.Stdout
	os.Stdout = list
	m.Run()
	os.Stdout = stdout
	names, err := os.ReadFile(list.Name())
	return strings.Fields(string(names)), err
}
