package tally

import (
	"fmt"
	"math/rand/v2"
	"testing"
)

func TestIdleAppsTakeThePlacesThatAreLeftAndThoseWithoutAConsumerGoFirst(t *testing.T) {
	const apps, withDeadLetters, unattended = 5000, 120, 20
	for seed := range uint64(5) {
		var survey Survey
		for _, n := range rand.New(rand.NewPCG(seed, 0)).Perm(apps) {
			app := App{Queue: fmt.Sprintf("q%04d", n), Stock: Stock{Consumers: 1}}
			switch {
			case n >= apps-withDeadLetters:
				app.Dead = 1
			case n >= apps-withDeadLetters-unattended:
				app.Consumers = 0
			}
			survey.Consider(app)
		}
		var sum Stock
		worst := survey.Worst()
		for _, app := range worst {
			sum.Add(app.Stock)
			if app.idle() && app.Consumers > 0 && app.Queue >= "q0010" {
				t.Errorf("seed %d: %s was chosen before one with an earlier name", seed, app.Queue)
			}
		}
		if len(worst) != 3*WorstApps || sum.Dead != withDeadLetters || sum.Consumers != len(worst)-unattended || survey.Omitted() != apps-len(worst) {
			t.Errorf("seed %d: %d apps were chosen and %d omitted, with the sum %+v", seed, len(worst), survey.Omitted(), sum)
		}
	}
}
