package formats

import (
	"bytes"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/net/link"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/server/offline"
	"github.com/ramify-mq/ramify/storage"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func restored(t *testing.T, recording, name string) *memfs.FS {
	disk := memfs.New()
	Must(offline.Restore(disk, dataDir, bytes.NewReader(Must(os.ReadFile(path.Join(recording, name)))(t))))(t)
	return disk
}

// openWhole checks one form of a recording, which must be of a format, against the history of that format or an earlier one.
func openWhole(t *testing.T, recording, form string, format int, history string) {
	synctest.Test(t, func(t *testing.T) {
		// The recording named raised was made that much later than its history.
		time.Sleep(2 * recordingTakes)
		load := inMemory
		if form == backupFile {
			load = restored
		}
		disk := load(t, recording, form)
		wantFormat(t, disk, format)
		w := open(t, history, disk, dataDir)
		w.wantNodeAndQueues(history, form == compacted || form == backupFile)
		w.wantTokens()
		w.wantEveryKind()
		w.wantAttempts()
		w.wantPositions()
		w.wantLimits()
		if history != format1 {
			w.wantLevel2()
		}
		if history >= format3 {
			w.wantLevel3()
		}
		if history >= format4 {
			w.wantLevel4()
		}
		if history >= format5 {
			w.wantLevel5()
		}
		w.Await("the level has risen", func() bool { return Must(w.Admin.Status(w.Ctx))(t).Level == model.LatestLevel.Number() })
		w.wantDomains(history)
		w.Nodes[0].Close()
		wantFormat(t, disk, storage.FormatVersion)
	})
}

func TestFormat1OpensWhole(t *testing.T) {
	for _, form := range []string{wholeLog, compacted, backupFile} {
		t.Run(form, func(t *testing.T) { openWhole(t, format1, form, 1, format1) })
	}
}

func TestFormat2OpensWhole(t *testing.T) {
	for form, history := range map[string]string{wholeLog: format2, compacted: format2, backupFile: format2, raised: format1} {
		t.Run(form, func(t *testing.T) { openWhole(t, format2, form, 2, history) })
	}
}

func TestFormat3OpensWhole(t *testing.T) {
	for form, history := range map[string]string{wholeLog: format3, compacted: format3, backupFile: format3, raised: format1} {
		t.Run(form, func(t *testing.T) { openWhole(t, format3, form, 3, history) })
	}
}

func TestFormat4OpensWhole(t *testing.T) {
	for form, history := range map[string]string{wholeLog: format4, compacted: format4, backupFile: format4, raised: format1} {
		t.Run(form, func(t *testing.T) { openWhole(t, format4, form, 4, history) })
	}
}

func TestFormat5OpensWhole(t *testing.T) {
	for form, history := range map[string]string{wholeLog: format5, compacted: format5, backupFile: format5, raised: format1} {
		t.Run(form, func(t *testing.T) { openWhole(t, format5, form, 5, history) })
	}
}

func TestARecoveryKeepsTheIssuers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(recordingTakes)
		disk := inMemory(t, format4, compacted)
		Must(offline.Recover(disk, dataDir))(t)
		open(t, format4, disk, dataDir).wantLevel4()
	})
}

func TestFormat1OpensOnARealDiskFortyYearsLater(t *testing.T) {
	data := t.TempDir()
	if err := os.CopyFS(data, os.DirFS(path.Join(format1, compacted))); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(40 * 365 * 24 * time.Hour)
		w := open(t, format1, storage.OS(), data)
		w.wantKept("keep/sparse", client.PeekOptions{}, 6, 12, 18, 24)
		w.wantKept("keep/attempts", client.PeekOptions{Dead: true}, 1, 2)
		w.Await("what has a TTL has expired", func() bool { return w.app("every/orders", "audit").Expired == 4 })
		w.wantRefused("expiring")
		w.wantRefused("revoked")
		w.put("keep/tail", 2, 3)
		w.Same("the tail", w.Drain(w.Consumer(w.Dial(), "keep/tail", client.ConsumerOptions{}), 3), Numbers(0, 3))
	})
}

