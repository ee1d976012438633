package transcript

import "testing"

// echo reads each line as a frame, and writes it again.
type echo struct{ lines []string }

func (e *echo) Do(l *Line) { e.lines = append(e.lines, Format(l.Frame(1))) }

func (e *echo) Output() []string {
	lines := e.lines
	e.lines = nil
	return lines
}

func TestTranscripts(t *testing.T) {
	Run(t, "testdata", func(*testing.T) Machine { return new(echo) })
}
