package formats

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memfs"
	"github.com/ramify-mq/ramify/test/support/memnet"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// This is the history that a recording has. It runs only to make one.

var everyKind = []client.Message{
	{Body: []byte("every field"), Topic: "eu.paid", Key: "clé", ID: "first", Props: client.Props{
		"bool": true, "int": int64(math.MinInt64), "float": 0.1, "string": "é\r\n", "bytes": []byte{0, 0xff}}},
	{Body: []byte{}},
	{Body: bytes.Repeat([]byte("compressed "), 500)},
	{Body: []byte("urgent"), Urgent: true},
	{Body: []byte("a request")},
}

func (w *world) apply(settings client.DomainSettings) {
	w.T.Helper()
	Must(w.Admin.ApplyDomain(w.Ctx, settings))(w.T)
}

func (w *world) put(queue string, first, end int) {
	w.T.Helper()
	w.Put(w.Producer(w.Dial(), queue), first, end)
}

// judge gives the app's first messages that match a verdict each.
func (w *world) judge(queue, app, filter string, count int, verdict func(*client.Delivery)) {
	w.T.Helper()
	consumer := w.Consumer(w.Dial(), queue, client.ConsumerOptions{App: app, Filter: filter, Limit: count})
	for range count {
		verdict(w.Take(consumer, 1)[0])
	}
	w.Check(consumer.Close())
}

func ack(d *client.Delivery) { d.Ack() }

// aNodeComesAndGoes leaves the first node alone again.
func (w *world) aNodeComesAndGoes() {
	second := w.AddNode()
	w.AwaitHealth()
	second.Close()
	disk := second.Config.FS.(*memfs.FS)
	for _, file := range disk.Files() {
		if strings.Contains(file, "/groups/p1-") && strings.HasSuffix(file, "/manifest") {
			w.Check(disk.FlipBit(file, 0))
		}
	}
	second.Config.Listen, second.Config.Network = strings.Replace(second.Config.Listen, "node-2", "moved", 1), w.net.Host("moved")
	second.Start()
	w.pass(15 * time.Second)
	w.AwaitHealth()
	w.Check(w.Admin.DrainNode(w.Ctx, "node-2"))
	w.Await("node-2 is removed", func() bool { return w.Admin.RemoveNode(w.Ctx, "node-2") == nil })
	second.Close()
	w.AwaitHealth()
}

func (w *world) makeTokens() {
	w.Tokens = map[string]string{"admin": w.Nodes[0].AdminToken()}
	for note, invitation := range map[string]client.Invitation{
		"confined": {Role: "client", Put: []string{"keep"}, Get: []string{"every", "solo"}},
		"expiring": {Role: "client", Expires: 1000 * time.Hour},
		"revoked":  {Role: "client"},
		"proxy":    {Role: "proxy"},
	} {
		invitation.Note = note
		w.Tokens[note] = Must(w.Admin.Invite(w.Ctx, invitation))(w.T)
	}
	w.Check(w.Admin.RevokeToken(w.Ctx, w.Tokens["revoked"]))
}

// addIssuers leaves one issuer with two keys and every setting, and one with the defaults.
func (w *world) addIssuers() {
	user := func(issuer *Issuer) string { return issuer.Token("user-7", []string{"keep", "solo"}, []string{"keep"}) }
	first := w.AddIssuer(client.IssuerSettings{Name: "shop"})
	second := w.AddIssuer(client.IssuerSettings{Name: "shop", Keys: first.Settings.Keys, Put: []string{"keep/kinds?topic=eu.#"}, Get: []string{"every/orders", "keep"},
		Coherent: true, MaxSubscriptions: 3, MaxPutRate: 4, MaxMessageSize: 5})
	w.Tokens["first key"], w.Tokens["second key"] = user(first), user(second)
	w.AddIssuer(client.IssuerSettings{Name: "plain"})
	w.Tokens["removed issuer"] = user(w.AddIssuer(client.IssuerSettings{Name: "removed"}))
	w.Check(w.Admin.RemoveIssuer(w.Ctx, "removed"))
}

