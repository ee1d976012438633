//go:build unix

package behaviours

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/cmd/ramify/launch"
)

// row stands for a row of a database. It is a file with a version number, and its path is its key in a cache.
type row struct {
	*scene
	path    string
	version int
}

func (s *scene) newRow() *row {
	r := &row{scene: s, path: filepath.Join(s.TempDir(), "row")}
	r.change()
	return r
}

func (r *row) change() {
	r.version++
	r.must(os.WriteFile(r.path+".new", []byte(strconv.Itoa(r.version)), 0o600))
	r.must(os.Rename(r.path+".new", r.path))
}

// write changes the row, and returns when a cache has invalidated it.
func (r *row) write(cache *call) {
	r.Helper()
	r.change()
	cache.do(command{Op: "invalidate", Key: r.path})
}

func (r *row) get(cache *call) *call { return cache.send(command{Op: "get", Key: r.path}) }

// check demands the present version in the answer to a get.
func (r *row) check(get *call) (loaded bool) {
	r.Helper()
	said := get.succeed()
	r.same("the version that "+get.actor.name+" serves", said.Text, strconv.Itoa(r.version))
	return said.Loaded
}

func (r *row) awaitCached(cache *call) {
	r.Helper()
	r.await(cache.actor.name+" serves the row from its cache", func() bool { return !r.check(r.get(cache)) })
}

func TestNoLanguageServesAValueThatAnyHasInvalidatedEvenIfItWasFrozen(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	var caches []*call
	for _, l := range languages {
		caches = append(caches, s.connect(l).open(command{Op: "cache", Queue: "stream/users"}))
	}
	r := s.newRow()
	fill := func() {
		for _, cache := range caches {
			r.awaitCached(cache)
		}
	}
	for i, writer := range caches {
		for range 5 {
			fill()
			r.write(writer)
			for _, cache := range caches {
				r.check(r.get(cache))
			}
		}

		fill()
		frozen := caches[(i+1)%len(caches)]
		frozen.actor.freeze()
		r.write(writer)
		// The question is there when the reader wakes, so it races with the invalidation.
		get := r.get(frozen)
		frozen.actor.wake()
		r.check(get)
	}
}

func TestACacheThatHearsNothingLoadsOnceItsLeaseHasEnded(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		queue, way := s.queue("stream"), s.startRelay(s.proxyAddrs[0])
		reader := s.connect(s.language, way.addr).open(command{Op: "cache", Queue: queue})
		writer := s.connect(golang).open(command{Op: "cache", Queue: queue})
		r := s.newRow()
		r.awaitCached(reader)
		way.muted.Store(true)
		r.write(writer)
		r.check(r.get(reader))
	})
}

func aCacheIsNeitherStaleNorEmptied(s *scene) {
	queue := s.queue("stream")
	own := slices.IndexFunc(languages, func(l language) bool { return l.name == s.language.name })
	other := languages[(own+1)%len(languages)]
	reader := s.connect(s.language).open(command{Op: "cache", Queue: queue})
	writer := s.connect(other, launch.Addrs(s.cluster.Nodes)...).open(command{Op: "cache", Queue: queue})

	// This row changes with no invalidation, so only a cache that was never emptied has its first version.
	kept := s.newRow()
	kept.awaitCached(reader)
	kept.change()
	r := s.newRow()
	writeAndRead := func() {
		r.write(writer)
		r.check(r.get(reader))
	}
	s.throughFaults(queue, func(strike func(...func())) {
		r.awaitCached(reader)
		strike(writeAndRead)
		writeAndRead()
		r.awaitCached(reader)
		s.await("the cache serves what it had at first", func() bool { return kept.get(reader).succeed().Text == "1" })
	})

	// A gap empties it.
	reader.actor.freeze()
	s.suffer(killProxy, queue)
	s.store(queue, message{Key: "missed"})
	s.must(s.observer.Admin().Purge(s.ctx, queue, client.PurgeOptions{}))
	r.write(writer)
	reader.actor.wake()
	r.awaitCached(reader)
	kept.check(kept.get(reader))
}

func TestALoadThatAnInvalidationOvertakesIsNeitherJoinedNorKept(t *testing.T) {
	inEachLanguage(t, func(s *scene) {
		cache := s.connect(s.language).open(command{Op: "cache", Queue: s.queue("stream")})
		s.newRow().awaitCached(cache)

		// While the row is a named pipe, a load waits for the test.
		r := &row{scene: s, path: filepath.Join(s.TempDir(), "row")}
		s.must(syscall.Mkfifo(r.path, 0o600))
		overtaken := r.get(cache)
		var pipe *os.File
		s.await("the load has begun", func() bool {
			pipe, _ = os.OpenFile(r.path, os.O_WRONLY|syscall.O_NONBLOCK, 0)
			return pipe != nil
		})
		r.write(cache)
		r.awaitCached(cache)
		_, err := pipe.WriteString("old")
		s.must(err)
		s.must(pipe.Close())
		s.same("what the overtaken load returns", overtaken.succeed().Text, "old")
		r.check(r.get(cache))
	})
}
