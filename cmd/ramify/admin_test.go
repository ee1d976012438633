package main

import (
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/ramify-mq/ramify/client"
)

// squeezed makes a table's padding one space.
func squeezed(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestStatusShowsALoneNodeAsHealthy(t *testing.T) {
	u, node := withNode(t, "--name", "north")
	u.contains(squeezed(u.run("status", "--yes")), "is healthy", "north "+node.addr()+" up", "topology north healthy north")
	u.contains(u.run("status", "--wait", "1m", "--json"), `{"healthy":true,`)
}

func TestQueuesAreListedAndDescribed(t *testing.T) {
	u, _ := withNode(t, "--name", "north")
	u.same(u.run("queue", "ls", "--json"), "[]\n")
	u.feed(numberLines(0, 1200), "put", "jobs").exits(0)
	u.run("put", "fanout/orders", "x")
	u.listen("broadcast/news")
	u.contains(squeezed(u.run("queue", "ls", "--yes")), "priority/jobs priority north 1,200", "fanout/orders fanout", "broadcast/news")
	u.contains(squeezed(u.run("queue", "info", "jobs")), "primary north", "kept 1,200 messages", "default 1,200 0 0 1,200 0")
	u.contains(u.run("queue", "info", "jobs", "--json"), `"mode":"priority"`, `"primary":"north"`,
		`"apps":[{"name":"default","ready":1200,"held":0,`, `"dead":0,"lag":1200,"consumers":0,"expired":0,`)
	u.contains(u.run("queue", "info", "fanout/orders"), "none yet")
	u.contains(squeezed(u.run("queue", "info", "broadcast/news")), "subscribers 1")
	u.start("queue", "info", "absent").exits(exitRefused, "priority/absent")
	u.start("tree", "absent").exits(exitRefused, "priority/absent")
}

func TestQueuesAreListedInTheOrderThatIsAskedFor(t *testing.T) {
	u, _ := withNode(t, "--name", "north")
	u.run("put", "old", "x")
	u.run("put", "large", strings.Repeat("x", 5000))
	u.feed(numberLines(0, 30), "put", "many").exits(0)
	for order, want := range map[string]string{"name": "large many old", "backlog": "many large old", "size": "large many old", "age": "old large many"} {
		var names []string
		for _, queue := range jsonOf[[]client.QueueInfo](u, "queue", "ls", "--sort", order) {
			names = append(names, strings.TrimPrefix(queue.Name, "priority/"))
		}
		u.same(strings.Join(names, " "), want)
	}
	u.contains(squeezed(u.run("queue", "ls", "--sort", "backlog")), "BACKLOG AGE RATE SCHEDULED DEAD EXPIRED APPS CONSUMERS priority/many priority north 30 ", "/s 0 0 0 1 0")
	u.start("queue", "ls", "--sort", "lag").exits(exitUsage, "backlog, dead")
}

func TestAQueueThatHasOnlyScheduledMessagesIsNotListedAsEmpty(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 3), "put", "later", "--delay", "1h").exits(0)
	u.contains(squeezed(u.run("queue", "ls")), "RATE SCHEDULED DEAD", " 0 - ", "/s 3 0 0 1 0")
}

func TestTheTreeOfAStreamShowsCachesAndWhoIsSlow(t *testing.T) {
	slow := client.Hop{Name: "shop", Role: "client", Link: &client.Link{}, Groups: []client.Group{{Consumers: 2, Behind: 1200, Coherent: true}}}
	drawn := squeezed(drawTree(client.Hop{Name: "north", Role: "primary", Cache: &client.HopCache{Bytes: 2048, Hits: 3, Misses: 1},
		Children: []client.Hop{slow}, Delays: []client.Delay{{Name: "shop", Unapplied: 7}, {Name: "till", Unapplied: 1, Lost: true, Ago: 3 * time.Second}}}))
	for _, part := range []string{"CACHE SUBSCRIBERS north primary 2.0 KiB, 75% hits 2", "2 (1,200 behind, coherent)",
		"shop delays writers (7 unapplied)", "till delayed writers until 3s ago (1 unapplied, cut off)"} {
		if !strings.Contains(drawn, part) {
			t.Errorf("%q is not in %q", part, drawn)
		}
	}
}

func TestDomainsAreMadeListedAndRemoved(t *testing.T) {
	u, _ := withNode(t)
	u.start("domain", "apply", "shop").exits(exitRefused, "mode")
	u.run("domain", "apply", "shop", "--mode", "fanout", "--yes")
	u.contains(u.run("domain", "apply", "shop", "--json"), `"mode":"fanout"`)
	u.start("domain", "apply", "shop", "--mode", "priority").exits(exitRefused, "mode")
	u.run("put", "shop/orders", "x")
	u.contains(squeezed(u.run("domain", "ls")), "shop fanout 1 max-message-size=16MiB retain=24h retain-bytes=1GiB max-attempts=5",
		"broadcast broadcast 0 max-message-size=16MiB idle-delete=30m fanout")
	u.start("domain", "rm", "shop", "--yes").exits(exitRefused, "queue")

	u.run("domain", "apply", "spare", "--mode", "broadcast")
	u.feed("y\n", "domain", "rm", "spare").exits(exitUsage, "--yes")
	u.start("domain", "rm", "spare", "-y").exits(0, "removed")
	if domains := jsonOf[[]client.Domain](u, "domain", "ls"); len(domains) != 6 {
		t.Errorf("the domains are %+v", domains)
	}
}

