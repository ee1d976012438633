package main

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/ramify-mq/ramify/internal/wire"
)

// positiveDuration is a flag's value, and 0 only if the flag was not given.
type positiveDuration time.Duration

func (d *positiveDuration) Type() string { return "duration" }

func (d *positiveDuration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *positiveDuration) Set(text string) error {
	parsed, ok := wire.ParseDuration(text)
	if !ok || parsed <= 0 {
		return errors.New("give a length of time above zero, such as 500ms, 10s, 5m or 7d")
	}
	*d = positiveDuration(parsed)
	return nil
}

// byteSize is a flag's value, and 0 only if the flag was not given.
type byteSize int64

func (s *byteSize) Type() string { return "size" }

func (s *byteSize) String() string {
	if *s == 0 {
		return ""
	}
	return humanize.IBytes(uint64(*s))
}

func (s *byteSize) Set(text string) error {
	parsed, err := humanize.ParseBytes(text)
	// A comma would be dropped, and 1,5GiB read as 15.
	if err != nil || parsed == 0 || parsed > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("give a size above zero, such as 512MiB or 1.5GiB")
	}
	*s = byteSize(parsed)
	return nil
}

// splitList reads a list with commas between its items.
func splitList(text string) []string {
	var items []string
	for item := range strings.SplitSeq(text, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// queueArgument returns a queue's whole name.
func queueArgument(typed string) (string, error) {
	name, _, err := wire.ParseQueueName(typed)
	if err != nil {
		return "", exitError{exitUsage, err}
	}
	return name, nil
}
