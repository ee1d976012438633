package redis

import (
	"maps"
	"slices"

	"github.com/ramify-mq/ramify/internal/wire"
	"github.com/ramify-mq/ramify/routing/filter"
)

// census shows a visitor the subjects of each token at this door. It takes the right to subscribe.
func (c *conn) census(visit func(subjects map[string]*subject)) (refusal reply) {
	if _, err := c.account.listeners(c.life); err != nil {
		return failureOf(err)
	}
	c.door.mu.Lock()
	accounts := slices.Collect(maps.Values(c.door.accounts))
	c.door.mu.Unlock()
	for _, account := range accounts {
		if a := account.audience.Load(); a != nil {
			a.mu.Lock()
			visit(a.subjects)
			a.mu.Unlock()
		}
	}
	return nil
}

func (c *conn) namesInUse(k kind) (names []string, refusal reply) {
	refusal = c.census(func(subjects map[string]*subject) {
		for _, s := range subjects {
			if s.kind == k {
				names = append(names, s.name)
			}
		}
	})
	slices.Sort(names)
	return slices.Compact(names), refusal
}

func (c *conn) listChannels(args [][]byte) reply {
	if refusal := checkNames(args); refusal != nil {
		return refusal
	}
	names, refusal := c.namesInUse(channel)
	if refusal != nil {
		return refusal
	}
	if len(args) == 1 {
		glob, err := filter.Compile("", pattern.filter(string(args[0])))
		if err != nil {
			return failureOf(err)
		}
		names = slices.DeleteFunc(names, func(name string) bool { return !glob.Match(&wire.Message{Topic: []byte(name)}) })
	}
	list := reply{}.array(len(names))
	for _, name := range names {
		list = list.text(name)
	}
	return list
}

func (c *conn) countSubscribers(args [][]byte) reply {
	if refusal := checkNames(args); refusal != nil {
		return refusal
	}
	filters, counts := make([]string, len(args)), make([]int, len(args))
	for i, name := range args {
		filters[i] = channel.filter(string(name))
	}
	refusal := c.census(func(subjects map[string]*subject) {
		for i, filter := range filters {
			if s := subjects[filter]; s != nil {
				counts[i] += len(s.conns)
			}
		}
	})
	if refusal != nil {
		return refusal
	}
	list := reply{}.array(2 * len(args))
	for i, name := range args {
		list = list.bytes(name).number(counts[i])
	}
	return list
}

func (c *conn) countPatterns([][]byte) reply {
	names, refusal := c.namesInUse(pattern)
	if refusal != nil {
		return refusal
	}
	return reply{}.number(len(names))
}
