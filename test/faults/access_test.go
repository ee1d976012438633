package faults

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

var granted = []string{"priority", "broadcast"}

// holders is every role, and every kind of grant as seen from the domains in granted.
var holders = map[string]client.Invitation{
	"admin":     {Role: "admin"},
	"proxy":     {Role: "proxy"},
	"node":      {Role: "node"},
	"client":    {Role: "client"},
	"put":       {Role: "client", Put: granted},
	"get":       {Role: "client", Get: granted},
	"both":      {Role: "client", Put: granted, Get: granted},
	"elsewhere": {Role: "client", Put: []string{"fanout"}, Get: []string{"fanout"}},
}

const (
	nobody     = ""
	admins     = "admin"
	putters    = "admin proxy client both put"
	getters    = "admin proxy client both get"
	requesters = putters + " elsewhere"
	repliers   = getters + " elsewhere"
)

// callers has, for every method, who may call it. The body is "{}" unless there is one in bodies.
var callers = map[string]string{
	"status": admins, "checkup": admins, "tree": admins, "why": admins, "consumer.kick": admins,
	"invite": admins, "token.ls": admins, "token.revoke": admins,
	"issuer.add": admins, "issuer.ls": admins, "issuer.rm": admins,
	"queue.ls": admins, "queue.info": admins, "queue.purge": admins, "queue.redrive": admins, "queue.rm": admins,
	"queue.search": admins, "console.ticket": admins, "topology.search": nobody,
	"queue.select": admins, "topology.select": nobody, "partition.rank": nobody,
	"app.add": admins, "app.seek": admins, "app.rm": admins,
	"domain.ls": admins, "domain.apply": admins, "domain.rm": admins,
	"node.drain": admins, "node.rm": admins, "backup.state": admins, "backup.entries": admins,

	"queue.peek":     "admin client both get",
	"reply_queue.rm": "admin client both put elsewhere",
	"queue.open":     "proxy",
	"join":           "proxy",
	"clock":          "proxy node",

	"subscribers.count": "admin client both get", "subscribers.list": "admin client both get",
	"partition.count_subscribers": nobody, "partition.list_subscribers": nobody,

	"messages.find": admins, "messages.change": admins, "partition.find_messages": nobody, "partition.change_messages": nobody,

	"proxy.report": "proxy", "node.keep_report": nobody, "node.survey": nobody,

	"topology.propose": nobody, "topology.look": nobody, "topology.weigh": nobody, "topology.tokens": nobody,
	"partition.status": nobody, "partition.change": nobody, "partition.register": nobody, "partition.configure": nobody,
	"partition.peek": nobody, "partition.backlog": nobody, "partition.full": nobody, "partition.census": nobody,
	"partition.tree": nobody, "partition.why": nobody, "partition.kick": nobody, "partition.adopt": nobody,
	"partition.state": nobody, "partition.entries": nobody, "node.disk": nobody, "node.checkup": nobody,
}

var bodies = map[string]string{
	"queue.peek":     `{"queue":"work"}`,
	"reply_queue.rm": fmt.Sprintf(`{"name":%q,"secret":"gone"}`, model.ReplyQueueOf("gone")),
	"join":           `{"role":"proxy"}`,

	"subscribers.count": censusBody, "partition.count_subscribers": censusBody,
	"subscribers.list": censusBody, "partition.list_subscribers": censusBody,
	"messages.find": selectionBody, "messages.change": selectionBody,
}

var selectionBody = string(wire.RecordAsBody(&wire.Selection{Queue: 1, Partition: 1, Action: wire.Retry}))

var censusBody = string(wire.RecordAsBody(&wire.CensusQuery{Queue: broadcast, ID: 1, Partition: 1, Names: []string{"news"}}))

// atEveryDoor runs a test for each holder: at a node, at a proxy, and at a proxy behind that one.
func (w *world) atEveryDoor(test func(holder, token, addr string)) {
	inner, outer := w.chain()
	for holder, invitation := range holders {
		token, addrs := w.invite(invitation), []string{w.Nodes[0].Addr(), inner.Addr(), outer.Addr()}
		if holder == "node" {
			// That token is never sent to a proxy.
			addrs = addrs[:1]
		}
		for _, addr := range addrs {
			test(holder, token, addr)
			w.RenewPatience()
		}
	}
}

func (w *world) invite(invitation client.Invitation) string {
	w.T.Helper()
	return Must(w.Admin.Invite(w.Ctx, invitation))(w.T)
}

