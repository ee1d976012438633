package primary

import (
	"github.com/ramify-mq/ramify/internal/offsets"
	"github.com/ramify-mq/ramify/internal/work"
	"github.com/ramify-mq/ramify/replica"
)

// These bound one read of a backlog from disk.
const (
	readAheadBytes   = 2 << 20
	readAheadBatches = 1024
)

// reader is a pass over a queue's backlog that may have to wait for the disk. Selectors, key order and dispatch each have their own.
type reader struct {
	waiting bool
	// loaded keeps the first batch of the last read until the reader goes on, since the log's cache may drop it before then.
	loaded *openedBatch
}

// resume must come before a reader opens any batch in a turn.
func (r *reader) resume(batches *openedBatches) {
	if r.loaded != nil {
		batches.add(r.loaded)
		r.loaded = nil
	}
}

// diskReads serves the readers of one queue in the order of their requests, with one read under way at a time.
type diskReads struct {
	queue *storedQueue
	// requests starts with the one that is under way.
	requests []readRequest
}

// readRequest asks for the batch that next finds from an offset, and for those that it finds after that.
type readRequest struct {
	reader *reader
	from   uint64
	next   func(from uint64) *replica.Batch
}

// request has batches read from disk, and then wakes the queue. It does nothing if the reader is waiting already.
func (d *diskReads) request(r *reader, from uint64, next func(from uint64) *replica.Batch) {
	if r.waiting {
		return
	}
	r.waiting = true
	d.requests = append(d.requests, readRequest{r, from, next})
	if len(d.requests) == 1 {
		d.start()
	}
}

func (d *diskReads) start() {
	var indexes []uint64
	r := d.requests[0]
	batch := r.next(r.from)
	for bytes := 0; batch != nil && bytes < readAheadBytes && len(indexes) < readAheadBatches; batch = r.next(batch.Offsets().End) {
		indexes = append(indexes, batch.Index)
		bytes += batch.Bytes()
	}
	if len(indexes) == 0 {
		d.finish()
	} else {
		d.queue.partition.log.Await(indexes, d.finish)
	}
}

func (d *diskReads) finish() {
	r := d.requests[0]
	q := d.queue
	if first := r.next(r.from); first != nil {
		r.reader.loaded = q.partition.batches.open(first, new(work.Unlimited()))
	}
	r.reader.waiting = false
	d.requests[0] = readRequest{}
	d.requests = d.requests[1:]
	q.Wake()
	if stillOpen := q.partition.queues[q.id] == q; stillOpen && len(d.requests) > 0 {
		d.start()
	}
}

// batchesOf returns the next function of a request for the batches that have some of the sets' messages.
func (q *storedQueue) batchesOf(sets ...*offsets.Set) func(from uint64) *replica.Batch {
	return func(from uint64) *replica.Batch {
		if next, found := offsets.NextOf(from, sets...); found {
			return q.state.BatchAt(next)
		}
		return nil
	}
}
