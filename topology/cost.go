package topology

import "github.com/ramify-mq/ramify/internal/work"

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
	case c.RemoveDomain != "":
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