func TestAUsersTextCannotActOnTheTerminal(t *testing.T) {
	u, _ := withNode(t)
	const filter = "name != \"\x1b[2J\u202e\t\u009b\""
	u.listen("fanout/orders", "--app", "a", "--app-filter", filter, "--filter", filter)
	complaint := u.start("put", "jobs", "--file", "\x1b[2J\u202e\t\u009b").exits(exitUsage).stderr.String()
	for _, printed := range []string{u.run("queue", "info", "fanout/orders"), u.run("tree", "fanout/orders"), complaint} {
		u.contains(printed, `\x1b[2J\u202e\t\u009b`)
		if strings.ContainsFunc(printed, func(r rune) bool { return r != '\n' && !unicode.IsGraphic(r) }) {
			t.Errorf("it printed %q", printed)
		}
	}
}

func TestATreeIsDrawnWithEachLinksCounts(t *testing.T) {
	audit := client.Group{App: "audit", Topic: "eu.#", Consumers: 2, Held: 7}
	mail := client.Group{App: "mail", Filter: "total > 100", Priority: 10, Consumers: 1, Active: true}
	both := []client.Group{audit, mail}
	got := drawTree(client.Hop{Name: "north", Role: "primary", Children: []client.Hop{
		{Name: "south", Role: "replica", Link: &client.Link{Transport: "quic", Deliveries: 2400, DeliveriesPerSecond: 200}, Groups: both, Children: []client.Hop{
			{Name: "get-1", Role: "client", Link: &client.Link{Transport: "unix", Deliveries: 2400, Bodies: 1200, Bytes: 2048}, Groups: both}}},
		{Name: "edge", Role: "proxy", Link: &client.Link{Transport: "tls", Dropped: 3}, Error: "no answer"},
	}})
	want := `HOP          ROLE     LINK  DELIVERIES  PER SECOND  BODIES  BYTES    DROPPED  CONSUMERS
north        primary                                                          3
├─ south     replica  quic  2,400       200         0       0 B      0        3
│  └─ get-1  client   unix  2,400       0           1,200   2.0 KiB  0        2 (app audit, 7 held, topic eu.#)
│                                                                             1 (app mail, priority 10, active, filter total > 100)
└─ edge      proxy    tls   0           0           0       0 B      3        0
                                                                              what is below is not known: no answer
`
	if got != want {
		t.Errorf("got\n%s", got)
	}
}

func TestAQueueIsPurgedAndRemoved(t *testing.T) {
	u, _ := withNode(t)
	u.run("put", "jobs", "purged")
	u.start("queue", "purge", "jobs", "--app", "other", "--yes").exits(exitRefused, "no app")
	u.run("queue", "purge", "jobs", "--yes")
	u.run("put", "jobs", "kept")
	u.same(u.run("get", "jobs", "-n", "1", "--no-ack"), "kept\n")
	waiting := u.listen("jobs", "--filter", "false")
	u.run("queue", "rm", "jobs", "--yes")
	waiting.exits(exitRefused, "removed")
	u.start("queue", "rm", "jobs", "--yes").exits(exitRefused, "no queue priority/jobs")
	u.run("put", "jobs", "new")
	u.contains(u.run("get", "jobs", "-n", "1", "--json"), `"offset":0,`, `"body":"new"`)
}

func TestWhyNamesTheHolderAndAKickFreesItsMessages(t *testing.T) {
	u, _ := withNode(t)
	u.feed(numberLines(0, 3), "put", "jobs").exits(0)
	u.contains(u.run("why", "jobs"), "3 unsettled", "no consumer (3 messages)", `"ramify get priority/jobs"`)
	stuck := u.listen("jobs", "--no-ack", "--window", "1")
	stuck.awaitText(&stuck.stdout, "0\n")
	id := jsonOf[[]client.ConsumerInfo](u, "consumer", "ls", "jobs")[0].ID
	u.contains(u.run("consumer", "ls", "jobs"), id, "window full")
	u.contains(u.run("why", "jobs"), "holds it (consumer "+id, "windows full (2 messages)", "ramify consumer kick "+id)
	u.run("consumer", "kick", id)
	stuck.exits(exitRefused, "kicked")
	u.contains(u.run("get", "jobs", "-n", "1", "--json"), `"offset":0`, `"attempt":1`)
	u.start("consumer", "kick", "nobody").exits(exitRefused, "not a consumer's ID")
}
