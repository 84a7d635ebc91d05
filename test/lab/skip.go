package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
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

// skipAll names every selected test of the package as skipped.
func skipAll(advice string) error {
	tests, err := selectedTests()
	if err != nil {
		return fmt.Errorf("list the skipped tests: %w", err)
	}
	for _, test := range tests {
		fmt.Printf("--- SKIP: %s (0.00s)\n", test)
	}
	return noteSkipped(advice, tests...)
}
