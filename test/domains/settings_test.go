package domains

import (
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

func TestEachSettingStaysUntilItIsChangedOrUndone(t *testing.T) {
	r := start(t, 1)
	expect := func(got, want client.Domain) {
		t.Helper()
		if !reflect.DeepEqual(got, want) {
			t.Fatalf("got  %+v\nwant %+v", got, want)
		}
	}
	expect(r.apply(client.DomainSettings{Name: "d", Mode: client.Fanout}), client.Domain{Name: "d", Mode: client.Fanout, Apps: []string{},
		MaxMessageSize: 16 << 20, Retain: 24 * time.Hour, RetainBytes: 1 << 30, MaxAttempts: 5, RetryDelay: 5 * time.Second,
		AckTimeout: 30 * time.Minute, Confirm: client.ConfirmQuorum, Dedup: 2 * time.Minute, IdleDelete: 30 * time.Minute})

	all := client.Domain{Name: "d", Mode: client.Fanout, Apps: []string{"a", "b"}, MaxMessages: 1, MaxBytes: 2, MaxQueues: 3, MaxDomainBytes: 4,
		MaxMessageSize: 5, TTL: 6, DeadTTL: 14, Retain: 7, RetainBytes: 8, MaxAttempts: 9, RetryDelay: 10, AckTimeout: 11,
		Spill: true, Ordered: true, Confirm: client.ConfirmAll, Dedup: 12, IdleDelete: 13}
	settingsOf := func(d client.Domain) client.DomainSettings {
		return client.DomainSettings{Name: d.Name, Apps: d.Apps, MaxMessages: &d.MaxMessages, MaxBytes: &d.MaxBytes, MaxQueues: &d.MaxQueues,
			MaxDomainBytes: &d.MaxDomainBytes, MaxMessageSize: &d.MaxMessageSize, TTL: &d.TTL, DeadTTL: &d.DeadTTL, Retain: &d.Retain, RetainBytes: &d.RetainBytes,
			MaxAttempts: &d.MaxAttempts, RetryDelay: &d.RetryDelay, AckTimeout: &d.AckTimeout, Spill: &d.Spill, Exclusive: &d.Exclusive,
			Ordered: &d.Ordered, Confirm: d.Confirm, Dedup: &d.Dedup, IdleDelete: &d.IdleDelete}
	}
	expect(r.apply(settingsOf(all)), all)
	r.restart()
	expect(r.apply(client.DomainSettings{Name: "d"}), all)
	all.Spill, all.Exclusive = false, true
	expect(r.apply(client.DomainSettings{Name: "d", Spill: new(false), Exclusive: new(true)}), all)
	expect(Must(r.admin.Domains(r.Ctx))(t)[1], all)

	all.Retain = 0
	expect(r.apply(client.DomainSettings{Name: "d", Retain: &all.Retain, RetainBytes: &all.RetainBytes}), all)
	all.RetainBytes = 0
	expect(r.apply(client.DomainSettings{Name: "d", Retain: &all.Retain}), all)

	none := client.Domain{Name: "d", Mode: client.Fanout, Apps: []string{}, Confirm: client.ConfirmQuorum}
	undone := r.apply(settingsOf(none))
	none.MaxMessageSize = 64 << 20
	expect(undone, none)
}

func TestTheDeadTTLFollowsTheTTLUntilItIsChosen(t *testing.T) {
	r := start(t, 1)
	const fortnight = 14 * 24 * time.Hour
	for i, step := range []struct {
		ttl, deadTTL *time.Duration
		want         time.Duration
	}{
		{nil, nil, 0},
		{new(time.Hour), nil, fortnight},
		{new(time.Minute), nil, fortnight},
		{new(time.Duration(0)), nil, 0},
		{new(time.Hour), new(time.Second), time.Second},
		{new(time.Duration(0)), nil, time.Second},
		{nil, new(time.Duration(0)), 0},
		{new(time.Hour), nil, 0},
	} {
		if got := r.apply(client.DomainSettings{Name: "priority", TTL: step.ttl, DeadTTL: step.deadTTL}).DeadTTL; got != step.want {
			t.Fatalf("after change %d it is %v, want %v", i, got, step.want)
		}
	}
	if got := r.apply(client.DomainSettings{Name: "state", TTL: new(time.Hour)}).DeadTTL; got != 0 {
		t.Errorf("a state domain has a dead TTL of %v", got)
	}
	r.refused(errorOf(r.admin.ApplyDomain(r.Ctx, client.DomainSettings{Name: "state", DeadTTL: new(time.Hour)})), client.ErrInvalid, "--dead-ttl")
}

func TestASettingThatCannotBeRightIsRefusedAndChangesNothing(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "priority", Spill: new(true)})
	before := Must(r.admin.Domains(r.Ctx))(t)
	var many []string
	for i := range 257 {
		many = append(many, fmt.Sprint(i))
	}
	for complaint, settings := range map[string]client.DomainSettings{
		"--max-messages is from 0":          {Name: "fanout", MaxMessages: new(int64(-1)), TTL: new(time.Hour)},
		"at most 64 MiB":                    {Name: "fanout", MaxMessageSize: new(64<<20 + 1)},
		"--ttl is from 0 to 3650d":          {Name: "fanout", TTL: new(100 * 365 * 24 * time.Hour)},
		"--dedup is from 0":                 {Name: "new", Mode: client.Priority, Dedup: new(-time.Second)},
		"--max-attempts is from 0":          {Name: "fanout", MaxAttempts: new(1 << 30)},
		"the limit is 256 names":            {Name: "fanout", Apps: many},
		"not a valid app name":              {Name: "fanout", Apps: []string{"a b"}},
		"--apps is for a fan-out domain":    {Name: "priority", Apps: []string{"a"}},
		"both --spill and --exclusive":      {Name: "priority", Exclusive: new(true)},
		"--ttl makes no sense":              {Name: "broadcast", TTL: new(time.Hour)},
		"--ordered makes no sense":          {Name: "new", Mode: client.Broadcast, Ordered: new(true)},
		"--max-domain-bytes makes no sense": {Name: "broadcast", MaxDomainBytes: new(int64(1))},
		"--max-messages makes no sense":     {Name: "stream", MaxMessages: new(int64(1))},
		"--max-attempts makes no sense":     {Name: "state", MaxAttempts: new(1)},
		"only --max-queues, --max-message-size, --retain, --retain-bytes, --confirm, --dedup, --idle-delete": {Name: "stream", TTL: new(time.Hour)},
		"needs --retain or --retain-bytes": {Name: "stream", Retain: new(time.Duration(0)), RetainBytes: new(int64(0))},
	} {
		r.refused(errorOf(r.admin.ApplyDomain(r.Ctx, settings)), client.ErrInvalid, complaint)
	}
	if after := Must(r.admin.Domains(r.Ctx))(t); !reflect.DeepEqual(after, before) {
		t.Fatalf("the domains have become %+v", after)
	}
}

