package vcluster

import (
	"fmt"
	"strings"
	"testing"
)

func TestACertificateNamesItsVCluster(t *testing.T) {
	const usual = "kubernetes.default localhost dev dev.team-a *.nodes.vcluster.com "
	for names, want := range map[string]string{
		usual + "*.dev.team-a.nodes.vcluster.com":                                         "[team-a/dev]",
		usual + "*.a-x-b.c-x-d.nodes.vcluster.com":                                        "[c-x-d/a-x-b]",
		usual + "api.example *.dev.corp.example *.dev.team-a.nodes.vcluster.com":          "[team-a/dev]",
		usual + "*.dev.team-a.nodes.vcluster.com *.DEV.team-a.nodes.vcluster.com":         "[team-a/dev]",
		usual + "*.dev.team-a.nodes.vcluster.com *.old.team-b.nodes.vcluster.com":         "[team-a/dev team-b/old]",
		usual + "dev.team-a.nodes.vcluster.com node-1.dev.team-a.nodes.vcluster.com":      "[]",
		usual + "*.dev.nodes.vcluster.com *.a.dev.team-a.nodes.vcluster.com *.dev.team-a": "[]",
		usual + "*.dev.team-a.nodes.vcluster.com.example *.d_v.team-a.nodes.vcluster.com": "[]",
	} {
		if got := fmt.Sprint(NamedByCertificate(strings.Fields(names))); got != want {
			t.Errorf("%s: got %s, want %s", names, got, want)
		}
	}
}
