package values

import (
	"errors"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

// validate runs the plugin's own parser, so that a Corefile that would not start is never printed.
func (w *corefileWriter) validate(block, plugin *corefile.Statement) error {
	_, err := w.file.Options("Corefile", block, plugin)
	return err
}

// validateRule checks one rule by itself, so that the error can name its entry in resolveDNS.
func (w *corefileWriter) validateRule(r rule) error {
	text := ". {\nvclusterdns " + w.clusterDomain + " " + defaultDomain + " {\ninside " + w.options.VCluster.String() +
		"\nhost_dns 192.0.2.1\n" + strings.Join(r.words, " ") + "\n}\n}"
	_, err := config.ParseCorefile("", []byte(text))
	if withoutPosition := errors.Unwrap(err); withoutPosition != nil {
		return withoutPosition
	}
	return err
}
