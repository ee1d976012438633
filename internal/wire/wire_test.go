package wire

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func randomSet(rng *rand.Rand) (Ranges, map[uint64]bool) {
	set := map[uint64]bool{}
	for range rng.IntN(6) {
		for first, i := rng.Uint64N(60), rng.Uint64N(12); i > 0; i-- {
			set[first+i] = true
		}
	}
	return RangesOf(slices.Sorted(maps.Keys(set))...), set
}

func TestRangesAgreeWithPlainSets(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	for range 5000 {
		a, inA := randomSet(rng)
		b, inB := randomSet(rng)
		before := slices.Clone(a)
		var union, difference Ranges
		for offset := range uint64(80) {
			if inA[offset] || inB[offset] {
				union = union.Add(offset)
			}
			if inA[offset] && !inB[offset] {
				difference = difference.Add(offset)
			}
			if a.Has(offset) != inA[offset] {
				t.Fatalf("%v has %d: %v", a, offset, a.Has(offset))
			}
		}
		n := rng.IntN(40)
		head, tail := a.Cut(n)
		switch {
		case !slices.Equal(a.Union(b), union), !slices.Equal(a.Subtract(b), difference):
			t.Fatalf("%v and %v: union %v, difference %v", a, b, a.Union(b), a.Subtract(b))
		case head.Len() != min(n, a.Len()), !slices.Equal(head.Union(tail), a), head.Len()+tail.Len() != a.Len():
			t.Fatalf("%v cut at %d: %v and %v", a, n, head, tail)
		case !slices.Equal(a, before):
			t.Fatalf("%v was changed to %v", before, a)
		}
	}
}

// testBatch has, as message i, a body of i bytes.
func testBatch(offsets Ranges) (batch []byte) {
	for offset := range offsets.Offsets {
		batch = (&Message{Body: make([]byte, offset)}).Append(batch)
	}
	return batch
}

func testParcel(offsets Ranges) Parcel {
	parcel, err := NewParcel(offsets, testBatch(offsets))
	if err != nil {
		panic(err)
	}
	return parcel
}

