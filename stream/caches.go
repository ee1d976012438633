package stream

import (
	"container/list"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// cacheParts bounds the caches of a process to that fraction of its memory budget.
	cacheParts = 4
	// A chunk is dropped when it has not been used for chunkLife, or for crowdedLife while the caches of the process are nearly full.
	// So a quiet partition makes room for a busy one.
	chunkLife, crowdedLife = 5 * time.Minute, 10 * time.Second
	// maxExpired bounds the chunks that one tick drops.
	maxExpired = 256
)

// Caches has what one loop keeps of its streams and state queues. It outlives their hops, so a crowd that returns after a failure
// is served from memory. The chunk that has been unused for longest goes first.
type Caches struct {
	memory  *budget.Budget
	account *budget.Account
	// limit bounds the caches of the whole process. Without a budget it bounds this loop's, whose size is bytes.
	limit, bytes int64
	byQueue      map[model.QueueID]*cache
	// byUse has every chunk, with the latest to be used at its front.
	byUse list.List
	// loadPause is the time between two loads for all the crowded hops together, and crowdedHops counts those. See pace.
	loadPause   time.Duration
	crowdedHops int
}

// NewCaches makes a loop's caches. A limit of 0 takes it from the budget, which must then not be nil.
// loadPause is the time between two loads while many readers wait for them.
func NewCaches(memory *budget.Budget, limit int64, loadPause time.Duration) *Caches {
	if limit == 0 {
		limit = memory.Limit() / cacheParts
	}
	return &Caches{memory: memory, account: memory.Account(budget.StreamCaches), limit: limit, loadPause: loadPause, byQueue: map[model.QueueID]*cache{}}
}

// open returns a queue's cache. Nothing survives from another founding or generation, in which offsets meant other messages.
func (cs *Caches) open(opened *wire.Opened) *cache {
	c := cs.byQueue[opened.Queue.ID]
	if c != nil && (c.founding != opened.Founding || c.generation != opened.Queue.Generation) {
		c.clear()
		c = nil
	}
	if c == nil {
		c = newCache(cs, opened)
		cs.byQueue[opened.Queue.ID] = c
	}
	c.inUse = true
	return c
}

func (cs *Caches) charge(bytes int) {
	cs.bytes += int64(bytes)
	if bytes > 0 {
		cs.account.Add(bytes)
	} else {
		cs.account.Release(-bytes)
	}
}

func (cs *Caches) used() int64 { return max(cs.memory.Used(budget.StreamCaches), cs.bytes) }

func (cs *Caches) oldest() *chunk {
	if last := cs.byUse.Back(); last != nil {
		return last.Value.(*chunk)
	}
	return nil
}

// trim drops this loop's chunks until the process is within its limit.
func (cs *Caches) trim() {
	for k := cs.oldest(); k != nil && cs.used() > cs.limit; k = cs.oldest() {
		k.cache.drop(k)
	}
}

// Tick drops the chunks that have long been unused.
func (cs *Caches) Tick(now time.Time) {
	for range maxExpired {
		life := chunkLife
		if cs.used() > cs.limit/8*7 {
			life = crowdedLife
		}
		k := cs.oldest()
		if k == nil || now.Sub(k.usedAt) < life {
			return
		}
		k.cache.drop(k)
	}
}

// Close gives all the memory back.
func (cs *Caches) Close() {
	cs.charge(-int(cs.bytes))
	cs.byUse.Init()
	clear(cs.byQueue)
}
