package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/coredns/caddy"
	clog "github.com/coredns/coredns/plugin/pkg/log"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/kube"
)

// dropInLoader gives CoreDNS an adapted Corefile: at the start, on SIGUSR1, and whenever the reload
// plugin looks for a change.
type dropInLoader struct {
	conf confFlag
	pod  *ownPod

	mu     sync.Mutex
	logged string
}

// useDropInLoader takes the parsed flag -conf from CoreDNS. Its own loader then finds nothing, as
// it must: two loaders that each find a Corefile are an error.
func useDropInLoader(pod *ownPod) error {
	conf := flag.Lookup("conf")
	loader, stock := &dropInLoader{conf: confFlag(conf.Value.String()), pod: pod}, conf.Value
	conf.Value = &loader.conf
	caddy.SetDefaultCaddyfileLoader("drop-in", loader)
	return stock.Set("")
}

type confFlag string

func (f *confFlag) String() string { return string(*f) }

func (f *confFlag) Set(path string) error {
	*f = confFlag(path)
	return nil
}

// Load gives a Corefile to run whatever goes wrong with its adaptation, and the same files always give the same one.
func (l *dropInLoader) Load(serverType string) (caddy.Input, error) {
	input, err := l.read(serverType)
	if input == nil || err != nil {
		return nil, err
	}
	adapted, err := l.adapt(input)
	if err != nil {
		adapted.Refusals = []error{fmt.Errorf("%s runs as it is, without vclusterdns: %w", input.Path(), err)}
	}
	l.logOnce(adapted)
	optionMistakes.Set(float64(len(adapted.Mistakes)))
	if adapted.Text == "" {
		return input, nil
	}
	for _, pattern := range adapted.Unmatched {
		clog.Warning("No files matching import glob pattern: ", pattern) // as CoreDNS would
	}
	// Lines in errors are no longer the file's.
	return caddy.CaddyfileInput{Contents: []byte(adapted.Text), Filepath: input.Path() + " (adapted)", ServerTypeName: serverType}, nil
}

// read finds the Corefile where CoreDNS would.
func (l *dropInLoader) read(serverType string) (caddy.Input, error) {
	if l.conf == "stdin" {
		return caddy.CaddyfileFromPipe(os.Stdin, serverType)
	}
	path := cmp.Or(string(l.conf), caddy.DefaultConfigFile)
	text, err := os.ReadFile(path) //nolint:gosec // The user names the file.
	if l.conf == "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return caddy.CaddyfileInput{Contents: text, Filepath: path, ServerTypeName: serverType}, err
}

func (l *dropInLoader) adapt(input caddy.Input) (corefile.Adapted, error) {
	path, err := filepath.Abs(input.Path())
	if err != nil {
		return corefile.Adapted{}, err
	}
	// To CoreDNS, a variable that is not set is empty.
	lookupEnv := func(name string) (string, bool) { return os.Getenv(name), true }
	startup, err := corefile.Read(path, string(input.Body()), corefile.Pod{Files: os.DirFS("/"), LookupEnv: lookupEnv})
	if err != nil {
		return corefile.Adapted{}, err
	}
	if startup.MissingImport != nil {
		return corefile.Adapted{}, startup.MissingImport
	}
	dropIn := corefile.DropIn{Check: checkKubeconfig}
	if made := dropIn.Adapt(startup).Made; len(made) > 0 {
		dropIn.Options = l.pod.options(made[0].Options)
	}
	return dropIn.Adapt(startup), nil
}

// checkKubeconfig refuses a file that kubernetes would pass over for the pod's own account.
func checkKubeconfig(options *config.Options) error {
	if options.Kubeconfig == "" {
		return nil
	}
	_, err := kube.Load(options.Kubeconfig, kube.Target{Context: options.KubeContext})
	if err != nil {
		return options.Lines["kubeconfig"].Errorf("vclusterdns cannot use the kubeconfig %s: %w", options.Kubeconfig, err)
	}
	return nil
}

func (l *dropInLoader) logOnce(adapted corefile.Adapted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := fmt.Sprint(adapted.Notes, adapted.Refusals, adapted.Mistakes)
	if all == l.logged {
		return
	}
	l.logged = all
	for _, note := range adapted.Notes {
		logLines(clog.Info, note)
	}
	for _, refusal := range adapted.Refusals {
		logLines(clog.Warning, refusal.Error())
	}
	for _, mistake := range adapted.Mistakes {
		logLines(clog.Error, "left out: "+mistake.Error())
	}
}

func logLines(level func(...any), message string) {
	for line := range strings.SplitSeq(message, "\n") {
		level(corefile.DropInLog + " " + line)
	}
}