func everyFrame() []Frame {
	refusal, route, entries := &model.Error{Code: model.CodeLimit, Text: "full"}, Route{3, 1 << 33, 2}, []Entry{{7, 2, 1, bytes.Repeat([]byte("e"), 300)}}
	carried := Ranges{{10, 12}, {20, 21}}
	return []Frame{
		&StopPuts{Channel: 4},
		&PutsStopped{Channel: 4},
		&Hello{Version: 1, Features: []string{"f"}, Token: "t", Name: "n", Addr: "a:1", Timeout: 5},
		&Welcome{Version: 1, Name: "n", Error: refusal},
		&Heartbeat{},
		&Rest{},
		&Awake{},
		&Widen{"t"},
		&Stripe{300, []byte("data")},
		&Reach{true, 2, 4, true, []Ancestor{{1 << 63, 3}}},
		&Progress{1 << 40},
		&View{Version: 3, Nodes: []model.Node{{ID: 1, Name: "n", Addr: "a:1", HTTP: "http://h:2", Draining: true}}, Partitions: []model.Partition{{Voters: []model.CopyID{1<<60 | 1}}}},
		&Call{ID: 1, Method: "m", Token: "t", Hops: 2, Body: []byte(`{"a":1}`)},
		&Answer{ID: 1, Error: refusal, Body: []byte(`[]`)},
		&Open{4, "a/b", true, "secret"},
		&Opened{4, model.Queue{ID: 9, Name: "a/b", Partition: 2, Domain: model.Domain{Name: "a", Mode: model.Fanout}, Generation: 1}, 3, 77, 12, model.Level5},
		&Close{Channel: 4},
		&Closed{4, refusal},
		&Put{4, 5, ProducerID{1 << 63, 7}, 8, true, 3, testBatch(carried)},
		&Ask{4, 1000},
		&Grant{4},
		&Receipt{4, 5, Refused, 6, -7, 3, []Duplicate{{1, 9}}, []int{0, 5000}, refusal},
		&Report{4, 2, []NewGroup{{1, Interest{"a", "b", "c", "d", -5, true, 6, ConsumerID{7, 8}}}}, []Demand{{1, 2, 1, 1000, 1 << 40}},
			[]Settlement{{1, Release, carried, -1, 2, "why"}}, []GroupID{8}},
		&Deliver{Channel: 4, Index: 7, Term: 2, Time: 99, Batch: Range{10, 30}, EntryBytes: 300, Keep: true, Forget: []uint64{5},
			Carried: carried, Parcel: testParcel(carried), Targets: []Target{{1, carried, Stamp{2, 4, true, 3, "why"}}}},
		&Recall{4, 1, carried},
		&Confirm{4, 2, []Refusal{{1, refusal, 3}}},
		&Gap{4, "slow"},
		&Follow{4, 2, []NewReader{{1, "a", "b", StartOldest, Place{5, 6}, true}}, []ReaderState{{1, 2, -3, 4, true}}, []GroupID{8}},
		&Notice{4, 2, []ReaderEvent{{1, ReaderRefused, Place{5, 6}, refusal}}, 9, 3},
		&Span{Channel: 4, Kind: SpanCatchUp, Covers: Range{8, 30}, Floor: 3, Carried: carried, Parcel: testParcel(carried),
			Times: []StoredAt{{11, 99}, {21, 70}}, Targets: []SpanTarget{{1, carried}}},
		&Pull{4, Range{8, 30}},
		&AwaitApplied{4, 9},
		&Applied{4, 9},
		&Raft{Route: route, Type: 3, Term: 1, LogTerm: 2, Index: 3, Commit: 4, Hint: 5, Reject: true, DiskFull: true,
			Context: []byte("c"), Entries: entries, Checkpoint: []byte("s"), CheckpointSize: 6, Date: 7, MakingRoom: true},
		&FetchPiece{route, CheckpointPiece{Index: 1, Number: -1}},
		&FetchedPiece{route, CheckpointPiece{Index: 1, Number: 2, Data: []byte("p")}},
		&Fetch{route, []uint64{1, 5}},
		&Fetched{route, entries},
	}
}

func encoded(f Frame) []byte {
	var e Encoder
	e.Frame(f)
	return e.Bytes()
}

func decoded(b []byte) (Frame, error) { return Decode([HeaderBytes]byte(b), b[HeaderBytes:]) }

func TestEveryFrameSurvivesTheWireAndFieldsThatALaterVersionAdds(t *testing.T) {
	kinds := map[frameKind]bool{}
	for _, f := range everyFrame() {
		kinds[f.kind()] = true
		b := encoded(f)
		if size := FieldsSize([HeaderBytes]byte(b)); size != int64(len(b)-HeaderBytes) {
			t.Errorf("%T says that it has %d bytes, and has %d", f, size, len(b)-HeaderBytes)
		}
		if got, err := decoded(append(b, "later"...)); err != nil || !reflect.DeepEqual(got, f) {
			t.Errorf("sent %+v, got %+v, %v", f, got, err)
		}
		if reflect.TypeOf(f).Elem().Size() == 0 {
			continue
		}
		if _, err := decoded(b[:len(b)-1]); !errors.Is(err, ErrMalformed) {
			t.Errorf("%T, cut short, gave %v", f, err)
		}
	}
	for kind, blank := range blankFrames {
		if (blank != nil) != kinds[frameKind(kind)] {
			t.Errorf("kind %d is not tested, or cannot be read", kind)
		}
	}
	if f, err := decoded([]byte{1, 0, 0, 0, 200, 9}); f != nil || err != nil {
		t.Errorf("an unknown kind gave %v, %v", f, err)
	}
}

