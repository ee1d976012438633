package faults

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// awaitWarning returns the first of a kind that status gives.
func (w *world) awaitWarning(kind string) (found client.Warning) {
	w.T.Helper()
	w.Await("status warns of "+kind, func() bool {
		warnings := Must(w.Admin.Status(w.Ctx))(w.T).Warnings
		at := slices.IndexFunc(warnings, func(warning client.Warning) bool { return warning.Kind == kind })
		if at >= 0 {
			found = warnings[at]
		}
		return at >= 0
	})
	return found
}

func TestANodeThatStartsOnAnOlderCopyOfItsDirectoryIsRebuilt(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		l := w.newLedger()
		p := l.producer(w.Dial())
		Must(p.put(w.Ctx, 10))(t)
		nodes := w.ranked(queue)
		primary, witness, victim := nodes[0], nodes[1], nodes[2]
		older := w.disk(victim).Snapshot()
		for range 10 {
			Must(p.put(w.Ctx, 2))(t)
			w.Invite("client")
		}
		w.AwaitHealth()
		w.kill(victim)
		w.disks[host(victim)] = older
		w.start(victim)
		w.pass(everyTimeout)
		w.AwaitHealth()

		// Of the two that are left in the end, the victim has the longer log, so it must lead and deliver.
		w.kill(witness)
		Must(p.put(w.Ctx, 1))(t)
		w.kill(primary)
		w.start(witness)
		l.drainAndVerify(w.Dial(victim.Addr()))
		w.Check(failure(victim))
	})
}

func TestACopyWhoseCommittedEntriesTheOthersHaveLostKeepsItsFilesAndWarns(t *testing.T) {
	t.Parallel()
	simulate(t, 3, func(t *testing.T, w *world) {
		const precious = "only the keeper has this"
		w.Put(w.Producer(w.Dial(), queue), 0, 1)
		w.AwaitHealth()
		keeper, others := w.Primary(queue)
		older := []*memfs.FS{w.disk(others[0]).Snapshot(), w.disk(others[1]).Snapshot()}
		Must(w.Producer(w.Dial(), queue).Put(w.Ctx, client.Message{Body: []byte(precious)}))(t)
		log := fmt.Sprintf("/groups/p%d-", w.Info(queue).Partition)
		w.pass(everyTimeout)
		w.kill(w.Nodes...)
		for i, n := range others {
			w.disks[host(n)] = older[i]
		}
		w.start(others...)
		p := w.Producer(w.Dial(others[0].Addr()), queue)
		for n := range 5 {
			w.Put(p, n, n+1)
		}

		// The second start finds the copy set aside.
		for range 2 {
			w.start(keeper)
			if warning := w.awaitWarning(client.WarnContradictedCopy); !strings.Contains(warning.Detail, keeper.Name()) {
				t.Errorf("the warning is %+v", warning)
			}
			w.Put(p, 0, 100)
			w.pass(4 * everyTimeout)
			w.Check(failure(keeper))
			w.kill(keeper)
			if !slices.ContainsFunc(w.disk(keeper).Files(), func(file string) bool {
				return strings.Contains(file, log) && bytes.Contains(contents(w.disk(keeper), file), []byte(precious))
			}) {
				t.Fatal("the only copy of a confirmed message is gone")
			}
		}
	})
}
