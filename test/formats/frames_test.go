package formats

import (
	"encoding/hex"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/test/support/listing"
	. "github.com/ramify-mq/ramify/test/support/testcluster"
)

const framesFile = "testdata/protocol-1/frames.txt"

// recordedBatch has a message with every field and kind of property, an empty one, and a compressed one.
func recordedBatch() []byte {
	var props wire.Props
	for i, v := range []wire.Value{{Kind: wire.KindBool, Bool: true}, {Kind: wire.KindInt, Int: -300}, {Kind: wire.KindFloat, Float: 0.1},
		{Kind: wire.KindString, Bytes: []byte("é")}, {Kind: wire.KindBytes, Bytes: []byte{0xff}}} {
		props = wire.AppendProp(props, fmt.Sprint("p", i), v)
	}
	batch := (&wire.Message{Topic: []byte("a.b"), Key: []byte("key"), ID: []byte("id"), ReplyTo: []byte(model.ReplyQueueOf("secret")),
		Props: props, Body: []byte("body"), Urgent: true}).Append(nil)
	batch = new(wire.Message).Append(batch)
	return (&wire.Message{Body: []byte("\x28\xb5\x2f\xfd\x20\x64\x23\x03\x00z"), Compressed: true}).Append(batch)
}

// recordedFrames is what each line of framesFile means. Neighbouring fields differ, so that two cannot change places unseen.
func recordedFrames(t *testing.T) map[string]wire.Frame {
	refusal, route := &model.Error{Code: model.CodeLimit, Text: "full"}, wire.Route{Partition: 3, From: 1<<32 | 1, To: 2}
	entries, offsets := []wire.Entry{{Index: 7, Term: 2, Kind: 1, Data: []byte("entry")}}, wire.Ranges{{First: 300, End: 302}, {First: 310, End: 311}}
	domain := model.Domain{Name: "d", Mode: model.Fanout, Version: 1, Apps: []string{"a"}, MaxMessages: 2, MaxBytes: 3, MaxQueues: 4, MaxDomainBytes: 5,
		MaxMessageSize: 6, TTL: 7, Retain: 8, RetainBytes: 9, MaxAttempts: 10, RetryDelay: 11, AckTimeout: 12, Spill: true, Exclusive: true,
		Ordered: true, ConfirmAll: true, Dedup: 13, IdleDelete: 14}
	settlements := []wire.Settlement{{Group: 1, Verdict: wire.Release, Offsets: offsets, Wait: -1, Charges: 2, Reason: "why"}}
	for _, verdict := range []wire.Verdict{wire.Ack, wire.Return, wire.Crash, wire.Strand, wire.Claim, wire.Reject, wire.Try} {
		settlements = append(settlements, wire.Settlement{Group: 9, Verdict: verdict})
	}
	one, deleting := wire.Ranges{{End: 1}}, (&wire.Message{Key: []byte("key"), Extension: wire.Extension{}.Deleting()}).Append(nil)
	return map[string]wire.Frame{
		"Hello":         &wire.Hello{Version: 1, Features: []string{"f"}, Token: "t", Name: "n", Addr: "a:1", Timeout: 5 * time.Second},
		"Welcome":       &wire.Welcome{Version: 1, Features: []string{"f"}, Name: "n", Error: refusal},
		"Hello.level":   &wire.Hello{Level: 2},
		"View.level":    &wire.View{Level: 2},
		"View.founding": &wire.View{Founding: 1 << 39},
		"Heartbeat":     &wire.Heartbeat{},
		"Reach":         &wire.Reach{Lost: true, Hops: 2, UsualHops: 4, Detour: true, Ancestors: []wire.Ancestor{{Proxy: 1 << 63, Distance: 3}}},
		"Call.detour":   &wire.Call{Detour: true},
		"Rest":          &wire.Rest{},
		"Awake":         &wire.Awake{},
		"Widen":         &wire.Widen{Ticket: "t"},
		"Stripe":        &wire.Stripe{Offset: 300, Data: []byte("data")},
		"Hello.joins":   &wire.Hello{Joins: "t"},
		"Progress":      &wire.Progress{Sent: 1 << 40},

		"View.expired_through": &wire.View{ExpiredThrough: time.Unix(1, 0).UTC()},
		"View.issuers": &wire.View{Issuers: []model.Issuer{{Name: "i", Keys: [][]byte{{1}}, Put: []string{"p"}, Get: []string{"g"},
			UserLimits: model.UserLimits{Coherent: true, MaxSubscriptions: 2, MaxPutRate: 3, MaxMessageSize: 4}}}},

		"View": &wire.View{Era: 1, Version: 2, Copies: 3, LastNode: 4, Founders: 5, Domains: []model.Domain{domain}, Revoked: []string{"id"},
			Nodes:   []model.Node{{ID: 1, Name: "n", Addr: "a:1", HTTP: "http://a:2", Draining: true}},
			Deleted: []model.Location{{ID: 6, Partition: 7}},
			Partitions: []model.Partition{{ID: 1, Primary: 2, Voters: []model.CopyID{1<<60 | 3}, Learners: []model.CopyID{4}, Leaving: []model.CopyID{5},
				Demoting: true, Founders: []model.CopyID{6}}}},
		"Call":   &wire.Call{ID: 1, Method: "m", Token: "t", Hops: 2, Change: 3, Body: []byte(`{"a":1}`)},
		"Answer": &wire.Answer{ID: 1, Error: refusal, Body: []byte(`[]`)},
		"Open":   &wire.Open{Channel: 4, Queue: "d/q", Again: true, Secret: "secret"},
		"Opened": &wire.Opened{Channel: 4, Hops: 3, Queue: model.Queue{ID: 9, Name: "d/q", Partition: 2, Domain: domain, Generation: 1}},
		"Close":  &wire.Close{Channel: 4},
		"Closed": &wire.Closed{Channel: 4, Error: refusal},
		"Put":    &wire.Put{Channel: 4, Tag: 5, Producer: wire.ProducerID{1 << 63, 7}, Seq: 8, Granted: true, Count: 3, Batch: recordedBatch()},
		"Ask":    &wire.Ask{Channel: 4, Cost: 1000},
		"Grant":  &wire.Grant{Channel: 4},
		"Receipt": &wire.Receipt{Channel: 4, Tag: 5, Outcome: wire.Refused, Offset: 6, Time: 1 << 60, Count: 3,
			Duplicates: []wire.Duplicate{{Position: 2, Offset: 9}}, Matched: []int{0, 5000}, Error: refusal},
		"Receipt.stored":  &wire.Receipt{Outcome: wire.Stored},
		"Receipt.resend":  &wire.Receipt{Outcome: wire.Resend},
		"Receipt.unknown": &wire.Receipt{Outcome: wire.Unknown},
		"Report": &wire.Report{Channel: 4, Seq: 2, Settlements: settlements, Removed: []wire.GroupID{8},
			Added: []wire.NewGroup{{Group: 3, Interest: wire.Interest{App: "a", AppFilter: "b", Topic: "c", Filter: "d", Priority: -5, Dead: true,
				Generation: 6, ConsumerID: wire.ConsumerID{Opened: 7, Random: 8}}}},
			Demands: []wire.Demand{{Group: 3, Consumers: 2, Weight: 1, Messages: 1000, Bytes: 1 << 40}}},
		"Deliver": &wire.Deliver{Channel: 4, Index: 7, Term: 2, Time: 1 << 60, Batch: wire.Range{First: 290, End: 320}, Keep: true, Forget: []uint64{5},
			Carried: offsets, Parcel: Must(wire.NewParcel(offsets, recordedBatch()))(t),
			Targets: []wire.Target{{Group: 9, Offsets: offsets, Stamp: wire.Stamp{Failures: 2, Charges: 4, Suspect: true, Epoch: 3, Reason: "why"}}}},
		"Hello.shelf":      &wire.Hello{BatchCacheBytes: 3},
		"Deliver.entry":    &wire.Deliver{FromLog: true, EntryBytes: 1 << 20, Parcel: Must(wire.NewParcel(nil, nil))(t)},
		"Deliver.from_log": &wire.Deliver{Channel: 4, Index: 7, FromLog: true, Parcel: Must(wire.NewParcel(nil, nil))(t)},
		"Recall":           &wire.Recall{Channel: 4, Group: 1, Offsets: offsets},
		"Confirm":          &wire.Confirm{Channel: 4, Seq: 2, Refusals: []wire.Refusal{{Group: 5, Error: refusal, Generation: 3}}},
		"Gap":              &wire.Gap{Channel: 4, Reason: "slow"},
		"Opened.level":     &wire.Opened{Level: model.Level5, Queue: model.Queue{Domain: model.Domain{DeadTTL: 1, HasDeadTTL: true}}},
		"Opened.stream":    &wire.Opened{Channel: 4, Founding: 1 << 39, Head: 300},
		"Follow": &wire.Follow{Channel: 4, Seq: 2, Removed: []wire.GroupID{8},
			Added: []wire.NewReader{{Reader: 3, Topic: "a", Filter: "b", Start: wire.StartAt, Place: wire.Place{Next: 300, Since: 310}},
				{Reader: 5, Start: wire.StartNow, Relay: true}, {Reader: 6, Start: wire.StartOldest}},
			States: []wire.ReaderState{{Reader: 3, Subscribers: 2, Credit: 1 << 40, Applied: 290, Renew: true}}},
		"Notice": &wire.Notice{Channel: 4, Seq: 2, Head: 320, Floor: 7, Events: []wire.ReaderEvent{
			{Reader: 3, Kind: wire.ReaderStarted, Place: wire.Place{Next: 300, Since: 310}}, {Kind: wire.ReaderFollowing}, {Kind: wire.ReaderBehind},
			{Kind: wire.ReaderGap}, {Kind: wire.ReaderLeased}, {Kind: wire.ReaderRefused, Error: refusal}}},
		"Span": &wire.Span{Channel: 4, Kind: wire.SpanCatchUp, Covers: wire.Range{First: 290, End: 320}, Floor: 7,
			Carried: offsets, Parcel: Must(wire.NewParcel(offsets, recordedBatch()))(t),
			Times: []wire.StoredAt{{End: 301, Date: 1 << 60}, {End: 311, Date: 1<<60 - 1}}, Targets: []wire.SpanTarget{{Reader: 9, Offsets: offsets}}},
		"Span.head":    &wire.Span{Kind: wire.SpanHead, Covers: one[0], Carried: one, Parcel: Must(wire.NewParcel(one, deleting))(t), Times: []wire.StoredAt{{End: 1}}},
		"Span.pulled":  &wire.Span{Kind: wire.SpanPulled, Covers: one[0], Parcel: Must(wire.NewParcel(nil, nil))(t)},
		"Pull":         &wire.Pull{Channel: 4, Range: wire.Range{First: 290, End: 320}},
		"AwaitApplied": &wire.AwaitApplied{Channel: 4, Through: 300},
		"Applied":      &wire.Applied{Channel: 4, Through: 300},
		"StopPuts":     &wire.StopPuts{Channel: 4},
		"PutsStopped":  &wire.PutsStopped{Channel: 4},
		"Raft": &wire.Raft{Route: route, Type: 9, Term: 8, LogTerm: 7, Index: 6, Commit: 5, Hint: 4, Reject: true,
			Context: []byte("context"), Entries: entries, Checkpoint: []byte("state")},
		"Raft.disk_full": &wire.Raft{Route: route, DiskFull: true, Context: []byte{}, Checkpoint: []byte{}},
		"Raft.level_2":   &wire.Raft{Route: route, Context: []byte{}, Checkpoint: []byte("piece"), CheckpointSize: 9, Date: 1 << 60, MakingRoom: true},
		"FetchPiece":     &wire.FetchPiece{Route: route, CheckpointPiece: wire.CheckpointPiece{Index: 7, Number: 2}},
		"FetchedPiece":   &wire.FetchedPiece{Route: route, CheckpointPiece: wire.CheckpointPiece{Index: 7, Number: 2, Data: []byte("piece")}},
		"Fetch":          &wire.Fetch{Route: route, Indexes: []uint64{1, 500}},
		"Fetched":        &wire.Fetched{Route: route, Entries: entries},
	}
}

