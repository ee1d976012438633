package client

import (
	"context"
	"slices"
	"sync"
)

// cacheGroup is the caches of one client that follow one queue. They share a coherent subscriber, so an invalidation costs
// the tree one reader and the process one goroutine, however many there are. No cache can hold another up, since none runs
// its user's code to drop a value.
type cacheGroup struct {
	follower follower

	// mu is held while an event is applied. A cache that joins is empty, so it needs none from before.
	mu      sync.Mutex
	members []groupMember
}

// groupMember is a Cache of any type.
type groupMember interface {
	drop(key string)
	detachLoads()
	end(reason error)
}

// cacheGroups has the group that a new cache of each queue joins.
type cacheGroups struct {
	mu      sync.Mutex
	byQueue map[string]*cacheGroup
}

// join adds a cache to its queue's group. If there is none that is live, it blocks until it has made one.
func (gs *cacheGroups) join(ctx context.Context, c *Client, queue string, cache groupMember) (*cacheGroup, error) {
	if g := gs.joinLive(queue, cache, nil); g != nil {
		return g, nil
	}
	fresh := new(cacheGroup)
	s, err := c.Listen(ctx, queue, ListenOptions{From: Now(), Coherent: true, OnLive: fresh.liveChanged})
	if err != nil {
		return nil, err
	}
	fresh.follower = newFollower(s)
	g := gs.joinLive(queue, cache, fresh)
	if g != fresh {
		// Another cache has been quicker.
		return g, s.Close()
	}
	go func() {
		// A gap has no key.
		g.follower.run(func(e *Event) { g.each(func(cache groupMember) { cache.drop(e.Key) }) })
		gs.forget(queue, g)
		g.each(func(cache groupMember) { cache.end(g.follower.err()) })
	}()
	return g, nil
}

// joinLive adds a cache to its queue's group if that is live, and otherwise to fresh, which takes its place. It returns the group, or nil.
func (gs *cacheGroups) joinLive(queue string, cache groupMember, fresh *cacheGroup) *cacheGroup {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if g := gs.byQueue[queue]; g != nil && g.addIfLive(cache) {
		return g
	}
	if fresh == nil {
		return nil
	}
	if gs.byQueue == nil {
		gs.byQueue = map[string]*cacheGroup{}
	}
	fresh.members = []groupMember{cache}
	gs.byQueue[queue] = fresh
	return fresh
}

func (gs *cacheGroups) forget(queue string, g *cacheGroup) {
	gs.mu.Lock()
	defer gs.mu.Unlock()
	if gs.byQueue[queue] == g {
		delete(gs.byQueue, queue)
	}
}

func (g *cacheGroup) addIfLive(cache groupMember) (added bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.follower.subscriber.Live() {
		return false
	}
	g.members = append(g.members, cache)
	return true
}

// leave takes a cache out, and closes the subscriber with the last.
func (g *cacheGroup) leave(cache groupMember) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.members = slices.DeleteFunc(g.members, func(other groupMember) bool { return other == cache })
	if len(g.members) == 0 {
		_ = g.follower.close() // Closing a subscriber waits for nothing, and so cannot fail.
	}
}

func (g *cacheGroup) each(do func(groupMember)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, cache := range g.members {
		do(cache)
	}
}

func (g *cacheGroup) liveChanged(live bool) {
	if !live {
		g.each(groupMember.detachLoads)
	}
}
