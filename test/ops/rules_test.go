package ops

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const (
	alertsFile    = "../../deploy/prometheus/alerts.yml"
	alertTests    = "../../deploy/prometheus/alerts_test.yml"
	dashboardFile = "../../deploy/grafana/ramify.json"
	manualFile    = "../../docs/monitoring.md"
)

func read(t *testing.T, path string) string { return string(Must(os.ReadFile(path))(t)) }

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	if _, err := exec.LookPath("promtool"); err != nil || testing.Short() {
		t.Skip("this needs promtool, and is left out with -short")
	}
	cmd := exec.Command("promtool", args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, output)
	}
}

func checkNames(t *testing.T, served map[string]bool) {
	metricName, histogramPart := regexp.MustCompile(`\b(ramify|go|process)_[a-z_]+`), regexp.MustCompile(`_(bucket|sum|count)$`)
	for _, file := range []string{alertsFile, dashboardFile, manualFile} {
		for _, name := range metricName.FindAllString(read(t, file), -1) {
			if !served[name] && !served[name+"_bucket"] && (runtime.GOOS == "linux" || !strings.HasPrefix(name, "process_")) {
				t.Errorf("%s uses %s, which is not served", file, name)
			}
		}
	}
	for name := range served {
		name = histogramPart.ReplaceAllString(name, "")
		if strings.HasPrefix(name, "ramify_") && !strings.Contains(read(t, manualFile), "`"+name+"`") {
			t.Errorf("%s is not in the manual", name)
		}
	}
}

func TestEveryAlertHasATestAndARemedy(t *testing.T) {
	alerts := regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(read(t, alertsFile), -1)
	if len(alerts) == 0 {
		t.Fatal("there are no alerts")
	}
	for _, alert := range alerts {
		if !strings.Contains(read(t, alertTests), "alertname: "+alert[1]+"\n") || !strings.Contains(read(t, manualFile), "| `"+alert[1]+"` |") {
			t.Errorf("%s lacks its test or its row in the manual", alert[1])
		}
	}
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "config", "../../deploy/prometheus/prometheus.yml")
	promtool(t, "", "test", "rules", alertTests)
}

func TestTheDashboardsQueriesAreValid(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	if err := json.Unmarshal([]byte(read(t, dashboardFile)), &dashboard); err != nil {
		t.Fatal(err)
	}
	type rule struct{ Record, Expr string }
	type group struct {
		Name  string
		Rules []rule
	}
	var queries []rule
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, rule{"query" + strings.Repeat("_", len(queries)), strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")})
		}
	}
	if len(queries) == 0 {
		t.Fatal("there are no queries")
	}
	path := t.TempDir() + "/queries.yml"
	if err := os.WriteFile(path, Must(yaml.Marshal(map[string][]group{"groups": {{"dashboard", queries}}}))(t), 0o600); err != nil {
		t.Fatal(err)
	}
	promtool(t, "", "check", "rules", path)
}
