package topology

import (
	"slices"

	"github.com/ramify-mq/ramify/internal/model"
)

// These two limits let a view fit a frame.
const (
	maxIssuers     = 100
	maxIssuerBytes = 16 << 10
)

// CheckIssuers refuses a command about issuers while some node of the cluster may not know them.
// Such a node would stop at the command, so this comes before it is proposed.
func CheckIssuers(view *model.View) *model.Error {
	if view.Level < model.Level4 {
		return model.Errorf(model.CodeVersion, "issuers need a cluster at level %d, and this one is at level %d: "+
			"upgrade the nodes that \"ramify status\" names", model.Level4, view.Level.Number())
	}
	return nil
}

// putIssuer adds an issuer, or replaces the one of its name.
func (s *State) putIssuer(issuer *model.Issuer) *model.Error {
	if refusal := CheckIssuers(s.View); refusal != nil {
		return refusal
	}
	at, exists := s.View.IssuerIndex(issuer.Name)
	later := s.View.Issuers[at:]
	if exists {
		later = later[1:]
	}
	switch {
	case !exists && len(s.View.Issuers) >= maxIssuers:
		return model.Errorf(model.CodeLimit, "the cluster has %d issuers, which is the limit: remove some", maxIssuers)
	case len(mustMarshal(issuer)) > maxIssuerBytes:
		return model.Errorf(model.CodeLimit, "the keys and grants of issuer %s exceed the limit of %d KiB: give fewer or wider grants", issuer.Name, maxIssuerBytes>>10)
	}
	s.change(func(v *model.View) { v.Issuers = slices.Concat(v.Issuers[:at], []model.Issuer{*issuer}, later) })
	return nil
}

func (s *State) removeIssuer(name string) *model.Error {
	at, exists := s.View.IssuerIndex(name)
	if !exists {
		return model.Errorf(model.CodeNotFound, "there is no issuer %s: see \"ramify issuer ls\"", name)
	}
	s.change(func(v *model.View) { v.Issuers = slices.Concat(v.Issuers[:at], v.Issuers[at+1:]) })
	return nil
}
