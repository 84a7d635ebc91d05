package config

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vclusterdns/vclusterdns/internal/dns/resolve"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	sourceForms = "service NS/NAME, hostname NAME, hostname *.SUFFIX or namespace NS"
	targetForms = "host-service NS/NAME, vcluster-service HOST_NS/NAME/NS/SERVICE, hostname NAME or ip ADDRESS..."
)

func (p *parser) mapRule(args []string) error {
	rule := resolve.MapRule{Text: strings.Join(args, " ")}
	if readSource(&rule, args[0], args[1]) != nil {
		return fmt.Errorf("map wants a source of the form %s, got %q", sourceForms, strings.Join(args[:2], " "))
	}
	if readTarget(&rule, args[2], args[3:]) != nil || (rule.FromNamespace == "") != (rule.ToHostNamespace == "") {
		forms := targetForms
		if rule.FromNamespace != "" {
			forms = "host-namespace NS"
		}
		return fmt.Errorf("map %s wants a target of the form %s, got %q", args[0], forms, strings.Join(args[2:], " "))
	}
	if strings.HasPrefix(rule.ToHostname, "*.") && !strings.HasPrefix(rule.FromHostname, "*.") {
		return errors.New("map to hostname *.SUFFIX wants a source of the form hostname *.SUFFIX, whose matched labels it keeps")
	}
	p.Maps = append(p.Maps, rule)
	p.mapLines = append(p.mapLines, p.at)
	return nil
}

func readSource(rule *resolve.MapRule, kind, arg string) (err error) {
	switch kind {
	case "service":
		rule.FromService, err = readRef(arg)
	case "hostname":
		rule.FromHostname, err = readPattern(arg)
	case "namespace":
		rule.FromNamespace, err = arg, checkNamespaces([]string{arg})
	default:
		err = malformed(kind)
	}
	return err
}

func readTarget(rule *resolve.MapRule, kind string, args []string) (err error) {
	if kind != "ip" && len(args) > 1 {
		return malformed(args...)
	}
	switch kind {
	case "ip":
		rule.ToAddrs, err = readEach(args, readAddr)
		slices.SortFunc(rule.ToAddrs, netip.Addr.Compare)
		rule.ToAddrs = slices.Compact(rule.ToAddrs)
	case "host-service":
		rule.ToHostService, err = readRef(args[0])
	case "vcluster-service":
		rule.ToHostService, err = readTranslatedRef(args[0])
	case "hostname":
		rule.ToHostname, err = readPattern(args[0])
	case "host-namespace":
		rule.ToHostNamespace, err = args[0], checkNamespaces(args)
	default:
		err = malformed(kind)
	}
	return err
}

func readRef(arg string) (kubename.Ref, error) {
	path, err := readLabels(arg, 2)
	if err != nil {
		return kubename.Ref{}, err
	}
	return kubename.Ref{Namespace: path[0], Name: path[1]}, nil
}

// readTranslatedRef reads HOST_NS/NAME/NS/SERVICE, and returns that Service's name on the host.
func readTranslatedRef(arg string) (kubename.Ref, error) {
	path, err := readLabels(arg, 4)
	if err != nil {
		return kubename.Ref{}, err
	}
	vc := vcluster.ID{Namespace: path[0], Name: path[1]}
	return vc.HostService(kubename.Ref{Namespace: path[2], Name: path[3]}), nil
}

// readPattern reads NAME or *.SUFFIX.
func readPattern(arg string) (string, error) {
	suffix, wildcard := strings.CutPrefix(arg, "*.")
	name, err := readHostname(suffix)
	if wildcard {
		name = "*." + name
	}
	return name, err
}
