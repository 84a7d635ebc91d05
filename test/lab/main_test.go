package lab_test

import (
	"context"
	"os"
	"testing"

	"github.com/vclusterdns/vclusterdns/test/lab"
)

// withMain makes the test binary start its lab through lab.Main.
const withMain = "LAB_TEST_MAIN"

var (
	env      *lab.Lab
	scenario = map[string]objects{} // by side, as they were before any test ran

	// shared sets both.
	shared = lab.Shared{
		Options: lab.Options{VClusters: []string{lab.ScenarioVCluster, "tenants/two"}, Audit: true},
		SetUp:   setUp,
	}
)

func TestMain(m *testing.M) {
	switch {
	case os.Getenv(asParent) != "":
		beParent()
	case os.Getenv(withMain) != "":
		lab.Main(m, shared.Options, setUp)
	}
	defer shared.Close()
	m.Run()
}

func setUp(ctx context.Context, l *lab.Lab) (err error) {
	env = l
	if err := l.LoadScenario(ctx); err != nil {
		return err
	}
	scenario["host"], err = listObjects(ctx, l.Host)
	if err != nil {
		return err
	}
	scenario["virtual"], err = listObjects(ctx, l.VClusters[0].Cluster)
	return err
}