func (w *world) putEveryKind() {
	w.apply(client.DomainSettings{Name: "keep", Mode: client.Priority, MaxAttempts: new(3), Dedup: new(48 * time.Hour)})
	at := w.Dial()
	producer := Must(at.Producer(w.Ctx, "keep/kinds", client.ProducerOptions{Compress: true}))(w.T)
	for _, m := range everyKind[:4] {
		Must(producer.Put(w.Ctx, m))(w.T)
		w.pass(time.Millisecond)
	}
	Must(producer.Put(w.Ctx, everyKind[0]))(w.T)
	briefly, cancel := context.WithTimeout(w.Ctx, time.Second)
	defer cancel()
	if _, err := at.Request(briefly, "keep/kinds", everyKind[4]); err == nil {
		w.T.Fatal("the request was answered")
	}
	w.Check(at.Close())
	for _, m := range w.peek("keep/kinds", client.PeekOptions{}) {
		w.Stored = append(w.Stored, m.Time.UTC())
	}
}

func (w *world) spendAttempts() {
	const queue = "keep/attempts"
	w.put(queue, 0, 9)
	judge := func(n, times int, verdict func(*client.Delivery)) {
		w.judge(queue, "", fmt.Sprint("n == ", n), times, verdict)
	}
	judge(7, 1, func(d *client.Delivery) { d.Reject("to be purged") })
	w.Check(w.Admin.Purge(w.Ctx, queue, client.PurgeOptions{Dead: true}))
	judge(6, 1, func(d *client.Delivery) { d.Reject("to be redriven") })
	w.Check(w.Admin.Redrive(w.Ctx, queue, ""))
	judge(0, 1, ack)
	judge(1, 1, func(d *client.Delivery) { d.Reject("no such customer") })
	judge(2, 3, func(d *client.Delivery) { d.ReleaseBecause("busy") })
	judge(3, 1, func(d *client.Delivery) { d.ReleaseAfter(time.Hour) })
	judge(4, 2, func(d *client.Delivery) { d.ReleaseAfter(0) })

	crashing := w.DialWith(client.Config{Token: w.Token, Name: "crashing"})
	w.Take(w.Consumer(crashing, queue, client.ConsumerOptions{Filter: "n == 5"}), 1)
	w.net.Cut("crashing", memnet.Anyone)
	w.pass(15 * time.Second)
}

func (w *world) moveApps() {
	w.apply(client.DomainSettings{Name: "every", Mode: client.Fanout, Apps: []string{"audit", "billing"}})
	w.put("every/orders", 0, 6)
	w.apply(client.DomainSettings{Name: "every", MaxMessages: new(int64(1000)), MaxBytes: new(int64(1 << 20)), MaxQueues: new(7),
		MaxDomainBytes: new(int64(8 << 20)), MaxMessageSize: new(64 << 10), TTL: new(1000 * time.Hour), Retain: new(500 * time.Hour),
		RetainBytes: new(int64(2 << 20)), MaxAttempts: new(4), RetryDelay: new(7 * time.Second), AckTimeout: new(9 * time.Minute),
		Spill: new(true), Ordered: new(true), Confirm: client.ConfirmAll, Dedup: new(3 * time.Hour), IdleDelete: new(100 * time.Hour)})
	w.judge("every/orders", "audit", "", 6, ack)
	w.Check(w.Admin.SeekApp(w.Ctx, "every/orders", "audit", client.AtOffset(2)))
	w.judge("every/orders", "billing", "n < 3 || n == 4", 4, ack)

	add := func(app string, options client.AppOptions) {
		Must(w.Admin.AddApp(w.Ctx, "fanout/events", app, options))(w.T)
	}
	add("evens", client.AppOptions{Filter: "n % 2 == 0"})
	add("purged", client.AppOptions{})
	add("removed", client.AppOptions{})
	w.put("fanout/events", 0, 4)
	add("late", client.AppOptions{From: client.Now()})
	add("late", client.AppOptions{MaxLag: new(700 * time.Hour)})
	w.Check(w.Admin.Purge(w.Ctx, "fanout/events", client.PurgeOptions{App: "purged"}))
	w.Check(w.Admin.RemoveApp(w.Ctx, "fanout/events", "removed"))
	w.put("fanout/events", 4, 6)

	w.put("fanout/unread", 0, 3)
	w.Check(w.Admin.Purge(w.Ctx, "fanout/unread", client.PurgeOptions{}))
	w.put("fanout/unread", 3, 5)

	w.apply(client.DomainSettings{Name: "solo", Mode: client.Priority, Exclusive: new(true)})
	w.put("solo/turns", 0, 3)
	for range 2 {
		w.judge("solo/turns", "", "", 1, func(d *client.Delivery) { w.Epoch = d.Epoch; d.Ack() })
	}
}

