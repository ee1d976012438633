package main

import (
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/ramify-mq/ramify/client"
	"github.com/ramify-mq/ramify/internal/model"
	"github.com/ramify-mq/ramify/internal/settings"
)

// positiveDuration is the value of a flag that takes a length of time. It is 0 only if the flag was not given.
type positiveDuration time.Duration

func (d *positiveDuration) Type() string { return "D" }

func (d *positiveDuration) String() string { return textIf(*d != 0, time.Duration(*d).String()) }

func (d *positiveDuration) Set(text string) error {
	parsed, ok := model.ParseDuration(text)
	if !ok || parsed <= 0 {
		return errors.New("give a length of time above zero, such as 500ms, 10s, 5m or 7d")
	}
	*d = positiveDuration(parsed)
	return nil
}

// positiveCount is the value of a flag that takes a number. It is 0 only if the flag was not given.
type positiveCount int

func (n *positiveCount) Type() string { return "N" }

func (n *positiveCount) String() string { return textIf(*n != 0, strconv.Itoa(int(*n))) }

func (n *positiveCount) Set(text string) error {
	parsed, err := strconv.Atoi(text)
	if err != nil || parsed <= 0 {
		return errors.New("give a whole number above zero")
	}
	*n = positiveCount(parsed)
	return nil
}

// byteSize is the value of a flag that takes a size, such as 512MiB. It is 0 only if the flag was not given.
type byteSize int64

func (s *byteSize) Type() string { return "SIZE" }

func (s *byteSize) String() string { return textIf(*s != 0, sizeText(*s)) }

func (s *byteSize) Set(text string) error {
	parsed, ok := settings.ParseSize(text)
	if !ok {
		return errors.New("give a size above zero, such as 512MiB or 1.5GiB")
	}
	*s = byteSize(parsed)
	return nil
}

const positionHelp = `A POSITION is oldest, now, an offset, a time such as 2026-03-04T05:00:00Z (local if it has no zone),
or a duration ago such as 1h or 7d.`

// position is the value of a flag that takes a POSITION.
type position struct{ *client.Position }

func (position) Type() string { return "POSITION" }

func (p position) Set(text string) (err error) {
	*p.Position, err = client.ParsePosition(text)
	return err
}

// appName is the value of --app. It refuses an empty name, which would otherwise mean every app.
type appName string

func (a *appName) Type() string   { return "string" }
func (a *appName) String() string { return string(*a) }

func (a *appName) Set(text string) error {
	*a = appName(text)
	return model.CheckName("app", text)
}

// splitList reads a list with commas between its items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}
