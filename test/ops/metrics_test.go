package ops

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/tally"
	"github.com/ramify-mq/ramify/server/metrics"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
	"github.com/ramify-mq/ramify/test/support/wsclient"
)

// scrape sums each series over some servers.
func scrape(t testing.TB, urls ...string) map[string]float64 {
	t.Helper()
	sums := map[string]float64{}
	for _, url := range urls {
		status, text := get(url+"/metrics", "")
		if status != http.StatusOK {
			t.Fatalf("%s answered %d: %s", url, status, text)
		}
		for line := range strings.Lines(text) {
			if at := strings.LastIndex(line, " "); line[0] != '#' {
				sums[line[:at]] += Must(strconv.ParseFloat(strings.TrimSpace(line[at:]), 64))(t)
			}
		}
	}
	return sums
}

func awaitSeries(c *Cluster, urls []string, want map[string]float64) (got map[string]float64) {
	c.T.Helper()
	for deadline := time.Now().Add(Patience / 2); ; time.Sleep(20 * time.Millisecond) {
		got = scrape(c.T, urls...)
		var wrong []string
		for series, value := range want {
			if has, exists := got[series]; !exists || has != value {
				wrong = append(wrong, fmt.Sprintf("%s is %v (exists: %v), want %v", series, has, exists, value))
			}
		}
		if len(wrong) == 0 {
			return got
		}
		if time.Now().After(deadline) {
			c.T.Fatal(strings.Join(wrong, "\n"))
		}
	}
}

