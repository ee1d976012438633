package replica

import (
	"bytes"
	"errors"
	"slices"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestWhatALaterVersionHasWrittenIsRefusedAndChangesNothing(t *testing.T) {
	p := newPartition(t, model.Domain{Mode: model.Priority})
	p.put(1, nil)
	before := p.Checkpoint()
	purge := Op{Kind: OpPurge, Queue: 1, Through: 10}
	newSetting := func(stored []byte) []byte { return bytes.Replace(stored, []byte(`"mode"`), []byte(`"mood"`), 1) }
	for name, entry := range map[string][]byte{
		"kind of entry":     {entryExpiry + 1, 0},
		"kind of operation": entryOf(p.now, purge, Op{Kind: OpKind(opKinds)}),
		"level":             entryOf(p.now, purge, Op{Kind: OpLevel, OpRecord: OpRecord{Level: model.LatestLevel + 1}}),
		"setting":           newSetting(entryOf(p.now, purge, Op{Kind: OpDeclare, Queue: 2, Declared: &model.Queue{ID: 2}})),
	} {
		if _, err := p.Apply(9, entry); !errors.Is(err, wire.ErrLaterVersion) {
			t.Errorf("a new %s gave %v", name, err)
		}
	}
	if _, err := p.Apply(9, append(entryOf(p.now, purge), 0)); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("an entry with a byte too many gave %v", err)
	}
	if !bytes.Equal(p.Checkpoint(), before) {
		t.Error("an entry that was refused has changed the state")
	}

	for _, checkpoint := range [][]byte{slices.Concat([]byte{byte(model.LatestLevel + 1)}, before[1:]), newSetting(before)} {
		if _, err := Restore(checkpoint); !errors.Is(err, wire.ErrLaterVersion) {
			t.Errorf("a later checkpoint gave %v", err)
		}
	}
	if _, err := Restore(append(before, 0)); !errors.Is(err, wire.ErrMalformed) {
		t.Errorf("a checkpoint with a byte too many gave %v", err)
	}
}