func TestAParcelFindsAndMeasuresAnyOfItsMessages(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	for range 2000 {
		a, _ := randomSet(rng)
		b, _ := randomSet(rng)
		all, parcel := a.Union(b), testParcel(a).merge(testParcel(b.Subtract(a)))
		other, _ := randomSet(rng)
		if covers := len(other.Subtract(all)) == 0; parcel.covers(other) != covers {
			t.Fatalf("%v covers %v: want %v", all, other, covers)
		}
		wanted, budget := all.Subtract(other), rng.Int64N(600)
		var got []byte
		fit := 0
		for _, message := range parcel.Messages(wanted) {
			if int64(len(got)) < budget {
				fit++
			}
			got = append(got, message...)
		}
		if !bytes.Equal(got, testBatch(wanted)) || parcel.Size(wanted) != len(got) || parcel.Fit(wanted, budget) != fit {
			t.Fatalf("%v of %v: size %d, want %d; %d fit %d bytes, want %d", wanted, all, parcel.Size(wanted), len(got), parcel.Fit(wanted, budget), budget, fit)
		}
	}
}

func checkBatch(batch []byte, count, maxBody int) error {
	_, err := CheckBatch(&model.Domain{MaxMessageSize: maxBody}, batch, count)
	return err
}

func TestABatchIsRefusedUnlessItIsExactlyItsMessages(t *testing.T) {
	batch := (&Message{Topic: []byte("t"), Props: AppendProp(nil, "n", Value{Kind: KindFloat}), Body: []byte("body")}).Append(nil)
	if err := checkBatch(batch, 1, 4); err != nil {
		t.Fatal(err)
	}
	if err := checkBatch(batch, 1, 3); model.AsError(err).Code != model.CodeTooLarge {
		t.Errorf("a body over the limit gave %v", err)
	}
	cutProps := (&Message{Props: AppendProp(nil, "n", Value{Kind: KindFloat})[:6]}).Append(nil)
	for _, err := range []error{checkBatch(batch, 2, 4), checkBatch(batch[:len(batch)-1], 1, 4), checkBatch(append(batch, 0), 1, 4), checkBatch(cutProps, 1, 4)} {
		if !errors.Is(err, ErrMalformed) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAMessagesExtensionIsSkippedWithinItsLimit(t *testing.T) {
	extended := func(size int) []byte {
		return appendSized(nil, append(appendSized([]byte{flagExtension}, make([]byte, size)), "body"...))
	}
	var m Message
	if _, ok := m.Decode(extended(maxExtensionBytes)); !ok || string(m.Body) != "body" || m.Check(4) != nil {
		t.Errorf("got %+v", m)
	}
	if err := checkBatch(extended(maxExtensionBytes+1), 1, 4); err == nil || model.AsError(err).Code != model.CodeTooLarge {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAPutOfAClientsMayBeLarge(t *testing.T) {
	for _, f := range everyFrame() {
		want := int64(maxPlainFrame)
		switch f.(type) {
		case *Put:
			want = MaxDataFrame
		case *Report, *Follow, *Call, *Answer:
			want = MaxControlFrame
		}
		if got := LimitFromBelow([HeaderBytes]byte(encoded(f))); got != want {
			t.Errorf("%T may have %d bytes", f, got)
		}
	}
}

func TestAHugeReportIsSplitIntoFramesThatFit(t *testing.T) {
	var scattered Ranges
	for offset := range uint64(700_000) {
		scattered = scattered.Add(offset << 30)
	}
	report := Report{Seq: 9, Removed: []GroupID{1}}
	for range 4 {
		report.Settle(Settlement{Group: 1, Offsets: scattered})
	}
	parts, settled := report.Split(), 0
	for i, part := range parts {
		if last := i == len(parts)-1; len(encoded(part)) > MaxControlFrame || (part.Seq == 9) != last || (len(part.Removed) == 1) != last {
			t.Fatalf("part %d of %d has %d bytes, seq %d and removes %v", i, len(parts), len(encoded(part)), part.Seq, part.Removed)
		}
		for _, s := range part.Settlements {
			settled += s.Offsets.Len()
		}
	}
	if len(parts) < 2 || settled != 4*scattered.Len() {
		t.Fatalf("%d parts settle %d messages", len(parts), settled)
	}
}