func TestTheSumsOverAClusterAreWhatHappened(t *testing.T) {
	t.Parallel()
	c := Start(t, 3, withHTTP)
	proxy := addProxy(c, "edge")
	urls := []string{c.Nodes[0].HTTP(), c.Nodes[1].HTTP(), c.Nodes[2].HTTP(), proxy.HTTP()}
	edge := c.Dial(proxy.Addr())
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "work", Mode: client.Fanout, Apps: []string{"busy", "away"}, MaxMessages: new(int64(10))}))(t)
	Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: "brief", Mode: client.Priority, TTL: new(time.Millisecond)}))(t)

	c.Put(c.Producer(edge, "brief/q"), 0, 2)
	producer := c.Producer(edge, "work/q")
	c.Put(producer, 0, 10)
	if _, err := producer.Put(c.Ctx, Numbered(10)); err == nil {
		t.Fatal("a full queue took a message")
	}
	taken := c.Take(c.Consumer(edge, "work/q", client.ConsumerOptions{App: "busy"}), 10)
	for _, d := range taken[:4] {
		d.Ack()
	}
	taken[4].ReleaseAfter(time.Hour)
	taken[5].Reject("no")
	taken[6].Reject("no")
	subscribers := []*client.Subscriber{c.Listen(edge, "broadcast/b", client.ListenOptions{}), c.Listen(edge, "broadcast/b", client.ListenOptions{})}
	c.Put(c.Producer(edge, "broadcast/b"), 0, 3)
	c.Hear(subscribers[1], 3)
	c.Put(c.Producer(edge, "stream/s"), 0, 3)
	c.Hear(c.Listen(edge, "stream/s", client.ListenOptions{From: client.Oldest()}), 3)
	redis := Must(net.Dial("tcp", proxy.Redis()))(t)
	defer redis.Close()
	Must(fmt.Fprintf(redis, "AUTH %s\r\nSUBSCRIBE a b\r\n", c.Token))(t)
	wsclient.Connect(t, proxy.HTTP(), wsclient.JSON, c.Token).Call(wsclient.Frame{"op": "listen", "id": 1, "queue": "state/s"}, "live")
	garbled := wsclient.Connect(t, proxy.HTTP(), wsclient.JSON, c.Token)
	Must(garbled.Conn.Write([]byte("not a frame")))(t)
	garbled.Expect("error")
	garbled.Conn.Close()
	openEvents(t, proxy.HTTP(), c.Token)

	got := awaitSeries(c, urls, map[string]float64{
		`ramify_messages_put_total{domain="work"}`:                     10,
		`ramify_messages_refused_total{domain="work"}`:                 1,
		`ramify_messages_delivered_total{domain="work"}`:               10,
		`ramify_messages_acked_total{domain="work"}`:                   4,
		`ramify_attempts_failed_total{cause="released",domain="work"}`: 1,
		`ramify_attempts_failed_total{cause="rejected",domain="work"}`: 2,
		`ramify_messages_dead_total{domain="work"}`:                    2,
		`ramify_dead_letters{domain="work"}`:                           2,
		`ramify_backlog_messages{domain="work"}`:                       14,
		`ramify_held_messages{domain="work"}`:                          3,
		`ramify_consumers{domain="work"}`:                              1,
		`ramify_queues{domain="work"}`:                                 1,
		`ramify_app_backlog_messages{app="away",queue="work/q"}`:       10,
		`ramify_app_consumers{app="away",queue="work/q"}`:              0,
		`ramify_app_dead_letters{app="busy",queue="work/q"}`:           2,
		`ramify_messages_expired_total{domain="brief"}`:                2,
		`ramify_messages_put_total{domain="broadcast"}`:                3,
		`ramify_messages_delivered_total{domain="broadcast"}`:          6,
		`ramify_consumers{domain="broadcast"}`:                         4,
		`ramify_messages_put_total{domain="stream"}`:                   3,
		`ramify_messages_delivered_total{domain="stream"}`:             3,
		`ramify_consumers{domain="stream"}`:                            1,
		`ramify_backlog_messages{domain="stream"}`:                     0,
		`ramify_websocket_connections`:                                 1,
		`ramify_websocket_subscriptions`:                               1,
		`ramify_websocket_connections_closed_total{cause="invalid"}`:   1,
		`ramify_websocket_connections_closed_total{cause="slow"}`:      0,
		`ramify_http_event_streams`:                                    1,
		`ramify_redis_connections`:                                     1,
		`ramify_redis_subscriptions`:                                   2,
		`ramify_redis_connections_closed_total{cause="slow"}`:          0,
		`ramify_messages_put_total{domain="priority"}`:                 0,
		`ramify_connections{role="proxy",transport="quic"}`:            3,
		`ramify_partition_primary{partition="1"}`:                      1,
		`ramify_partition_has_primary{partition="1"}`:                  3,
		`ramify_copy_caught_up{node="node-3",partition="1"}`:           1,
		`ramify_proxies{state="up"}`:                                   3,
		`ramify_proxies{state="missing"}`:                              0,
		`ramify_ready`:                                                 4,
	})
	for _, series := range []string{`ramify_oldest_message_age_seconds{domain="work"}`, `ramify_put_bytes_total{domain="work"}`,
		`ramify_stream_cache_misses_total{domain="stream"}`, `ramify_stored_bytes{domain="stream"}`,
		`ramify_sent_bytes_total{domain="work"}`, "ramify_sync_duration_seconds_count", "ramify_sync_duration_seconds_sum", "ramify_disk_free_bytes"} {
		if got[series] <= 0 {
			t.Errorf("%s is %v", series, got[series])
		}
	}
	names := map[string]bool{}
	for series := range got {
		name, _, _ := strings.Cut(series, "{")
		names[name] = true
	}
	t.Run("the rules, the dashboard and the manual use the names that exist", func(t *testing.T) { checkNames(t, names) })
	t.Run("the series and the probes are promised", func(t *testing.T) { checkPromise(t, urls, c.Token) })
	t.Run("promtool accepts the metrics", func(t *testing.T) {
		for _, url := range urls[2:] {
			_, text := get(url+"/metrics", "")
			promtool(t, text, "check", "metrics")
		}
	})

	c.Nodes[2].Close()
	awaitSeries(c, urls[:2], map[string]float64{`ramify_copy_caught_up{node="node-3",partition="1"}`: 0, `ramify_uplinks{state="down"}`: 2})
}

func TestTheSeriesAreBoundedAndTheSumsStayWhole(t *testing.T) {
	t.Parallel()
	const domains = 3*tally.WorstApps + 10
	c := Start(t, 1, withHTTP)
	dialled := c.Dial()
	for i := range domains {
		name := fmt.Sprintf("d%03d", i)
		Must(c.Admin.ApplyDomain(c.Ctx, client.DomainSettings{Name: name, Mode: client.Priority}))(t)
		c.Put(c.Producer(dialled, name+"/q"), 0, 1+i/(domains-1))
	}
	got := awaitSeries(c, []string{c.Nodes[0].HTTP()}, map[string]float64{
		fmt.Sprintf(`ramify_app_backlog_messages{app="default",queue="d%03d/q"}`, domains-1): 2,
	})
	of := func(name string) (count int, sum float64) {
		for _, series := range slices.Sorted(maps.Keys(got)) {
			if strings.HasPrefix(series, name+"{") {
				count, sum = count+1, sum+got[series]
			}
		}
		return count, sum
	}
	for _, name := range []string{"ramify_messages_put_total", "ramify_backlog_messages"} {
		if count, sum := of(name); count != metrics.MaxDomains+1 || sum != domains+1 {
			t.Errorf("%s has %d series that add up to %v", name, count, sum)
		}
	}
	if count, _ := of("ramify_app_backlog_messages"); count != 3*tally.WorstApps {
		t.Errorf("%d apps have a series", count)
	}
}