func wantWhole(t *testing.T, disk storage.FS) offline.Inspection {
	t.Helper()
	found := Must(offline.Inspect(disk, dataDir, func(model.PartitionID, int64, int64) error { return nil }))(t)
	if !found.Whole {
		t.Fatalf("%+v", found)
	}
	return found
}

func wantFormat(t *testing.T, disk storage.FS, format int) {
	t.Helper()
	if got := wantWhole(t, disk).Format; got != format {
		t.Errorf("the directory has format %d, want %d", got, format)
	}
}

func want[T any](w *world, what string, got, want T) {
	w.T.Helper()
	if !reflect.DeepEqual(got, want) {
		w.T.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func (w *world) peek(queue string, options client.PeekOptions) (messages []*client.Peeked) {
	w.T.Helper()
	for m, err := range w.Dial().Peek(w.Ctx, queue, options) {
		messages = append(messages, Must(m, err)(w.T))
	}
	return messages
}

// wantKept expects Numbered or Padded messages, each at the offset of its number.
func (w *world) wantKept(queue string, options client.PeekOptions, numbers ...int) []*client.Peeked {
	w.T.Helper()
	var got []int
	messages := w.peek(queue, options)
	for _, m := range messages {
		got = append(got, Number(m.Message))
		want(w, queue+": the topic and properties", []any{m.Topic, m.Props},
			[]any{Numbered(int(m.Offset)).Topic, client.Props{"n": int64(m.Offset)}})
	}
	w.Same(queue+" "+options.App, got, numbers)
	return messages
}

func (w *world) wantNodeAndQueues(history string, withEpilogue bool) {
	nodes := Must(w.Admin.Status(w.Ctx))(w.T).Nodes
	want(w, "the nodes", []any{len(nodes), nodes[0].Name}, []any{1, "node-1"})

	nextOffsets := map[string]uint64{"brief/expired": 1, "broadcast/news": 0, "every/orders": 6, "fanout/events": 6, "fanout/unread": 5,
		"keep/attempts": 9, "keep/kinds": 5, "keep/sparse": 24, "small/full": 20, "small/other": 1, "solo/turns": 3}
	if history >= format3 {
		nextOffsets["stream/news"], nextOffsets["state/prices"], nextOffsets["fleeting/sessions"] = 5, 22, 24
	}
	if history >= format5 {
		nextOffsets["later/jobs"] = 8 + steppedMessages
	}
	if history != format1 {
		nextOffsets["fanout/trimmed"], nextOffsets["fanout/stepped"], nextOffsets["keep/packed"] = 6, steppedMessages, packedMessages+1
	}
	sparse := []int{0, 6, 12, 18}
	if withEpilogue {
		nextOffsets["keep/sparse"], nextOffsets["keep/tail"], sparse = 25, 2, []int{6, 12, 18, 24}
		w.wantKept("keep/tail", client.PeekOptions{}, 0, 1)
	}
	got := map[string]uint64{}
	for _, queue := range Must(w.Admin.Queues(w.Ctx))(w.T) {
		got[queue.Name] = queue.NextOffset
	}
	want(w, "the queues and their next offsets", got, nextOffsets)
	for _, m := range w.wantKept("keep/sparse", client.PeekOptions{}, sparse...) {
		want(w, "a body", m.Body, Padded(int(m.Offset), sparsePadding).Body)
	}
}

// wantDomains spells out the defaults that the recording was made with, which a later version's must not replace.
func (w *world) wantDomains(history string) {
	// A domain from before there was a dead TTL takes its TTL.
	deadTTL := func(ttl time.Duration) time.Duration {
		if history >= format5 {
			return 14 * 24 * time.Hour
		}
		return ttl
	}
	domain := func(name string, mode client.Mode, edit func(*client.Domain)) client.Domain {
		d := client.Domain{Name: name, Mode: mode, Apps: []string{}, MaxMessageSize: 16 << 20, MaxAttempts: 5, RetryDelay: 5 * time.Second,
			AckTimeout: 30 * time.Minute, Confirm: client.ConfirmQuorum, Dedup: 2 * time.Minute, IdleDelete: 30 * time.Minute}
		edit(&d)
		return d
	}
	// These two come with level 3.
	followed := func(d *client.Domain) {
		d.Retain, d.RetainBytes = 24*time.Hour, 1<<30
		d.MaxAttempts, d.RetryDelay, d.AckTimeout = 0, 0, 0
	}
	got := Must(w.Admin.Domains(w.Ctx))(w.T)
	got = slices.DeleteFunc(got, func(d client.Domain) bool { return d.Name == "fleeting" || d.Name == "later" })
	for i := range got {
		got[i].Queues = 0
	}
	want(w, "the domains", got, []client.Domain{
		domain("brief", client.Priority, func(d *client.Domain) { d.TTL, d.DeadTTL, d.Dedup = time.Second, deadTTL(time.Second), time.Second }),
		domain("broadcast", client.Broadcast, func(d *client.Domain) { d.MaxAttempts, d.RetryDelay, d.AckTimeout, d.Dedup = 0, 0, 0, 0 }),
		{Name: "every", Mode: client.Fanout, Apps: []string{"audit", "billing"}, MaxMessages: 1000, MaxBytes: 1 << 20, MaxQueues: 7,
			MaxDomainBytes: 8 << 20, MaxMessageSize: 64 << 10, TTL: 1000 * time.Hour, Retain: 500 * time.Hour, RetainBytes: 2 << 20,
			MaxAttempts: 4, RetryDelay: 7 * time.Second, AckTimeout: 9 * time.Minute, Spill: true, Ordered: true, Confirm: client.ConfirmAll,
			DeadTTL: deadTTL(1000 * time.Hour), Dedup: 3 * time.Hour, IdleDelete: 100 * time.Hour},
		domain("fanout", client.Fanout, func(d *client.Domain) { d.Retain, d.RetainBytes = 24*time.Hour, 1<<30 }),
		domain("keep", client.Priority, func(d *client.Domain) { d.MaxAttempts, d.Dedup = 3, 48*time.Hour }),
		domain("priority", client.Priority, func(*client.Domain) {}),
		domain("small", client.Priority, func(d *client.Domain) { d.MaxMessages, d.MaxDomainBytes = 20, 1000 }),
		domain("solo", client.Priority, func(d *client.Domain) { d.Exclusive = true }),
		domain("state", client.State, followed),
		domain("stream", client.Stream, followed),
	})
}

func (w *world) wantTokens() {
	byNote := map[string]client.TokenInfo{}
	for _, token := range Must(w.Admin.Tokens(w.Ctx))(w.T) {
		if !byNote[token.Note].Own {
			byNote[token.Note] = token
		}
	}
	_, listed := byNote["revoked"]
	want(w, "the revoked token is listed", listed, false)
	want(w, "the admin's token is listed", byNote["admin.token of node-1"].Own, true)
	want(w, "the grants", [][]string{byNote["confined"].Put, byNote["confined"].Get}, [][]string{{"keep"}, {"every", "solo"}})
	want(w, "the life of a token", byNote["expiring"].Expires.Sub(byNote["expiring"].Issued).Truncate(time.Minute), 1000*time.Hour)

	w.wantRefused("revoked")
	w.DialWith(client.Config{Token: w.Tokens["expiring"]})
	proxy := Must(server.StartProxy(w.Ctx, server.ProxyConfig{
		Config: server.Config{Settings: server.Settings{Listen: "proxy:0"}, Network: w.net.Host("proxy"), Join: w.Tokens["proxy"]}}))(w.T)
	defer proxy.Close()
	confined := w.DialWith(client.Config{Token: w.Tokens["confined"], Addrs: []string{proxy.Addr()}})
	defer confined.Close()
	w.Producer(confined, "keep/kinds")
	_, err := confined.Producer(w.Ctx, "solo/turns", client.ProducerOptions{})
	w.wantError(err, client.ErrForbidden)
}

func (w *world) wantEveryKind() {
	at := w.Dial()
	receipt := Must(w.Producer(at, "keep/kinds").Put(w.Ctx, client.Message{ID: everyKind[0].ID}))(w.T)
	want(w, "a put with a remembered ID", []any{receipt.Duplicate, receipt.Offset}, []any{true, uint64(0)})
	var order []uint64
	for _, d := range w.Take(w.Consumer(at, "keep/kinds", client.ConsumerOptions{}), len(everyKind)) {
		order = append(order, d.Offset)
		want(w, "a message", client.Message{Body: d.Body, Topic: d.Topic, Key: d.Key, Props: d.Props, ID: d.ID, Urgent: d.Urgent}, everyKind[d.Offset])
		want(w, "its time", d.Time.UTC(), w.Stored[d.Offset])
		want(w, "it is a request", d.IsRequest(), d.Offset == 4)
	}
	want(w, "the order, with the urgent one first", order, []uint64{3, 0, 1, 2, 4})
}

func (w *world) wantAttempts() {
	const queue = "keep/attempts"
	dead := w.wantKept(queue, client.PeekOptions{Dead: true}, 1, 2)
	want(w, "the dead letters", []any{dead[0].Reason, dead[0].Attempts, dead[1].Reason, dead[1].Attempts},
		[]any{"no such customer", 1, "out of attempts (3): busy", 3})
	w.wantKept(queue, client.PeekOptions{App: "default"}, 3, 4, 5, 6, 8)
	attempts := map[int]int{}
	for d, err := range w.Consumer(w.Dial(), queue, client.ConsumerOptions{Limit: 4}).Messages(w.Ctx) {
		attempts[Number(Must(d, err)(w.T).Message)] = d.Attempt
		d.Ack()
	}
	want(w, "the attempts", attempts, map[int]int{4: 3, 5: 2, 6: 1, 8: 1})
	want(w, "the delayed", w.app(queue, "default").Delayed, 1)
}

func (w *world) wantPositions() {
	w.wantKept("every/orders", client.PeekOptions{}, 0, 1, 2, 3, 4, 5)
	w.wantKept("every/orders", client.PeekOptions{App: "audit"}, 2, 3, 4, 5)
	w.wantKept("every/orders", client.PeekOptions{App: "billing"}, 3, 5)
	want(w, "the generation after a seek", w.app("every/orders", "audit").Generation, 2)
	w.Check(w.Admin.SeekApp(w.Ctx, "every/orders", "billing", client.Oldest()))
	w.Same("a replay", w.Drain(w.Consumer(w.Dial(), "every/orders", client.ConsumerOptions{App: "billing"}), 6), Numbers(0, 6))

	var apps []string
	for _, app := range w.Info("fanout/events").Apps {
		apps = append(apps, app.Name+" "+app.Filter+" "+app.MaxLag.String())
	}
	slices.Sort(apps)
	want(w, "the apps", apps, []string{"evens n % 2 == 0 0s", "late  700h0m0s", "purged  0s"})
	w.wantKept("fanout/events", client.PeekOptions{App: "evens"}, 0, 2, 4)
	w.wantKept("fanout/events", client.PeekOptions{App: "late"}, 4, 5)
	w.wantKept("fanout/events", client.PeekOptions{App: "purged"}, 4, 5)
	w.Same("what waited for a first app", w.Drain(w.Consumer(w.Dial(), "fanout/unread", client.ConsumerOptions{App: "first"}), 2), []int{3, 4})

	if d := w.Take(w.Consumer(w.Dial(), "solo/turns", client.ConsumerOptions{}), 1)[0]; d.Offset != 2 || d.Epoch <= w.Epoch {
		w.T.Errorf("offset %d came in epoch %d, after %d", d.Offset, d.Epoch, w.Epoch)
	}
}

func (w *world) wantLimits() {
	w.wantKept("small/full", client.PeekOptions{}, Numbers(0, 20)...)
	w.wantKept("small/other", client.PeekOptions{}, 0)
	_, err := w.Producer(w.Dial(), "small/full").Put(w.Ctx, Numbered(20))
	w.wantError(err, client.ErrQueueFull)
	want(w, "the expired", w.app("brief/expired", "default").Expired, 1)
}

func (w *world) wantLevel2() {
	w.wantKept("fanout/trimmed", client.PeekOptions{}, 4, 5)
	warnings := Must(w.Admin.Status(w.Ctx))(w.T).Warnings
	want(w, "the loss of history is told", slices.ContainsFunc(warnings, func(w client.Warning) bool { return w.Kind == client.WarnHistoryDropped }), true)

	var times []time.Time
	for _, m := range w.wantKept("keep/packed", client.PeekOptions{App: "default"}, Numbers(2, packedMessages+1)...) {
		times = append(times, m.Time.UTC())
	}
	want(w, "the times in a pack", times[:len(times)-1], w.Packed[2:])
	want(w, "the time after the clock was set", times[len(times)-1].Truncate(time.Second), w.Corrected.Truncate(time.Second))

	want(w, "the apps after their steps", len(w.Info("fanout/stepped").Apps), 2)
	w.wantKept("fanout/stepped", client.PeekOptions{App: "added"}, Numbers(0, steppedMessages)...)
	w.wantKept("fanout/stepped", client.PeekOptions{App: "moved"}, Numbers(5, steppedMessages)...)
}

func (w *world) wantLevel3() {
	w.wantKept("stream/news", client.PeekOptions{}, 3, 4)
	var live, deletes []int
	for _, m := range w.peek("state/prices", client.PeekOptions{}) {
		if m.Delete {
			deletes = append(deletes, int(m.Offset))
			continue
		}
		live = append(live, int(m.Offset))
		want(w, "an entry's body", m.Body, entry(int(m.Offset)).Body)
	}
	want(w, "the entries and the deletes", [][]int{live, deletes}, [][]int{{1, 7}, Numbers(12, 22)})
	want(w, "what is left after a TTL and the retention", len(w.peek("fleeting/sessions", client.PeekOptions{})), 0)
	want(w, "the expired entries", w.Info("fleeting/sessions").Expired, 2)
}

func (w *world) wantLevel4() {
	issuers := Must(w.Admin.Issuers(w.Ctx))(w.T)
	for i := range issuers {
		want(w, "the keys of "+issuers[i].Name, len(issuers[i].Keys), i+1)
		issuers[i].Keys = nil
	}
	want(w, "the issuers", issuers, []client.Issuer{
		{Name: "plain", Put: []string{}, Get: []string{}, MaxSubscriptions: 100, MaxPutRate: 20, MaxMessageSize: 64 << 10},
		{Name: "shop", Put: []string{"keep/kinds?topic=eu.#"}, Get: []string{"every/orders", "keep"}, Coherent: true, MaxSubscriptions: 3, MaxPutRate: 4, MaxMessageSize: 5},
	})
	doors := w.Nodes[0].Doors()
	for _, name := range []string{"first key", "second key"} {
		token := Must(doors.Admit(w.Ctx, w.Tokens[name], Patience))(w.T)
		w.Check(token.CheckGet("keep/kinds"))
		w.wantError(token.CheckGet("solo/turns"), client.ErrForbidden)
		token.Release()
	}
	_, err := doors.Admit(w.Ctx, w.Tokens["removed issuer"], Patience)
	w.wantError(err, client.ErrUnauthorized)
}

func (w *world) wantLevel5() {
	const queue = "later/jobs"
	w.wantKept(queue, client.PeekOptions{App: "a"}, 1, 3, 4, 5, 6, 8)
	w.wantKept(queue, client.PeekOptions{App: "a", Dead: true}, 2)
	w.wantKept(queue, client.PeekOptions{App: "a", Scheduled: true}, 4, 5)
	w.wantKept(queue, client.PeekOptions{App: "b"}, 0, 1, 2, 3, 4, 5, 6, 8)
	scheduled := w.wantKept(queue, client.PeekOptions{App: "b", Scheduled: true}, 4, 5, 6)
	for i, wait := range []time.Duration{100 * time.Hour, 200 * time.Hour} {
		want(w, "how far ahead a message is scheduled", scheduled[i].NotBefore.Sub(scheduled[i].Time).Round(time.Minute), wait)
	}
	why := Must(w.Admin.Why(w.Ctx, queue))(w.T).Apps[1].Causes
	if due := scheduled[0].NotBefore.UTC().Format(time.RFC3339); !strings.HasSuffix(why[len(why)-1].Detail, "offset 4 is due at "+due) {
		w.T.Errorf("why says %+v, and offset 4 is due at %s", why, due)
	}
	want(w, "the delayed, after a retry", w.app(queue, "a").Delayed, 0)
}

func (w *world) wantRefused(token string) {
	w.T.Helper()
	_, err := client.Dial(link.WithDialFunc(w.Ctx, w.net.Host("client").Dial), client.Config{Token: w.Tokens[token]})
	w.wantError(err, client.ErrUnauthorized)
}
