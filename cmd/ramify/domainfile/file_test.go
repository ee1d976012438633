package domainfile

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/server/admin"
)

func (c Cluster) planOf(text string) (Plan, error) {
	file, err := Read(strings.NewReader(text))
	if err != nil {
		return Plan{}, err
	}
	return c.Plan(file)
}

// clusterOf has the domains that these calls would make.
func clusterOf(t testing.TB, calls ...client.DomainSettings) Cluster {
	t.Helper()
	cluster := Cluster{Level: model.LatestLevel}
	for _, call := range calls {
		domain, err := admin.Preview(call, nil, cluster.Level)
		if err != nil {
			t.Fatal(err)
		}
		cluster.Domains = append(cluster.Domains, domain)
	}
	return cluster
}

// checkRoundTrip checks that a cluster's export changes nothing there, and makes the same domains in an empty cluster.
func checkRoundTrip(t *testing.T, cluster Cluster) string {
	t.Helper()
	exported, err := cluster.Export()
	if err != nil {
		t.Fatal(err)
	}
	plan, err := cluster.planOf(string(exported))
	if err != nil || len(plan.Unchanged) != len(cluster.Domains) {
		t.Fatalf("the export changes %+v, %v:\n%s", plan.Changes, err, exported)
	}
	plan, err = clusterOf(t).planOf(string(exported))
	if err != nil {
		t.Fatal(err)
	}
	for i, change := range plan.Changes {
		if made := clusterOf(t, change.Request).Domains[0]; !reflect.DeepEqual(made, cluster.Domains[i]) {
			t.Fatalf("%+v came back as %+v", cluster.Domains[i], made)
		}
	}
	return string(exported)
}

func TestAnyValueOfAnySettingSurvivesAnExport(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	cluster := clusterOf(t)
	for len(cluster.Domains) < 500 {
		mode := model.Modes[len(cluster.Domains)%len(model.Modes)]
		call := client.DomainSettings{Name: fmt.Sprint("d", len(cluster.Domains)), Mode: client.Mode(mode)}
		for _, s := range settings.All {
			if !s.AppliesTo(mode) || random.IntN(3) == 0 {
				continue
			}
			round := []int64{0, 1, 1, 1000, 1024, int64(time.Hour)}[random.IntN(6)]
			if number := random.Int64N(1<<random.IntN(61)+1) * round; s.IsNumber() && s.Check(number) == nil {
				s.Set(&call, number)
			} else if s.Kind == settings.Confirm {
				call.Confirm = client.ConfirmAll
			}
		}
		if domain, err := admin.Preview(call, nil, cluster.Level); err == nil {
			cluster.Domains = append(cluster.Domains, domain)
		}
	}
	if exported := checkRoundTrip(t, cluster); strings.Contains(exported, "µ") {
		t.Error("the export is not ASCII, so a pipe of PowerShell would damage it")
	}
}

func TestNamesThatLookLikeOtherTypesStayNames(t *testing.T) {
	names := []string{"no", "123", "1e3", "null", "true", "none", "off", "0", "0x1F", "007", "1_000", "1:30", ".inf", "2026-03-04", "-", "---", "...", "a:", ":", strings.Repeat("n", 128)}
	var calls []client.DomainSettings
	for _, name := range names {
		calls = append(calls, client.DomainSettings{Name: name, Mode: client.Fanout, Apps: []string{name}})
	}
	var generic struct{ Domains map[any]struct{ Apps []any } }
	if err := yaml.Unmarshal([]byte(checkRoundTrip(t, clusterOf(t, calls...))), &generic); err != nil {
		t.Fatal(err)
	}
	for _, name := range names {
		if apps := generic.Domains[name].Apps; len(apps) != 1 || apps[0] != name {
			t.Errorf("another program would read the apps of %q as %#v", name, apps)
		}
	}
}