func TestFramesAreWrittenAsRecorded(t *testing.T) {
	lines := []string{
		fmt.Sprintf("pieces.peek %x", wire.EncodePeekPieces([]wire.PeekPiece{{Offset: 1, Time: 2, Failures: 3, Reason: "why", Size: 20, Skip: 5, Bytes: []byte("piece")}})),
		fmt.Sprintf("pieces.entry %x", wire.EncodeEntryPieces([]wire.EntryPiece{{Index: 1, Term: 2, Size: 20, Skip: 5, Bytes: []byte("piece")}})),
	}
	for name, frame := range recordedFrames(t) {
		var e wire.Encoder
		e.Frame(frame)
		lines = append(lines, fmt.Sprintf("%s %x", name, e.Bytes()))
	}
	listing.Check(t, framesFile, lines)
}

func TestRecordedFramesAreReadWithWhatALaterVersionAdds(t *testing.T) {
	recorded := map[string][]byte{}
	for line := range strings.Lines(string(Must(os.ReadFile(framesFile))(t))) {
		name, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		recorded[name] = Must(hex.DecodeString(text))(t)
	}
	for name, want := range recordedFrames(t) {
		if recorded[name] == nil {
			t.Fatalf("%s is not recorded", name)
		}
		header, fields := [wire.HeaderBytes]byte(recorded[name]), recorded[name][wire.HeaderBytes:]
		variants := [][]byte{fields}
		if object := wire.NewDecoder(fields).Text(); strings.HasPrefix(object, `{"`) {
			var e wire.Encoder
			e.Text(`{"later":[{}],` + object[1:])
			variants = append(variants, e.Bytes())
		}
		for _, variant := range variants {
			if got, err := wire.Decode(header, variant); err != nil || !reflect.DeepEqual(got, want) {
				t.Errorf("%s was read as %+v, %v", name, got, err)
			}
		}
	}
}

