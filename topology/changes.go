package topology

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// madeChange is a command of an operator's that has taken effect, and the queue that it opened, if any.
type madeChange struct {
	ID    wire.ChangeID `json:"id"`
	Queue model.QueueID `json:"queue,omitempty"`
}

func (s *State) remember(change wire.ChangeID, opened model.QueueID) {
	if change != 0 {
		s.Changes = append(s.Changes[max(len(s.Changes)+1-wire.RememberedChanges, 0):], madeChange{change, opened})
	}
}

// repeat answers a command that has taken effect before, with what has become of its queue or domain.
func (s *State) repeat(c *Command) (result Result, repeated bool) {
	if c.Change == 0 {
		return result, false
	}
	at := slices.IndexFunc(s.Changes, func(made madeChange) bool { return made.ID == c.Change })
	switch {
	case at < 0:
		return result, false
	case c.OpenQueue != "":
		result.Queue, _ = s.Queue(c.OpenQueue)
		if result.Queue.ID != s.Changes[at].Queue {
			result = Result{Error: model.Errorf(model.CodeNotFound, "queue %s has been removed meanwhile", c.OpenQueue)}
		}
	case c.PutDomain != nil:
		result.Domain, _ = s.View.Domain(c.PutDomain.Name)
		if result.Domain.Name == "" {
			result.Error = model.Errorf(model.CodeNotFound, "domain %s has been removed meanwhile", c.PutDomain.Name)
		}
		result.Queues = s.index.QueuesOf(c.PutDomain.Name)
	}
	return result, true
}
