package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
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

	mu     sync.Mutex
	logged corefile.Adapted
}

// useDropInLoader takes the parsed flag -conf from CoreDNS. Its own loader then finds nothing, as
// it must: two loaders that each find a Corefile are an error.
func useDropInLoader() error {
	conf := flag.Lookup("conf")
	loader, stock := &dropInLoader{conf: confFlag(conf.Value.String())}, conf.Value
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

func (l *dropInLoader) Load(serverType string) (caddy.Input, error) {
	input, err := l.read(serverType)
	if input == nil || err != nil {
		return nil, err
	}
	adapted := corefile.Load(input.Path(), string(input.Body()), checkKubeconfig)
	l.logOnce(input.Path(), adapted)
	path := input.Path()
	if adapted.Outcome == corefile.Replaced || adapted.Outcome == corefile.Overlay {
		// Lines in errors are no longer the file's. Imports are found by the directory, which stays.
		path += " (adapted)"
	}
	return caddy.CaddyfileInput{Contents: []byte(adapted.Text), Filepath: path, ServerTypeName: serverType}, nil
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

// checkKubeconfig refuses a file that kubernetes would pass over for the pod's own account.
func checkKubeconfig(options *config.Options) error {
	if options.Kubeconfig == "" {
		return nil
	}
	_, err := kube.Load(options.Kubeconfig, kube.Target{Context: options.KubeContext})
	if err != nil {
		return fmt.Errorf("vclusterdns cannot use the kubeconfig %s: %w", options.Kubeconfig, err)
	}
	return nil
}

func (l *dropInLoader) logOnce(path string, adapted corefile.Adapted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if adapted == l.logged {
		return
	}
	l.logged = adapted
	log, message := clog.Info, ""
	switch adapted.Outcome {
	case corefile.Replaced:
		message = "vclusterdns runs in place of kubernetes:\n" + adapted.Excerpt
	case corefile.Overlay:
		message = "vclusterdns runs as an overlay before kubernetes, which stays for " + adapted.Reason + ":\n" + adapted.Excerpt
	case corefile.Refused:
		log, message = clog.Warning, path+" runs as it is, without vclusterdns: "+adapted.Reason
	case corefile.Unchanged:
		message = path + " has vclusterdns already, and runs as it is"
	}
	for line := range strings.SplitSeq(message, "\n") {
		log(corefile.DropInLog + " " + line)
	}
}
