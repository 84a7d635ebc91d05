package main

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestAnEditCountsOnceItIsGoodAndHasStoodStill(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	save := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save("first")
	f, err := loadFile("config", path, func(data []byte) (string, error) {
		if string(data) == "bad" {
			return "", errors.New("bad")
		}
		return string(data), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	for i, look := range []struct{ content, want string }{
		{"sec", "first"}, {"second", "first"}, {"second", "second"}, {"second", "second"},
		{"bad", "second"}, {"bad", "second"}, {"third", "second"}, {"third", "third"},
	} {
		before := f.value
		save(look.content)
		changed := f.poll()
		if f.value != look.want || changed != (f.value != before) {
			t.Fatalf("look %d: got %q (changed: %t), want %q", i, f.value, changed, look.want)
		}
	}
}
