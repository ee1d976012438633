package load

import (
	"bytes"
	"context"
	"testing"
)

// keeper is a Producer that keeps the bodies.
type keeper [][]byte

func (k *keeper) Put(_ context.Context, _ uint64, body []byte) error {
	*k = append(*k, bytes.Clone(body))
	return nil
}

func (k *keeper) Flush(context.Context) error { return nil }

func TestASnapshotIsCheckedToItsLastByte(t *testing.T) {
	stock := NewStock(3, MinSize)
	var bodies keeper
	if err := stock.Put(t.Context(), &bodies); err != nil {
		t.Fatal(err)
	}
	damaged := bytes.Clone(bodies[2])
	damaged[MinSize-1]++
	// Each reader gets the first two entries, and then this.
	for name, test := range map[string]struct {
		key  string
		body []byte
		want Faults
	}{
		"the last":       {"2", bodies[2], Faults{}},
		"a repeat":       {"1", bodies[1], Faults{Missing: 1, Duplicates: 1}},
		"another key":    {"1", bodies[2], Faults{Missing: 1, Strays: 1}},
		"a damaged body": {"2", damaged, Faults{Missing: 1, Strays: 1}},
		"no body":        {"2", nil, Faults{Missing: 1, Strays: 1}},
	} {
		result, err := Snapshots(t.Context(), stock, []Taker{func(_ context.Context, r *Reading) error {
			r.Entry("0", bodies[0])
			r.Entry("1", bodies[1])
			r.Entry(test.key, test.body)
			return nil
		}})
		if err != nil || result.Faults != test.want || result.Deliveries != 3-test.want.Missing {
			t.Errorf("%s gave %+v and %v", name, result, err)
		}
	}
}

func TestAReaderThatStopsEarlyMissesOnlyWhatItSkipped(t *testing.T) {
	stock := NewStock(10, MinSize)
	var bodies keeper
	if err := stock.Put(t.Context(), &bodies); err != nil {
		t.Fatal(err)
	}
	reading := stock.ReadFrom(4)
	for _, seq := range []int{3, 4, 6} {
		reading.Delivered(bodies[seq])
	}
	var result Result
	reading.AddTo(&result, false)
	if result.Deliveries != 2 || result.Faults != (Faults{Missing: 1, Strays: 1}) || reading.AtEnd() {
		t.Errorf("got %+v", result)
	}
}
