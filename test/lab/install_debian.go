package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var aptWouldInstall = regexp.MustCompile(`(?m)^Inst (\S+)`)

// debianLauncher runs the unpacked program of its own name with the unpacked libraries.
const debianLauncher = `#!/bin/sh
root=${0%/*}/../root
for dir in "$root"/usr/lib "$root"/usr/lib/*-linux-* "$root"/lib/*-linux-*; do
	export LD_LIBRARY_PATH="$dir${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
done
for dir in usr/sbin usr/bin bin usr/lib/cni; do
	[ -x "$root/$dir/${0##*/}" ] && exec "$root/$dir/${0##*/}" "$@"
done
exit 127
`

// Unpacked is [Program] for a caller that needs the file itself, not a script that launches it.
// The file may need shared libraries from libraryPath.
func Unpacked(ctx context.Context, name string) (file string, libraryPath []string, err error) {
	if file, err = Program(ctx, name); err != nil {
		return "", nil, err
	}
	entry := filepath.Dir(filepath.Dir(file))
	if !strings.HasPrefix(filepath.Base(entry), "debian-") {
		return file, nil, nil
	}
	within := func(patterns ...string) (paths []string) {
		for _, pattern := range patterns {
			matches, _ := fs.Glob(os.DirFS(entry), "root/"+pattern) // fails only for a bad pattern
			for _, match := range matches {
				paths = append(paths, filepath.Join(entry, match))
			}
		}
		return paths
	}
	files := within("usr/sbin/"+name, "usr/bin/"+name, "bin/"+name, "usr/lib/cni/"+name)
	if len(files) == 0 {
		return "", nil, fmt.Errorf("%s holds no %s", entry, name)
	}
	return files[0], within("usr/lib", "usr/lib/*-linux-*", "lib/*-linux-*"), nil
}

// debianInstaller unpacks packages, and those of their dependencies that the machine lacks. It
// keeps package lists of its own: the machine's may be empty or old, and only root can update them.
func debianInstaller(packages []string, programs ...string) installer {
	return installer{
		tool: "apt-get", entry: "debian-" + packages[0], what: "unpacking Debian's " + strings.Join(packages, ", "),
		fill: func(ctx context.Context, dir string) error {
			state := filepath.Join(dir, "apt")
			defer os.RemoveAll(state)
			for _, path := range []string{filepath.Join(dir, "bin"), filepath.Join(state, "lists", "partial"),
				filepath.Join(state, "archives", "partial")} {
				if err := os.MkdirAll(path, 0o750); err != nil {
					return err
				}
			}
			apt := func(args ...string) Command {
				own := []string{"-o", "Dir::State::Lists=" + filepath.Join(state, "lists"), "-o", "Dir::Cache=" + state}
				return Command{Path: "apt-get", Args: slices.Concat(own, args), Dir: dir, Env: []string{"LC_ALL=C"}}
			}
			// A source that fails need not be the one with the package.
			updateErr := runWithProgress(ctx, apt("update"))
			plan, err := RunCommand(ctx, apt(append([]string{"install", "--simulate", "--no-install-recommends"}, packages...)...))
			if err != nil {
				return errors.Join(updateErr, err)
			}
			download := append([]string{"download"}, packages...)
			for _, match := range aptWouldInstall.FindAllStringSubmatch(plan, -1) {
				download = append(download, match[1])
			}
			if err := runWithProgress(ctx, apt(download...)); err != nil {
				return err
			}
			const unpack = `for deb in *.deb; do dpkg -x "$deb" root && rm "$deb" || exit; done`
			if _, err := RunCommand(ctx, Command{Path: "/bin/sh", Args: []string{"-c", unpack}, Dir: dir}); err != nil {
				return err
			}
			for _, name := range programs {
				if err := os.WriteFile(filepath.Join(dir, "bin", name), []byte(debianLauncher), 0o700); err != nil {
					return err
				}
			}
			return nil
		},
	}
}
