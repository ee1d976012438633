package main

import (
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/ramify-mq/ramify/internal/wire"
)

const (
	// exitReject is EX_DATAERR of sysexits.h: the input is wrong, and another try cannot help.
	exitReject = 65
	// A shell exits with these when it cannot execute a program, and when it cannot find one.
	exitNotExecutable = 126
	exitNotFound      = 127
	// complaintBytes leaves room in a reason for how the command ended.
	complaintBytes = wire.MaxReasonBytes - 64
)

// commandResult is how a command ended.
type commandResult struct {
	*os.ProcessState
	// complaint is the end of its standard error.
	complaint string
}

// reason says why the command failed.
func (r commandResult) reason() string {
	if r.complaint == "" {
		return r.String()
	}
	return r.String() + ": " + r.complaint
}

// whyNotRun says what kept the shell from running a program. It is empty if nothing did.
func (r commandResult) whyNotRun() string {
	switch r.ExitCode() {
	case exitNotExecutable:
		return "a program that it names cannot be executed: check its permissions"
	case exitNotFound:
		return "a program that it names was not found: check its path"
	}
	return ""
}

// tail passes text on, and keeps the end of it.
type tail struct {
	also io.Writer
	end  []byte
}

func (t *tail) Write(text []byte) (int, error) {
	// The command must not fail because nobody reads our standard error.
	_, _ = t.also.Write(text)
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
