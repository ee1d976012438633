package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/leaf/driver"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/wire"
)

// scheduleFlags is what put says of when its messages are due.
type scheduleFlags struct {
	// delay is nil unless it was given, since --delay 0 also makes a message of --json due at once.
	delay *time.Duration
	at    time.Time
}

func (s *scheduleFlags) addScheduleFlags(flags *pflag.FlagSet) {
	flags.Func("delay", "store now, and deliver after `D`, such as 10m or 7d; up to a year", func(text string) error {
		delay, ok := model.ParseDuration(text)
		if !ok || delay < 0 || delay > wire.MaxScheduleAhead {
			return errors.New("give a length of time of up to a year (366d), such as 500ms, 10m or 7d")
		}
		s.delay = &delay
		return nil
	})
	flags.Func("at", "store now, and deliver at `TIME`, such as 2027-03-04T05:00:00Z (local if it has no zone); up to a year ahead", func(text string) error {
		var ok bool
		s.at, ok = driver.ParseTime(text)
		if !ok {
			return errors.New("give a date and a time, such as 2027-03-04T05:00:00Z or \"2027-03-04 05:00\"; for a length of time, use --delay")
		}
		return nil
	})
}

// schedule gives a message the flags' time, if they have one, in place of its own.
func (s *scheduleFlags) schedule(m *client.Message) {
	switch {
	case s.delay != nil:
		m.NotBefore, m.Delay = time.Time{}, *s.delay
	case !s.at.IsZero():
		m.NotBefore, m.Delay = s.at, 0
	}
}

// sayWhenDue shows how --at was understood, since a wrong year or zone is easily typed, and a time that has passed means now.
func (s *scheduleFlags) sayWhenDue() {
	switch left := time.Until(s.at); {
	case s.at.IsZero():
	case left > 0:
		fmt.Fprintf(os.Stderr, "due at %s, in %s\n", s.at.Format(time.RFC3339), model.FormatDuration(left.Round(time.Second)))
	default:
		fmt.Fprintf(os.Stderr, "due now, since %s has passed\n", s.at.Format(time.RFC3339))
	}
}
