package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const unlimited = -1

type option struct {
	name, form       string
	minArgs, maxArgs int
	// mode is the option that this one needs, if any: inside or host.
	mode       string
	repeatable bool
	read       func(p *parser, args []string) error
}

func options() []option {
	return []option{
		{name: "inside", form: "HOST_NS/NAME", maxArgs: 1, read: (*parser).inside},
		{name: "host", form: "[NAMESPACE...]", maxArgs: unlimited, read: (*parser).host},
		{name: "kubeconfig", form: "FILE [CONTEXT]", minArgs: 1, maxArgs: 2, read: (*parser).kubeconfig},
		{name: "ttl", form: "SECONDS from 0 to 3600", minArgs: 1, maxArgs: 1, read: (*parser).ttl},
		{name: "pods", form: "disabled|insecure", minArgs: 1, maxArgs: 1, read: (*parser).pods},
		{name: "fallthrough", form: "[ZONES...]", maxArgs: unlimited, read: (*parser).fallThrough},
		{name: "startup_timeout", form: "DURATION such as 5s", minArgs: 1, maxArgs: 1, read: (*parser).startupTimeout},

		{mode: "inside", name: "host_domain", form: "DOMAIN", minArgs: 1, maxArgs: 1, read: (*parser).hostDomain},
		{mode: "inside", name: "show_host_names", read: (*parser).showHostNames},
		{
			mode: "inside", name: "host_dns", form: "ADDRESS... (each IP or IP:PORT)",
			minArgs: 1, maxArgs: unlimited, read: (*parser).hostDNS,
		},
		{
			mode: "inside", name: "map", form: "SOURCE_KIND SOURCE TARGET_KIND TARGET",
			minArgs: 4, maxArgs: unlimited, repeatable: true, read: (*parser).mapRule,
		},

		{mode: "host", name: "virtual_domain", form: "DOMAIN...", minArgs: 1, maxArgs: unlimited, read: (*parser).virtualDomain},
		{
			mode: "host", name: "allow_host", form: "HOST_NS/NAME|* NAMESPACE...",
			minArgs: 2, maxArgs: unlimited, repeatable: true, read: (*parser).allowHost,
		},
		{
			mode: "host", name: "expose", form: "HOST_NS/NAME VIRTUAL_NAMESPACE...",
			minArgs: 2, maxArgs: unlimited, repeatable: true, read: (*parser).expose,
		},
	}
}

func findOption(name string) *option {
	all := options()
	if i := slices.IndexFunc(all, func(o option) bool { return o.name == name }); i >= 0 {
		return &all[i]
	}
	return nil
}

func optionNames() string {
	var names []string
	for _, o := range options() {
		names = append(names, o.name)
	}
	return strings.Join(names, ", ")
}

func (o *option) usage() string { return strings.TrimSpace(o.name + " " + o.form) }

func (o *option) wants() string {
	if o.form == "" {
		return "no arguments"
	}
	return o.form
}

func (p *parser) inside(args []string) (err error) {
	if len(args) == 0 {
		p.LearnInside = true
		return nil
	}
	p.Inside, err = readVCluster(args[0])
	return err
}

func (p *parser) host(args []string) error {
	p.Namespaces = slices.Compact(slices.Sorted(slices.Values(args)))
	return checkNamespaces(args)
}

func (p *parser) kubeconfig(args []string) error {
	if slices.Contains(args, "") {
		return malformed("")
	}
	p.Kubeconfig = args[0]
	if len(args) > 1 {
		p.KubeContext = args[1]
	}
	return nil
}

func (p *parser) ttl(args []string) error {
	ttl, err := strconv.ParseUint(args[0], 10, 32)
	if err != nil || ttl > maxTTL {
		return malformed(args[0])
	}
	p.TTL = uint32(ttl)
	return nil
}

func (p *parser) pods(args []string) error {
	if args[0] != "insecure" && args[0] != "disabled" {
		return malformed(args[0])
	}
	p.InsecurePods = args[0] == "insecure"
	return nil
}

func (p *parser) fallThrough(args []string) (err error) {
	if len(args) == 0 {
		args = []string{"."}
	}
	p.Fallthrough, err = readZones(args)
	return err
}

func (p *parser) startupTimeout(args []string) (err error) {
	p.StartupTimeout, err = time.ParseDuration(args[0])
	if err != nil || p.StartupTimeout < 0 {
		return malformed(args[0])
	}
	return nil
}

func (p *parser) hostDomain(args []string) (err error) {
	p.HostDomain, err = readDomain(args[0])
	return err
}

func (p *parser) showHostNames([]string) error {
	p.ShowHostNames = true
	return nil
}

func (p *parser) hostDNS(args []string) (err error) {
	p.HostDNS, err = readEach(args, readServer)
	return err
}

func (p *parser) virtualDomain(args []string) (err error) {
	p.VirtualDomains, err = readEach(args, readDomain)
	return err
}

func (p *parser) allowHost(args []string) (err error) {
	var vc vcluster.ID
	if args[0] != "*" {
		vc, err = readVCluster(args[0])
		if err != nil {
			return err
		}
	}
	if p.AllowHost == nil {
		p.AllowHost = map[resolve.Allowance]bool{}
	}
	for _, namespace := range args[1:] {
		p.AllowHost[resolve.Allowance{VCluster: vc, Namespace: namespace}] = true
	}
	return checkNamespaces(args[1:])
}

func (p *parser) expose(args []string) error {
	vc, err := readVCluster(args[0])
	if err != nil {
		return err
	}
	if p.Expose == nil {
		p.Expose = map[string]vcluster.ID{}
	}
	for _, namespace := range args[1:] {
		owner, taken := p.Expose[namespace]
		switch {
		case namespace == "*":
			return errors.New("expose has no wildcard, since a tenant's namespace com would capture example.com; list each namespace")
		case namespace == "svc":
			return fmt.Errorf("expose cannot give away the namespace %q: search paths would send every NAME.svc there", namespace)
		case taken && owner != vc:
			return fmt.Errorf("expose gives the namespace %q to %s, but %s already has it", namespace, vc, owner)
		}
		p.Expose[namespace] = vc
	}
	return checkNamespaces(args[1:])
}
