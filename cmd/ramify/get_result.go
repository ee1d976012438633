package main

import (
	"os"
	"strings"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// exitReject is EX_DATAERR of sysexits.h: the input is wrong, and another try cannot help.
	exitReject = 65
	// complaintBytes leaves room in a reason for how the command ended.
	complaintBytes = wire.MaxReasonBytes - 64
)

// commandResult is how a command ended.
type commandResult struct {
	*os.ProcessState
	// complaint is the end of its standard error.
	complaint string
}

// whyNotRun says, for the exit codes that mean so, what kept the shell from running a program.
var whyNotRun = map[int]string{
	126: "a program that it names cannot be executed: check its permissions",
	127: "a program that it names was not found: check its path",
}

// tail passes text on to standard error, and keeps the end of it.
type tail struct{ end []byte }

func (t *tail) Write(text []byte) (int, error) {
	// The command must not fail because nobody reads our standard error.
	_, _ = os.Stderr.Write(text)
	t.end = append(t.end, text[max(len(text)-complaintBytes, 0):]...)
	t.end = t.end[max(len(t.end)-complaintBytes, 0):]
	return len(text), nil
}

func (t *tail) String() string {
	text := t.end
	for len(text) > 0 && !utf8.RuneStart(text[0]) {
		text = text[1:]
	}
	return strings.TrimSpace(strings.ToValidUTF8(string(text), "?"))
}
