package corefile

import (
	"strings"

	"github.com/coredns/caddy/caddyfile"

	"github.com/vclusterdns/vclusterdns/internal/dns/config"
)

// Options reads a server block's vclusterdns directive with the plugin's own parser. Unlike
// config.ParseCorefile it opens no file, so it is safe on a Corefile from a cluster.
func (f *File) Options(name string, block, plugin *Statement) (*config.Options, error) {
	// Blank lines keep the line numbers in errors true.
	text := strings.Repeat("\n", plugin.Line-1) + strings.Join(f.lines[plugin.Line-1:plugin.End], "\n")
	tokens := caddyfile.NewDispenser(name, strings.NewReader(text))
	var zones []string
	for _, word := range block.Words {
		zones = append(zones, strings.TrimSuffix(word, ","))
	}
	return config.Parse(&tokens, zones)
}
