package domains

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf"
	"github.com/ramify-mq/ramify/server"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// awaitCause waits until why gives a cause first, for the queue or its one app.
func (r *rig) awaitCause(queue, cause string, messages int) (found client.Cause) {
	r.T.Helper()
	r.Await("why blames "+cause, func() bool {
		why := Must(r.admin.Why(r.Ctx, queue))(r.T)
		for _, app := range why.Apps {
			why.Causes = append(why.Causes, app.Causes...)
		}
		if len(why.Causes) > 0 {
			found = why.Causes[0]
		}
		return found.Cause == cause && found.Messages == messages
	})
	return found
}

func TestWhyDoesNotBlameTheWindowOfAPollerBetweenPolls(t *testing.T) {
	r := start(t, 1, func(config *server.NodeConfig) { config.HTTP = "127.0.0.1:0" })
	token := Must(r.Nodes[0].Doors().Admit(r.Ctx, r.Token, Patience))(t)
	poller := Must(token.Poller(r.Ctx, "jobs", leaf.ConsumerOptions{}, time.Time{}))(t)
	r.Put(r.Producer(r.at, "jobs"), 0, 5)
	r.awaitCause("jobs", client.CauseNotAsking, 5)
	Must(poller.Poll(r.Ctx, 1, time.Minute, func(int, int) bool { return true }))(t)
	r.awaitCause("jobs", client.CauseNotAsking, 4)
	r.Consumer(r.at, "jobs", client.ConsumerOptions{Window: 1})
	r.awaitCause("jobs", client.CauseWindowsFull, 3)
}

func TestWhyCountsWhatHasExpiredAndNamesTheLimit(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "brief", Mode: client.Fanout, TTL: new(2 * time.Millisecond), Retain: new(time.Duration(0))})
	r.addApp("brief/ttl", "app", client.AppOptions{})
	r.addApp("brief/lag", "app", client.AppOptions{MaxLag: new(time.Millisecond)})
	limits := map[string]string{"brief/ttl": "--ttl", "brief/lag": "--max-lag", "brief/no-app": "--ttl"}
	for queue := range limits {
		r.Put(r.Producer(r.at, queue), 0, 3)
	}
	for queue, flag := range limits {
		if cause := r.awaitCause(queue, client.CauseExpired, 3); !strings.Contains(cause.Remedy, flag) {
			t.Errorf("for %s the remedy is %q", queue, cause.Remedy)
		}
	}
}

func TestTheActiveConsumerOfAnExclusiveDomainIsMarked(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", Exclusive: new(true)})
	awaitActive := func(priority int) {
		t.Helper()
		r.Await("one consumer is active", func() bool {
			active := slices.DeleteFunc(Must(r.admin.Consumers(r.Ctx, "jobs"))(t), func(c client.ConsumerInfo) bool { return !c.Active })
			return len(active) == 1 && active[0].Priority == priority
		})
	}
	r.Consumer(r.at, "jobs", client.ConsumerOptions{Priority: 1})
	first := r.Consumer(r.at, "jobs", client.ConsumerOptions{Priority: 2})
	awaitActive(2)
	r.Check(first.Close())
	awaitActive(1)
}
