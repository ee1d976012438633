package consensus

import (
	"encoding/binary"

	"go.etcd.io/raft/v3"
)

// quorumCheck asks a majority, with a round of heartbeats, whether this member still leads. One is under way at a time,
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

func (p *quorumCheck) begin(m *Member) {
	if len(p.asked) == 0 && len(p.next) > 0 {
		p.number, p.asked, p.next = p.number+1, p.next, nil
		m.node.ReadIndex(binary.BigEndian.AppendUint64(nil, p.number))
	}
}

func (p *quorumCheck) answered(m *Member, answers []raft.ReadState) {
	for _, answer := range answers {
		if binary.BigEndian.Uint64(answer.RequestCtx) == p.number {
			p.end(true)
			p.begin(m)
		}
	}
}

func (p *quorumCheck) end(leading bool) {
	asked := p.asked
	p.asked = nil
	if !leading {
		asked, p.next = append(asked, p.next...), nil
	}
	for _, done := range asked {
		done(leading)
	}
}
