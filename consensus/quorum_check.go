package consensus

import (
	"encoding/binary"

	"go.etcd.io/raft/v3"
)

// quorumCheck asks a majority, with heartbeats, whether this member still leads. One check is under way at a time,
// and all who ask meanwhile share the next. It rests on no lease and no clock.
type quorumCheck struct {
	number      uint64
	asked, next []func(leading bool)
}

// WhenStillLeading calls done, in order: with true once a majority has shown that no other member led when it was
// called, or with false when the leadership ends. It writes nothing, and is for a machine that was told to lead.
func (m *Member) WhenStillLeading(done func(leading bool)) {
	m.quorumCheck.next = append(m.quorumCheck.next, done)
}

func (q *quorumCheck) begin(m *Member) {
	if len(q.asked) == 0 && len(q.next) > 0 {
		q.number++
		q.asked, q.next = q.next, nil
		m.node.ReadIndex(binary.BigEndian.AppendUint64(nil, q.number))
	}
}

func (q *quorumCheck) answered(m *Member, answers []raft.ReadState) {
	for _, answer := range answers {
		if binary.BigEndian.Uint64(answer.RequestCtx) == q.number {
			q.end(true)
			q.begin(m)
		}
	}
}

func (q *quorumCheck) end(leading bool) {
	asked := q.asked
	q.asked = nil
	if !leading {
		asked = append(asked, q.next...)
		q.next = nil
	}
	for _, done := range asked {
		done(leading)
	}
}
