package snapshot

import (
	"cmp"
	"errors"
	"path"
	"slices"
	"strings"
	"testing/fstest"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
	"github.com/vclusterdns/vclusterdns/internal/kube/kubename"
	"github.com/vclusterdns/vclusterdns/internal/vcluster"
)

const (
	kubeSystem   = "kube-system"
	corefileName = "Corefile"
	// Most clusters mount their ConfigMaps here, so it is assumed where no pod's spec tells.
	usualFolder, usualCustomFolder = "/etc/coredns", "/etc/coredns/custom"
	usualCorefile                  = usualFolder + "/" + corefileName
)

// Server is a CoreDNS: what runs, and what it makes of its files.
type Server struct {
	Workload
	// Startup is empty if Broken is set, which says why the Corefile cannot be parsed.
	*corefile.Startup
	Broken error
	// Corefile is zero if none was found. Mounted has every file, by its path.
	Corefile File
	Mounted  map[string]File
	// Unread says why a ConfigMap could not be read.
	Unread error

	path string
}

// serverOf is for a Corefile whose pods are not known.
func serverOf(file File) *Server {
	return Server{path: usualCorefile}.running(file)
}

// running returns the server as it starts with this Corefile.
func (s Server) running(file File) *Server {
	files, names := fstest.MapFS{}, map[string]string{}
	for name, mounted := range s.Mounted {
		files[strings.TrimPrefix(name, "/")], names[name] = &fstest.MapFile{Data: []byte(mounted.Text)}, mounted.Name
	}
	s.Corefile, names[s.path] = file, file.Name
	// Even a Corefile that was not found is likely to import the usual files.
	text := cmp.Or(file.Text, "import "+usualCustomFolder+"/*.server")
	s.Startup, s.Broken = corefile.Read(s.path, text, corefile.Pod{Files: files, Names: names})
	if s.Broken != nil {
		s.Startup = &corefile.Startup{}
	}
	return &s
}

// readServer reads the files that a workload mounts or, if the Corefile is not among them, the
// usual ConfigMaps: the Corefile's, and then the custom one.
func readServer(w Workload, usual ...string) (*Server, error) {
	s := Server{Workload: w, path: usualCorefile}
	conf := path.Join("/", cmp.Or(append(w.Flag("conf"), s.path)...))
	s.Mounted, s.Unread = w.Files()
	if _, found := s.Mounted[conf]; found || s.Unread != nil {
		s.path = conf
	} else {
		s.Mounted, s.Unread = w.Cluster.mounted(w.Namespace, usualMounts(usual))
	}
	return s.running(s.Mounted[s.path]), fatal(s.Unread)
}

func usualMounts(configMaps []string) *corev1.PodSpec {
	var container corev1.Container
	var volumes []corev1.Volume
	for i, name := range configMaps {
		folder := []string{usualFolder, usualCustomFolder}[i]
		source := &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}}
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{ConfigMap: source}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: folder})
	}
	return &corev1.PodSpec{Containers: []corev1.Container{container}, Volumes: volumes}
}

// readDNS reads the vCluster's CoreDNS: inside or, if that cannot be read, from the host's copies.
func (s *Snapshot) readDNS() (*Server, error) {
	main, custom := vcluster.CorefileConfigMap(), vcluster.CustomConfigMap()
	if s.FromTwins {
		copies := s.Host.PodsOf(s.VCluster.Namespace, labels.FormatLabels(s.VCluster.DNSPodLabels()))
		return readServer(copies, s.VCluster.ObjectName(main), s.VCluster.ObjectName(custom))
	}
	w := s.Inside.PodsOf(main.Namespace, vcluster.DNSPodLabel+"="+vcluster.DNSPodApp)
	deployments, err := s.Inside.Deployments.List(main.Namespace, "")
	w.Deployment, w.DeploymentErr = named(deployments, vcluster.DNSDeployment().Name), err
	return readServer(w, main.Name, custom.Name)
}

