package topology

import (
	"fmt"
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/internal/work"
)

// Command is an entry of the topology's log, as JSON. Beside Change, one field is set. Each may be applied twice without
// harm, since whoever proposes one tries again when it hears no answer. A later version may add fields, here and below,
// that are left out while they are not used. A copy stops at one that it does not know.
type Command struct {
	// Change, unless 0, keeps a command that has taken effect from undoing later ones when it comes again.
	Change wire.ChangeID `json:"change,omitempty"`

	Found        *Found           `json:"found,omitempty"`
	Raise        *Raise           `json:"raise_level,omitempty"`
	Join         *Join            `json:"join,omitempty"`
	Move         *Move            `json:"move_node,omitempty"`
	DrainNode    string           `json:"drain_node,omitempty"`
	RemoveNode   string           `json:"remove_node,omitempty"`
	Renew        *Renew           `json:"renew_copy,omitempty"`
	Arrange      *Arrange         `json:"arrange,omitempty"`
	Placed       *model.Partition `json:"placed,omitempty"`
	OpenQueue    string           `json:"open_queue,omitempty"`
	RemoveQueue  *Listed          `json:"remove_queue,omitempty"`
	Dropped      model.QueueID    `json:"dropped_queue,omitempty"`
	Retire       []Listed         `json:"retire_queues,omitempty"`
	PutDomain    *model.Domain    `json:"put_domain,omitempty"`
	RemoveDomain string           `json:"remove_domain,omitempty"`
	RecordToken  *TokenChange     `json:"record_token,omitempty"`
	RevokeToken  *TokenChange     `json:"revoke_token,omitempty"`
	PutIssuer    *model.Issuer    `json:"put_issuer,omitempty"`
	RemoveIssuer string           `json:"remove_issuer,omitempty"`
}

// Arrange puts the result of Plan in place, unless the view has changed since.
type Arrange struct {
	From       uint64            `json:"from"`
	Partitions []model.Partition `json:"partitions"`
}

// Result is what a command made, or why it was refused.
type Result struct {
	Node   model.Node   `json:"node,omitzero"`
	Copy   model.CopyID `json:"copy,omitempty"`
	Queue  model.Queue  `json:"queue,omitzero"`
	Domain model.Domain `json:"domain,omitzero"`
	// Queues counts those of Domain.
	Queues int          `json:"queues,omitempty"`
	Error  *model.Error `json:"error,omitempty"`
	// Work is about what the command has cost.
	Work work.Units `json:"-"`
}

// Encode makes the command's entry.
func (c Command) Encode() []byte { return mustMarshal(&c) }

// DecodeCommand reads what Encode wrote.
func DecodeCommand(entry []byte) (c Command, err error) {
	err = wire.UnmarshalStored(entry, &c)
	if err == nil {
		err = checkLevel(c.level())
	}
	if err != nil {
		return c, fmt.Errorf("a command for the topology cannot be read: %w", err)
	}
	return c, nil
}

// Apply takes the next committed entry. An error means that it is not of this format, and then nothing has changed.
func (s *State) Apply(entry []byte) (Result, error) {
	c, err := DecodeCommand(entry)
	if err != nil {
		return Result{}, err
	}
	if result, repeated := s.repeat(&c); repeated {
		return result, nil
	}
	cost := s.Cost(&c)
	result := s.apply(&c)
	result.Work = cost
	if result.Error == nil {
		s.remember(c.Change, result.Queue.ID)
	}
	return result, nil
}

func (s *State) apply(c *Command) (result Result) {
	switch {
	case c.Found != nil:
		s.found(c.Found)
	case s.View.Version == 0:
		result.Error = errStarting
	case c.Raise != nil:
		s.raise(c.Raise)
	case c.Join != nil:
		result.Node, result.Error = s.join(c.Join)
	case c.Move != nil:
		result.Error = s.move(c.Move)
	case c.DrainNode != "":
		result.Error = s.drain(c.DrainNode)
	case c.RemoveNode != "":
		result.Error = s.removeNode(c.RemoveNode)
	case c.Renew != nil:
		result.Copy, result.Error = s.renew(c.Renew)
	case c.Arrange != nil:
		if c.Arrange.From == s.View.Version && inOrder(c.Arrange.Partitions) {
			s.change(func(v *model.View) { v.Partitions = c.Arrange.Partitions })
		}
	case c.Placed != nil:
		s.placed(c.Placed)
	case c.OpenQueue != "":
		result.Queue, result.Error = s.openQueue(c.OpenQueue)
	case c.RemoveQueue != nil:
		result.Error = s.removeQueue(*c.RemoveQueue)
	case c.Dropped != 0:
		s.dropped(c.Dropped)
	case len(c.Retire) > 0:
		s.retire(c.Retire)
	case c.PutDomain != nil:
		result.Domain, result.Error = s.putDomain(*c.PutDomain)
		result.Queues = s.index.QueuesOf(c.PutDomain.Name)
	case c.RemoveDomain != "":
		result.Error = s.removeDomain(c.RemoveDomain)
	case c.RecordToken != nil:
		result.Error = s.recordToken(c.RecordToken)
	case c.RevokeToken != nil:
		result.Error = s.revokeToken(c.RevokeToken)
	case c.PutIssuer != nil:
		result.Error = s.putIssuer(c.PutIssuer)
	case c.RemoveIssuer != "":
		result.Error = s.removeIssuer(c.RemoveIssuer)
	default:
		result.Error = model.Errorf(model.CodeInvalid, "the command is empty")
	}
	return result
}

var errStarting = model.Errorf(model.CodeUnavailable, "the cluster is starting, or waits for all its founders to join")

// placed ends a partition's move, when its leader reports that the group has exactly the wanted members.
func (s *State) placed(reported *model.Partition) {
	p, ok := s.View.Partition(reported.ID)
	if !ok || !p.Moving() || !slices.Equal(p.Voters, reported.Voters) || !slices.Equal(p.Learners, reported.Learners) {
		return
	}
	p.Leaving, p.Founders, p.Demoting = nil, nil, false
	s.replacePartition(p)
}

func (s *State) replacePartition(p model.Partition) {
	s.change(func(v *model.View) {
		v.Partitions = slices.Clone(v.Partitions)
		v.Partitions[p.ID] = p
	})
}

// Cost estimates what it takes to propose and apply a command, at the state's present size.
// Most of it is copying whichever list of the view the command changes.
func (s *State) Cost(c *Command) work.Units {
	const (
		decoding = 20 * work.Microsecond
		// These are for each element of a list.
		perDomain    = 400
		perRetired   = 5 * work.Microsecond
		perPartition = 20 * work.Microsecond
	)
	v := s.View
	cost := decoding + work.Items(len(v.Partitions))
	switch {
	case c.RevokeToken != nil || c.RecordToken != nil:
		cost += work.Items(len(v.Revoked) + len(s.Tokens))
	case c.PutDomain != nil:
		cost += perDomain*work.Units(len(v.Domains)) + work.Items(len(c.PutDomain.Apps)) + work.Millisecond
	case c.RemoveDomain != "" || c.Raise != nil:
		cost += perDomain * work.Units(len(v.Domains))
	case c.RemoveQueue != nil || c.Dropped != 0:
		cost += work.Items(len(v.Deleted)) / 10
	case len(c.Retire) > 0:
		cost += perRetired*work.Units(len(c.Retire)) + work.Items(len(s.Changes))
	case c.Arrange != nil || c.DrainNode != "":
		cost += perPartition * work.Units(len(v.Partitions))
	}
	return cost
}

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
