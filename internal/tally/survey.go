package tally

import (
	"cmp"
	"slices"
	"time"
)

// WorstApps is how many apps a survey names for each of backlog, age and dead letters.
const WorstApps = 50

// Stock is the gauges of some queues: how much they hold at one moment.
type Stock struct {
	Queues, Consumers int
	// Backlog, Held, Scheduled and Dead count a message once for each app, and Oldest is the age of the oldest in the backlog.
	Backlog, Held, Scheduled, Dead int
	Oldest                         time.Duration
	Bytes                          int64
}

// Add adds the gauges of other queues.
func (s *Stock) Add(o Stock) {
	s.Queues, s.Consumers, s.Bytes = s.Queues+o.Queues, s.Consumers+o.Consumers, s.Bytes+o.Bytes
	s.Backlog, s.Held, s.Dead, s.Oldest = s.Backlog+o.Backlog, s.Held+o.Held, s.Dead+o.Dead, max(s.Oldest, o.Oldest)
	s.Scheduled += o.Scheduled
}

// App is the gauges of one app of one queue.
type App struct {
	Queue, Name string
	Stock
}

// Survey sums queues by domain, and keeps the apps that are worst off, in memory that does not grow with the queues.
// The zero value is ready.
type Survey struct {
	Domains map[string]*Stock
	apps    []App
	// considered counts the apps that were ever candidates.
	considered int
	// lastChosen is the last app that Worst has returned, once it has had to leave some out.
	lastChosen *App
}

// Of returns a domain's sum.
func (s *Survey) Of(domain string) *Stock {
	stock := s.Domains[domain]
	if stock == nil {
		stock = new(Stock)
		if s.Domains == nil {
			s.Domains = map[string]*Stock{}
		}
		s.Domains[domain] = stock
	}
	return stock
}

// Consider makes an app a candidate for Worst.
func (s *Survey) Consider(app App) {
	s.considered++
	// Most apps of a large cluster are idle, and this spares sorting them.
	if app.idle() && s.lastChosen != nil && breakTie(app, *s.lastChosen) > 0 {
		return
	}
	s.apps = append(s.apps, app)
	if len(s.apps) >= 16*WorstApps {
		s.Worst()
	}
}

// Omitted counts the candidates that Worst has no room for.
func (s *Survey) Omitted() int { return max(s.considered-len(worseBy)*WorstApps, 0) }

func (a App) idle() bool { return a.Backlog+a.Dead == 0 }

// breakTie orders apps that are equally bad off: first those that have messages, and then those that have no consumer.
// Names decide the rest, so that the choice does not change from one scrape to the next.
func breakTie(a, b App) int {
	return cmp.Or(
		cmp.Compare(min(b.Backlog+b.Dead, 1), min(a.Backlog+a.Dead, 1)),
		cmp.Compare(min(a.Consumers, 1), min(b.Consumers, 1)),
		cmp.Compare(a.Queue, b.Queue),
		cmp.Compare(a.Name, b.Name))
}

// worseBy has the orders in which apps are chosen.
var worseBy = []func(a, b App) int{
	func(a, b App) int { return cmp.Compare(b.Backlog, a.Backlog) },
	func(a, b App) int { return cmp.Compare(b.Oldest, a.Oldest) },
	func(a, b App) int { return cmp.Compare(b.Dead, a.Dead) },
}

// Worst returns the WorstApps with the most backlog, as many more with the oldest messages, and as many more with the most dead letters.
// Idle apps take the places that are left.
func (s *Survey) Worst() []App {
	if len(s.apps) <= len(worseBy)*WorstApps {
		return s.apps
	}
	for i, worse := range worseBy {
		slices.SortFunc(s.apps[i*WorstApps:], func(a, b App) int {
			if order := worse(a, b); order != 0 {
				return order
			}
			return breakTie(a, b)
		})
	}
	s.apps = s.apps[:len(worseBy)*WorstApps]
	s.lastChosen = new(s.apps[len(s.apps)-1])
	return s.apps
}
