package admin

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// A domain's apps travel with each of its queues, so the list is short.
	maxListedApps      = 256
	maxListedAppsBytes = 4 << 10
)

// change is the outcome of settings on a domain, or the first of them that is refused.
type change struct {
	model.Domain
	refusal error
}

func (c *change) refuse(format string, args ...any) {
	if c.refusal == nil {
		c.refusal = model.Errorf(model.CodeInvalid, format, args...)
	}
}

// changed returns a domain with the settings that are given, or the first refusal.
func changed(domain model.Domain, given client.DomainSettings, level model.Level) (model.Domain, error) {
	c := &change{Domain: domain}
	c.setApps(given.Apps)
	c.setConfirm(given.Confirm)
	// Whoever asks to retain nothing does not mean a gigabyte for ever. A stream or state always retains, so there it only lifts the age.
	if given.Retain != nil && *given.Retain == 0 && !c.Mode.Followed() {
		c.RetainBytes = 0
	}
	for _, s := range settings.All {
		if !s.IsNumber() {
			continue
		}
		if value, isGiven := s.Get(&given); isGiven {
			c.refusal = cmp.Or(c.refusal, s.Check(value))
			s.Set(&c.Domain, value)
		}
	}
	c.setDeadTTL(given.DeadTTL, domain, level)
	c.MaxMessageSize = cmp.Or(c.MaxMessageSize, wire.MaxBodyBytes)
	c.checkSense()
	return c.Domain, c.refusal
}

func (c *change) setApps(apps []string) {
	if apps == nil {
		return
	}
	for _, app := range apps {
		if !slices.Contains(c.Apps, app) {
			c.refusal = cmp.Or(c.refusal, model.CheckNewName("app", app))
		}
	}
	c.Apps = slices.Compact(slices.Sorted(slices.Values(apps)))
	bytes := 0
	for _, app := range c.Apps {
		c.refusal = cmp.Or(c.refusal, model.CheckName("app", app))
		bytes += len(app)
	}
	if len(c.Apps) > maxListedApps || bytes > maxListedAppsBytes {
		c.refuse("--apps has %d names in %d bytes; the limit is %d names in 4 KiB. Without the list, a queue takes any app",
			len(c.Apps), bytes, maxListedApps)
	}
}

func (c *change) setConfirm(confirm client.Confirm) {
	switch confirm {
	case client.ConfirmQuorum, client.ConfirmAll:
		c.ConfirmAll = confirm == client.ConfirmAll
	case "":
	default:
		c.refuse("%.100q is not a way to confirm: choose quorum or all", confirm)
	}
}

// natureOf says why a mode does not take every setting.
var natureOf = map[model.Mode]string{
	model.Broadcast: "a broadcast is neither stored nor settled",
	model.Stream:    "a stream is never settled, and drops its oldest messages instead of filling up",
	model.State:     "the entries of state are never settled",
}

func (c *change) checkSense() {
	if len(c.Apps) > 0 && c.Mode != model.Fanout {
		c.refuse("--apps is for a fan-out domain, and the mode of %s is %s", c.Name, c.Mode)
	}
	for _, s := range settings.All {
		if value, _ := s.Get(&c.Domain); value > 0 && !s.AppliesTo(c.Mode) {
			c.refuse("%s makes no sense for domain %s, since %s: it takes only %s", typedAs(s), c.Name, natureOf[c.Mode], flagsOf(c.Mode))
		}
	}
	if c.Mode.Followed() && c.Retain == 0 && c.RetainBytes == 0 {
		c.refuse("domain %s needs --retain or --retain-bytes, since with the mode %s it would otherwise grow for ever: give one of them", c.Name, c.Mode)
	}
	if c.Spill && c.Exclusive {
		c.refuse("domain %s cannot have both --spill and --exclusive, since one active consumer leaves nobody to spill to: "+
			"turn one off, as with --spill=false", c.Name)
	}
}

// typedAs is how a setting that is on was typed, without a number.
func typedAs(s settings.Setting) string {
	if s.Kind == settings.Confirm {
		return "--confirm all"
	}
	return "--" + s.Flag
}

func flagsOf(mode model.Mode) string {
	var flags []string
	for _, s := range settings.All {
		if s.AppliesTo(mode) {
			flags = append(flags, "--"+s.Flag)
		}
	}
	return strings.Join(flags, ", ")
}

func describeDomain(d model.Domain, queues int) client.Domain {
	described := client.Domain{Name: d.Name, Mode: client.Mode(d.Mode), Queues: queues, Apps: append([]string{}, d.Apps...), Confirm: client.ConfirmQuorum}
	if d.ConfirmAll {
		described.Confirm = client.ConfirmAll
	}
	for _, s := range settings.All {
		if s.IsNumber() {
			value, _ := s.Get(&d)
			s.Set(&described, value)
		}
	}
	described.DeadTTL = d.DeadLetterTTL()
	return described
}
