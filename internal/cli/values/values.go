// Package values rewrites a vcluster.yaml so that the vCluster runs our CoreDNS, and copies its
// replicated Services into values for our chart. It does no I/O.
package values

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/vclusterdns/vclusterdns/internal/cli/values/yamledit"
	"github.com/vclusterdns/vclusterdns/internal/dns/config"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

// With vCluster's one replica and maxUnavailable 1, every rollout would be an outage.
const defaultReplicas = 2

// softSpread replaces vCluster's default, which refuses to schedule and counts tainted nodes: with one
// worker beside a control plane, the second replica would stay Pending. Helm does not merge lists.
const softSpread = `
- maxSkew: 1
  topologyKey: kubernetes.io/hostname
  whenUnsatisfiable: ScheduleAnyway
  labelSelector:
    matchLabels:
      k8s-app: vcluster-kube-dns
`

// File is a file's content, and the name that errors call it by.
type File struct {
	Name string
	Data []byte
}

// Options are the choices that a vcluster.yaml does not hold. Those about the host and
// ShowHostNames, if left empty, keep what an earlier run wrote into the Corefile.
type Options struct {
	// VCluster may be the zero value. The plugin then learns in its pod which vCluster it is in.
	VCluster vcluster.ID
	// Path is where in the file vCluster's values are, as KEY.KEY. If empty, they are looked for.
	Path string
	// Image may be empty, to leave CoreDNS as it is.
	Image         string
	HostDNS       []string
	HostDomain    string
	ShowHostNames *bool
	// RemoveReplication takes replicateServices.fromHost out of the file.
	RemoveReplication bool
	// ToHost makes what is done with replicateServices.fromHost apply to toHost too.
	ToHost bool
}

func (o Options) hasVCluster() bool { return o.VCluster != vcluster.ID{} }

// Result is a rewritten file.
type Result struct {
	Data []byte
	// Changed lists the keys that differ from the input.
	Changed []string
	// Notes say what was done, and Warnings what the user has to look at.
	Notes, Warnings []string
}

func (r *Result) notef(format string, args ...any) {
	r.Notes = appendNew(r.Notes, fmt.Sprintf(format, args...))
}

func (r *Result) warnf(format string, args ...any) {
	r.Warnings = appendNew(r.Warnings, fmt.Sprintf(format, args...))
}

func appendNew(list []string, item string) []string {
	// Only recent ones are compared, so that a file with very many stays quick.
	if slices.Contains(list[max(len(list)-100, 0):], item) {
		return list
	}
	return append(list, item)
}

func (r *Result) setDocument(file File, doc *yamledit.Document) {
	r.Data, r.Changed = doc.Bytes(), doc.Changed()
	if doc.Reformatted() {
		r.notef("%s could not be edited line by line, so it is laid out anew as YAML, with its comments and order", file.Name)
	}
}

// Rewrite returns the vcluster.yaml to use. Given its own output, it changes nothing.
func Rewrite(file File, options Options) (Result, error) {
	if err := options.validate(); err != nil {
		return Result{}, err
	}
	var result Result
	doc, err := locate(file, options, &result)
	if err != nil {
		return Result{}, err
	}
	if options.Image != "" {
		if err := setCoreDNS(file.Name, doc, options, &result); err != nil {
			return Result{}, err
		}
	}
	if options.RemoveReplication {
		if err := removeReplication(doc, options, &result); err != nil {
			return Result{}, err
		}
	}
	result.setDocument(file, doc)
	return result, nil
}

func setCoreDNS(fileName string, doc *yamledit.Document, options Options, result *Result) error {
	if doc.Empty() {
		result.notef("%s sets nothing, so vCluster's defaults are assumed", fileName)
	}
	settings, err := readSettings(doc, result)
	if err != nil {
		return err
	}
	corefile, err := writeCorefile(doc, settings, options, result)
	if err != nil {
		return err
	}
	image := imageSetting(options.Image, settings.registry, result)
	if image != settings.image && corefile != settings.corefile {
		result.notef("the image and the Corefile both change; on a running vCluster, apply %s alone and wait for its rollout first, "+
			"since an old pod that restarts may not run the new Corefile", keyImage)
	}
	err = cmp.Or(
		doc.Set(keyImage, yamledit.String(image)),
		setReplicas(doc, settings, result),
		doc.Set(keyCorefile, yamledit.String(corefile)),
	)
	if err != nil || len(settings.rules) == 0 {
		return err
	}
	result.notef("%s is now the Corefile's map rules", keyResolveDNS)
	return doc.Delete(keyResolveDNS)
}

func setReplicas(doc *yamledit.Document, s settings, result *Result) error {
	switch {
	case s.replicas == nil:
		if err := doc.Set(keyReplicas, yamledit.Literal(strconv.Itoa(defaultReplicas))); err != nil {
			return err
		}
	case *s.replicas < defaultReplicas:
		result.warnf("%s stays %d, so DNS pauses during every rollout; %d avoids that", keyReplicas, *s.replicas, defaultReplicas)
		return nil
	}
	if s.written[keySpread] == nil {
		return doc.Set(keySpread, yamledit.Literal(softSpread))
	}
	for _, constraint := range s.spread {
		if text(constraint, "whenUnsatisfiable") == "DoNotSchedule" && text(constraint, "nodeTaintsPolicy") != "Honor" {
			result.warnf("%s has DoNotSchedule and counts tainted nodes, so with one worker a second replica stays Pending; "+
				"write ScheduleAnyway, or add nodeTaintsPolicy: Honor", keySpread)
		}
	}
	return nil
}

func (o Options) validate() error {
	if o.Image == "" {
		if len(o.HostDNS) > 0 || o.HostDomain != "" || o.ShowHostNames != nil {
			return errors.New("--host-dns, --host-domain and --show-host-names go into the Corefile, which is written only with --image")
		}
		return nil
	}
	_, err := name.ParseReference(o.Image)
	if err != nil || strings.ContainsAny(o.Image, " \t\r\n") || strings.HasSuffix(o.Image, ":") {
		return fmt.Errorf("--image wants an image such as registry.example.com/vclusterdns/coredns:v1, got %q", o.Image)
	}
	for _, address := range o.HostDNS {
		if !isAddress(address) {
			return fmt.Errorf("--host-dns wants IP or IP:PORT, got %q", address)
		}
	}
	if o.HostDomain != "" && !isDomain(o.HostDomain) {
		return fmt.Errorf("--host-domain wants a domain such as cluster.local, got %q", o.HostDomain)
	}
	return nil
}

func isAddress(s string) bool {
	server, ok := config.ParseServer(s)
	return ok && server.Addr().Zone() == ""
}

func isDomain(s string) bool { return len(validation.IsDNS1123Subdomain(canonicalDomain(s))) == 0 }

func canonicalDomain(s string) string { return strings.ToLower(strings.TrimSuffix(s, ".")) }

// imageSetting returns the value that makes vCluster pull the image, or as near as it can get:
// vCluster puts its default registry before whatever is set.
func imageSetting(image, registry string, result *Result) string {
	if registry == "" {
		result.notef("vCluster will pull %s", image)
		return image
	}
	setting, inRegistry := strings.CutPrefix(image, strings.TrimSuffix(registry, "/")+"/")
	pulled := registry + "/" + setting
	result.notef("vCluster will pull %s", pulled)
	if strings.HasSuffix(registry, "/") {
		result.warnf("%s ends in a slash, and vCluster adds another before this image; remove it", keyRegistry)
	} else if !inRegistry {
		result.warnf("vCluster puts %s before the image: make sure that %s exists", keyRegistry, pulled)
	}
	return setting
}
