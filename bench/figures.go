package main

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// figure is one number of a run. It is NaN where the run could not tell.
type figure struct {
	name string
	of   func(run) float64
	// moreIsBetter is for rates. The others are times and costs.
	moreIsBetter bool
}

var (
	deliveryRate = figure{"deliveries/s", func(r run) float64 { return r.DeliveriesPerSecond }, true}
	messageRate  = figure{"messages/s", func(r run) float64 { return r.MessagesPerSecond }, true}
	medianMillis = figure{name: "median, ms", of: func(r run) float64 { return r.P50Millis }}
	p99Millis    = figure{name: "p99, ms", of: func(r run) float64 { return r.P99Millis }}
	pauseMillis  = figure{name: "longest pause, ms", of: func(r run) float64 { return r.LongestPauseMillis }}
)

func valueOf[T int64 | float64](p *T) float64 {
	if p == nil {
		return math.NaN()
	}
	return float64(*p)
}

// partOf gives the figures that only one workload has, or zeros for a run without them.
func partOf[T any](p *T) *T { return cmp.Or(p, new(T)) }

// sample is a figure over the rounds of a trial.
type sample struct {
	// values are in order, and have none for a run that failed.
	values []float64
	// flaw marks a trial in which any run failed, or had faulty deliveries.
	flaw string
}

func (saved results) sample(trial string, of func(run) float64) (s sample) {
	for _, r := range saved.runsOf(trial) {
		if r.Failure != "" {
			s.flaw = "**a run failed**"
			continue
		}
		if r.fault() != nil {
			s.flaw = "**faulty deliveries**"
		}
		if value := of(r); !math.IsNaN(value) {
			s.values = append(s.values, value)
		}
	}
	slices.Sort(s.values)
	return s
}

// median is NaN without values, and so then is whatever is calculated from it.
func (s sample) median() float64 {
	if n := len(s.values); n > 0 {
		return (s.values[(n-1)/2] + s.values[n/2]) / 2
	}
	return math.NaN()
}

// String gives the median, and the lowest and highest if they differ.
func (s sample) String() string {
	if len(s.values) == 0 {
		return s.flaw
	}
	text, lowest, highest := number(s.median()), number(s.values[0]), number(s.values[len(s.values)-1])
	if lowest != highest {
		text += " (" + lowest + " to " + highest + ")"
	}
	return strings.TrimSpace(text + " " + s.flaw)
}

// number keeps three significant digits.
func number(x float64) string {
	if math.IsNaN(x) || math.IsInf(x, 0) {
		return ""
	}
	x, _ = strconv.ParseFloat(strconv.FormatFloat(x, 'e', 2, 64), 64)
	suffix := ""
	switch {
	case x >= 1e6:
		x, suffix = x/1e6, " M"
	case x >= 1e4:
		x, suffix = x/1e3, " k"
	}
	decimals := 0
	if x != 0 && (x != math.Trunc(x) || suffix != "") {
		decimals = max(2-int(math.Floor(math.Log10(math.Abs(x)))), 0)
	}
	return strconv.FormatFloat(x, 'f', decimals, 64) + suffix
}

func times(ratio float64) string {
	if text := number(ratio); text != "" {
		return text + "×"
	}
	return ""
}

func commas(n int) string { return humanize.Comma(int64(n)) }
