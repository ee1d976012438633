package link

import (
	"bytes"
	"hash/maphash"
	"sync"
)

// recentBlocks lets a batch be compressed once, by its producer, however many hops pass it on and to however many links.
var recentBlocks = blockCache{seed: maphash.MakeSeed()}

// blockCache has the compressed form of some recent blocks, under their plain bytes. It takes at most 7 MiB.
type blockCache struct {
	seed  maphash.Seed
	slots [64]cachedBlock
}

type cachedBlock struct {
	mu                sync.RWMutex
	plain, compressed []byte
}

func (c *blockCache) slot(plain []byte) *cachedBlock {
	const sampleBytes = 1 << 10
	return &c.slots[maphash.Bytes(c.seed, plain[:min(len(plain), sampleBytes)])%uint64(len(c.slots))]
}

// find returns a copy of a block's compressed form, or nil.
func (c *blockCache) find(plain, into []byte) []byte {
	slot := c.slot(plain)
	slot.mu.RLock()
	defer slot.mu.RUnlock()
	if !bytes.Equal(slot.plain, plain) {
		return nil
	}
	return append(into[:0], slot.compressed...)
}

// add copies a block in the place of another.
func (c *blockCache) add(plain, compressed []byte) {
	slot := c.slot(plain)
	slot.mu.Lock()
	defer slot.mu.Unlock()
	slot.plain, slot.compressed = refill(slot.plain, plain), refill(slot.compressed, compressed)
}

// refill leaves no room to spare when it must allocate, as append would.
func refill(buffer, with []byte) []byte {
	if cap(buffer) < len(with) {
		return bytes.Clone(with)
	}
	return append(buffer[:0], with...)
}
