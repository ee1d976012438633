package ops

import (
	"testing"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestAnAppKeepsItsSeriesWhenNothingWaitsForIt(t *testing.T) {
	t.Parallel()
	c := Start(t, 1, withHTTP)
	Must(c.Admin.AddApp(c.Ctx, "fanout/orders", "idle", client.AppOptions{}))(t)
	at := c.Dial()
	c.Put(c.Producer(at, "jobs"), 0, 1)
	c.Drain(c.Consumer(at, "jobs", client.ConsumerOptions{}), 1)
	awaitSeries(c, []string{c.Nodes[0].HTTP()}, map[string]float64{
		`ramify_app_consumers{app="idle",queue="fanout/orders"}`:                  0,
		`ramify_app_backlog_messages{app="idle",queue="fanout/orders"}`:           0,
		`ramify_app_dead_letters{app="idle",queue="fanout/orders"}`:               0,
		`ramify_app_oldest_message_age_seconds{app="idle",queue="fanout/orders"}`: 0,
		`ramify_app_consumers{app="default",queue="priority/jobs"}`:               1,
		`ramify_app_backlog_messages{app="default",queue="priority/jobs"}`:        0,
		`ramify_apps_omitted`: 0,
	})
}
