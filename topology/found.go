package topology

import (
	"math/rand/v2"

	"github.com/ramify-mq/ramify/internal/model"
)

// Found starts a cluster with its first node.
type Found struct {
	First  Join `json:"first"`
	Copies int  `json:"copies"`
	// Level is the first node's, and so the cluster's.
	Level    model.Level    `json:"level,omitempty"`
	Founding model.Founding `json:"founding,omitempty"`
	// Founders is the number of nodes, this one included, to wait for. It is 0 unless the cluster's key was made by init.
	Founders int            `json:"founders,omitempty"`
	Domains  []model.Domain `json:"domains"`
	// Tokens is those that were made before the cluster.
	Tokens []model.TokenRecord `json:"tokens,omitempty"`
}

// NewFounding draws a number that can also begin a cluster's eras and its queues' IDs. It is above the IDs of a cluster that
// counts from 1, and below the time in milliseconds, to which Recover makes both leap.
func NewFounding() model.Founding {
	const lowest, highest = 1 << 32, 1 << 40
	return lowest + rand.N[model.Founding](highest-lowest)
}

func (s *State) found(f *Found) {
	if s.View.Version != 0 {
		return
	}
	s.change(func(v *model.View) {
		v.Founding, v.Copies, v.Founders, v.Domains = f.Founding, f.Copies, f.Founders, f.Domains
	})
	_, _ = s.join(&f.First) // Nothing stands in the first node's way.
	s.View.Level = f.Level  // This view is not published yet.
	for _, token := range f.Tokens {
		s.addToken(token)
	}
	// The tokens of init can found a cluster again and again, while clients and proxies run. With IDs of its own, no queue of
	// one founding is taken for its namesake in another, and with an era of its own no backup has pages of both.
	if f.Founders > 0 {
		s.LastQueue, s.View.Era = model.QueueID(f.Founding), int64(f.Founding)
	}
}
