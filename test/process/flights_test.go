//go:build unix

package process

import (
	"fmt"
	"math/rand/v2"
	"slices"
)

const flightCount = 10_000

// putFlightFlags give each line properties, and a topic such as SFO.ORD.
var putFlightFlags = []string{"--fields", "--topic-from", "origin,destination"}

type flight struct {
	number              int
	origin, destination string
	delay, distance     int
	// cancelled flights have a delay of null.
	cancelled bool
}

// line has spaces, an escape and a key order that would not survive being parsed and written again.
func (f flight) line() string {
	delay := fmt.Sprint(f.delay)
	if f.cancelled {
		delay = "null"
	}
	return fmt.Sprintf(`{"number": %d,"origin":%q,  "destination":%q,"delay":%s,"distance":%d,"crew":["Zoë","Ren\u00e9"]}`,
		f.number, f.origin, f.destination, delay, f.distance)
}

func (f flight) laterThan(minutes int) bool { return !f.cancelled && f.delay > minutes }

// generateFlights gives the same flights every time.
func generateFlights() []flight {
	airports := []string{"ATL", "BOS", "DEN", "DFW", "JFK", "LAX", "MIA", "ORD", "PHX", "SEA", "SFO", "SLC"}
	random := rand.New(rand.NewPCG(1, 2))
	flights := make([]flight, flightCount)
	for i := range flights {
		route := random.Perm(len(airports))
		flights[i] = flight{
			number: i, origin: airports[route[0]], destination: airports[route[1]],
			delay: int(random.ExpFloat64()*30) - 20, distance: 100 + random.IntN(2500), cancelled: random.IntN(50) == 0,
		}
	}
	return flights
}

// selection is some flags of get, and what they mean in plain Go.
type selection struct {
	name    string
	flags   []string
	matches func(flight) bool
}

var everything = selection{"all", nil, func(flight) bool { return true }}

var selections = []selection{
	everything,
	{"late", []string{"--filter", "delay > 60"}, func(f flight) bool { return f.laterThan(60) }},
	{"punctual", []string{"--filter", "!(delay > 0)"}, func(f flight) bool { return !f.cancelled && f.delay <= 0 }},
	{"from-sfo", []string{"--topic", "SFO.*"}, func(f flight) bool { return f.origin == "SFO" }},
	{"to-ord", []string{"--topic", "*.ORD"}, func(f flight) bool { return f.destination == "ORD" }},
	{"late-to-ord", []string{"--topic", "#.ORD", "--filter", "delay > 15"}, func(f flight) bool {
		return f.destination == "ORD" && f.laterThan(15)
	}},
	{"long-and-late", []string{"--filter", `origin in ["SFO","LAX"] && delay > 15 && distance >= 1000`}, func(f flight) bool {
		return slices.Contains([]string{"SFO", "LAX"}, f.origin) && f.laterThan(15) && f.distance >= 1000
	}},
}

func (s selection) lines(flights []flight) (lines []string) {
	for _, f := range flights {
		if s.matches(f) {
			lines = append(lines, f.line())
		}
	}
	return lines
}

// closingFlights has a match for every selection. A lone reader sees a queue in order, so one that has reached its
// last match among these has had every earlier message that it will ever get.
var closingFlights = []flight{
	{number: -1, origin: "SFO", destination: "ORD", delay: 90, distance: 1846},
	{number: -2, origin: "SFO", destination: "ORD", delay: -5, distance: 1846},
}