func (w *world) meetLimits() {
	w.apply(client.DomainSettings{Name: "small", Mode: client.Priority, MaxMessages: new(int64(20)), MaxDomainBytes: new(int64(1000))})
	producer := w.Producer(w.Dial(), "small/full")
	for n := range 30 {
		Must(producer.PutAsync(w.Ctx, Numbered(n)))(w.T)
	}
	w.wantError(producer.Flush(w.Ctx), client.ErrQueueFull)
	// A domain that is full has the primary log a refusal in place of the batch.
	Must(w.Producer(w.Dial(), "small/other").Put(w.Ctx, Padded(0, 900)))(w.T)
	w.pass(5 * time.Second)
	_, err := w.Producer(w.Dial(), "small/other").Put(w.Ctx, Numbered(1))
	w.wantError(err, client.ErrQueueFull)

	w.apply(client.DomainSettings{Name: "brief", Mode: client.Priority, TTL: new(time.Second), Dedup: new(time.Second)})
	Must(w.Producer(w.Dial(), "brief/expired").Put(w.Ctx, client.Message{ID: "forgotten"}))(w.T)
}

func (w *world) wantError(got, want error) {
	w.T.Helper()
	if !errors.Is(got, want) {
		w.T.Fatalf("got %v, want %v", got, want)
	}
}

func (w *world) removeSome() {
	w.apply(client.DomainSettings{Name: "gone", Mode: client.Priority, IdleDelete: new(5 * time.Second)})
	w.Check(w.Producer(w.Dial(), "gone/idle").Close())
	w.put("gone/removed", 0, 1)
	w.Check(w.Admin.RemoveQueue(w.Ctx, "gone/removed"))
	w.pass(time.Minute)
	w.Check(w.Admin.RemoveDomain(w.Ctx, "gone"))
}

const sparsePadding = 400

// leaveHoles fills some segments, and leaves little alive in each.
func (w *world) leaveHoles() {
	producer := w.Producer(w.Dial(), "keep/sparse")
	for n := range 24 {
		Must(producer.Put(w.Ctx, Padded(n, sparsePadding)))(w.T)
	}
	w.judge("keep/sparse", "", "n % 6 != 0", 20, ack)
	w.Listen(w.Dial(), "broadcast/news", client.ListenOptions{})
}

// fillTheDisk makes all history give way, so it comes before any that must stay.
func (w *world) fillTheDisk(disk *memfs.FS) {
	const queue = "fanout/trimmed"
	w.put(queue, 0, 4)
	w.judge(queue, "reader", "", 4, ack)
	w.put(queue, 4, 6)
	const ample, little = 1 << 40, 16 << 10
	disk.SetCapacity(ample)
	disk.SetCapacity(ample - Must(disk.FreeBytes(dataDir))(w.T) + little)
	w.Await("the history has given way", func() bool { return len(w.peek(queue, client.PeekOptions{})) == 2 })
	disk.SetCapacity(0)
	w.pass(5 * time.Second)
}

// packedMessages is more batches than any other queue has.
const packedMessages = 32

func (w *world) makeAPack() {
	producer := w.Producer(w.Dial(), "keep/packed")
	for n := range packedMessages {
		Must(producer.Put(w.Ctx, Numbered(n)))(w.T)
		w.pass(time.Millisecond)
	}
	for _, m := range w.peek("keep/packed", client.PeekOptions{}) {
		w.Packed = append(w.Packed, m.Time.UTC())
	}
	w.pass(5 * time.Second)
	w.judge("keep/packed", "", "n < 2", 2, ack)
}

const (
	stepSize        = 8
	steppedMessages = 10 * stepSize
)

