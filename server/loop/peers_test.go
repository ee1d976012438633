package loop

import (
	"testing"
	"time"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

func TestTheDateIsTheMedianOfTheVotersThatAnswer(t *testing.T) {
	const absent, wrong, near = time.Duration(1), 2 * time.Hour, 100 * time.Millisecond
	now, truth := time.Unix(50, 0), time.Unix(1e9, 0)
	for _, c := range []struct {
		// errors has those of the clocks, this node's first.
		errors []time.Duration
		want   time.Duration
		agreed bool
	}{
		{[]time.Duration{wrong}, wrong, true},
		{[]time.Duration{near, 0, 0}, near, true},
		{[]time.Duration{wrong, 0, near}, near, true},
		{[]time.Duration{-wrong, 0, near}, 0, true},
		{[]time.Duration{0, wrong, absent}, 0, false},
		{[]time.Duration{wrong, 0, absent}, 0, false},
		{[]time.Duration{0, -wrong, absent}, -wrong, false},
		{[]time.Duration{wrong, wrong, 0, 0, 0}, 0, true},
	} {
		ps, voters := peers{dates: map[model.NodeID]heardDate{}}, []uint64{1}
		for i, off := range c.errors[1:] {
			voters = append(voters, uint64(i+2))
			ago := time.Second
			if off == absent {
				ago = 2 * dateFor
			}
			ps.hear(now.Add(-ago), &wire.Raft{Route: wire.Route{From: model.CopyID(i + 2)}, Date: truth.Add(off - ago).UnixNano()})
		}
		// A learner has no say.
		ps.hear(now, &wire.Raft{Route: wire.Route{From: 9}, Date: 1})
		date := ps.date(now, truth.Add(c.errors[0]), 1, voters)
		if c.agreed && date.Doubt != 0 || !c.agreed && date.Doubt != wrong {
			t.Errorf("clocks that are off by %v leave a doubt of %v", c.errors, date.Doubt)
		}
		if date.Time.Sub(truth) != c.want || date.Agreed != c.agreed {
			t.Errorf("clocks that are off by %v give %v (agreed: %v)", c.errors, date.Time.Sub(truth), date.Agreed)
		}
	}
}
