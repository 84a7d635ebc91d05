package snapshot

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	corefileName = "Corefile"
	// Most clusters mount their ConfigMaps here, so it is assumed where no pod's spec tells.
	usualFolder, usualCustomFolder = "/etc/coredns", "/etc/coredns/custom"
)

// Server is a CoreDNS: what runs, and what it reads.
type Server struct {
	Workload
	// Corefile is zero if none was found.
	Corefile File
	// Blocks are the files that the Corefile imports at its top, and Directives those that it
	// imports within a server block.
	Blocks, Directives []File
	// Unread says why a ConfigMap could not be read.
	Unread error
}

// Files are those that hold server blocks.
func (s *Server) Files() []File {
	if s.Corefile == (File{}) {
		return s.Blocks
	}
	return append([]File{s.Corefile}, s.Blocks...)
}

// readServer reads the files that a workload mounts or, failing that, the two usual ConfigMaps.
// override, if it has a name, stands in for the Corefile.
func readServer(ctx context.Context, w Workload, usual, custom kubename.Ref, override File) (*Server, error) {
	s := &Server{Workload: w}
	files, err := w.Files(ctx)
	conf := cmp.Or(append(w.Flag("conf"), usualFolder+"/"+corefileName)...)
	if _, ok := files[conf]; !ok && err == nil && usual.Name != "" {
		conf = usualFolder + "/" + corefileName
		err = cmp.Or(
			w.Cluster.mount(ctx, files, usual, corev1.VolumeMount{MountPath: usualFolder}, nil),
			w.Cluster.mount(ctx, files, custom, corev1.VolumeMount{MountPath: usualCustomFolder}, nil))
	}
	if s.Corefile = cmp.Or(override, files[conf]); override.Name == "" {
		s.Unread = err
	}
	s.findImports(files, path.Dir(conf))
	return s, fatal(err)
}

func (s *Server) findImports(files map[string]File, folder string) {
	imported := func(statement *corefile.Statement) (matches []File) {
		if statement.Name() != "import" || len(statement.Args()) != 1 {
			return nil
		}
		pattern := statement.Args()[0]
		if !path.IsAbs(pattern) {
			pattern = path.Join(folder, pattern)
		}
		for _, name := range slices.Sorted(maps.Keys(files)) {
			if ok, _ := path.Match(pattern, name); ok && !slices.Contains(s.Blocks, files[name]) && !slices.Contains(s.Directives, files[name]) {
				matches = append(matches, files[name])
			}
		}
		return matches
	}
	parsed, err := corefile.Parse(cmp.Or(s.Corefile.Text, "import "+usualCustomFolder+"/*.server"))
	if err != nil {
		return // it is reported with the settings
	}
	for _, block := range parsed.Blocks {
		s.Blocks = append(s.Blocks, imported(block)...)
		for _, directive := range block.Body {
			s.Directives = append(s.Directives, imported(directive)...)
		}
	}
}

// virtualDNS reads a vCluster's CoreDNS from inside.
func (c *Cluster) virtualDNS(ctx context.Context, override File) (*Server, error) {
	ref, w := vcluster.DNSDeployment(), Workload{Cluster: c}
	deployments, err := c.Deployments.List(ctx, ref.Namespace, "")
	w.Deployment, w.DeploymentErr = named(deployments, ref.Name), err
	w.readPods(ctx, ref.Namespace, vcluster.DNSPodLabel+"="+vcluster.DNSPodApp)
	return readServer(ctx, w, vcluster.CorefileConfigMap(), vcluster.CustomConfigMap(), override)
}

// syncedDNS reads a vCluster's CoreDNS from the host, which has copies of its pods and ConfigMaps.
func (c *Cluster) syncedDNS(ctx context.Context, vc vcluster.ID) (*Server, error) {
	w := Workload{Cluster: c}
	w.readPods(ctx, vc.Namespace, labels.FormatLabels(vc.DNSPodLabels()))
	copyOf := func(ref kubename.Ref) kubename.Ref {
		return kubename.Ref{Namespace: vc.Namespace, Name: vc.ObjectName(ref)}
	}
	return readServer(ctx, w, copyOf(vcluster.CorefileConfigMap()), copyOf(vcluster.CustomConfigMap()), File{})
}

// clusterDNS reads the host's own CoreDNS. Distributions name its objects as they like, but its
// pods keep the label of kube-dns.
func (c *Cluster) clusterDNS(ctx context.Context) (*Server, error) {
	const namespace = "kube-system"
	w := Workload{Cluster: c}
	for _, podLabels := range []labels.Set{{"k8s-app": "kube-dns"}, {"k8s-app": "coredns"}, {chartLabel: "rke2-coredns"}} {
		if w.Deployment == nil {
			w.Deployment, w.DeploymentErr = c.deploymentWith(ctx, namespace, podLabels)
		}
	}
	if w.Deployment != nil {
		w = c.workload(ctx, w.Deployment)
	}
	return readServer(ctx, w, kubename.Ref{Namespace: namespace, Name: "coredns"}, kubename.Ref{Namespace: namespace, Name: "coredns-custom"}, File{})
}

// IsStockImage reports whether an image is CoreDNS's own, or a distribution's copy of it.
func IsStockImage(image string) bool {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	repository := "/" + path.Join(path.Dir(image), name)
	return slices.ContainsFunc([]string{"/coredns/coredns", "/registry.k8s.io/coredns", "/mirrored-coredns-coredns", "/hardened-coredns"},
		func(stock string) bool { return strings.HasSuffix(repository, stock) })
}

// runsDropIn reports whether the pods that answer or, if none does, the next pod, are the drop-in.
// Its flag is in the image's entry point, so only the log tells it under another name.
func (s *Server) runsDropIn(ctx context.Context) (bool, error) {
	byName := func(spec *corev1.PodSpec) bool {
		container := MainContainer(spec)
		return corefile.IsDropInImage(container.Image) || slices.Contains(slices.Concat(container.Command, container.Args), "-drop-in")
	}
	ready := s.ReadyPods()
	if len(ready) == 0 {
		return byName(s.Spec()), nil
	}
	var unknown error
	for _, pod := range ready {
		container := MainContainer(&pod.Spec)
		if byName(&pod.Spec) || s.Cluster.dropIn[container.Image] {
			return true, nil
		}
		if _, seen := s.Cluster.dropIn[container.Image]; seen || IsStockImage(container.Image) {
			continue
		}
		switch log, err := s.Cluster.Log(ctx, pod, corev1.PodLogOptions{Container: container.Name}); {
		case err != nil:
			unknown = err
		case strings.Contains(log, "] "+corefile.DropInLog):
			s.Cluster.dropIn[container.Image] = true
			return true, nil
		case strings.Contains(log, "CoreDNS-"):
			s.Cluster.dropIn[container.Image] = false
		default:
			unknown = errors.New("the log of the pod " + pod.Name + " no longer has its start")
		}
	}
	return false, unknown
}
