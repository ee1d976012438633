package faults

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/server"
	"github.com/ramify-mq/ramify/test/support/memfs"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

// fileKind is the first or the last file that matches a pattern under the data directory.
// In the pattern, QUEUE is the directory of the queue's log.
type fileKind struct {
	pattern string
	last    bool
}

var fileKinds = map[string]fileKind{
	"the format":                {pattern: "FORMAT"},
	"the identity":              {pattern: "node"},
	"a spare":                   {pattern: ".node.spare"},
	"the token":                 {pattern: "admin.token"},
	"a manifest":                {pattern: "QUEUE/manifest"},
	"a checkpoint":              {pattern: "QUEUE/*.checkpoint"},
	"a sealed segment":          {pattern: "QUEUE/*.segment"},
	"an active segment":         {pattern: "QUEUE/*.segment", last: true},
	"the topology's manifest":   {pattern: "groups/p0-*/manifest"},
	"the topology's checkpoint": {pattern: "groups/p0-*/*.checkpoint"},
	"the topology's segment":    {pattern: "groups/p0-*/*.segment", last: true},
}

func (k fileKind) find(t *testing.T, disk *memfs.FS, partition int) (found string) {
	t.Helper()
	pattern := path.Join(dataDir, strings.Replace(k.pattern, "QUEUE", fmt.Sprintf("groups/p%d-*", partition), 1))
	for _, file := range disk.Files() {
		if Must(path.Match(pattern, file))(t) && (found == "" || k.last) {
			found = file
		}
	}
	if found == "" {
		t.Fatalf("%s is not among %v", pattern, disk.Files())
	}
	return found
}

type harm func(disk *memfs.FS, file string) error

var harms = map[string]harm{
	"a flipped bit": func(disk *memfs.FS, file string) error {
		// It hits a message if there is one, since damage to what nobody needs may go unseen.
		data := contents(disk, file)
		at := len(data) / 2
		return disk.FlipBit(file, 8*int64(at+max(0, bytes.Index(data[at:], []byte(padding)))))
	},
	"a truncation": func(disk *memfs.FS, file string) error {
		return disk.Truncate(file, int64(len(contents(disk, file))/2))
	},
}

// contents is nil for a file that is gone.
func contents(disk *memfs.FS, name string) []byte {
	size, _ := disk.Size(name)
	file, err := disk.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data := make([]byte, size)
	read, _ := file.ReadAt(data, 0)
	return data[:read]
}

// forEachDamage stores a backlog, stops the first node and damages one of its files.
func forEachDamage(t *testing.T, nodes int, test func(t *testing.T, l *ledger, file string)) {
	t.Parallel()
	for kindName, kind := range fileKinds {
		for harmName, harm := range harms {
			if !*long && nodes > 1 && path.Ext(kind.pattern) != ".segment" {
				continue
			}
			t.Run(harmName+" in "+kindName, func(t *testing.T) {
				simulate(t, nodes, func(t *testing.T, w *world) {
					l, at := w.newLedger(), w.Dial()
					p, s := l.producer(at), l.consumer(at, 1)
					for range 16 {
						Must(p.put(w.Ctx, 10))(t)
					}
					w.Check(s.ackWait(w.Ctx, Must(s.take(w.Ctx))(t)))
					w.Check(at.Close())
					partition, disk := w.Info(queue).Partition, w.disk(w.Nodes[0])
					w.Nodes[0].Shutdown()
					file := kind.find(t, disk, partition)
					w.Check(harm(disk, file))
					test(t, l, file)
				})
			})
		}
	}
}

func TestADamagedNodeNeverServesAHoleAndRepairsItself(t *testing.T) {
	forEachDamage(t, 3, func(t *testing.T, l *ledger, file string) {
		w := l.w
		victim := w.Nodes[0]
		damaged := contents(w.disk(victim), file)
		primary, _ := w.Primary(queue)
		w.start(victim)
		w.kill(primary)
		brief, cancel := context.WithTimeout(w.Ctx, 3*time.Second)
		defer cancel()
		if info, err := w.Admin.Queue(brief, queue); err == nil && (info.NextOffset != 160 || info.Apps[0].Lag != 159) {
			t.Fatalf("the queue is there with %+v", info)
		} else if err != nil && !errors.Is(err, client.ErrUnreachable) {
			t.Fatalf("the queue is neither whole nor unavailable: %v", err)
		}

		w.start(primary)
		w.Await("the damage is gone", func() bool { return !bytes.Equal(contents(w.disk(victim), file), damaged) })
		w.AwaitHealth()
		w.Check(failure(victim))

		// Of the two that are left in the end, the victim has the longer log, so it must lead and deliver.
		behind, witness := w.Nodes[1], w.Nodes[2]
		w.kill(behind)
		Must(l.producer(w.Dial(victim.Addr())).put(w.Ctx, 1))(t)
		w.kill(witness)
		w.start(behind)
		l.drainAndVerify(w.Dial(victim.Addr()))
		w.Check(failure(victim))
	})
}

func TestSlowlyADamagedLoneNodeHasAllItsDataOrStopsAndNamesTheFile(t *testing.T) {
	slow(t)
	forEachDamage(t, 1, func(t *testing.T, l *ledger, file string) {
		w := l.w
		node := w.Nodes[0]
		if !strings.Contains(file, "/groups/") {
			w.start(node)
			l.drainAndVerify(w.Dial())
			return
		}
		damaged := contents(w.disk(node), file)
		started, reason := server.StartNode(w.Ctx, node.Config)
		if reason == nil {
			node.Node = started
			reason = w.awaitFailure(node)
			node.Close()
		}
		if !strings.Contains(reason.Error(), file) {
			t.Errorf("the node stopped because %v", reason)
		}
		if !bytes.HasPrefix(contents(w.disk(node), file), damaged) {
			t.Error("the node has changed the only copy of what may yet be saved")
		}
	})
}
