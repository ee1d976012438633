package admin

import (
	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

// Preview returns the domain that has the given settings, and defaults for the rest, in a cluster of some level.
// Its error is the one that such a cluster would give. It changes nothing, so a caller can check many domains before it applies any.
// If only a setting is refused, the domain that was asked for comes with the error.
//
// existing is the cluster's domain of that name, or nil. Its settings do not carry over, and its mode cannot be changed.
func Preview(given client.DomainSettings, existing *client.Domain, level model.Level) (client.Domain, error) {
	view := &model.View{Version: 1, Level: level}
	if existing != nil {
		reset := settings.NewDomain(existing.Name, model.Mode(existing.Mode))
		// An app that is listed already may keep a name that a new one could not take.
		reset.Apps = existing.Apps
		view.Domains = []model.Domain{reset}
	}
	if given.Apps == nil {
		given.Apps = []string{}
	}
	domain, err := domainToChange(view, given.Name, model.Mode(given.Mode))
	if err != nil {
		return client.Domain{}, err
	}
	if existing != nil && domain.Mode != model.Mode(existing.Mode) {
		return client.Domain{}, model.Errorf(model.CodeConflict, "domain %s has the mode %s, and a file cannot change a mode: "+
			"while it has no queue, run \"ramify domain apply %[1]s --mode %[3]s\"", existing.Name, existing.Mode, given.Mode)
	}
	domain, err = changed(domain, given, level)
	return describeDomain(domain, 0), err
}
