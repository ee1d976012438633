// Package transcript runs tests that are text files: inputs to a state machine, and the frames that follow.
//
// A file is a list of steps in the form of github.com/cockroachdb/datadriven, with comments between them:
//
//	# A put is answered when it is stored.
//	p put tag=1 seq=1 hello
//	----
//	p <- receipt tag=1 stored
//
// Each line above the dashes is an input, and the test that runs the file says what the inputs mean.
// `go test -run Transcripts -rewrite` writes the outputs anew, and the difference must then be read.
// [Format] and [Line.Frame] give frames their text.
package transcript

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
)

// Machine is what one file is run against.
type Machine interface {
	// Do takes one line of input. It must use every word of the line.
	Do(*Line)
	// Output ends a step, and returns the lines for all that has happened in it.
	Output() []string
}

// Run runs each file in dir as a subtest, against a new machine. A step without output shows "nothing".
func Run(t *testing.T, dir string, start func(*testing.T) Machine) {
	datadriven.Walk(t, dir, func(t *testing.T, path string) {
		machine := start(t)
		datadriven.RunTest(t, path, func(t *testing.T, step *datadriven.TestData) string {
			first := step.Cmd
			for _, arg := range step.CmdArgs {
				first += " " + arg.String()
			}
			for text := range strings.Lines(first + "\n" + step.Input) {
				line := NewLine(t, step.Pos, text)
				machine.Do(line)
				if line.More() {
					line.Fatalf("%q means nothing here", line.words)
				}
			}
			return cmp.Or(strings.Join(machine.Output(), "\n"), "nothing")
		})
	})
}

// Line is the words of an input that have not been used yet. A word is bare, or is an option: name=value.
// Its methods fail the test when a word is missing or malformed.
type Line struct {
	t        testing.TB
	position string
	words    []string
}

// NewLine splits a text into words. The position starts its failures.
func NewLine(t testing.TB, position, text string) *Line {
	return &Line{t: t, position: position, words: strings.Fields(text)}
}

// Fatalf fails the test at this line.
func (l *Line) Fatalf(format string, args ...any) {
	l.t.Helper()
	l.t.Fatalf("%s: "+format, append([]any{l.position}, args...)...)
}

// More reports whether any word is left.
func (l *Line) More() bool { return len(l.words) > 0 }

// Peek returns the next word without taking it, or "" if there is none.
func (l *Line) Peek() string {
	if !l.More() {
		return ""
	}
	return l.words[0]
}

// Next takes the next word.
func (l *Line) Next() string {
	if !l.More() {
		l.Fatalf("a word is missing")
	}
	word := l.words[0]
	l.words = l.words[1:]
	return word
}

// Scan takes the next word into a pointer to a string, an integer, a time.Duration or wire.Ranges.
func (l *Line) Scan(into any) { l.parse(l.Next(), into) }

// Option takes name=value, wherever it is, into a pointer as Scan does. It reports whether the option was there.
// For a *bool the option is the bare name.
func (l *Line) Option(name string, into any) bool {
	if flag, ok := into.(*bool); ok {
		found := l.Flag(name)
		*flag = *flag || found
		return found
	}
	for i, word := range l.words {
		if value, found := strings.CutPrefix(word, name+"="); found {
			l.words = slices.Delete(l.words, i, i+1)
			l.parse(value, into)
			return true
		}
	}
	return false
}

// Flag takes a bare word, wherever it is, and reports whether it was there.
func (l *Line) Flag(name string) bool {
	i := slices.Index(l.words, name)
	if i >= 0 {
		l.words = slices.Delete(l.words, i, i+1)
	}
	return i >= 0
}

// clause takes the words up to the next "|".
func (l *Line) clause() *Line {
	clause := *l
	l.words = nil
	if i := slices.Index(clause.words, "|"); i >= 0 {
		l.words = clause.words[i+1:]
		clause.words = clause.words[:i:i]
	}
	return &clause
}
