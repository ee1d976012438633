package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"

	"github.com/ramify-mq/ramify/bench/edge"
	"github.com/ramify-mq/ramify/bench/peer"
	"github.com/ramify-mq/ramify/cmd/ramify/bench"
)

const resultsName = "results.json"

// results has the last measurement of each group, by its name.
type results map[string]record

type record struct {
	Machine string  `json:"machine"`
	Seconds float64 `json:"duration_s"`
	// Runs has one for each round, by the name of the trial.
	Runs map[string][]run `json:"runs"`
}

// run is one round of one trial.
type run struct {
	// Failure, if not empty, says why there are no figures.
	Failure string `json:"failure,omitempty"`
	// Version is a peer's.
	Version string `json:"version,omitempty"`
	bench.Report

	// These belong to the studies of their names.
	Links *peer.LinkCosts `json:"links,omitempty"`
	Users *edge.Figures   `json:"users,omitempty"`

	// PrimaryWireBytes is all that left the primary's network interface during the run.
	PrimaryWireBytes uint64 `json:"primary_wire_bytes,omitempty"`
	// LargestRSSBytes is the peak of the node or proxy that had most.
	LargestRSSBytes int64 `json:"largest_rss_bytes,omitempty"`
	// Bystander is the load on another queue at the same time.
	Bystander *bench.Report `json:"bystander,omitempty"`
	// GapsAllowed marks a broadcast that was sent faster than it can be received.
	GapsAllowed bool `json:"gaps_allowed,omitempty"`
}

func (r run) fault() error {
	if r.Failure != "" {
		return errors.New(r.Failure)
	}
	if r.GapsAllowed && r.Gaps > 0 {
		r.Gaps, r.Missing = 0, 0
	}
	if r.Bystander != nil {
		return errors.Join(r.Err(), r.Bystander.Err())
	}
	return r.Err()
}

func (r run) summary() string {
	if r.Failure != "" {
		return "FAILED: " + r.Failure
	}
	text := fmt.Sprintf("%s deliveries/s, median %s ms, p99 %s ms", number(r.DeliveriesPerSecond), number(r.P50Millis), number(r.P99Millis))
	if r.Links != nil {
		text += fmt.Sprintf(", %s µs, %s KiB, idle %s%%", number(r.Links.DeliveryMicros), number(r.Links.KiB), number(r.Links.IdlePercent))
	}
	if r.Signal != "" {
		text += fmt.Sprintf(", pause %s ms", number(r.LongestPauseMillis))
	}
	if err := r.Err(); err != nil {
		text += "; " + err.Error()
	}
	return text
}

func loadResults(dir string) (results, error) {
	path, saved := filepath.Join(dir, resultsName), results{}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return saved, nil
	} else if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(data, &saved); err != nil || saved == nil {
		return nil, errors.Join(fmt.Errorf("%s does not hold results: remove it, or give another --out", path), err)
	}
	return saved, nil
}

func (saved results) save(dir string) error {
	data, err := json.MarshalIndent(saved, "", "\t")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	return replaceFile(filepath.Join(dir, resultsName), data)
}

// replaceFile leaves the old file whole if it fails.
func replaceFile(path string, data []byte) error {
	if err := os.WriteFile(path+".new", data, 0o644); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func (saved results) runsOf(trial string) []run {
	for _, record := range saved {
		if runs := record.Runs[trial]; runs != nil {
			return runs
		}
	}
	return nil
}

// faults names each run that failed, or that lost or repeated a message.
func (saved results) faults() (err error) {
	for _, name := range slices.Sorted(maps.Keys(saved)) {
		runs := saved[name].Runs
		for _, trial := range slices.Sorted(maps.Keys(runs)) {
			for i, r := range runs[trial] {
				if fault := r.fault(); fault != nil {
					err = errors.Join(err, fmt.Errorf("%s, round %d: %w", trial, i+1, fault))
				}
			}
		}
	}
	return err
}

// describeMachine says more on Linux than elsewhere.
func describeMachine() string {
	field := func(path, pattern string) string {
		data, _ := os.ReadFile(path)
		if match := regexp.MustCompile(pattern).FindSubmatch(data); match != nil {
			return string(match[1])
		}
		return ""
	}
	text := fmt.Sprintf("%d cores", runtime.NumCPU())
	if model := field("/proc/cpuinfo", `model name\s*: (.+)`); model != "" {
		text += " (" + model + ")"
	}
	if kibibytes, err := strconv.ParseFloat(field("/proc/meminfo", `MemTotal:\s*(\d+)`), 64); err == nil {
		text += fmt.Sprintf(", %.0f GiB", kibibytes/(1<<20))
	}
	text += ", " + runtime.GOOS
	if kernel := field("/proc/sys/kernel/osrelease", `(\d+\.\d+)`); kernel != "" {
		text += " " + kernel
	}
	return text + ", " + runtime.Version()
}
