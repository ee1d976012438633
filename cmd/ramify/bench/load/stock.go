package load

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/binary"
	"runtime"
	"strconv"
	"sync"
	"time"
)

// numberBytes is the length of the sequence number that begins a body.
const numberBytes = 8

// Stock is numbered messages that are stored first, and read later. It can tell every byte of each without keeping it.
type Stock struct {
	count uint64
	size  int
	noise []byte
}

// NewStock makes so many bodies of a size, which is at least MinSize.
func NewStock(count, size int) *Stock {
	s := &Stock{count: uint64(count), size: size, noise: make([]byte, size+noiseShifts)}
	rand.Read(s.noise)
	return s
}

// Count is the number of messages.
func (s *Stock) Count() uint64 { return s.count }

// filling is what follows the number in a body.
func (s *Stock) filling(seq uint64) []byte {
	return s.noise[seq*uint64(s.size)%noiseShifts:][:s.size-numberBytes]
}

// Put stores all the messages, and waits for their receipts.
func (s *Stock) Put(ctx context.Context, producer Producer) error {
	var body []byte
	for seq := range s.count {
		body = append(binary.LittleEndian.AppendUint64(body[:0], seq), s.filling(seq)...)
		if err := producer.Put(ctx, seq, body); err != nil {
			return err
		}
	}
	return producer.Flush(ctx)
}

// KeyOf is the key under which a producer stores a message that is an entry.
func KeyOf(seq uint64) string { return strconv.FormatUint(seq, 10) }

// Reading checks that one reader gets the messages of a stock whole and in order. Only that reader's loop may call it.
type Reading struct {
	stock        *Stock
	first        uint64
	stream       stream
	gaps, strays uint64
	_            [cacheLineBytes]byte
}

// ReadFrom begins to check a reader that starts at a message.
func (s *Stock) ReadFrom(first uint64) *Reading { return &Reading{stock: s, first: first} }

// Delivered checks and counts a message.
func (r *Reading) Delivered(body []byte) {
	if len(body) == r.stock.size {
		seq := binary.LittleEndian.Uint64(body)
		if r.first <= seq && seq < r.stock.count && bytes.Equal(body[numberBytes:], r.stock.filling(seq)) {
			r.stream.see(seq - r.first)
			return
		}
	}
	r.strays++
}

// Entry is Delivered for a message that must also have its own key.
func (r *Reading) Entry(key string, body []byte) {
	if seq, err := strconv.ParseUint(key, 10, 64); err != nil || len(body) < numberBytes || seq != binary.LittleEndian.Uint64(body) {
		r.strays++
		return
	}
	r.Delivered(body)
}

// Gap counts the broker's notice that messages may have been lost.
func (r *Reading) Gap() { r.gaps++ }

// AtEnd reports whether the last message of the stock has come.
func (r *Reading) AtEnd() bool { return r.first+r.stream.next == r.stock.count }

// AddTo adds the counts to a result. What lies after the latest message that came is missing only if the reader was to get the whole.
func (r *Reading) AddTo(result *Result, whole bool) {
	expected := r.stream.next
	if whole {
		expected = r.stock.count - r.first
	}
	r.stream.addTo(result, expected)
	result.Gaps += r.gaps
	result.Strays += r.strays
}

// Taker subscribes on a connection that is open already, gives each entry to the reading, and returns when the broker says that those are all.
type Taker func(ctx context.Context, reading *Reading) error

// Snapshots has all the takers read a stock that has been put, at the same time. Latencies run from the common start to the end of each.
func Snapshots(ctx context.Context, stock *Stock, takers []Taker) (Result, error) {
	defer runtime.KeepAlive(newBallast(len(takers)))
	var (
		latencies histogram
		mu        sync.Mutex
		result    = Result{Messages: stock.count}
	)
	began := time.Now()
	err := Each(ctx, len(takers), len(takers), func(ctx context.Context, i int) error {
		reading := stock.ReadFrom(0)
		err := takers[i](ctx, reading)
		latencies.record(time.Since(began))
		mu.Lock()
		defer mu.Unlock()
		reading.AddTo(&result, true)
		return err
	})
	result.Elapsed = time.Since(began)
	result.P50, result.P99 = latencies.quantile(0.5), latencies.quantile(0.99)
	return result, err
}
