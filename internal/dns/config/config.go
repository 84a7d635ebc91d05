// Package config parses the vclusterdns block of a Corefile, for the plugin and for the CLI.
package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/coredns/caddy/caddyfile"
	"github.com/coredns/coredns/plugin"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
)

// Name is the directive's, and so the plugin's.
const Name = "vclusterdns"

const (
	defaultTTL            = 5
	maxTTL                = 3600
	defaultStartupTimeout = 5 * time.Second
)

// Options is one parsed block.
type Options struct {
	resolve.Config
	// Kubeconfig is empty for the pod's own service account.
	Kubeconfig     string
	KubeContext    string
	StartupTimeout time.Duration
	HostDNS        []netip.AddrPort

	// Lines has the position of the directive, and of the first use of each option, by name.
	Lines map[string]Position
}

// Position is a line of a Corefile.
type Position struct {
	File string
	Line int
}

func (p Position) String() string {
	if p.File == "" {
		return fmt.Sprintf("line %d", p.Line)
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Errorf returns an *Error.
func (p Position) Errorf(format string, args ...any) error {
	return &Error{At: p, Err: fmt.Errorf(format, args...)}
}

// Error is a mistake in a Corefile.
type Error struct {
	At  Position
	Err error
}

func (e *Error) Error() string { return fmt.Sprintf("%s: %v", e.At, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// Line is a directive, or one of its options.
type Line struct {
	Words  []string
	At     Position
	Braced bool
	Body   []Line
}

// parser holds what is needed only until the block has been checked.
type parser struct {
	*Options
	mapLines []Position
	at       Position
}

// Parse is Read for the tokens that CoreDNS gives a plugin.
func Parse(d *caddyfile.Dispenser, serverZones []string) (*Options, error) {
	var directives []Line
	for d.Next() {
		directive := readLine(d)
		for d.NextBlock() {
			option := readLine(d)
			option.Braced = d.NextArg()
			directive.Body = append(directive.Body, option)
		}
		directives = append(directives, directive)
	}
	return Read(directives, serverZones)
}

func readLine(d *caddyfile.Dispenser) Line {
	line := Line{Words: []string{d.Val()}, At: Position{File: d.File(), Line: d.Line()}}
	line.Words = append(line.Words, d.RemainingArgs()...)
	return line
}

// Read reads a server block's vclusterdns directives, of which it must have one. serverZones are the block's keys.
func Read(directives []Line, serverZones []string) (*Options, error) {
	directive := directives[0]
	p := parser{Options: &Options{
		Config:         resolve.Config{TTL: defaultTTL, HostDomain: resolve.DefaultDomain},
		StartupTimeout: defaultStartupTimeout,
		Lines:          map[string]Position{Name: directive.At},
	}}
	if err := p.readZones(directive.Words[1:], serverZones); err != nil {
		return nil, directive.At.Errorf("%w", err)
	}
	for _, option := range directive.Body {
		name := option.Words[0]
		p.at = option.At
		if err := p.readOption(name, option.Words[1:]); err != nil {
			return nil, p.at.Errorf("%w", err)
		}
		if option.Braced {
			return nil, p.at.Errorf("%s takes no block; the form is: %s", name, findOption(name).usage())
		}
	}
	if len(directives) > 1 {
		return nil, directives[1].At.Errorf("%s is given twice in one server block, first at %s", Name, directive.At)
	}
	if err := p.check(); err != nil {
		return nil, err
	}
	return p.Options, nil
}

func (p *parser) readZones(args, serverZones []string) error {
	isMalformed := func(key string) bool { return len(plugin.Host(key).NormalizeExact()) == 0 }
	p.Zones = plugin.OriginsFromArgsOrServerBlock(nil, slices.DeleteFunc(slices.Clone(serverZones), isMalformed))
	if len(args) > 0 {
		zones, err := readZones(args)
		if err != nil {
			return fmt.Errorf("%s wants ZONES..., %w", Name, err)
		}
		p.Zones = zones
	}
	if !slices.ContainsFunc(p.Zones, func(zone string) bool { return !resolve.IsReverse(zone) }) {
		return errors.New(Name + " wants a forward zone among its ZONES, such as cluster.local")
	}
	return nil
}

func (p *parser) readOption(name string, args []string) error {
	o := findOption(name)
	if o == nil {
		return fmt.Errorf("unknown option %q; the options are %s", name, optionNames())
	}
	first, given := p.Lines[name]
	if given && !o.repeatable {
		return fmt.Errorf("%s is given twice, first at %s; write it once, as: %s", name, first, o.usage())
	}
	if !given {
		p.Lines[name] = p.at
	}
	err := malformed(args...)
	if len(args) >= o.minArgs && (o.maxArgs == unlimited || len(args) <= o.maxArgs) {
		err = o.read(p, args)
	}
	if errors.As(err, new(malformedError)) {
		return fmt.Errorf("%s wants %s, %w", name, o.wants(), err)
	}
	return err
}

// check looks at what no single line shows.
func (p *parser) check() error {
	inside, isInside := p.Lines["inside"]
	host, isHost := p.Lines["host"]
	switch {
	case isInside && isHost:
		return host.Errorf("host cannot go with inside, at %s: give either inside HOST_NS/NAME or host [NAMESPACE...]", inside)
	case !isInside && !isHost:
		return p.Lines[Name].Errorf("%s wants either inside HOST_NS/NAME or host [NAMESPACE...] in its block", Name)
	}
	for _, o := range options() {
		_, inMode := p.Lines[o.mode]
		if at, given := p.Lines[o.name]; given && o.mode != "" && !inMode {
			return at.Errorf("%s works only with: %s", o.name, findOption(o.mode).usage())
		}
	}
	if at, given := p.Lines["expose"]; given && len(p.Namespaces) > 0 {
		return at.Errorf("expose needs host with no namespaces, to see the host's Services; it has some at %s", host)
	}
	return p.checkMaps()
}

func (p *parser) checkMaps() error {
	for i := range p.Maps {
		if p.Maps[i].NeedsHostDNS() && len(p.HostDNS) == 0 {
			return p.mapLines[i].Errorf("map to the host needs host_dns ADDRESS..., the host cluster's DNS Service")
		}
	}
	switch bad := resolve.CheckMaps(&p.Config); {
	case bad == nil:
		return nil
	case bad.Other >= 0:
		return p.mapLines[bad.Rule].Errorf("map %s at %s", bad.Problem, p.mapLines[bad.Other])
	default:
		return p.mapLines[bad.Rule].Errorf("map %s", bad.Problem)
	}
}

// Unused describes each setting that is valid but has no effect.
func (o *Options) Unused() []string {
	var notes []string
	if at, given := o.Lines["pods"]; given && o.Overlay {
		notes = append(notes, at.String()+": pods has no effect beside the kubernetes plugin, which answers pod names; set it there")
	}
	if at, given := o.Lines["fallthrough"]; given && o.Overlay && o.OnHost() {
		notes = append(notes, at.String()+": fallthrough has no effect on the host beside the kubernetes plugin; set it there")
	}
	needed := slices.ContainsFunc(o.Maps, func(m resolve.MapRule) bool { return m.NeedsHostDNS() })
	if at, given := o.Lines["host_dns"]; given && !needed {
		notes = append(notes, at.String()+": host_dns has no effect, since no map rule has a target on the host")
	}
	return notes
}