func TestEveryKindOfFrameAndEveryFieldIsRecorded(t *testing.T) {
	// Ordered chooses a lane, and BatchBytes, Memory and Dismissed are the sender's own. None is sent.
	kinds, set := map[byte]bool{}, map[string]bool{"Raft.Ordered": true, "Raft.BatchBytes": true, "Deliver.Memory": true, "Span.Memory": true, "Close.Dismissed": true}
	for _, frame := range recordedFrames(t) {
		var e wire.Encoder
		e.Frame(frame)
		kinds[e.Bytes()[wire.HeaderBytes-1]] = true
		noteFields(reflect.ValueOf(frame), set)
	}
	for kind := range 256 {
		if frame, err := wire.Decode([wire.HeaderBytes]byte{4: byte(kind)}, nil); (frame != nil || err != nil) && !kinds[byte(kind)] {
			t.Errorf("no frame of kind %d is recorded", kind)
		}
	}
	for field, isSet := range set {
		if !isSet {
			t.Errorf("no recorded frame sets %s", field)
		}
	}
}

func noteFields(v reflect.Value, set map[string]bool) {
	v = reflect.Indirect(v)
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			noteFields(v.Index(i), set)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if name := v.Type().Name() + "." + field.Name; field.IsExported() {
				set[name] = set[name] || !value.IsZero()
				noteFields(value, set)
			}
		}
	}
}
