package topology

import (
	"fmt"

	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// Raise takes the cluster to a level, unless the view has changed since all its nodes were seen to have that.
type Raise struct {
	From  uint64      `json:"from"`
	Level model.Level `json:"level"`
	// Domains are the built-in ones that come with the level. They are in the log, so that a later version's defaults change nothing.
	Domains []model.Domain `json:"domains,omitempty"`
}

// PlanRaise returns the step to the highest level that every member has shown, or nil if the cluster is there.
func PlanRaise(view *model.View, shown func(model.NodeID) model.Level) *Raise {
	level := model.LatestLevel
	for _, node := range view.Nodes {
		level = min(level, shown(node.ID))
	}
	if len(view.Nodes) == 0 || level.Number() <= view.Level.Number() {
		return nil
	}
	raise := &Raise{From: view.Version, Level: level}
	for _, domain := range BuiltInDomains() {
		_, taken := view.Domain(domain.Name)
		comesWithLevel := CheckMode(view, domain.Mode) != nil && level >= model.Level3
		if comesWithLevel && !taken {
			raise.Domains = append(raise.Domains, domain)
		}
	}
	return raise
}

func (s *State) raise(r *Raise) {
	if r.From != s.View.Version || r.Level <= s.View.Level {
		return
	}
	s.change(func(v *model.View) { v.Level = r.Level })
	for _, domain := range r.Domains {
		domain.Version = s.View.Version + 1
		s.setDomain(domain)
	}
}

// EntryLevel is the level that is needed to read an entry, as far as this build knows it.
func EntryLevel(entry []byte) model.Level {
	c, err := DecodeCommand(entry)
	if err != nil {
		return 0
	}
	return c.level()
}

// level is the one that a node must know in order to apply the command.
func (c *Command) level() model.Level {
	switch {
	case c.Raise != nil:
		return c.Raise.Level
	case c.Found != nil:
		return c.Found.Level
	case c.Join != nil:
		return c.Join.Level
	case c.PutIssuer != nil || c.RemoveIssuer != "":
		return model.Level4
	case c.PutDomain != nil && c.PutDomain.HasDeadTTL:
		return model.Level5
	}
	return 0
}

// checkLevel refuses what only a later version can follow.
func checkLevel(level model.Level) error {
	if level > model.LatestLevel {
		return fmt.Errorf("it is of level %d, %w", level, wire.ErrLaterVersion)
	}
	return nil
}