// CorefileCopy returns the host's copy of the vCluster's Corefile, or a zero File if there is none.
func (s *Snapshot) CorefileCopy() (File, error) {
	ref := kubename.Ref{Namespace: s.VCluster.Namespace, Name: s.VCluster.ObjectName(vcluster.CorefileConfigMap())}
	configMap, err := s.Host.configMaps.Get(ref)
	if configMap == nil {
		return File{}, err
	}
	return fileOf(configMap, corefileName), nil
}

// readHostDNS reads the host's own CoreDNS. Distributions name its objects as they like, but its
// pods have one of a few labels.
func (s *Snapshot) readHostDNS() (*Server, error) {
	podLabels := []labels.Set{{"k8s-app": "kube-dns"}, {"k8s-app": "coredns"}, {chartLabel: "rke2-coredns"}}
	return readServer(s.Host.workloadWith(kubeSystem, podLabels...), "coredns", "coredns-custom")
}

// Fault says why CoreDNS would not start, or returns nil.
func (s *Server) Fault() error {
	mayHoldFiles := func(mount corev1.VolumeMount) bool {
		return configMapVolume(s.spec(), mount) == nil && !strings.HasPrefix(mount.MountPath, "/var/run/")
	}
	// A file that seems to be missing may be in a Secret, or in a ConfigMap that could not be read.
	if s.Unread != nil || s.Mounted == nil || slices.ContainsFunc(s.Container().VolumeMounts, mayHoldFiles) {
		return cmp.Or(s.Broken, s.Conflict())
	}
	return cmp.Or(s.Broken, s.Conflict(), s.MissingImport)
}

// FileNamed returns the file that a position in the Startup names.
func (s *Server) FileNamed(name string) File {
	for _, file := range s.Mounted {
		if file.Name == name {
			return file
		}
	}
	return s.Corefile
}

// IsStockImage reports whether an image is CoreDNS's own, or a distribution's copy of it.
func IsStockImage(image string) bool {
	image, _, _ = strings.Cut(image, "@")
	name, _, _ := strings.Cut(path.Base(image), ":")
	repository := "/" + path.Join(path.Dir(image), name)
	stock := []string{"/coredns/coredns", "/registry.k8s.io/coredns", "/mirrored-coredns-coredns", "/hardened-coredns"}
	return slices.ContainsFunc(stock, func(suffix string) bool { return strings.HasSuffix(repository, suffix) })
}

// options returns the drop-in's options for the next pod or, if no Deployment tells, for the newest.
func (s *Server) options() string {
	return s.template().Annotations[corefile.OptionsAnnotation]
}

// runsDropIn reports whether the pods that answer or, if none does, the next pod, are the drop-in.
// The error says why that is not known.
func (s *Server) runsDropIn() (bool, error) {
	ready := s.ReadyPods()
	if len(ready) == 0 {
		return namesDropIn(s.Container()), nil
	}
	var unknown error
	for _, pod := range ready {
		dropIn, err := s.Cluster.isDropIn(pod)
		if dropIn {
			return true, nil
		}
		unknown = cmp.Or(err, unknown)
	}
	return false, unknown
}

func namesDropIn(container corev1.Container) bool {
	return corefile.IsDropInImage(container.Image) || slices.Contains(slices.Concat(container.Command, container.Args), "-drop-in")
}

// isDropIn reads the log of a pod whose image has another name, since the drop-in's flag is in the
// image's entry point, where the API does not show it.
func (c *Cluster) isDropIn(pod *corev1.Pod) (bool, error) {
	container := MainContainer(&pod.Spec)
	if namesDropIn(container) || IsStockImage(container.Image) {
		return namesDropIn(container), nil
	}
	if dropIn, seen := c.dropIn[container.Image]; seen {
		return dropIn, nil
	}
	log, err := c.Log(pod, corev1.PodLogOptions{Container: container.Name})
	dropIn := strings.Contains(log, "] "+corefile.DropInLog)
	if !dropIn && !strings.Contains(log, "CoreDNS-") {
		return false, cmp.Or(err, errors.New("the log of the pod "+pod.Name+" no longer has its start"))
	}
	c.dropIn[container.Image] = dropIn
	return dropIn, nil
}