func isForbidden(err error) bool {
	return errors.Is(err, client.ErrForbidden) || err != nil && model.AsError(err).Code == model.CodeForbidden
}

func TestEveryCallIsAllowedToItsRolesAndGrantsAlone(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		if listed, methods := slices.Sorted(maps.Keys(callers)), w.Nodes[0].Methods(); !slices.Equal(listed, methods) {
			t.Fatalf("every method needs a row in callers, which has\n%v, and the methods are\n%v", listed, methods)
		}
		w.Put(w.Producer(w.Dial(), queue), 0, 1)
		w.atEveryDoor(func(holder, token, addr string) {
			raw := w.dialRaw(token, addr)
			defer raw.Close()
			for method, allowed := range callers {
				body, ok := bodies[method]
				if !ok {
					body = "{}"
				}
				// A backup has the cluster's key, which no proxy may see.
				if strings.HasPrefix(method, "backup.") && addr != w.Nodes[0].Addr() {
					allowed = nobody
				}
				// Only a proxy may speak for another, so the admin's token in the call must lend nothing.
				call := wire.Call{Method: method, Body: json.RawMessage(body)}
				if holder != "proxy" {
					call.Token = w.Token
				}
				if _, err := raw.Call(w.Ctx, call); isForbidden(err) == slices.Contains(strings.Fields(allowed), holder) {
					t.Errorf("%s at %s called %s, which is for %q: %v", holder, addr, method, allowed, err)
				}
			}
		})
	})
}

func TestEveryUseOfAQueueIsAllowedToItsRolesAndGrantsAlone(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const othersSecret = "another's"
		others, owner := model.ReplyQueueOf(othersSecret), w.dialRaw(w.Invite("client"), w.Nodes[0].Addr())
		w.Check(owner.get(wire.Open{Queue: others, Secret: othersSecret}, wire.Interest{}))
		var made, stored int
		var wantQueues []string
		w.atEveryDoor(func(holder, token, addr string) {
			raw, at := w.dialRaw(token, addr), w.DialWith(client.Config{Token: token, Addrs: []string{addr}})
			defer raw.Close()
			defer at.Close()
			try := func(what, allowed string, err error) bool {
				may := slices.Contains(strings.Fields(allowed), holder)
				if may && err != nil || !may && !isForbidden(err) {
					t.Errorf("%s at %s tried to %s, which is for %q: %v", holder, addr, what, allowed, err)
				}
				return may
			}
			made++
			fresh, secret := fmt.Sprint("priority/new-", made), fmt.Sprint(made)
			if try("make a queue", putters+" get", errorOf(raw.open(wire.Open{Queue: fresh}))) {
				wantQueues = append(wantQueues, fresh)
			}
			if try("put", putters, raw.put(wire.Open{Queue: queue})) {
				stored += rawPuts
			}
			try("broadcast", putters, raw.put(wire.Open{Queue: broadcast}))
			try("consume", getters, raw.get(wire.Open{Queue: queue}, wire.Interest{}))
			try("take dead letters", getters, raw.get(wire.Open{Queue: queue}, wire.Interest{Dead: true}))
			try("subscribe", getters, raw.get(wire.Open{Queue: broadcast}, wire.Interest{}))
			try("await replies", requesters, raw.get(wire.Open{Queue: model.ReplyQueueOf(secret), Secret: secret}, wire.Interest{}))
			try("reply", repliers, raw.put(wire.Open{Queue: others}))
			try("read another's replies", "admin proxy", raw.get(wire.Open{Queue: others}, wire.Interest{}))
			try("read them with its own secret", "admin proxy", raw.get(wire.Open{Queue: others, Secret: secret}, wire.Interest{}))
			try("peek at another's replies", admins, raw.call(wire.MethodQueuePeek, `{"queue":%q}`, others))
			if holder != "admin" {
				try("remove another's replies", admins, raw.call(wire.MethodReplyQueueRm, `{"name":%q,"secret":%q}`, others, secret))
			}

			try("open a Producer", putters, errorOf(at.Producer(w.Ctx, queue, client.ProducerOptions{})))
			try("open a Consumer", getters, errorOf(at.Consumer(w.Ctx, queue, client.ConsumerOptions{})))
			try("Listen", getters, errorOf(at.Listen(w.Ctx, broadcast, client.ListenOptions{})))
		})
		if got := w.Info(queue).NextOffset; got != uint64(stored) {
			t.Errorf("%d messages were stored, and %d allowed", got, stored)
		}
		got := slices.DeleteFunc(w.queueNames(), func(name string) bool { return !strings.Contains(name, "/new-") })
		slices.Sort(wantQueues)
		if !slices.Equal(got, wantQueues) {
			t.Errorf("the queues %v were made, and %v allowed", got, wantQueues)
		}
	})
}

