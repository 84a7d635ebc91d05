package guide

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Reader follows the steps of one page.
type Reader struct {
	// Dir is the working directory, and Env is added to this process's environment.
	Dir string
	Env []string
	// Patience is how long a [Check] is repeated.
	Patience time.Duration

	matcher Matcher
}

// Do takes one step, and returns what it printed.
func (r *Reader) Do(ctx context.Context, step Step) (string, error) {
	switch step.Action {
	case Run:
		return r.bash(ctx, "-e", "-o", "pipefail", "-c", step.Text)
	case Check:
		return r.check(ctx, step)
	default:
		return "", r.edit(step)
	}
}

func (r *Reader) bash(ctx context.Context, args ...string) (string, error) {
	command := exec.CommandContext(ctx, "bash", args...)
	command.Dir, command.Env = r.Dir, append(os.Environ(), r.Env...)
	// A program that outlives bash would hold the output open.
	command.WaitDelay = time.Second
	output, err := command.CombinedOutput()
	return string(output), err
}

// check ignores the exit status, since pages show failures too. The output has the error's text.
func (r *Reader) check(ctx context.Context, step Step) (string, error) {
	deadline := time.Now().Add(r.Patience)
	for {
		output, err := r.bash(ctx, "-c", step.Text)
		if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
			return output, err
		}
		if err := ctx.Err(); err != nil {
			return output, err
		}
		if r.matcher.Match(step.Want, output) {
			return output, nil
		}
		if !time.Now().Before(deadline) {
			return output, fmt.Errorf("the page shows:\n%s", step.Want)
		}
		time.Sleep(time.Second)
	}
}

// values are Helm's, and so have no fixed shape.
type values = map[string]any

func (r *Reader) edit(step Step) error {
	path := filepath.Join(r.Dir, step.File)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	if step.Action == Write {
		return os.WriteFile(path, []byte(step.Text), 0o600)
	}

	content, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var file, change values
	if err := errors.Join(yaml.Unmarshal(content, &file), yaml.UnmarshalStrict([]byte(step.Text), &change)); err != nil {
		return err
	}
	switch step.Action {
	case Merge:
		file, err = merge(file, change), nil
	case Args:
		err = editSidecar(file, change)
	default:
		err = remove(file, change)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", step.File, err)
	}
	content = nil
	if len(file) > 0 {
		content, err = yaml.Marshal(file)
		if err != nil {
			return err
		}
	}
	return os.WriteFile(path, content, 0o600)
}

func merge(file, change values) values {
	if file == nil {
		file = values{}
	}
	for key, value := range change {
		if inner, ok := value.(values); ok {
			old, _ := file[key].(values)
			value = merge(old, inner)
		}
		file[key] = value
	}
	return file
}

func editSidecar(file, change values) error {
	found, _, _ := unstructured.NestedFieldNoCopy(file, "controlPlane", "statefulSet", "sidecarContainers")
	containers, _ := found.([]any)
	if len(containers) != 1 {
		return errors.New("it has no sidecar, or several")
	}
	container, _ := containers[0].(values)
	merge(container, change)
	return nil
}

// remove also deletes a map that it leaves empty, as a reader would.
func remove(file, change values) error {
	for key, value := range change {
		if _, ok := file[key]; !ok {
			return fmt.Errorf("there is no key %s to remove", key)
		}
		if inner, ok := value.(values); ok {
			old, _ := file[key].(values)
			if err := remove(old, inner); err != nil {
				return err
			}
			if len(old) > 0 {
				continue
			}
		}
		delete(file, key)
	}
	return nil
}
