package replica

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// putOfIDs has a message for each ID, with that as its body. "" is a message without an ID.
func putOfIDs(queue model.QueueID, producer, seq uint64, ids ...string) Put {
	put := Put{Queue: queue, Producer: wire.ProducerID{producer}, Seq: seq, Count: len(ids)}
	for _, id := range ids {
		m := wire.Message{ID: []byte(id), Body: []byte(id)}
		put.Batch, put.Marked = m.Append(put.Batch), put.Marked || id != ""
	}
	return put
}

func (p *partition) offer(producer, seq uint64, ids ...string) wire.Receipt {
	return *p.apply(EncodePut(p.now, putOfIDs(1, producer, seq, ids...))).Receipt
}

func (p *partition) wantReceipt(got wire.Receipt, outcome wire.Outcome, offset uint64, count int, duplicates ...wire.Duplicate) {
	p.t.Helper()
	if got.Outcome != outcome || got.Offset != offset || got.Count != count || !slices.Equal(got.Duplicates, duplicates) {
		p.t.Fatalf("got %+v, want outcome %d at offset %d with the count %d and the duplicates %v", got, outcome, offset, count, duplicates)
	}
}

func TestABatchIsStoredAsFarAsThereIsRoom(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, MaxMessages: 3})
	p.wantReceipt(p.offer(1, 1, ""), wire.Stored, 0, 0)
	entry := EncodePut(p.now, putOfIDs(1, 1, 2, "a", "b", "c"))
	refused := *p.apply(entry).Receipt
	p.wantReceipt(refused, wire.Refused, 1, 2)
	if text := refused.Error.Text; refused.Error.Code != model.CodeQueueFull || !strings.Contains(text, "--max-messages") ||
		!strings.Contains(text, "app default holds most, with 3 unsettled") {
		t.Errorf("the refusal is %+v", refused.Error)
	}
	if got, err := p.Queue(1).BatchAt(1).Open(entry); err != nil || got.Whole || !slices.Equal(messagesOf(got, span(1, 3)), putOfIDs(1, 1, 2, "a", "b").Batch) {
		t.Errorf("the stored part is %+v, %v", got, err)
	}

	// Room comes too late for that producer, whose resends get the answers that it may have missed.
	p.ack(1, 0, 3)
	if again := p.offer(1, 2, "a", "b", "c"); !reflect.DeepEqual(again, refused) {
		t.Errorf("the resend got %+v, and the put %+v", again, refused)
	}
	p.wantReceipt(p.offer(1, 3, ""), wire.Refused, 0, 0)
	p.wantReceipt(p.offer(2, 1, "", "", ""), wire.Stored, 3, 0)
}

func TestAMessageCountsOnceTowardsALimitWhileAnyAppHoldsIt(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Fanout, Apps: []string{"a", "b"}, MaxMessages: 3})
	p.wantReceipt(p.offer(1, 1, "", "", ""), wire.Stored, 0, 0)
	p.ack(1, 0, 3)
	p.ack(2, 0, 1)
	p.do(Op{Kind: OpFail, App: 2, Offsets: wire.RangesOf(1), Cause: Rejected})
	refused := p.offer(2, 1, "", "")
	p.wantReceipt(refused, wire.Refused, 3, 1)
	if !strings.Contains(refused.Error.Text, "app b holds most, with 2 unsettled and 1 dead") {
		t.Errorf("the refusal is %q", refused.Error.Text)
	}
}

func TestTheLowerLimitOnBytesIsKeptAndNamed(t *testing.T) {
	size := int64(len(putOfIDs(1, 1, 1, "").Batch))
	for flag, domain := range map[string]model.Domain{
		"--max-bytes":        {Mode: model.Priority, MaxBytes: 3*size - 1, MaxDomainBytes: 9 * size},
		"--max-domain-bytes": {Mode: model.Priority, MaxBytes: 9 * size, MaxDomainBytes: 2 * size},
	} {
		p := newPartition(t, domain)
		refused := p.offer(1, 1, "", "", "")
		p.wantReceipt(refused, wire.Refused, 0, 2)
		if !strings.HasSuffix(refused.Error.Text, flag) || p.Queue(1).BacklogBytes() != 2*size {
			t.Errorf("%d bytes are held, and the refusal is %q", p.Queue(1).BacklogBytes(), refused.Error.Text)
		}
	}
}

func TestAnIDIsStoredOnceWithinItsWindow(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, Dedup: time.Minute})
	p.wantReceipt(p.offer(1, 1, "a", "", "a", "b"), wire.Stored, 0, 0, wire.Duplicate{Position: 2, Offset: 0})
	p.ack(1, 0, 3)
	p.now = p.now.Add(time.Minute - 1)
	duplicate := wire.Duplicate{Position: 0, Offset: 2}
	p.wantReceipt(p.offer(2, 1, "b", "c"), wire.Stored, 3, 0, duplicate)

	p.now = p.now.Add(1)
	p.wantReceipt(p.offer(2, 1, "b", "c"), wire.Stored, 3, 0, duplicate)
	p.wantReceipt(p.offer(2, 2, "b", "c"), wire.Stored, 4, 0, wire.Duplicate{Position: 1, Offset: 3})
	if next := p.Queue(1).Next; next != 5 {
		t.Errorf("%d messages were stored", next)
	}
}

func TestADuplicateNeedsNoRoomAndARefusedIDIsNotRemembered(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, Dedup: time.Minute, MaxMessages: 1})
	p.offer(1, 1, "a")
	p.wantReceipt(p.offer(1, 2, "a"), wire.Stored, 1, 0, wire.Duplicate{})
	p.wantReceipt(p.offer(1, 3, "a", "b"), wire.Refused, 1, 1, wire.Duplicate{})
	p.ack(1, 0, 1)
	p.wantReceipt(p.offer(2, 1, "b"), wire.Stored, 1, 0)
}

func TestTheQueueWithMostIDsForgetsItsOldestAtTheLimit(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority, Dedup: time.Hour})
	p.applyOps(Op{Kind: OpDeclare, Queue: 2, Declared: &model.Queue{ID: 2, Domain: p.Queue(1).Domain}})
	p.offer(1, 1, "quiet")
	seq := uint64(0)
	// No checkpoint is made of so many.
	busy := func(ids ...string) (duplicates int) {
		p.index, seq = p.index+1, seq+1
		applied, err := p.Apply(p.index, EncodePut(p.now, putOfIDs(2, 1, seq, ids...)))
		if err != nil || p.ids > maxIDs {
			t.Fatalf("%d IDs are remembered: %v", p.ids, err)
		}
		return len(applied.Receipt.Duplicates)
	}
	ids := make([]string, wire.MaxBatchMessages)
	for first := 0; first < maxIDs; first += len(ids) {
		for i := range ids {
			ids[i] = fmt.Sprint(first + i)
		}
		busy(ids...)
	}
	if oldest, later := busy("0"), busy(fmt.Sprint(maxIDs/16)); oldest != 0 || later != 1 {
		t.Errorf("the oldest ID gave %d duplicates, and a later one %d", oldest, later)
	}
	if _, remembered := p.Queue(1).ids.offsets[hashID([]byte("quiet"))]; !remembered {
		t.Error("the quiet queue has lost its ID")
	}
}
