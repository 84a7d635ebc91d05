package vcluster

import (
	"slices"
	"strings"
)

// CertificateName is the form of the name by which a vCluster's API server certificate identifies it.
const CertificateName = "*.NAME.HOST_NS" + nodesSuffix

const nodesSuffix = ".nodes.vcluster.com"

// NamedByCertificate returns each vCluster that a certificate's DNS names identify. The certificate
// has NAME.HOST_NS too, but that cannot be told from a name that a user added.
func NamedByCertificate(dnsNames []string) []ID {
	var ids []ID
	for _, name := range dnsNames {
		name, wildcard := strings.CutPrefix(strings.ToLower(name), "*.")
		name, ofNodes := strings.CutSuffix(name, nodesSuffix)
		name, namespace, _ := strings.Cut(name, ".")
		if id, err := ParseID(namespace + "/" + name); wildcard && ofNodes && err == nil && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}
