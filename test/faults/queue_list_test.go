package faults

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// searchAll gathers the names on all the pages of a search.
func (w *world) searchAll(search client.QueueSearch) (names []string) {
	w.T.Helper()
	for {
		page := Must(w.Admin.SearchQueues(w.Ctx, search))(w.T)
		for _, info := range page.Queues {
			names = append(names, info.Name)
		}
		search.Skip += search.Limit
		if search.Skip >= page.Matches {
			return names
		}
	}
}

func (w *world) wantOrder(search client.QueueSearch, want ...string) {
	w.T.Helper()
	if got := w.searchAll(search); !slices.Equal(got, want) {
		w.T.Errorf("the search %+v gave\n%v, and not\n%v", search, got, want)
	}
}

func TestASearchSortsOverAllQueuesAndAllPages(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const old, large, dead, many, busy = "priority/old", "priority/large", "priority/dead", "priority/many", "broadcast/busy"
		const idle1, idle2 = "fanout/idle", "priority/idle"
		at := w.Dial()
		w.Put(w.Producer(at, old), 0, 1)
		w.pass(2 * time.Second)
		Must(w.Producer(at, large).Put(w.Ctx, Padded(0, 5000)))(t)
		w.pass(time.Second)
		w.Put(w.Producer(at, dead), 0, 5)
		for _, delivery := range w.Take(w.Consumer(at, dead, client.ConsumerOptions{}), 3) {
			delivery.Reject("no")
		}
		w.pass(time.Second)
		w.Put(w.Producer(at, many), 0, 20)
		w.Put(w.Producer(at, busy), 0, 50)
		w.Producer(at, idle1)
		w.Producer(at, idle2)
		w.pass(time.Second)

		for sort, want := range map[string][]string{
			"":                   {busy, idle1, dead, idle2, large, many, old},
			client.SortByName:    {busy, idle1, dead, idle2, large, many, old},
			client.SortByBacklog: {many, dead, large, old, busy, idle1, idle2},
			client.SortByDead:    {dead, busy, idle1, idle2, large, many, old},
			client.SortBySize:    {large, many, dead, old, busy, idle1, idle2},
			client.SortByRate:    {busy, many, dead, large, old, idle1, idle2},
			client.SortByAge:     {old, large, dead, many, busy, idle1, idle2},
		} {
			for _, limit := range []int{1, 3} {
				w.wantOrder(client.QueueSearch{Sort: sort, Limit: limit}, want...)
			}
		}
		w.wantOrder(client.QueueSearch{Sort: client.SortByRate, Text: "L", Domain: "priority", Limit: 1}, large, old, idle2)
		if info := w.Info(old); info.Age < 5*time.Second || info.Age > 6*time.Second || w.Info(busy).PutRate != 5 {
			t.Errorf("the age is %v, and the rate %v", info.Age, w.Info(busy).PutRate)
		}
	})
}

func TestASearchOfADomainHasOnlyThatDomainAndABadOneIsRefused(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		at := w.Dial()
		for _, domain := range []string{"backorders", "orders", "orders2"} {
			w.configure(client.DomainSettings{Name: domain, Mode: client.Priority})
			w.Put(w.Producer(at, domain+"/orders"), 0, 1)
		}
		w.wantOrder(client.QueueSearch{Domain: "orders", Limit: 1}, "orders/orders")
		w.wantOrder(client.QueueSearch{Domain: "orders", Sort: client.SortByBacklog, Limit: 1}, "orders/orders")
		w.wantOrder(client.QueueSearch{Domain: "order", Limit: 1})
		for complaint, search := range map[string]client.QueueSearch{
			"backlog, dead":     {Sort: "lag"},
			"valid domain name": {Domain: "orders/"},
			"first 10000":       {Sort: client.SortByAge, Skip: 9951, Limit: 50},
		} {
			if _, err := w.Admin.SearchQueues(w.Ctx, search); !errors.Is(err, client.ErrRefused) || !strings.Contains(err.Error(), complaint) {
				t.Errorf("the search %+v gave %v", search, err)
			}
		}
	})
}

func TestAFanOutQueueCountsEachMessageOnceAndShowsEveryDeadLetterAfterAPurge(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const orders = "fanout/orders"
		rejected := map[string][]int{"a": {0, 7}, "b": {7, 9}, "c": nil}
		for app := range rejected {
			Must(w.Admin.AddApp(w.Ctx, orders, app, client.AppOptions{}))(t)
		}
		at := w.Dial()
		w.Put(w.Producer(at, orders), 0, 100)
		for app, numbers := range rejected {
			for _, delivery := range w.Take(w.Consumer(at, orders, client.ConsumerOptions{App: app}), 10) {
				if slices.Contains(numbers, Number(delivery.Message)) {
					delivery.Reject("no")
				}
			}
		}
		w.pass(time.Second)
		if info := w.Info(orders); info.Unsettled != 100 || info.Dead != 3 || info.Messages != 100 {
			t.Errorf("before the purge the queue is %+v", info)
		}

		w.Check(w.Admin.Purge(w.Ctx, orders, client.PurgeOptions{}))
		if info := w.Info(orders); info.Unsettled != 0 || info.Dead != 3 || info.Messages != 3 || info.OldestOffset != 0 || info.Age != 0 {
			t.Errorf("after the purge the queue is %+v", info)
		}
		peek := func(options client.PeekOptions) (numbers []int) {
			for m, err := range at.Peek(w.Ctx, orders, options) {
				numbers = append(numbers, Number(Must(m, err)(t).Message))
			}
			return numbers
		}
		w.Same("all that is kept", peek(client.PeekOptions{}), []int{0, 7, 9})
		w.Same("from an offset", peek(client.PeekOptions{From: client.AtOffset(7)}), []int{7, 9})
		for app, numbers := range rejected {
			w.Same("the dead letters of "+app, peek(client.PeekOptions{App: app, Dead: true}), numbers)
		}
	})
}

func TestStatusCountsAllAbandonedAppsAndNamesTheWorst(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const queues = 300
		at := w.Dial()
		for n := range queues {
			p := w.Producer(at, fmt.Sprintf("q%03d", n))
			w.Put(p, 0, 1+max(n-290, 0))
			w.Check(p.Close())
		}
		w.pass(5 * time.Minute)
		var named []string
		total := 0
		for _, warning := range Must(w.Admin.Status(w.Ctx))(t).Warnings {
			named = append(named, strings.TrimPrefix(warning.Queue, "priority/"))
			total += warning.Count
		}
		if total != queues || !slices.Equal(named, []string{"q299", "q298", "q297", "q296", "q295", ""}) {
			t.Errorf("the warnings stand for %d apps, and name %q", total, named)
		}
	})
}
