package corefile_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/vclusterdns/vclusterdns/internal/dns/corefile"
)

// startup describes in one line what becomes of a Corefile that has a.server beside it.
func startup(text, imported string) string {
	started, err := corefile.Read("/etc/coredns/Corefile", text, corefile.Pod{
		Files: fstest.MapFS{"etc/coredns/custom/a.server": {Data: []byte(imported)}},
		Names: map[string]string{"/etc/coredns/Corefile": "Corefile", "/etc/coredns/custom/a.server": "a.server"},
	})
	if err == nil {
		err = cmp.Or(started.Conflict(), started.MissingImport)
	}
	if err != nil {
		return err.Error()
	}
	if plugin := started.UnknownPlugin(); plugin != nil {
		return fmt.Sprintf("%s: no plugin %s", plugin.At, plugin.Name())
	}
	for _, block := range started.Unreached() {
		return fmt.Sprintf("%s: wants %s", block.At, block.RightKeys())
	}
	return "starts"
}

func TestWhetherACorefileStartsAndListens(t *testing.T) {
	t.Setenv("SECRET", "hunter2")
	const main = ".:1053 {\n kubernetes cluster.local\n}\nimport custom/*.server\n"
	for _, test := range []struct{ name, text, imported, want string }{
		{"an empty import", main, "", "starts"},
		{"an empty file", "", "", "starts"},
		{"no braces", ".:1053\nkubernetes cluster.local\n", "", "starts"},
		{"a stub zone", main, "corp.example:1053 {\n forward . 10.0.0.1\n}", "starts"},
		{"a stub zone on port 53", main, "# ours\n\ncorp.example:53 {\n\n forward . 10.0.0.1\n}", "a.server:3: wants corp.example:1053"},
		{"a stub zone with no port", main, "a.example, dns://B.example { log\n}", "a.server:1: wants a.example:1053 b.example:1053"},
		{"the only block on port 53", ".:53 {\n kubernetes\n}", "", "Corefile:1: wants .:1053"},
		{"both ports", ".:53 .:1053 {\n kubernetes\n}", "", "starts"},
		{"a block behind another", ".:1053 {\n forward . 127.0.0.1:5353\n}\n.:5353 {\n whoami\n}", "", "starts"},
		{"a port from a variable", ".:{$PORT} {\n {$SECRET}\n}", "", "starts"},
		{"a port that is no number", ".:dns {\n log\n}", "", `Corefile:1: the server block's key ".:dns"`},
		{"one zone twice", main, ".:1053 {\n log\n}", `a.server:1: the zone "." already has a server block on that port, at Corefile:1`},
		{"one zone twice, with a view", main, ".:1053 {\n view a {\n  expr true\n }\n}", "starts"},
		{"an open brace", main, "\ncorp.example:1053 {\n log\n", "a.server:2: this { is never closed"},
		{"a block on one line", main, "corp.example:1053 { forward . 10.0.0.1 }", "a.server:1: the } that ends this server block needs a line"},
		{"a comma after the last key", "a, {\n log\n}", "", "Corefile:1: another key has to follow"},
		{"an unknown plugin", main, "corp.example:1053 {\n log\n etcd\n}", "a.server:3: no plugin etcd"},
		{"a snippet", "(base) {\n cache {\n  success 10\n }\n etcd }\n.:1053 {\n import base\n}", "", "Corefile:5: no plugin etcd"},
		{"a snippet twice", "(a) {\n}\n(a) {\n}\n", "", `Corefile:3: the snippet "a" is defined twice`},
		{"a missing snippet", ".:1053 {\n import base\n}", "", `Corefile:2: there is no file or snippet "base"`},
		{"a file of this machine", "import /etc/passwd", "", `there is no file or snippet "/etc/passwd"`},
		{"an import that a variable spells", "im{$NOTHING}port /etc/passwd {\n log\n}", "", "starts"},
		{"an import of itself", main, "import a.server", "more than 2000 imports"},
		{"a wrong option of ours", ".:1053 {\n vclusterdns {\n  inside\n  import custom/a.server\n }\n}", "\nttl soon", "a.server:2: ttl wants"},
		{"a variable in an option", ".:1053 {\n vclusterdns {\n  inside {$SECRET}\n }\n}", "", "{$SECRET}"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if got := startup(test.text, test.imported); !strings.Contains(got, test.want) {
				t.Errorf("got  %s\nwant %s", got, test.want)
			}
		})
	}
}
