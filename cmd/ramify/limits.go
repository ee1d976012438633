package main

import (
	"errors"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/ramify-mq/ramify/internal/server"
)

// positiveCount is a flag's value, and 0 only if the flag was not given.
type positiveCount int

func (n *positiveCount) Type() string { return "N" }

func (n *positiveCount) String() string {
	if *n == 0 {
		return ""
	}
	return strconv.Itoa(int(*n))
}

func (n *positiveCount) Set(text string) error {
	parsed, err := strconv.Atoi(text)
	if err != nil || parsed <= 0 {
		return errors.New("give a whole number above zero")
	}
	*n = positiveCount(parsed)
	return nil
}

func addLimitFlags(cmd *cobra.Command, limits *server.Limits) {
	add := func(limit *int, name, usage string, byDefault int) {
		cmd.Flags().Var((*positiveCount)(limit), name, usage+" (default "+strconv.Itoa(byDefault)+")")
	}
	add(&limits.MaxConnections, "max-connections", "the most connections of clients", server.DefaultMaxConnections)
	add(&limits.MaxConsumers, "max-consumers", "the most consumers and subscriptions of those clients", server.DefaultMaxConsumers)
	add(&limits.MaxHandshakes, "max-handshakes", "the most connections that have yet to show a token", server.DefaultMaxHandshakes)
}