func TestAnAppKeepsANameThatANewOneCouldNotTake(t *testing.T) {
	cluster := clusterOf(t, client.DomainSettings{Name: "a", Mode: client.Fanout})
	cluster.Domains[0].Apps = []string{".."}
	if plan, err := cluster.planOf("domains: {a: {apps: [..]}}"); err != nil || len(plan.Changes) > 0 {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func TestADomainThatIsOutOfTodaysRangesCanStayAsItIs(t *testing.T) {
	cluster := clusterOf(t, client.DomainSettings{Name: "a", Mode: client.Fanout})
	cluster.Domains[0].Retain = 2 * settings.MaxDuration
	exported, err := cluster.Export()
	if err != nil {
		t.Fatal(err)
	}
	if plan, err := cluster.planOf(string(exported)); err != nil || len(plan.Changes) > 0 {
		t.Errorf("got %+v, %v", plan, err)
	}
}

func summary(plan Plan) string {
	var parts []string
	for _, change := range plan.Changes {
		for _, d := range change.Settings {
			parts = append(parts, fmt.Sprintf("%s %s %s>%s", change.Domain, d.Setting, d.From, d.To))
		}
	}
	return strings.Join(parts, "; ")
}

func TestAFileSaysAllThatADomainHas(t *testing.T) {
	cluster := clusterOf(t,
		client.DomainSettings{Name: "a", Mode: client.Fanout},
		client.DomainSettings{Name: "b", Mode: client.Fanout},
		client.DomainSettings{Name: "set", Mode: client.Fanout, Apps: []string{"x"}, MaxAttempts: new(0), Ordered: new(true), Confirm: client.ConfirmAll})
	for domains, want := range map[string]string{
		"{}":                    "",
		"{a: {mode: fanout}}":   "",
		"{a: {retain: 1440m}}":  "",
		"{set: {}}":             "set apps [x]>[]; set max-attempts none>5; set ordered true>false; set confirm all>quorum",
		"{a: {apps: 'y, x,y'}}": "a apps []>[x, y]",
		"{a: {apps: none}}":     "",
		"{a: {apps: [none]}}":   "a apps []>[none]",
		"{a: {retain: none}}":   "a retain 24h>none; a retain-bytes 1GiB>none",

		"{a: {max-bytes: 1500001, spill: on}}":                             "a max-bytes none>1500001; a spill false>true",
		"{a: {max-message-size: none}}":                                    "a max-message-size 16MiB>64MiB",
		"{a: &same {dedup: 1h}, b: *same}":                                 "a dedup 2m>1h; b dedup 2m>1h",
		"{a: &base {dedup: 1h, max-queues: 3}, b: {dedup: 2m, <<: *base}}": "a max-queues none>3; a dedup 2m>1h; b max-queues none>3",
		"{a: {<<: [{dedup: 1h}, {dedup: 2h}]}}":                            "a dedup 2m>1h",
	} {
		if plan, err := cluster.planOf("domains: " + domains); err != nil || summary(plan) != want {
			t.Errorf("%s gives %q, %v; want %q", domains, summary(plan), err, want)
		}
	}
}

func TestTheDefaultOfTheDeadTTLFollowsTheTTL(t *testing.T) {
	cluster := clusterOf(t,
		client.DomainSettings{Name: "plain", Mode: client.Priority},
		client.DomainSettings{Name: "never", Mode: client.Priority, TTL: new(time.Hour), DeadTTL: new(time.Duration(0))},
		client.DomainSettings{Name: "chosen", Mode: client.Priority, TTL: new(time.Hour), DeadTTL: new(time.Hour)})
	checkRoundTrip(t, cluster)
	for domains, want := range map[string]string{
		"{plain: {ttl: 1h}}":                 "plain ttl none>1h; plain dead-ttl none>14d",
		"{plain: {ttl: 1h, dead-ttl: none}}": "plain ttl none>1h",
		"{never: {ttl: 1h}}":                 "never dead-ttl none>14d",
		"{chosen: {}}":                       "chosen ttl 1h>none; chosen dead-ttl 1h>none",
	} {
		if plan, err := cluster.planOf("domains: " + domains); err != nil || summary(plan) != want {
			t.Errorf("%s gives %q, %v; want %q", domains, summary(plan), err, want)
		}
	}

	older := Cluster{Level: model.Level4, Domains: cluster.Domains[2:]}
	checkRoundTrip(t, older)
	if plan, err := older.planOf("domains: {chosen: {ttl: 2h}}"); err != nil || summary(plan) != "chosen ttl 1h>2h; chosen dead-ttl 1h>2h" {
		t.Errorf("below level 5, a new TTL gives %q, %v", summary(plan), err)
	}
	if _, err := older.planOf("domains:\n  chosen:\n    ttl: 1h\n    dead-ttl: 5d"); err == nil || !strings.Contains(err.Error(), "line 4") {
		t.Errorf("below level 5, a dead TTL gives %v", err)
	}
}

func TestAMistakeIsRefusedWithItsLine(t *testing.T) {
	cluster := clusterOf(t, client.DomainSettings{Name: "old", Mode: client.Fanout}, client.DomainSettings{Name: "stream", Mode: client.Stream})
	const start = "domains:\n  good: {mode: priority}\n"
	for rest, want := range map[string]string{
		"  old:\n    dedup: 1h\n    max_bytes: 1":                   `line 5: "max_bytes" is not a setting: use mode, apps,`,
		"  old:\n    ttl: 30":                                       `line 4: ttl cannot be "30": give a length of time`,
		"  old:\n    ttl:\n    dedup: 1h":                           `line 4: ttl cannot be ""`,
		"  old:\n    ttl: [1h]":                                     "line 4: ttl must be a single value, not a list",
		"  old:\n    max-messages: 1.5":                             "line 4: max-messages cannot be",
		"  old:\n    max-bytes: 1,5GiB":                             "line 4: max-bytes cannot be",
		"  old:\n    ordered: maybe":                                "line 4: ordered cannot be",
		"  old:\n    confirm: ''":                                   "line 4: confirm cannot be",
		"  old:\n    apps: false":                                   `line 4: apps cannot be "false"`,
		"  old:\n    apps: {a: b}":                                  "line 4: apps cannot be a mapping",
		"  old:\n    apps:\n    - a\n    - b c":                     `line 6: "b c" is not a valid app name`,
		"  old:\n    apps: [..]":                                    `line 4: ".." cannot be the name of a new app`,
		"  old:\n    max-attempts: 1000001\n    dedup: 1h":          "line 4: --max-attempts is from 0 to",
		"  old:\n    spill: on\n    exclusive: on\n    dedup: 0":    "line 5: domain old cannot have both",
		"  old:\n    dedup: 1h\n    mode: priority":                 "line 5: domain old has the mode fanout",
		"  old:\n    mode: queue":                                   `line 4: "queue" is not a mode`,
		"  old:\n    dedup: 1h\n    dedup: 2h":                      `line 5: "dedup" is given twice, here and on line 4`,
		"  old: fanout":                                             "line 3: expected the settings of domain old",
		"  old:\n":                                                  "line 3: expected the settings of domain old",
		"  stream:\n    mode: state":                                "line 4: domain stream has the mode stream",
		"  stream:\n    dedup: 1h\n    ordered: true":               "line 5: --ordered makes no sense",
		"  stream:\n    retain: none\n    retain-bytes: none":       "line 5: domain stream needs --retain",
		"  new:\n    dedup: 1h":                                     "line 3: domain new is new, so it needs a mode",
		"  a/b: {mode: priority}":                                   `line 3: "a/b" is not a valid domain name`,
		"  'good': {mode: priority}":                                `line 3: "good" is given twice, here and on line 2`,
		"  old: &loop {<<: *loop}":                                  "line 3: merges with << are nested",
		"old: {}":                                                   `line 3: "old" is not a key of this file`,
		"---\ndomains: {}":                                          "line 3: a second YAML document",
		"  old:\n\tttl: 1h":                                         "line 4: this is not valid YAML",
		"  old:\n    ttl: 1h\n    dedup: 1h\n   spill: on\n  b: {}": "line 6: this is not valid YAML",
		"  old:\n    ttl: 1h\n    - dedup: 1h\n    spill: on":       "line 5: this is not valid YAML",
		"  old: # caf\xe9\n    apps: [caf\xe9]":                     "line 4: \"caf\ufffd\" is not a valid app name",
	} {
		if _, err := cluster.planOf(start + rest); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v; want %s", rest, err, want)
		}
	}
	for _, empty := range []string{"", "# nothing\n", "{}", "---\n", "domains:"} {
		if _, err := cluster.planOf(empty); err == nil || !strings.Contains(err.Error(), "domains") {
			t.Errorf("%q gives %v", empty, err)
		}
	}
	if _, err := (Cluster{Level: model.Level2}).planOf(start + "  s:\n    mode: state"); err == nil || !strings.Contains(err.Error(), "line 4: the mode state needs") {
		t.Errorf("an older cluster gives %v", err)
	}
}

func TestFilesSavedOnWindowsAreRead(t *testing.T) {
	cluster := clusterOf(t, client.DomainSettings{Name: "a", Mode: client.Fanout})
	const marked = "\ufeff# für alle\r\ndomains:\r\n  a:\r\n    dedup: 1h\r\n"
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().String(marked)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{marked, wide} {
		if plan, err := cluster.planOf(text); err != nil || summary(plan) != "a dedup 2m>1h" {
			t.Errorf("%q gives %+v, %v", text, plan, err)
		}
	}
}

// repeated has a line for each number below count.
func repeated(format string, count int) string {
	var text strings.Builder
	for n := range count {
		fmt.Fprintf(&text, format, n)
	}
	return text.String()
}

func TestAFileAndItsAliasesAreBounded(t *testing.T) {
	t.Parallel()
	aliases := "domains:\n  a: &long {apps: '" + strings.Repeat(" ", 1<<20) + "x'}\n" + repeated("  d%d: *long\n", 20)
	for text, want := range map[string]string{strings.Repeat("#", maxFileBytes+1): "larger than the limit", aliases: "with its aliases written out"} {
		if _, err := Read(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestTheLimitsOnAllDomainsTogetherAreCheckedFirst(t *testing.T) {
	t.Parallel()
	crowded := Cluster{Level: model.LatestLevel, Domains: make([]client.Domain, 9999)}
	if _, err := crowded.planOf("domains:\n" + repeated("  d%d: {mode: priority}\n", 2)); err == nil || !strings.Contains(err.Error(), "line 3: the cluster would have more than 10000") {
		t.Errorf("got %v", err)
	}

	full := clusterOf(t, client.DomainSettings{Name: "full", Mode: client.Fanout})
	full.Domains[0].Apps = []string{strings.Repeat("a", 2<<20-5)}
	const more = "domains:\n  more: {mode: fanout, apps: [billing]}\n"
	if _, err := full.planOf(more); err == nil || !strings.Contains(err.Error(), "line 2: the --apps of all domains") {
		t.Errorf("got %v", err)
	}
	if plan, err := full.planOf(more + "  full: {}"); err != nil || plan.Changes[0].Domain != "full" {
		t.Errorf("the list that makes room does not go first: %v", err)
	}
}

func FuzzFile(f *testing.F) {
	f.Add("domains:\n  a: &x {mode: fanout, apps: [no, 1e3], ttl: 1.5d}\n  b: {<<: [*x], retain: none}\n")
	f.Fuzz(func(t *testing.T, text string) {
		plan, err := clusterOf(t).planOf(text)
		if err != nil {
			return
		}
		for _, change := range plan.Changes {
			checkRoundTrip(t, clusterOf(t, change.Request))
		}
	})
}
