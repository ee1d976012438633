package redis

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/ramify-mq/ramify/internal/budget"
	"github.com/ramify-mq/ramify/test/support/fuzzing"
)

type scriptedConn struct {
	net.Conn
	script io.Reader
}

func (c scriptedConn) Read(into []byte) (int, error) { return c.script.Read(into) }
func (scriptedConn) SetReadDeadline(time.Time) error { return nil }

// rewriteCommands gives each command up to the first fault as an array of bulk strings.
func rewriteCommands(t *testing.T, script io.Reader, stranger bool) (rewritten []byte) {
	memory := budget.New(1 << 20)
	r := newReader(t.Context(), scriptedConn{script: script}, Limits{Patience: time.Minute, CommandBytes: 64 << 10}, memory.Account(budget.DoorsIn))
	if !stranger {
		r.source.strangerUntil = time.Time{}
	}
	for args, err := r.next(); err == nil; args, err = r.next() {
		rewritten = fmt.Appendf(rewritten, "*%d\r\n", len(args))
		for _, arg := range args {
			rewritten = fmt.Appendf(rewritten, "$%d\r\n%s\r\n", len(arg), arg)
		}
	}
	r.release()
	if memory.Total() != 0 {
		t.Fatalf("%d bytes were not given back", memory.Total())
	}
	return rewritten
}

func FuzzCommands(f *testing.F) {
	f.Add([]byte("*3\r\n$7\r\nPUBLISH\r\n$1\r\na\r\n$0\r\n\r\n*0\r\n*-1\r\n*1\r\n$20000\r\n"), false)
	f.Add([]byte("auth a\"b\\x41\\n\" 'c\\'d'\r\n\nPING\n"), true)
	f.Fuzz(func(t *testing.T, script []byte, stranger bool) {
		var whole []byte
		fuzzing.WithinMemory(t, len(script), func() { whole = rewriteCommands(t, bytes.NewReader(script), stranger) })
		if dripped := rewriteCommands(t, iotest.OneByteReader(bytes.NewReader(script)), stranger); !slices.Equal(dripped, whole) {
			t.Fatalf("at once it is %q, and a byte at a time %q", whole, dripped)
		}
		if again := rewriteCommands(t, bytes.NewReader(whole), false); len(script) < 4<<10 && !slices.Equal(again, whole) {
			t.Fatalf("%q was read as %q", whole, again)
		}
	})
}