func TestOneGrantEachIsEnoughForARequestAndItsReplyAndForNothingElse(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		proxy := []string{w.AddProxy("proxy").Addr()}
		getToken := w.invite(client.Invitation{Role: "client", Get: []string{"priority"}})
		requester := w.DialWith(client.Config{Token: w.invite(client.Invitation{Role: "client", Put: []string{"priority"}}), Addrs: proxy})
		replier := w.DialWith(client.Config{Token: getToken, Addrs: proxy})
		worker := w.Consumer(replier, queue, client.ConsumerOptions{})
		outcome := w.request(requester, 7)
		d := w.Take(worker, 1)[0]

		w.expectError(errorOf(replier.Request(w.Ctx, queue, Numbered(0))), client.ErrForbidden, "--put priority")
		w.expectError(errorOf(replier.Consumer(w.Ctx, "fanout/x", client.ConsumerOptions{App: "a"})), client.ErrForbidden, "--get fanout")
		w.expectError(errorOf(replier.Consumer(w.Ctx, w.replyQueues()[0], client.ConsumerOptions{})), client.ErrForbidden, "another client")
		raw := w.dialRaw(getToken, proxy[0])
		if _, err := raw.open(wire.Open{Queue: model.ReplyQueueOf("mine")}); err == nil || len(w.replyQueues()) != 1 {
			t.Errorf("a replier made a reply queue: %v", err)
		}
		w.Put(w.Producer(w.Dial(), "fanout/secrets"), 0, 1)
		secrets := w.Info("fanout/secrets")
		if raw.call(wire.MethodQueuePeek, `{"queue":%q,"cursor":{"id":%d,"partition":%d,"end":1}}`, queue, secrets.ID, secrets.Partition) == nil {
			t.Error("a cursor led a peek into a domain that is not granted")
		}

		w.echo(d)
		w.Check(<-outcome)
		w.Check(requester.Close())
		if len(w.replyQueues()) > 0 {
			t.Error("the requester could not remove its reply queue")
		}
	})
}

func TestSubscribersAreCountedOnlyWithinAGrant(t *testing.T) {
	t.Parallel()
	simulate(t, 1, func(t *testing.T, w *world) {
		const hidden = "hidden/news"
		w.Check(errorOf(w.Admin.ApplyDomain(w.Ctx, client.DomainSettings{Name: "hidden", Mode: client.Broadcast})))
		options := client.ListenOptions{Filter: wire.Subject{Name: "secret"}.Filter()}
		w.Listen(w.Dial(), hidden, options)
		w.Listen(w.Dial(), broadcast, client.ListenOptions{})
		info, proxy := w.Info(hidden), w.AddProxy("proxy")
		ask := func(raw *rawLink, method, name string) (census wire.Census, err error) {
			query := wire.CensusQuery{Queue: name, ID: model.QueueID(info.ID), Partition: model.PartitionID(info.Partition), Names: []string{"secret"}}
			answer, err := raw.Call(w.Ctx, wire.Call{Method: method, Body: wire.RecordAsBody(&query)})
			wire.DecodeRecord(wire.NewDecoder(answer), &census)
			return census, err
		}
		for _, addr := range []string{w.Nodes[0].Addr(), proxy.Addr()} {
			insider := w.dialRaw(w.invite(client.Invitation{Role: "client", Get: []string{"hidden"}}), addr)
			outsider := w.dialRaw(w.invite(holders["both"]), addr)
			for _, method := range []string{wire.MethodCountSubscribers, wire.MethodListSubjects} {
				if got, err := ask(insider, method, hidden); err != nil || len(got.Names)+got.Subjects != 1 {
					t.Errorf("%s within the grant gave %+v, %v", method, got, err)
				}
				if got, err := ask(outsider, method, hidden); !isForbidden(err) {
					t.Errorf("%s outside the grant gave %+v, %v", method, got, err)
				}
				if got, err := ask(outsider, method, broadcast); err != nil || len(got.Names)+len(got.Subscribers)+got.Subjects > 0 {
					t.Errorf("%s with a granted name and another queue's ID gave %+v, %v", method, got, err)
				}
			}
		}
	})
}

func errorOf[T any](_ T, err error) error { return err }

func (w *world) expectError(err, kind error, says string) {
	w.T.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), says) {
		w.T.Fatalf("got %v, want %v with %q", err, kind, says)
	}
}