// takeSteps adds, purges, moves and removes apps that have more messages than one entry may touch.
func (w *world) takeSteps() {
	const queue = "fanout/stepped"
	Must(w.Admin.AddApp(w.Ctx, queue, "moved", client.AppOptions{}))(w.T)
	w.put(queue, 0, steppedMessages)
	for _, app := range []string{"added", "removed"} {
		Must(w.Admin.AddApp(w.Ctx, queue, app, client.AppOptions{}))(w.T)
	}
	w.Check(w.Admin.Purge(w.Ctx, queue, client.PurgeOptions{App: "moved"}))
	w.Check(w.Admin.SeekApp(w.Ctx, queue, "moved", client.AtOffset(5)))
	w.Check(w.Admin.RemoveApp(w.Ctx, queue, "removed"))
}

// entry is the message of a numbered entry.
func entry(n int) client.Message {
	m := Padded(n, 200)
	m.Key = fmt.Sprint(n)
	return m
}

// fillStreamAndState purges a stream, and has a state queue replace, delete, pack and expire entries, and discard deletes in steps.
func (w *world) fillStreamAndState() {
	w.put("stream/news", 0, 3)
	w.Check(w.Admin.Purge(w.Ctx, "stream/news", client.PurgeOptions{}))
	w.put("stream/news", 3, 5)

	w.apply(client.DomainSettings{Name: "fleeting", Mode: client.State, TTL: new(time.Second), Retain: new(time.Second)})
	for _, queue := range []string{"state/prices", "fleeting/sessions"} {
		producer := w.Producer(w.Dial(), queue)
		for n := range 12 {
			Must(producer.PutAsync(w.Ctx, entry(n)))(w.T)
		}
		for n := range 12 {
			if n%6 != 1 {
				Must(producer.PutAsync(w.Ctx, client.Message{Topic: entry(n).Topic, Key: entry(n).Key, Delete: true}))(w.T)
			}
		}
		w.Check(producer.Close())
	}
	w.pass(10 * time.Second)
}

// scheduleAndChangeSome has messages wait for a delay and for a date, come due, and be changed one by one, also in steps.
func (w *world) scheduleAndChangeSome() {
	const queue = "later/jobs"
	w.apply(client.DomainSettings{Name: "later", Mode: client.Fanout, Apps: []string{"a", "b"}, Ordered: new(true),
		TTL: new(900 * time.Hour), DeadTTL: new(800 * time.Hour)})
	producer := w.Producer(w.Dial(), queue)
	for n := range 8 + steppedMessages {
		m := Numbered(n)
		switch {
		case n == 4:
			m.NotBefore = time.Now().Add(100 * time.Hour)
		case n == 5 || n == 6 || n == 7:
			m.Delay = 200 * time.Hour
		case n > 7:
			m.Delay = time.Second
		}
		Must(producer.PutAsync(w.Ctx, m))(w.T)
	}
	w.Check(producer.Close())
	w.judge(queue, "a", "n < 3", 3, func(d *client.Delivery) { d.Reject("no") })
	w.judge(queue, "a", "n == 3", 1, func(d *client.Delivery) { d.ReleaseAfter(time.Hour) })
	Must(w.Admin.PurgeSelectedDead(w.Ctx, queue, client.Selection{Offsets: []uint64{0}}))(w.T)
	Must(w.Admin.RedriveSelected(w.Ctx, queue, client.Selection{Offsets: []uint64{1}}))(w.T)
	Must(w.Admin.Retry(w.Ctx, queue, client.Selection{App: "a", Offsets: []uint64{3, 6}}))(w.T)
	w.pass(2 * time.Second)
	Must(w.Admin.PurgeSelected(w.Ctx, queue, client.Selection{Filter: "n == 7 || n > 8"}))(w.T)
}

const clockSetBy = time.Minute

func (w *world) setTheClock(ahead *atomic.Int64) {
	ahead.Store(int64(clockSetBy))
	w.pass(5 * time.Second)
	w.Corrected = time.Now().Add(clockSetBy).UTC()
	w.put("keep/packed", packedMessages, packedMessages+1)
}

// epilogue changes both state machines after their last checkpoints.
func (w *world) epilogue() {
	w.judge("keep/sparse", "", "n == 0", 1, ack)
	Must(w.Producer(w.Dial(), "keep/sparse").Put(w.Ctx, Padded(24, sparsePadding)))(w.T)
	w.put("keep/tail", 0, 2)
}
