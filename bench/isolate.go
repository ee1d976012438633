package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"github.com/ramify-mq/ramify/bench/netlab"
)

// orderVariable carries an order to the copy of this program that runs an isolated trial.
const orderVariable = "RAMIFY_BENCH_ORDER"

type order struct {
	Trial string
	Lab   *lab
}

func (l *lab) isolate(ctx context.Context, trial string) (r run, err error) {
	text, err := json.Marshal(order{trial, l})
	if err != nil {
		return r, err
	}
	cmd, err := netlab.Self(ctx)
	if err != nil {
		return r, err
	}
	cmd.Env = append(cmd.Environ(), orderVariable+"="+string(text))
	return r, decodeOutput(cmd, &r)
}

func obey(ctx context.Context, text string) error {
	var o order
	if err := json.Unmarshal([]byte(text), &o); err != nil {
		return fmt.Errorf("reading %s: %w", orderVariable, err)
	}
	trials := trialsOf(studies)
	i := slices.IndexFunc(trials, func(t trial) bool { return t.isolated && t.name == o.Trial })
	if i < 0 || o.Lab == nil {
		return fmt.Errorf("%s names no isolated trial: unset it", orderVariable)
	}
	r, err := trials[i].measure(ctx, o.Lab)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(r)
}
