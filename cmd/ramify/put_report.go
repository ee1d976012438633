package main

import (
	"fmt"
	"os"
	"time"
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
	noun := "messages"
	if o.stored == 1 {
		noun = "message"
	}
	summary := fmt.Sprintf("%d %s stored in %s", o.stored, noun, queue)
	if o.broadcast {
		summary = fmt.Sprintf("%d %s sent to %s", o.stored, noun, queue)
		if o.stored == 1 {
			summary += ", for " + counted(o.subscribers, "subscriber")
		}
	}
	if o.duplicates == 1 {
		summary += "; 1 was a duplicate, which an earlier put had stored"
	} else if o.duplicates > 1 {
		summary += fmt.Sprintf("; %d were duplicates, which an earlier put had stored", o.duplicates)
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

const progressInterval = 500 * time.Millisecond

// putProgress keeps a count on the terminal, unless somebody is typing there.
type putProgress struct {
	enabled, shown bool
	last           time.Time
}

func newPutProgress() *putProgress {
	return &putProgress{enabled: isTerminal(os.Stderr) && !isTerminal(os.Stdin), last: time.Now()}
}

func (p *putProgress) show(done int) {
	if p.enabled && time.Since(p.last) >= progressInterval {
		p.shown, p.last = true, time.Now()
		fmt.Fprintf(os.Stderr, "\r%s so far", counted(done, "message"))
	}
}

func (p *putProgress) clear() {
	if p.shown {
		fmt.Fprintf(os.Stderr, "\r%50s\r", "")
	}
}
