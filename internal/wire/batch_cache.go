package wire

import "slices"

// BatchCacheOverhead is charged for each range that a child keeps, beside the messages' bytes.
const BatchCacheOverhead = 128

// BatchCache keeps the messages that a parent has told its child to keep, so that apps which read the same messages at different
// moments cost the link one copy. The parent alone decides what is in it, so there is never a miss. The zero value is empty.
type BatchCache struct {
	batches map[uint64]cached
	bytes   int
}

type cached struct {
	parcel  Parcel
	offsets Ranges
	bytes   int
}

// Bytes is the size of all that is in the batch cache.
func (c *BatchCache) Bytes() int { return c.bytes }

// Complete follows the delivery's orders to keep and forget, and makes its Parcel cover all its targets.
// It is not for a delivery that is FromLog.
func (c *BatchCache) Complete(d *Deliver) error {
	for _, index := range d.Forget {
		c.bytes -= c.batches[index].bytes
		delete(c.batches, index)
	}
	kept, found := c.batches[d.Index]
	size := d.Parcel.Size(d.Carried) + BatchCacheOverhead*len(d.Carried)
	switch {
	case found && len(d.Carried) == 0:
		d.Parcel = kept.parcel
	case found:
		if d.Carried.Subtract(kept.offsets).Len() != d.Carried.Len() {
			return ErrMalformed
		}
		d.Parcel = kept.parcel.merge(d.Parcel)
	}
	if d.Keep {
		c.bytes += size
		if c.bytes > MaxBatchCacheBytes {
			return ErrMalformed
		}
		if c.batches == nil {
			c.batches = map[uint64]cached{}
		}
		c.batches[d.Index] = cached{d.Parcel, kept.offsets.Union(d.Carried), kept.bytes + size}
	}
	if slices.ContainsFunc(d.Targets, func(t Target) bool { return !d.Parcel.covers(t.Offsets) }) {
		return ErrMalformed
	}
	return nil
}
