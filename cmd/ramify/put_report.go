package main

import (
	"fmt"
	"os"
)

// putOutcome is what became of an input. Its first messages were stored, the next are unknown, and the rest were not.
type putOutcome struct {
	stored, unknown int
	// duplicates counts those of the stored that an earlier put had stored.
	duplicates int
	// failure is nil if all were stored. line is the first that was not, or 0.
	failure error
	line    int
	// broadcast and subscribers are from the last receipt that was looked at.
	broadcast   bool
	subscribers int
}

// report writes plain numbers, since a script may read them to go on from there.
func (o putOutcome) report(queue string) error {
	count := o.stored - o.duplicates
	messages := fmt.Sprintf("%d message%s", count, textIf(count != 1, "s"))
	summary := messages + " stored in " + queue
	if o.broadcast {
		summary = messages + " sent to " + queue + textIf(count == 1, ", for "+counted(o.subscribers, "subscriber"))
	}
	if o.duplicates > 0 {
		summary += fmt.Sprintf("; %d duplicate%s left out, which an earlier put had stored", o.duplicates, textIf(o.duplicates != 1, "s"))
	}
	if o.unknown > 0 {
		summary += fmt.Sprintf("; the outcome of the next %d is unknown", o.unknown)
	}
	switch {
	case o.failure == nil:
		fmt.Fprintln(os.Stderr, summary)
		return nil
	case o.line > 0:
		return fmt.Errorf("line %d: %w\n%s", o.line, o.failure, summary)
	}
	return fmt.Errorf("%w\n%s", o.failure, summary)
}
