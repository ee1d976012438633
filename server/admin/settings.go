package admin

import (
	"cmp"
	"slices"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// A domain's apps travel with each of its queues, so the list is short.
	maxListedApps      = 256
	maxListedAppsBytes = 4 << 10
	maxAttemptsSetting = 1_000_000
	// These leave room to add a setting to a time or a count.
	maxTimeSetting  = 3650 * 24 * time.Hour
	maxCountSetting = 1 << 60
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

// forStored refuses, in a broadcast domain, a setting that is about stored messages.
func (c *change) forStored(flag string, set bool) {
	if set && c.Mode == model.Broadcast {
		c.refuse("--%s makes no sense for domain %s, since a broadcast is neither stored nor settled: "+
			"it takes --max-queues, --max-message-size and --idle-delete", flag, c.Name)
	}
}

func setCount[N int | int64](c *change, flag string, setting, given *N, most int64) {
	if given == nil {
		return
	}
	*setting = *given
	if *given < 0 || int64(*given) > most {
		c.refuse("--%s is from 0 to %d, not %d", flag, most, *given)
	}
}

func (c *change) setTime(flag string, setting, given *time.Duration) {
	if given == nil {
		return
	}
	*setting = *given
	if *given < 0 || *given > maxTimeSetting {
		c.refuse("--%s is from 0 to %s, not %s", flag, model.FormatDuration(maxTimeSetting), model.FormatDuration(*given))
	}
}

func setSwitch(setting, given *bool) {
	if given != nil {
		*setting = *given
	}
}

func changed(domain model.Domain, s client.DomainSettings) (model.Domain, error) {
	c := &change{Domain: domain}
	c.setApps(s.Apps)
	setCount(c, "max-messages", &c.MaxMessages, s.MaxMessages, maxCountSetting)
	setCount(c, "max-bytes", &c.MaxBytes, s.MaxBytes, maxCountSetting)
	setCount(c, "max-queues", &c.MaxQueues, s.MaxQueues, maxCountSetting)
	setCount(c, "max-domain-bytes", &c.MaxDomainBytes, s.MaxDomainBytes, maxCountSetting)
	if size := s.MaxMessageSize; size != nil {
		c.MaxMessageSize = cmp.Or(*size, wire.MaxBodyBytes)
		if *size < 0 || *size > wire.MaxBodyBytes {
			c.refuse("--max-message-size is at most 64 MiB (%d bytes), not %d bytes", wire.MaxBodyBytes, *size)
		}
	}
	c.setTime("ttl", &c.TTL, s.TTL)
	// Whoever asks to retain nothing does not mean a gigabyte for ever.
	c.setTime("retain", &c.Retain, s.Retain)
	if s.Retain != nil && *s.Retain == 0 {
		c.RetainBytes = 0
	}
	setCount(c, "retain-bytes", &c.RetainBytes, s.RetainBytes, maxCountSetting)
	setCount(c, "max-attempts", &c.MaxAttempts, s.MaxAttempts, maxAttemptsSetting)
	c.setTime("retry-delay", &c.RetryDelay, s.RetryDelay)
	c.setTime("ack-timeout", &c.AckTimeout, s.AckTimeout)
	setSwitch(&c.Spill, s.Spill)
	setSwitch(&c.Exclusive, s.Exclusive)
	setSwitch(&c.Ordered, s.Ordered)
	c.setConfirm(s.Confirm)
	c.setTime("dedup", &c.Dedup, s.Dedup)
	c.setTime("idle-delete", &c.IdleDelete, s.IdleDelete)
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
		c.refusal, bytes = cmp.Or(c.refusal, model.CheckName("app", app)), bytes+len(app)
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

func (c *change) checkSense() {
	if len(c.Apps) > 0 && c.Mode != model.Fanout {
		c.refuse("--apps is for a fan-out domain, and the mode of %s is %s", c.Name, c.Mode)
	}
	c.forStored("max-messages", c.MaxMessages > 0)
	c.forStored("max-bytes", c.MaxBytes > 0)
	c.forStored("max-domain-bytes", c.MaxDomainBytes > 0)
	c.forStored("ttl", c.TTL > 0)
	c.forStored("retain", c.Retain > 0)
	c.forStored("retain-bytes", c.RetainBytes > 0)
	c.forStored("max-attempts", c.MaxAttempts > 0)
	c.forStored("retry-delay", c.RetryDelay > 0)
	c.forStored("ack-timeout", c.AckTimeout > 0)
	c.forStored("spill", c.Spill)
	c.forStored("exclusive", c.Exclusive)
	c.forStored("ordered", c.Ordered)
	c.forStored("confirm all", c.ConfirmAll)
	c.forStored("dedup", c.Dedup > 0)
	if c.Spill && c.Exclusive {
		c.refuse("domain %s cannot have both --spill and --exclusive, since one active consumer leaves nobody to spill to: "+
			"turn one off, as with --spill=false", c.Name)
	}
}

func describeDomain(d model.Domain, queues int) client.Domain {
	confirm := client.ConfirmQuorum
	if d.ConfirmAll {
		confirm = client.ConfirmAll
	}
	return client.Domain{Name: d.Name, Mode: client.Mode(d.Mode), Queues: queues, Apps: append([]string{}, d.Apps...),
		MaxMessages: d.MaxMessages, MaxBytes: d.MaxBytes, MaxQueues: d.MaxQueues, MaxDomainBytes: d.MaxDomainBytes, MaxMessageSize: d.MaxMessageSize,
		TTL: d.TTL, Retain: d.Retain, RetainBytes: d.RetainBytes, MaxAttempts: d.MaxAttempts, RetryDelay: d.RetryDelay, AckTimeout: d.AckTimeout,
		Spill: d.Spill, Exclusive: d.Exclusive, Ordered: d.Ordered, Confirm: confirm, Dedup: d.Dedup, IdleDelete: d.IdleDelete}
}
