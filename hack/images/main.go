// Command images packs compiled programs into OCI images without a daemon. `make images` runs it.
package main

import (
	"compress/gzip"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

const annotationTag = "org.opencontainers.image.ref.name"

type options struct {
	version string
	out     string
	pushTo  string
	files   []string

	compression int
}

func main() {
	var opts options
	flag.StringVar(&opts.version, "version", "", "the images' tag")
	flag.StringVar(&opts.out, "out", "dist/images", "write an OCI layout for each image under this `folder`")
	flag.StringVar(&opts.pushTo, "push-to", "", "also push each image as `REGISTRY/PATH`/IMAGE:VERSION")
	flag.IntVar(&opts.compression, "compression", 6, "gzip's `level` for the programs, from 0 to 9")
	flag.Parse()
	opts.files = flag.Args()
	if err := run(context.Background(), opts, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "images:", err)
		os.Exit(1)
	}
}

// run makes the images of each program, from the files that have its name. It checks every input before it writes.
func run(ctx context.Context, opts options, report io.Writer) error {
	if len(opts.files) == 0 {
		return errors.New("wants the compiled programs as arguments, one file for each architecture")
	}
	if _, err := name.NewTag("registry.invalid/program:"+opts.version, name.StrictValidation); err != nil {
		return fmt.Errorf("version %q cannot be an image's tag: %w", opts.version, err)
	}
	if opts.compression < gzip.NoCompression || opts.compression > gzip.BestCompression {
		return fmt.Errorf("compression wants a level from 0 to 9, got %d", opts.compression)
	}
	builds := map[string][]build{}
	for _, file := range opts.files {
		b, err := readBuild(file, opts.compression)
		if err != nil {
			return err
		}
		builds[b.program] = append(builds[b.program], b)
	}

	indexes := map[string]v1.ImageIndex{}
	tags := map[string]name.Tag{}
	for _, p := range profiles {
		if len(builds[p.program]) == 0 {
			continue
		}
		var err error
		if opts.pushTo != "" {
			if tags[p.name], err = destination(opts.pushTo, p.name, opts.version); err != nil {
				return err
			}
		}
		if indexes[p.name], err = p.index(opts.version, builds[p.program]); err != nil {
			return err
		}
	}

	for _, image := range slices.Sorted(maps.Keys(indexes)) {
		index, folder := indexes[image], filepath.Join(opts.out, image)
		if err := writeLayout(folder, opts.version, index); err != nil {
			return fmt.Errorf("writing %s: %w", folder, err)
		}
		digest, err := index.Digest()
		if err != nil {
			return err
		}
		line := fmt.Sprintf("wrote %s %s\n", folder, digest)
		if tag, push := tags[image]; push {
			err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
			if err != nil {
				return fmt.Errorf("pushing %s: %w", tag, err)
			}
			line += fmt.Sprintf("pushed %s@%s\n", tag, digest)
		}
		if _, err := io.WriteString(report, line); err != nil {
			return err
		}
	}
	return nil
}

// destination is strict, so that a path without a registry does not go to Docker Hub.
func destination(pushTo, image, version string) (name.Tag, error) {
	tag, err := name.NewTag(pushTo+"/"+image+":"+version, name.StrictValidation)
	if err != nil {
		return name.Tag{}, fmt.Errorf("cannot push to %q, wants REGISTRY/PATH such as registry.example.com/vclusterdns: %w", pushTo, err)
	}
	return tag, nil
}

// writeLayout leaves the index as the only image that the layout names.
func writeLayout(folder, tag string, index v1.ImageIndex) error {
	path, err := layout.Write(folder, empty.Index)
	if err != nil {
		return err
	}
	return path.AppendIndex(index, layout.WithAnnotations(map[string]string{annotationTag: tag}))
}