func TestTheDomainsStreamAndStateMayBeReplacedWhileTheyHaveNoQueue(t *testing.T) {
	r := start(t, 1)
	if d := r.apply(client.DomainSettings{Name: "stream", Retain: new(time.Duration(0))}); d.Retain != 0 || d.RetainBytes != 1<<30 {
		t.Fatalf("a stream without a limit on age is %+v", d)
	}
	r.Put(r.Producer(r.at, "stream/q"), 0, 1)
	asFanout := client.DomainSettings{Name: "stream", Mode: client.Fanout}
	r.refused(errorOf(r.admin.ApplyDomain(r.Ctx, asFanout)), client.ErrConflict, "while it has queues")
	r.Check(r.admin.RemoveQueue(r.Ctx, "stream/q"))
	if d := r.apply(asFanout); d.Mode != client.Fanout || d.MaxAttempts != 5 || d.Retain != 24*time.Hour {
		t.Fatalf("the domain has become %+v", d)
	}
	r.Put(r.Producer(r.at, "stream/q"), 1, 3)
	r.Same("the queue of the new mode", r.drain("stream/q", "a", 2), Numbers(1, 3))

	r.Check(r.admin.RemoveDomain(r.Ctx, "state"))
	r.restart()
	r.refused(errorOf(r.at.Listen(r.Ctx, "state/q", client.ListenOptions{})), client.ErrNotFound, "no domain state")
}

func TestOperatorsWhoChangeDifferentSettingsAtOnceUndoNothing(t *testing.T) {
	r := start(t, 1)
	var applying sync.WaitGroup
	for _, settings := range []client.DomainSettings{{MaxQueues: new(7)}, {MaxAttempts: new(7)}, {MaxMessageSize: new(7)}, {Ordered: new(true)}} {
		applying.Go(func() {
			settings.Name, settings.Mode = "d", client.Priority
			if _, err := r.admin.ApplyDomain(r.Ctx, settings); err != nil {
				t.Error(err)
			}
		})
	}
	applying.Wait()
	if d := r.apply(client.DomainSettings{Name: "d"}); d.MaxQueues != 7 || d.MaxAttempts != 7 || d.MaxMessageSize != 7 || !d.Ordered {
		t.Fatalf("the domain is %+v", d)
	}
}

func TestListedAppsAreRegisteredInEveryQueueAndNoOtherIsAllowed(t *testing.T) {
	r := start(t, 1)
	r.apply(client.DomainSettings{Name: "d", Mode: client.Fanout, Apps: []string{"b", "a", "a"}, Retain: new(time.Duration(0))})
	r.Put(r.Producer(r.at, "d/q"), 0, 10)
	r.Same("the first app", r.drain("d/q", "a", 10), Numbers(0, 10))
	r.Same("an app that was never attached", r.drain("d/q", "b", 5), Numbers(0, 5))
	r.refused(errorOf(r.at.Consumer(r.Ctx, "d/q", client.ConsumerOptions{App: "c"})), client.ErrRefused, "--apps")
	r.refused(errorOf(r.admin.AddApp(r.Ctx, "d/other", "c", client.AppOptions{})), client.ErrRefused, "a, b", "--apps")
	r.refused(errorOf(r.admin.Queue(r.Ctx, "d/other")), client.ErrNotFound)
	r.refused(r.admin.RemoveApp(r.Ctx, "d/q", "b"), client.ErrConflict, "--apps")

	r.apply(client.DomainSettings{Name: "d", Apps: []string{"a", "c"}})
	if b, c := r.app("d/q", "b"), r.app("d/q", "c"); b.Lag != 5 || c.Lag != 5 {
		t.Fatalf("the app that left the list is %+v, and the one that joined it %+v", b, c)
	}
	r.refused(errorOf(r.at.Consumer(r.Ctx, "d/q", client.ConsumerOptions{App: "b"})), client.ErrRefused, "--apps")
	r.Check(r.admin.RemoveApp(r.Ctx, "d/q", "b"))
	r.apply(client.DomainSettings{Name: "d", Apps: []string{}})
	r.Same("any app, without a list", r.drain("d/q", "z", 5), Numbers(5, 10))
	if slices.ContainsFunc(r.Info("d/q").Apps, func(app client.AppInfo) bool { return app.Name == "b" }) {
		t.Fatal("the removed app is still there")
	}
}
