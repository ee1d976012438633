package main

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
)

// setting is the value of a flag that leaves a pointer nil unless it is given, and that none, off or 0 undoes.
type setting[T any] struct {
	into  **T
	kind  string
	parse func(string) (T, error)
}

func undoes(text string) bool { return slices.Contains([]string{"none", "off", "0"}, text) }

func (s setting[T]) Type() string   { return s.kind }
func (s setting[T]) String() string { return "" }

func (s setting[T]) Set(text string) (err error) {
	*s.into = new(T)
	if !undoes(text) {
		**s.into, err = s.parse(text)
	}
	return err
}

func countSetting[N int | int64](into **N) setting[N] {
	return setting[N]{into, "N", func(text string) (N, error) {
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil || n < 0 || int64(N(n)) != n {
			return 0, errors.New("give a whole number, or none")
		}
		return N(n), nil
	}}
}

func sizeSetting[N int | int64](into **N) setting[N] {
	return setting[N]{into, "SIZE", func(text string) (N, error) {
		var size byteSize
		if size.Set(text) != nil || byteSize(N(size)) != size {
			return 0, errors.New("give a size such as 512KiB or 1.5GiB, or none")
		}
		return N(size), nil
	}}
}

func timeSetting(into **time.Duration) setting[time.Duration] {
	return setting[time.Duration]{into, "D", func(text string) (time.Duration, error) {
		d, ok := model.ParseDuration(text)
		if !ok {
			return 0, errors.New("give a length of time such as 500ms, 30m or 7d, or none")
		}
		return d, nil
	}}
}

func addSwitch(flags *pflag.FlagSet, into **bool, name, usage string) {
	flags.VarPF(setting[bool]{into, "bool", func(text string) (bool, error) {
		on, err := strconv.ParseBool(text)
		if err != nil && text != "on" {
			return false, errors.New("give true or false")
		}
		return on || text == "on", nil
	}}, name, "", usage).NoOptDefVal = "true"
}

func addSettingFlags(flags *pflag.FlagSet, s *client.DomainSettings) {
	flags.StringVar((*string)(&s.Mode), "mode", "", "the `MODE`, which a new domain needs: priority, fanout or broadcast")
	flags.Func("apps", "register these apps `A,B` in every queue, and refuse any other", func(text string) error {
		if text == "" || undoes(text) {
			s.Apps = []string{}
			return nil
		}
		for app := range strings.SplitSeq(text, ",") {
			app = strings.TrimSpace(app)
			if err := model.CheckName("app", app); err != nil {
				return err
			}
			s.Apps = append(s.Apps, app)
		}
		return nil
	})
	flags.Var(countSetting(&s.MaxMessages), "max-messages", "refuse a put to a queue that holds so many messages, unsettled or dead")
	flags.Var(sizeSetting(&s.MaxBytes), "max-bytes", "refuse a put that would take a queue's unsettled and dead messages beyond this size")
	flags.Var(countSetting(&s.MaxQueues), "max-queues", "refuse to make more queues than this")
	flags.Var(sizeSetting(&s.MaxDomainBytes), "max-domain-bytes", "refuse puts while all its queues together hold this much")
	flags.Var(sizeSetting(&s.MaxMessageSize), "max-message-size", "the largest body, up to 64MiB (default 16MiB)")
	flags.Var(timeSetting(&s.TTL), "ttl", "expire a message that is still unsettled or dead at this age")
	flags.Var(timeSetting(&s.Retain), "retain", "keep settled messages up to this age, for replay (default 24h in fan-out)")
	flags.Var(sizeSetting(&s.RetainBytes), "retain-bytes", "keep this much of the settled messages of each queue (default 1GiB in fan-out)")
	flags.Var(countSetting(&s.MaxAttempts), "max-attempts", "a message is dead after so many attempts; 0 is no limit (default 5)")
	flags.Var(timeSetting(&s.RetryDelay), "retry-delay", "the wait after a first release; it doubles with each attempt (default 5s)")
	flags.Var(timeSetting(&s.AckTimeout), "ack-timeout", "how long an application may keep a message (default 30m)")
	addSwitch(flags, &s.Spill, "spill", "when the top priority is full, go on to the next")
	addSwitch(flags, &s.Exclusive, "exclusive", "give each app one active consumer")
	addSwitch(flags, &s.Ordered, "ordered", "deliver the messages of each key one at a time, in order")
	flags.StringVar((*string)(&s.Confirm), "confirm", "", "give a receipt when a `quorum|all` of the copies have synced the message (default quorum)")
	flags.Var(timeSetting(&s.Dedup), "dedup", "how long a message's ID is remembered (default 2m)")
	flags.Var(timeSetting(&s.IdleDelete), "idle-delete", "delete a queue that is empty, unused and without apps for this long (default 30m)")
}

// settingTexts has a row of each setting's flag and its value, which is empty for one that is off.
func settingTexts(d client.Domain) table {
	on := func(set bool) string { return textIf(set, "on") }
	count := func(n int64) string { return textIf(n > 0, strconv.FormatInt(n, 10)) }
	size := func(n int64) string { return textIf(n > 0, strings.ReplaceAll(humanize.IBytes(uint64(n)), " ", "")) }
	span := func(d time.Duration) string { return textIf(d > 0, model.FormatDuration(d)) }
	return table{
		{"apps", strings.Join(d.Apps, ",")},
		{"max-messages", count(d.MaxMessages)}, {"max-bytes", size(d.MaxBytes)},
		{"max-queues", count(int64(d.MaxQueues))}, {"max-domain-bytes", size(d.MaxDomainBytes)},
		{"max-message-size", size(int64(d.MaxMessageSize))},
		{"ttl", span(d.TTL)}, {"retain", span(d.Retain)}, {"retain-bytes", size(d.RetainBytes)},
		{"max-attempts", count(int64(d.MaxAttempts))}, {"retry-delay", span(d.RetryDelay)}, {"ack-timeout", span(d.AckTimeout)},
		{"spill", on(d.Spill)}, {"exclusive", on(d.Exclusive)}, {"ordered", on(d.Ordered)},
		{"confirm", textIf(d.Mode != client.Broadcast, string(d.Confirm))}, {"dedup", span(d.Dedup)}, {"idle-delete", span(d.IdleDelete)},
	}
}
